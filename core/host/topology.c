#include "core/host/topology.h"

#include <stdio.h>

#include "core/base/file.h"

bool cpu_same_core(const Cpu *a, const Cpu *b)
{
    return a->core == b->core && a->die == b->die && a->socket == b->socket;
}

/* Architectures without the level report -1, or have no file. */
static int read_id(const char *cpu_directory, int cpu, const char *name, int fallback)
{
    int64_t id = file_read_number(-1, "%s/cpu%d/topology/%s", cpu_directory, cpu, name);
    return id >= 0 && id <= INT_MAX ? (int)id : fallback;
}

static int read_first_sibling(const char *cpu_directory, int cpu)
{
    char list[32];

    if (file_read_text(list, sizeof(list), "%s/cpu%d/topology/thread_siblings_list", cpu_directory, cpu) < 0)
        return cpu;
    long first = strtol(list, NULL, 10);
    return first >= 0 && first < CPU_LIMIT ? (int)first : cpu;
}

/* Some Arm boards count cores from 0 in each cluster. There a core goes by its first CPU instead. */
static void separate_cores(Topology *topology, const char *cpu_directory)
{
    bool ambiguous = false;

    FOR_EACH(cpu, topology->cpus) {
        const Cpu *first = topology->cpus.items;
        while (!cpu_same_core(first, cpu))
            first++;
        if (first != cpu) {
            bool siblings = read_first_sibling(cpu_directory, cpu->number) == first->number;
            ambiguous |= !siblings;
            topology->smt_on |= siblings;
        }
    }
    if (ambiguous)
        FOR_EACH(cpu, topology->cpus)
            cpu->core = read_first_sibling(cpu_directory, cpu->number);
}

static void read_nodes(Topology *topology, const char *root)
{
    char directory[PATH_MAX], name[32];
    CpuSet nodes, cpus;

    snprintf(directory, sizeof(directory), "%s/sys/devices/system/node", root);
    cpu_set_read(&nodes, directory, "online");
    FOR_EACH_CPU(node, &nodes) {
        snprintf(name, sizeof(name), "node%d/cpulist", node);
        cpu_set_read(&cpus, directory, name);
        FOR_EACH(cpu, topology->cpus)
            if (cpu_set_has(&cpus, cpu->number))
                cpu->node = node;
    }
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
            .core = read_id(directory, number, "core_id", number),
            .die = read_id(directory, number, "die_id", 0),
            .socket = read_id(directory, number, "physical_package_id", 0),
        };
        if (array_push(arena, &topology->cpus, cpu) < 0)
            return -ENOMEM;
    }
    read_nodes(topology, root);
    separate_cores(topology, directory);

    /* "notimplemented" goes with an `active` that is 0 whatever the hardware does. */
    if (file_read_number(0, "%s/smt/active", directory) == 1)
        topology->smt_on = true;
    return 0;
}
