#include "core/host/topology.h"

#include <stdio.h>

#include "core/base/file.h"
#include "core/base/text.h"

bool cpu_same_core(const Cpu *a, const Cpu *b)
{
    return a->core == b->core && a->die == b->die && a->socket == b->socket;
}

/* Architectures without the level report -1, or have no file. */
static int read_id(const char *cpu_directory, int cpu, const char *name)
{
    int64_t id = file_read_number(-1, "%s/cpu%d/topology/%s", cpu_directory, cpu, name);
    return id >= 0 && id <= INT_MAX ? (int)id : -1;
}

/* The first online CPU in one of a CPU's lists of siblings; NULL if it has no such list. */
static const Cpu *read_first_sibling(const Topology *topology, const char *cpu_directory, const Cpu *cpu,
                                     const char *list)
{
    char name[64];
    CpuSet siblings;

    snprintf(name, sizeof(name), "cpu%d/topology/%s", cpu->number, list);
    cpu_set_read(&siblings, cpu_directory, name);
    for (const Cpu *first = topology->cpus.items; first <= cpu; first++)
        if (cpu_set_has(&siblings, first->number))
            return first;
    return NULL;
}

static bool same_socket(const Cpu *a, const Cpu *b)
{
    return a->socket == b->socket;
}

/* Whether the ids put together just those CPUs that list each other as siblings. */
static bool ids_agree_with_list(const Topology *topology, const char *cpu_directory, const char *list,
                                bool (*same_ids)(const Cpu *, const Cpu *))
{
    FOR_EACH(cpu, topology->cpus) {
        const Cpu *by_list = read_first_sibling(topology, cpu_directory, cpu, list);
        const Cpu *by_ids = topology->cpus.items;

        while (!same_ids(by_ids, cpu))
            by_ids++;
        if (by_list && by_list != by_ids)
            return false;
    }
    return true;
}

/* POWER, s390 and SPARC may have no socket ids, or repeat them. Sockets are then counted from 0. */
static void number_sockets(Topology *topology, const char *cpu_directory)
{
    static const char list[] = "core_siblings_list";
    bool has_ids = true;
    int n_sockets = 0;

    FOR_EACH(cpu, topology->cpus)
        has_ids &= cpu->socket >= 0;
    if (has_ids && ids_agree_with_list(topology, cpu_directory, list, same_socket))
        return;

    FOR_EACH(cpu, topology->cpus) {
        const Cpu *first = read_first_sibling(topology, cpu_directory, cpu, list) ?: topology->cpus.items;

        cpu->socket = first == cpu ? n_sockets++ : first->socket;
    }
}

/* Core ids may be missing, or start again in each cluster or node. A core then goes by its first CPU. */
static void number_cores(Topology *topology, const char *cpu_directory)
{
    static const char list[] = "thread_siblings_list";
    bool has_ids = true;

    FOR_EACH(cpu, topology->cpus)
        has_ids &= cpu->core >= 0;
    bool keeps_ids = has_ids && ids_agree_with_list(topology, cpu_directory, list, cpu_same_core);

    FOR_EACH(cpu, topology->cpus) {
        const Cpu *first = read_first_sibling(topology, cpu_directory, cpu, list) ?: cpu;

        topology->smt_on |= first != cpu;
        if (!keeps_ids)
            cpu->core = first->number;
    }
}

/* Faulty firmware may give a CPU to several nodes. It is taken to be in the lowest. */
static int read_nodes(Topology *topology, const char *root)
{
    CLEANUP(arena_done) Arena scratch = { 0 };
    char directory[PATH_MAX], file[32];
    Strings names = { 0 };
    CpuSet nodes = { 0 }, placed = { 0 }, cpus;

    snprintf(directory, sizeof(directory), "%s/sys/devices/system/node", root);
    if (file_list(&scratch, &names, "%s", directory) == -ENOMEM)
        return -ENOMEM;
    FOR_EACH(name, names) {
        uint64_t node;

        if (text_to_u64(text_after(*name, "node") ?: "", &node) == 0 && node < CPU_LIMIT)
            cpu_set_add(&nodes, (int)node);
    }

    FOR_EACH_CPU(node, &nodes) {
        snprintf(file, sizeof(file), "node%d/cpumap", node);
        cpu_set_read_mask(&cpus, directory, file);
        cpu_set_subtract(&cpus, &placed);
        cpu_set_unite(&placed, &cpus);
        FOR_EACH(cpu, topology->cpus)
            if (cpu_set_has(&cpus, cpu->number))
                cpu->node = node;
    }
    return 0;
}

/* A CPU that is coming or going is online for a moment without the files that say where it sits. */
static void drop_unplaced(Topology *topology, const char *cpu_directory)
{
    CpuSet placed = { 0 };

    FOR_EACH_CPU(cpu, &topology->online)
        if (file_exists("%s/cpu%d/topology", cpu_directory, cpu))
            cpu_set_add(&placed, cpu);
    if (cpu_set_count(&placed) > 0)
        topology->online = placed;
}

int topology_read(Topology *topology, Arena *arena, const char *root)
{
    char directory[PATH_MAX];
    CpuSet tickless;

    *topology = (Topology){ 0 };
    snprintf(directory, sizeof(directory), "%s/sys/devices/system/cpu", root);
    int r = cpu_set_read(&topology->online, directory, "online");
    if (r < 0 || cpu_set_count(&topology->online) == 0)
        return r == 0 || r == -EINVAL ? -EIO : r;
    cpu_set_read(&topology->present, directory, "present");
    cpu_set_unite(&topology->present, &topology->online);
    cpu_set_read(&topology->isolated, directory, "isolated");
    cpu_set_read(&tickless, directory, "nohz_full");
    cpu_set_unite(&topology->isolated, &tickless);
    drop_unplaced(topology, directory);

    FOR_EACH_CPU(number, &topology->online) {
        Cpu cpu = {
            .number = number,
            .core = read_id(directory, number, "core_id"),
            .die = MAX(read_id(directory, number, "die_id"), 0),
            .socket = read_id(directory, number, "physical_package_id"),
        };
        if (array_push(arena, &topology->cpus, cpu) < 0)
            return -ENOMEM;
    }
    number_sockets(topology, directory);
    number_cores(topology, directory);

    /* "notimplemented" goes with an `active` that is 0 whatever the hardware does. */
    if (file_read_number(0, "%s/smt/active", directory) == 1)
        topology->smt_on = true;
    return read_nodes(topology, root);
}
