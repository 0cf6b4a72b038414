#include "core/host/topology.h"

#include "core/base/text.h"

#define CPUS "/sys/devices/system/cpu"
#define NODES "/sys/devices/system/node"

bool cpu_same_core(const Cpu *a, const Cpu *b)
{
    return a->core == b->core && a->die == b->die && a->socket == b->socket;
}

/* Architectures without the level report -1, or have no file. */
static int read_id(Sysfs *sysfs, int cpu, const char *name)
{
    int64_t id = sysfs_read_number(sysfs, -1, CPUS "/cpu%d/topology/%s", cpu, name);
    return id >= 0 && id <= INT_MAX ? (int)id : -1;
}

/* The first online CPU in one of a CPU's lists of siblings; NULL if it has no such list. */
static const Cpu *read_first_sibling(const Topology *topology, Sysfs *sysfs, const Cpu *cpu, const char *list)
{
    CpuSet siblings;

    sysfs_read_cpus(sysfs, &siblings, CPUS "/cpu%d/topology/%s", cpu->number, list);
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
static bool ids_agree_with_list(const Topology *topology, Sysfs *sysfs, const char *list,
                                bool (*same_ids)(const Cpu *, const Cpu *))
{
    FOR_EACH(cpu, topology->cpus) {
        const Cpu *by_list = read_first_sibling(topology, sysfs, cpu, list);
        const Cpu *by_ids = topology->cpus.items;

        while (!same_ids(by_ids, cpu))
            by_ids++;
        if (by_list && by_list != by_ids)
            return false;
    }
    return true;
}

/* POWER, s390 and SPARC may have no socket ids, or repeat them. Sockets are then counted from 0. */
static void number_sockets(Topology *topology, Sysfs *sysfs)
{
    static const char list[] = "core_siblings_list";
    bool has_ids = true;
    int n_sockets = 0;

    FOR_EACH(cpu, topology->cpus)
        has_ids &= cpu->socket >= 0;
    if (has_ids && ids_agree_with_list(topology, sysfs, list, same_socket))
        return;

    FOR_EACH(cpu, topology->cpus) {
        const Cpu *first = read_first_sibling(topology, sysfs, cpu, list) ?: topology->cpus.items;

        cpu->socket = first == cpu ? n_sockets++ : first->socket;
    }
}

/* Core ids may be missing, or start again in each cluster or node. A core then goes by its first CPU. */
static void number_cores(Topology *topology, Sysfs *sysfs)
{
    static const char list[] = "thread_siblings_list";
    bool has_ids = true;

    FOR_EACH(cpu, topology->cpus)
        has_ids &= cpu->core >= 0;
    bool keeps_ids = has_ids && ids_agree_with_list(topology, sysfs, list, cpu_same_core);

    FOR_EACH(cpu, topology->cpus) {
        const Cpu *first = read_first_sibling(topology, sysfs, cpu, list) ?: cpu;

        topology->smt_on |= first != cpu;
        if (!keeps_ids)
            cpu->core = first->number;
    }
}

/* Faulty firmware may give a CPU to several nodes. It is taken to be in the lowest. */
static int read_nodes(Topology *topology, Sysfs *sysfs)
{
    CLEANUP(arena_done) Arena scratch = { 0 };
    Strings names = { 0 };
    CpuSet nodes = { 0 }, placed = { 0 }, cpus;

    if (sysfs_list(sysfs, &scratch, &names, NODES) == -ENOMEM)
        return -ENOMEM;
    FOR_EACH(name, names) {
        uint64_t node;

        if (text_to_u64(text_after(*name, "node") ?: "", &node) == 0 && node < CPU_LIMIT)
            cpu_set_add(&nodes, (int)node);
    }

    FOR_EACH_CPU(node, &nodes) {
        sysfs_read_cpu_mask(sysfs, &cpus, NODES "/node%d/cpumap", node);
        cpu_set_subtract(&cpus, &placed);
        cpu_set_unite(&placed, &cpus);
        FOR_EACH(cpu, topology->cpus)
            if (cpu_set_has(&cpus, cpu->number))
                cpu->node = node;
    }
    return 0;
}

/* A CPU that is coming or going is online for a moment without the files that say where it sits. */
static void drop_unplaced(Topology *topology, Sysfs *sysfs)
{
    CpuSet placed = { 0 };

    FOR_EACH_CPU(cpu, &topology->online)
        if (sysfs_exists(sysfs, CPUS "/cpu%d/topology", cpu))
            cpu_set_add(&placed, cpu);
    if (cpu_set_count(&placed) > 0)
        topology->online = placed;
}

int topology_read(Topology *topology, Arena *arena, Sysfs *sysfs)
{
    CpuSet tickless;

    *topology = (Topology){ 0 };
    int r = sysfs_read_cpus(sysfs, &topology->online, CPUS "/online");
    if (r < 0 || cpu_set_count(&topology->online) == 0)
        return r == 0 || r == -EINVAL ? -EIO : r;
    sysfs_read_cpus(sysfs, &topology->present, CPUS "/present");
    cpu_set_unite(&topology->present, &topology->online);
    sysfs_read_cpus(sysfs, &topology->isolated, CPUS "/isolated");
    sysfs_read_cpus(sysfs, &tickless, CPUS "/nohz_full");
    cpu_set_unite(&topology->isolated, &tickless);
    drop_unplaced(topology, sysfs);

    FOR_EACH_CPU(number, &topology->online) {
        Cpu cpu = {
            .number = number,
            .core = read_id(sysfs, number, "core_id"),
            .die = MAX(read_id(sysfs, number, "die_id"), 0),
            .socket = read_id(sysfs, number, "physical_package_id"),
        };
        if (array_push(arena, &topology->cpus, cpu) < 0)
            return -ENOMEM;
    }
    number_sockets(topology, sysfs);
    number_cores(topology, sysfs);

    /* "notimplemented" goes with an `active` that is 0 whatever the hardware does. */
    if (sysfs_read_number(sysfs, 0, CPUS "/smt/active") == 1)
        topology->smt_on = true;
    return read_nodes(topology, sysfs);
}
