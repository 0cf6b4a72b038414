/*
 * The BPF reader. read() interrupts a CPU for each group; this interrupts it once, and leaves the readings
 * where counter_group_read() finds them. Whatever it has not brought, or cannot vouch for, is left to read().
 */
#pragma once

#include "core/kernel/bpf/module.h"
#include "core/source/cpus/group.h"

/* A zeroed BpfReader has no groups. */
typedef struct BpfReader {
    BpfModule *module;
    size_t n_cpus, length;
    char *cells;
    int counters, program;
    size_t n_groups;
} BpfReader;

/*
 * Takes the open groups of each CPU that has at least so many. A failure says why BPF is refused, and leaves
 * it with none. It holds on to their counters, so it must be emptied before any of them is closed.
 */
int bpf_reader_fill(BpfReader *reader, const CounterGroups *groups, size_t least, Error *error);
void bpf_reader_empty(BpfReader *reader, const CounterGroups *groups);
void bpf_reader_done(BpfReader *reader);

void bpf_reader_run(const BpfReader *reader);

/* Has a raw_tp program run at the end of each run, with the argument 0; or none, with -1. */
void bpf_reader_set_tail_call(const BpfReader *reader, int program);

/* Whether the program can be loaded at all. */
int bpf_reader_try(Error *error);
