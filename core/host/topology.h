#pragma once

#include "core/base/arena.h"
#include "core/host/cpu_set.h"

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

/* Reads ROOT/sys/devices/system. */
int topology_read(Topology *topology, Arena *arena, const char *root);

bool cpu_same_core(const Cpu *a, const Cpu *b);
