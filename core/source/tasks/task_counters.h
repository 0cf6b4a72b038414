/* The groups of a UsageSet's plan on one task: once, to follow it anywhere, or on each of the plan's CPUs. */
#pragma once

#include "core/source/counter_set.h"

typedef struct TaskSite {
    CounterSet set;
    int clock;          /* for a site on one CPU: an event that runs whenever the task does there; or -1 */
    uint64_t clocked;   /* its running time */
    uint64_t *credited; /* by group: the enabled time that deltas have had so far */
    bool is_behind;     /* a group could not be read last time */
} TaskSite;

/* Zeroed ones are closed. */
typedef struct TaskCounters {
    Arena arena;
    TaskSite *sites;
    size_t n_sites, n_descriptors;
    uint64_t *delta;
} TaskCounters;

/* Whether one set for all CPUs would do: none is left out, and all have the same counters. */
bool task_counters_may_roam(const Plan *plan);
size_t task_counters_descriptors(const Plan *plan, bool by_cpu);

/* Whether the kernel can hand counters down to new threads without also handing them to children. */
bool task_counters_tell_threads_from_children(Kernel *kernel);

/* The target's `cpu` is ignored. */
int task_counters_open(TaskCounters *counters, const UsageSet *usages, Kernel *kernel, Target target,
                       bool by_cpu);
void task_counters_close(TaskCounters *counters, Kernel *kernel);

/* What happened at the site of that index since it was last read. The delta is valid until the next call. */
const uint64_t *task_counters_read(TaskCounters *counters, size_t index, const UsageSet *usages,
                                   Kernel *kernel);

/* That goes for the threads that have inherited them too. */
void task_counters_enable(const TaskCounters *counters, const UsageSet *usages, Kernel *kernel, bool enabled);
