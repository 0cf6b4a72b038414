#pragma once

#include "core/host/sysfs.h"

/* Where an online CPU sits. Core ids repeat across dies, and die ids across sockets. */
typedef struct Cpu {
    int number, core, die, socket, node;
} Cpu;

typedef struct Topology {
    ARRAY(Cpu) cpus; /* the online ones, by number */
    CpuSet online, present;
    CpuSet isolated; /* isolcpus and nohz_full */
    bool smt_on;
} Topology;

int topology_read(Topology *topology, Arena *arena, Sysfs *sysfs);

bool cpu_same_core(const Cpu *a, const Cpu *b);
