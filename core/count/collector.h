/*
 * The BPF reader. read() interrupts a CPU for each group; this interrupts it once, and leaves the readings
 * where counter_group_read() finds them. Whatever it has not brought, or cannot vouch for, is left to read().
 */
#pragma once

#include "core/bpf/module.h"
#include "core/count/group.h"

/* A zeroed Collector has no groups. */
typedef struct Collector {
    BpfModule *module;
    size_t n_cpus, length;
    char *cells;
    int counters, program;
    size_t n_groups;
} Collector;

/*
 * Takes the open groups of each CPU that has at least so many. A failure says why BPF is refused, and leaves
 * it with none. It holds on to their counters, so it must be emptied before any of them is closed.
 */
int collector_fill(Collector *collector, const CounterGroups *groups, size_t least, Error *error);
void collector_empty(Collector *collector, const CounterGroups *groups);
void collector_done(Collector *collector);

void collector_run(const Collector *collector);

/* Has a raw_tp program run at the end of each run, with the argument 0; or none, with -1. */
void collector_set_rider(const Collector *collector, int program);

/* Whether the program can be loaded at all. */
int collector_try(Error *error);
