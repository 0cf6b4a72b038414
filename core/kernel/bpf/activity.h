/*
 * Decides, for one CPU, whether the kernel should rotate our groups there. activity.bpf.c looks whenever a
 * timer expires. That is at each tick while the CPU works, and at each rotation while it is rotated, so the
 * looks themselves wake nobody.
 *
 *             a burst, or steady work               now and then
 *     QUIET --------------------------> BUSY <-------------------------> RESTING
 *           <--------------------------          one or three ticks
 *                     neither
 *
 * A burst is 2 ms of work in one piece, and it keeps the CPU busy for about 30 ms. Work is steady if it
 * comes again and again, for 0.3% of the time or more. Such a CPU stays busy through lulls of up to 12 s, so
 * that its bursts are seen by all groups from their beginning.
 *
 * Resting keeps a load from falling in step with the rotation. The scheduler and the rotation both move on at
 * the tick, so with two busy tasks and two groups, each group would see only one task for ever. A task that
 * wakes every 16 ms would meet only one group. Stopping the rotation for a tick shifts it by one group.
 * Rests come at random, or they would fall in step themselves.
 */
#pragma once

#include <linux/types.h>

typedef enum CpuPhase { CPU_BUSY, CPU_QUIET, CPU_RESTING } CpuPhase;

/* All that the daemon sees. These change rarely, so it can scan all CPUs cheaply. */
typedef struct CpuSignal {
    __u8 is_followed; /* the daemon counts on this CPU */
    __u8 phase;
    __u8 seen_phase; /* by the daemon */
    __u8 padding[5];
} CpuSignal;

typedef struct ActivityLook {
    __u64 now;
    __u64 tick;        /* its length */
    __u32 thread;      /* the one that is running, or 0 if the CPU is idle */
    __u64 time_on_cpu; /* that it has had since it came on, as of the last tick */
} ActivityLook;

typedef struct CpuHistory {
    __u64 looked_at, worked_at;
    __u64 working_since;  /* each look from then on has found a task; 0 if the last has not */
    __u64 credit;         /* see activity_add_credit() */
    __u64 burst_at;       /* the latest look that has found a burst */
    __u64 first_burst_at; /* after the last long lull */
    __u64 rested_at;      /* or when it was last quiet */
    __u64 indebted_until; /* each rest for preemptions adds to it, and waits while it is in the future */
    __u64 random;
    __u32 thread;
    __u32 n_preemptions; /* changes from one task to another between two looks, since the last rest */
} CpuHistory;

#define ACTIVITY_MILLISECONDS(n) ((n)*1000000ULL)

/* Timers that expire closer together than this are one look. */
#define SHORTEST_LOOK (ACTIVITY_MILLISECONDS(1) / 2)
#define SHORTEST_BURST (ACTIVITY_MILLISECONDS(19) / 10)

/* The time after a burst varies, or bursts of one length would always find the groups in the same order. */
#define AFTER_A_BURST ACTIVITY_MILLISECONDS(30)

/* Credit grows from a load of 1/333 on. From its most, it takes 12 s to fall below that for steady work. */
#define CREDIT_FOR_WORK 333
#define CREDIT_FOR_STEADY_WORK ACTIVITY_MILLISECONDS(6000)
#define MOST_CREDIT ACTIVITY_MILLISECONDS(18000)

/* Work that happens once, such as a program's start, is not steady. So for a while it earns little. */
#define LONGEST_LULL (MOST_CREDIT - CREDIT_FOR_STEADY_WORK)
#define FIRST_BURST_LASTS ACTIVITY_MILLISECONDS(2000)
#define CREDIT_FOR_A_FIRST_BURST (CREDIT_FOR_STEADY_WORK / 2)

/* While tasks take turns, a CPU rests twice a second. It saves up seven rests for when they do so briefly. */
#define PREEMPTIONS_TO_REST 4
#define DEBT_FOR_A_REST ACTIVITY_MILLISECONDS(500)
#define MOST_SAVINGS (7 * DEBT_FOR_A_REST)

/* Otherwise it rests about this often, at a moment when it is idle. */
#define BETWEEN_IDLE_RESTS ACTIVITY_MILLISECONDS(1500)

static inline __u64 activity_min(__u64 a, __u64 b)
{
    return a < b ? a : b;
}

/* Work earns many times its length in credit, which runs down with the clock. */
static inline __u64 activity_add_credit(__u64 credit, __u64 elapsed, __u64 worked)
{
    return activity_min(credit - activity_min(credit, elapsed) + CREDIT_FOR_WORK * worked, MOST_CREDIT);
}

