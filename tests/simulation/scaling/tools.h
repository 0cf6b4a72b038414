/* Two tools count a load for a minute: the real planner, engine and meter; and `perf stat -a` as it works. */
#pragma once

#include "tests/simulation/scaling/cpu.h"

enum { MOST_GROUPS = 4 };

typedef struct Setup {
    const char *name;
    bool has_aperf;
    bool has_cycles; /* in each group */
    bool lacks_bpf;
    bool groups_overlap; /* all but the first are small, so that two of them fit together */
} Setup;

/* Each error is a total over its true value, less 1. There is one for each group. */
typedef struct Outcome {
    double host[MOST_GROUPS];
    double cgroups[MOST_TASKS][MOST_GROUPS];
    double interrupts_per_second;
} Outcome;

/* The machine's files. */
void tools_begin(void);
void tools_end(void);

Outcome count_with_perfstatd(const Setup *setup, size_t n_groups, const Load *load);
Outcome count_with_perf(const Setup *setup, size_t n_groups, const Load *load);
