/*
 * A group of counters that is open on one CPU. Each read gives the change since the one before.
 *
 * The kernel does not say when a CPU's events have died with it, and a dead one still reads without an error.
 * Only its enabled time stands still. So each reading's clock is compared with ours.
 */
#pragma once

#include "core/base/arena.h"
#include "core/kernel/cpu_times.h"
#include "core/kernel/kernel.h"
#include "core/meter/window.h"

/* Unscaled, as the kernel gives it; or the change from one such reading to the next. */
typedef struct Reading {
    uint64_t enabled, running;
    uint64_t *values;
} Reading;

/* One round of reading all groups. */
typedef struct Pass {
    Kernel *kernel;
    const CpuTimes *cpu_times;
    uint64_t now;
    uint64_t slack; /* how long after its `now` the last pass may have come to a group */

    /* A clock also lags while the kernel switches cgroup events. One live group vouches for its PMU on that
     * CPU. */
    CpuSet vouched;
    uint32_t vouched_type;
} Pass;

/* The words that the BPF reader leaves for a group. An enabled time of 0 means that there is nothing new. */
enum { COLLECTED_ENABLED, COLLECTED_RUNNING, COLLECTED_VALUES };

/* Since a group last ran. Time for which we had disabled it, as between its turns, is no part of this. */
typedef struct Starvation {
    uint64_t time;
    unsigned samples;
} Starvation;

typedef struct CounterGroup {
    int cpu;
    size_t n;
    EventCode *codes;
    int *fds;
    uint64_t *ids;   /* the kernel's names for them; 0 until someone has asked */
    int error;       /* why it is not open, or 0 */
    bool is_waiting; /* we have disabled it until its next turn */
    bool is_dormant; /* it waits for a drilldown to come its way */
    bool has_waited; /* since the last read, so the kernel's enabled time leaves some out */
    bool is_read_whole;
    bool may_overlap;                 /* it can count for a moment beside the groups of another plan */
    struct CounterGroup *predecessor; /* while plans change: the equal group of the old one */
    bool saturates;                   /* its counters stop at 2^48, where others wrap */
    bool open, enabled, has_baseline, dead;
    uint64_t *collected; /* or NULL */

    Reading last, delta;
    bool delta_has_wait;
    uint64_t read_at;
    uint64_t dead_for; /* the part of the last interval that came after its death, and is not in `delta` */
    Starvation starvation;
    double *buckets; /* Counts, one after another */
} CounterGroup;

typedef ARRAY(CounterGroup) CounterGroups;

typedef enum GroupHealth {
    GROUP_HEALTHY,
    GROUP_UNREADABLE, /* this once */
    GROUP_DEAD, /* it has given its last counts, as when its CPU has been offline, and must be opened anew */
} GroupHealth;

int counter_group_init(CounterGroup *group, Arena *arena, const EventCode *codes, size_t n, int cpu,
                       size_t n_buckets);

/* Opens it disabled. A failure is kept in `error`. */
void counter_group_open(CounterGroup *group, Kernel *kernel);
void counter_group_close(CounterGroup *group, Kernel *kernel);
void counter_group_enable(CounterGroup *group, Kernel *kernel, bool enabled);

/* Enables it, or has it wait for a later turn. */
void counter_group_give_turn(CounterGroup *group, Kernel *kernel, bool has_turn);

/* Sets `delta` to what happened since the last read. Time that could not be read has no running time. */
GroupHealth counter_group_read(CounterGroup *group, Pass *pass);

/* As for qsort(). Groups are equal if one can take over from the other. */
int counter_group_compare(const CounterGroup *a, const CounterGroup *b);

/* Moves the descriptors and the last reading of an equal group. */
void counter_group_take_over(CounterGroup *group, CounterGroup *from);

static inline bool counter_group_is_cpu_time(const CounterGroup *group)
{
    return group->codes[0].type == EVENT_TYPE_CPU_TIME;
}

static inline size_t counter_group_counts_size(const CounterGroup *group)
{
    return sizeof(Counts) + group->n * sizeof(double);
}

static inline Counts *counter_group_counts(const CounterGroup *group, size_t index)
{
    return (Counts *)(group->buckets + index * (counter_group_counts_size(group) / sizeof(double)));
}

/* Adds the delta. */
void counter_group_record(const CounterGroup *group, Counts *counts, bool unscaled);