static inline int activity_has_burst(const CpuHistory *history)
{
    return history->working_since != 0 && history->looked_at - history->working_since >= SHORTEST_BURST;
}

static inline void activity_note_work(CpuHistory *history, __u64 elapsed, __u64 worked)
{
    __u64 now = history->looked_at;

    if (activity_has_burst(history)) {
        if (now - history->burst_at > LONGEST_LULL)
            history->first_burst_at = now;
        history->burst_at = now;
    }
    if (now - history->first_burst_at < FIRST_BURST_LASTS && history->credit >= CREDIT_FOR_A_FIRST_BURST)
        worked = 0;
    history->credit = activity_add_credit(history->credit, elapsed, worked);
}

static inline void activity_note_look(CpuHistory *history, const ActivityLook *look)
{
    __u64 elapsed = look->now - history->looked_at;

    history->looked_at = look->now;
    history->n_preemptions += look->thread != history->thread && look->thread != 0 && history->thread != 0;
    history->thread = look->thread;
    if (look->thread == 0 || elapsed > look->tick * 3 / 2)
        history->working_since = 0;
    if (look->thread != 0) {
        if (history->working_since == 0)
            history->working_since = look->now - activity_min(look->time_on_cpu, SHORTEST_BURST);
        history->worked_at = look->now;
    }
    activity_note_work(history, elapsed, look->thread ? activity_min(elapsed, look->tick) : 0);
}

/* From half to one and a half times the mean. It stays the same until the phase next changes. */
static inline __u64 activity_about(const CpuHistory *history, __u64 mean)
{
    return mean / 2 + (history->random >> 32) % mean;
}

/*
 * From 0 to three times the mean. Rests at a steadier pace would shift the rotation at a steady pace, and a
 * task whose period drifts as fast would meet the same groups for a minute.
 */
static inline __u64 activity_scatter(const CpuHistory *history, __u64 mean)
{
    __u64 share = (history->random >> 32) % 1024;

    return 3 * mean * share * share >> 20;
}

static inline int activity_takes_rest(CpuHistory *history, __u64 now)
{
    if (history->thread == 0)
        return now - history->rested_at >= activity_scatter(history, BETWEEN_IDLE_RESTS);
    if (history->n_preemptions < activity_about(history, PREEMPTIONS_TO_REST) ||
        history->indebted_until > now)
        return 0;

    if (now - history->indebted_until > MOST_SAVINGS)
        history->indebted_until = now - MOST_SAVINGS;
    history->indebted_until += activity_about(history, DEBT_FOR_A_REST);
    return 1;
}

/*
 * The rotation has a timer of its own, anywhere between two ticks, so a rest has to last a whole tick.
 * Linux 6.1 may rotate once more after it was stopped, so every other rest, at random, lasts three.
 * An even number would not shift two groups.
 */
static inline int activity_has_rested(const CpuHistory *history, const ActivityLook *look)
{
    __u64 n_ticks = history->random >> 63 ? 3 : 1;

    return look->thread == 0 || look->now - history->rested_at + SHORTEST_LOOK >= n_ticks * look->tick;
}

static inline CpuPhase activity_next_phase(CpuHistory *history, const volatile CpuSignal *signal,
                                           const ActivityLook *look)
{
    __u64 now = look->now;
    int has_steady_work = history->credit >= CREDIT_FOR_STEADY_WORK;

    if (signal->phase == CPU_QUIET)
        return activity_has_burst(history) || has_steady_work ? CPU_BUSY : CPU_QUIET;

    /* The tick that is skipped must come after the daemon has acted. */
    if (signal->phase == CPU_RESTING)
        return signal->seen_phase == CPU_RESTING && activity_has_rested(history, look) ? CPU_BUSY
                                                                                       : CPU_RESTING;

    if (!has_steady_work && now - history->worked_at >= activity_about(history, AFTER_A_BURST))
        return CPU_QUIET;
    return activity_takes_rest(history, now) ? CPU_RESTING : CPU_BUSY;
}

/* Returns whether the daemon has to be woken. */
static inline int activity_look_at_cpu(CpuHistory *history, volatile CpuSignal *signal,
                                       const ActivityLook *look)
{
    if (!signal->is_followed || look->now - history->looked_at < SHORTEST_LOOK)
        return 0;

    activity_note_look(history, look);
    CpuPhase phase = activity_next_phase(history, signal, look);
    if (phase == signal->phase)
        return 0;
    signal->phase = phase;
    history->rested_at = look->now;
    history->n_preemptions = 0;
    history->random = history->random * 6364136223846793005ULL + look->now; /* a congruential generator */
    return 1;
}
