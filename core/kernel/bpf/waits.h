/* What waits.bpf.c shares with the daemon. Times are in nanoseconds. */
#pragma once

#include <linux/types.h>

/* A victim or a culprit is the low half of a cgroup's id, or one of these. */
#define WAIT_IDLE 0U             /* no task; it is in no sum */
#define WAIT_PROCESS 0xfffffffbU /* the one that is named in the constants, with its descendants */
#define WAIT_UNKNOWN 0xffffffffU

enum {
    WAIT_HISTORY = 64, /* these three are powers of 2 */
    WAIT_CACHE = 32,
    WAIT_TASKS = 1 << 15,
    WAIT_COMM_SIZE = 16,
    WAIT_QUOTA_UNIT = 100000, /* one CPU */
};

typedef enum WaitKind {
    WAIT_RUNNING,     /* on a CPU, without what was stolen */
    WAIT_STOLEN,      /* on a CPU that the hypervisor gave to others */
    WAIT_DISPLACED,   /* waiting while a culprit ran */
    WAIT_UNEXPLAINED, /* waiting while the CPU was idle, or when it is not known who ran */
    WAIT_THROTTLED,   /* waiting while a quota held it */
    N_WAIT_KINDS,
} WaitKind;

typedef struct WaitConstants {
    __s32 process;    /* or 0 */
    __u32 most_pairs; /* of victim and culprit, that one CPU may enter in an interval */
} WaitConstants;

/* A culprit or a holder. All that does not apply is 0. */
typedef struct WaitCause {
    __u32 id;
    union {
        __u32 is_kernel_thread;
        __u32 quota;
    };
    __u64 comm[WAIT_COMM_SIZE / sizeof(__u64)];
} WaitCause;

typedef struct WaitKey {
    __u32 kind, victim;
    WaitCause cause;
} WaitKey;

/* A stretch in which one culprit had a CPU. It ends where the next begins. */
typedef struct WaitStint {
    __u64 began_at;
    WaitCause who;
} WaitStint;

/* Who ran, as a ring. */
typedef struct WaitHistory {
    __u64 newest;
    WaitStint stints[WAIT_HISTORY];
} WaitHistory;

/* Of one CPU. */
typedef struct WaitState {
    __u64 measured_since; /* by the run queue's clock; 0 if this CPU is not measured */
    __u32 table;          /* which of the two is being written; the daemon has the other to itself */
    __u32 n_pairs;        /* that this CPU has entered there */
    __u32 is_settling;
    __u32 thread;                  /* the last that was seen to come on */
    __u64 task_clock, steal_clock; /* when running time was last booked */
    __u64 follows_long_stint;      /* the newest in the history does */
    WaitHistory history;           /* every stint */
    WaitHistory coarse_history;    /* one for each millisecond, which reaches back further */
    struct {
        WaitKey key;
        __s64 time;
    } cache[WAIT_CACHE];          /* not yet in the table */
    __s64 overflow[N_WAIT_KINDS]; /* all so far for which the table had no room */
    __u32 needs_wakeups;          /* this kernel has a use for on_wakeup() */
} WaitState;

/*
 * A task's running time, from the steps of two of its run queue's clocks. Only a kernel with
 * PARAVIRT_TIME_ACCOUNTING stops the task clock during steal, and `steal_left_out` is all that it has left
 * out.
 *
 * Steal is booked at ticks, so the result for one short run may be negative. The sum for many is right.
 */
static inline __s64 wait_running_time(__s64 task_clock_step, __s64 steal_step, __u64 steal_left_out)
{
    if (steal_left_out > 0)
        return task_clock_step;
    /* The steal clock can step back in a live migration. */
    if (steal_step < 0)
        return task_clock_step;
    return task_clock_step - steal_step;
}
