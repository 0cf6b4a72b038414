/* The groups of a UsageSet's plan, opened for one task or cgroup. The kernel counts only while that runs. */
#pragma once

#include "core/meter/usage.h"

/* A zeroed set is closed. An open one must be closed before its UsageSet is given another plan. */
typedef struct CounterSet {
    int cpu;
    size_t width;
    uint64_t *last; /* shaped like a delta */
    int *fds;       /* likewise, with each descriptor in the place of its value */
} CounterSet;

/* How many descriptors a set takes on that CPU, or on -1. */
size_t counter_set_descriptors(const Plan *plan, int cpu);

/* Opens all groups that the target's CPU has, or none. They count from zero, at once or from its exec(). */
int counter_set_open(CounterSet *set, const UsageSet *usages, Kernel *kernel, Target target);
void counter_set_close(CounterSet *set, Kernel *kernel);

/* Fills a delta with what happened since the last read. Returns how many groups could not be read. */
unsigned counter_set_read(CounterSet *set, const UsageSet *usages, Kernel *kernel, uint64_t *delta);

void counter_set_enable(const CounterSet *set, const UsageSet *usages, Kernel *kernel, bool enabled);
