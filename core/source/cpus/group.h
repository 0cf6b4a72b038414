/*
 * A group of counters that is open on one CPU. Each read gives the change since the one before.
 *
 * The kernel does not say when a CPU's events have died with it, and a dead one still reads without an error.
 * Only its enabled time stands still. So each reading's clock is compared with ours.
 */
#pragma once

#include "core/base/arena.h"
#include "core/kernel/bpf/activity.h"
#include "core/kernel/cpu_times.h"
#include "core/kernel/kernel.h"
#include "core/meter/recent_rate.h"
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

    /* A clock also lags while the kernel switches cgroup events. A live group vouches for its PMU there. */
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

/*
 * What the kernel does with a group.
 *
 *            open               enable
 *   CLOSED -------> DISABLED <---------> ENABLED        Closing leads back from either.
 *                               disable
 *
 * The kernel also disables a pinned group that has lost its place on the counters.
 */
typedef enum GroupState { GROUP_CLOSED, GROUP_DISABLED, GROUP_ENABLED } GroupState;

/*
 * What we want of it, as turns.c decides. The state follows: enabled for a turn, and disabled otherwise. A
 * group that has its turn and is not enabled has met a failure, and is tried again after each sample.
 */
typedef enum GroupTurn {
    GROUP_HAS_TURN,
    GROUP_WAITING, /* other groups or other programs have the counters */
} GroupTurn;

/* Whether an interval has a part in which the CPU was quiet, and one in which it was busy. */
typedef enum GroupSplit {
    SPLIT_NONE,
    SPLIT_OPEN,   /* the interval that is under way has */
    SPLIT_FAILED, /* likewise, but a read at the border has failed */
    SPLIT_ENDED,  /* the one that ended with the last read has, and `while_busy` is that part of `delta` */
} GroupSplit;

/* How a read went. */
typedef enum GroupHealth {
    GROUP_HEALTHY,
    GROUP_UNREADABLE, /* this once */
    GROUP_DEAD, /* it has given its last counts, as when its CPU has been offline, and must be opened anew */
} GroupHealth;

typedef struct CounterGroup {
    /* From the plan. */
    int cpu;
    size_t n;
    EventCode *codes;
    size_t stage, n_references; /* as in the Group */
    bool is_read_whole;         /* likewise */
    bool may_overlap;           /* it can count for a moment beside the groups of another plan */
    bool saturates;             /* its counters stop at 2^48, where others wrap */

    GroupState state;
    GroupTurn turn;
    CpuPhase phase;                   /* its CPU's, when `turn` was decided */
    int error;                        /* why it could not be opened, or 0 */
    int *fds;                         /* -1 while it is closed */
    uint64_t *ids;                    /* the kernel's names for them; 0 until someone has asked */
    uint64_t *collected;              /* where the BPF reader leaves its words, or NULL */
    struct CounterGroup *predecessor; /* while plans change: the equal group of the old one */

    /* The last read. */
    GroupHealth health;
    uint64_t read_at;
    Reading last;
    bool has_baseline; /* `last` is good, so the next read gives a delta */
    bool has_waited;   /* for a turn since then, so the kernel's enabled time leaves some out */

    /* The interval that ended with it. */
    Reading delta;
    bool delta_has_wait;
    uint64_t unobserved; /* a further part, which is not in `delta`: as that after its death */
    GroupSplit split;
    Reading while_busy;

    RecentRate *recent; /* for each member, where the group is scaled by work */
    Starvation starvation;
    double *buckets; /* Counts, one after another */
} CounterGroup;

typedef ARRAY(CounterGroup) CounterGroups;

int counter_group_init(CounterGroup *group, Arena *arena, const EventCode *codes, size_t n, int cpu,
                       size_t n_buckets);

/* Opens it disabled. A failure is kept in `error`. */
void counter_group_open(CounterGroup *group, Kernel *kernel);
void counter_group_close(CounterGroup *group, Kernel *kernel);
void counter_group_enable(CounterGroup *group, Kernel *kernel, bool enabled);

/* Enables it if it has its turn, and disables it otherwise. */
void counter_group_set_turn(CounterGroup *group, Kernel *kernel, GroupTurn turn);

/* Notes what it has counted so far. Due just before `phase` changes to or from CPU_QUIET. */
void counter_group_split(CounterGroup *group, Kernel *kernel);

/* Sets `health`, and `delta` to what happened since the last read. Unread time has no running time. */
void counter_group_read(CounterGroup *group, Pass *pass);

/* As for qsort(). Groups are equal if one can take over from the other. */
int counter_group_compare(const CounterGroup *a, const CounterGroup *b);

/* Moves the descriptors and the last reading of an equal group. */
void counter_group_take_over(CounterGroup *group, CounterGroup *from);

static inline bool counter_group_is_open(const CounterGroup *group)
{
    return group->state != GROUP_CLOSED;
}

/* It should be counting, but could not be enabled or has lost its place. */
static inline bool counter_group_is_stalled(const CounterGroup *group)
{
    return group->state == GROUP_DISABLED && group->turn == GROUP_HAS_TURN;
}

/* Such a group has no descriptors. Its values come from /proc/stat. */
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
