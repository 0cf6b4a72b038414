/*
 * Decides, for one CPU, whether the kernel should rotate our groups there. activity.bpf.c looks whenever a
 * timer expires. That is at each tick while the CPU works, and at each rotation while it is rotated, so the
 * looks themselves wake nobody.
 *
 *                1 ms of work                   tasks alternate
 *     QUIET -------------------> BUSY <-----------------------> RESTING
 *           <-------------------                one tick
 *             about 50 ms idle  
 *
 * Resting is for tasks that take turns on a CPU. The scheduler and the rotation both move on at the tick, so
 * with two tasks and two groups, each group would see only one task for ever. Stopping the rotation for one
 * tick shifts it by one group.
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

typedef struct CpuHistory {
    __u64 looked_at, worked_at;
    __u64 working_since; /* each look from then on has found a task; 0 if the last has not */
    __u64 indebted_until; /* each rest adds to it, and none is taken while it is in the future */
    __u64 random;
    __u32 thread;
    __u32 n_changes; /* of the thread from one look to the next, since the last rest or idle look */
} CpuHistory;

typedef struct ActivityLook {
    __u64 now;
    __u32 thread;      /* the one that is running, or 0 if the CPU is idle */
    __u64 time_on_cpu; /* that it has had since it came on, as of the last tick */
} ActivityLook;

/* Timers that expire closer together than this are one look. Ticks are 1 to 10 ms apart. */
#define SHORTEST_LOOK 500000ULL
#define LONGEST_TICK 11000000ULL

/* Less work would be over before the rotation has begun. */
#define WORK_TO_WAKE 900000ULL

/* It varies, or bursts of one length would always find the groups in the same order. */
#define LEAST_IDLE_TO_SLEEP 28000000ULL
#define MORE_IDLE_TO_SLEEP 48000000ULL

/* A CPU rests twice a second at most. It may save up for eight, so that brief contention is shifted too. */
#define CHANGES_TO_REST 4
#define DEBT_FOR_A_REST 500000000ULL
#define MOST_SAVINGS (7 * DEBT_FOR_A_REST)

static inline void activity_note_look(CpuHistory *history, const ActivityLook *look)
{
    __u64 now = look->now;
    __u32 thread = look->thread;

    if (thread == 0 || now - history->looked_at > LONGEST_TICK)
        history->working_since = history->n_changes = 0;
    history->looked_at = now;
    if (thread == 0)
        return;

    if (history->working_since == 0)
        history->working_since = now - (look->time_on_cpu < LONGEST_TICK ? look->time_on_cpu : LONGEST_TICK);
    else if (thread != history->thread)
        history->n_changes++;
    history->thread = thread;
    history->worked_at = now;
}

static inline int activity_takes_rest(CpuHistory *history, __u64 now)
{
    if (history->n_changes < CHANGES_TO_REST || history->indebted_until > now)
        return 0;

    if (now - history->indebted_until > MOST_SAVINGS)
        history->indebted_until = now - MOST_SAVINGS;
    history->indebted_until += DEBT_FOR_A_REST;
    history->n_changes = 0;
    return 1;
}

static inline CpuPhase activity_next_phase(CpuHistory *history, const volatile CpuSignal *signal, __u64 now)
{
    if (signal->phase == CPU_QUIET) {
        int has_work = history->working_since != 0 && now - history->working_since >= WORK_TO_WAKE;

        return has_work ? CPU_BUSY : CPU_QUIET;
    }

    /* The tick that is skipped must come after the daemon has acted. */
    if (signal->phase == CPU_RESTING)
        return signal->seen_phase == CPU_RESTING ? CPU_BUSY : CPU_RESTING;

    if (now - history->worked_at >= LEAST_IDLE_TO_SLEEP + (history->random >> 32) % MORE_IDLE_TO_SLEEP) {
        history->random = history->random * 6364136223846793005ULL + now; /* a linear congruential generator */
        return CPU_QUIET;
    }
    return activity_takes_rest(history, now) ? CPU_RESTING : CPU_BUSY;
}

/* Returns whether the daemon has to be woken. */
static inline int activity_look_at_cpu(CpuHistory *history, volatile CpuSignal *signal, const ActivityLook *look)
{
    if (!signal->is_followed || look->now - history->looked_at < SHORTEST_LOOK)
        return 0;

    activity_note_look(history, look);
    CpuPhase phase = activity_next_phase(history, signal, look->now);
    if (phase == signal->phase)
        return 0;
    signal->phase = phase;
    return 1;
}
