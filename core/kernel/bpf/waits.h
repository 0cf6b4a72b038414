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
    WAIT_CALL_NUMBERS = 512,
};

typedef enum WaitKind {
    WAIT_RUNNING,     /* on a CPU, without what was stolen */
    WAIT_STOLEN,      /* on a CPU that the hypervisor gave to others */
    WAIT_DISPLACED,   /* waiting while a culprit ran */
    WAIT_UNEXPLAINED, /* waiting while the CPU was idle, or when it is not known who ran */
    WAIT_THROTTLED,   /* waiting while a quota held it */

    WAIT_DISK, /* these five are the sleeps */
    WAIT_MEMORY,
    WAIT_LOCK,
    WAIT_PEER,
    WAIT_ASLEEP,

    /* The rest repeat time that is in one of those above, or are no time. */
    WAIT_INTERRUPTED, /* running, while the CPU served an interrupt */
    WAIT_RECLAIMING,  /* running, to free memory */
    WAIT_SATURATED,   /* the interval, for a thread that wanted a CPU for nearly all of it */
    WAIT_BUSY,        /* running, by process */
    WAIT_BYTES,       /* read from a disk or written to it */
    N_WAIT_KINDS,
} WaitKind;

/* The system calls in which a thread sleeps, or with which it wakes another. */
typedef enum WaitCall {
    CALL_OTHER,
    CALL_NONE,   /* it is in a page fault, or has been interrupted in user mode */
    CALL_KERNEL, /* it is a kernel thread */
    CALL_READ,
    CALL_WRITE,
    CALL_FILE, /* any other on an open file, such as fsync() */
    CALL_PATH, /* any other on a file system, such as open() */
    CALL_ASYNC_IO,
    CALL_IO_URING,
    CALL_FUTEX,
    CALL_SEMAPHORE,
    CALL_FLOCK,
    CALL_FCNTL,
    CALL_CLOSE,
    CALL_EPOLL,
    CALL_POLL,
    CALL_SELECT,
    CALL_CONNECT,
    CALL_ACCEPT,
    CALL_TIMER,
    CALL_CHILD,
    CALL_PAUSE,
    CALL_KILL,
    N_WAIT_CALLS,
} WaitCall;

/* The `detail` of a WaitCause, by its kind. */
enum { DISK_IS_BLOCK_IO = 1, DISK_IS_PAGE_READ = 2 }; /* flags; the second is a miss of the page cache */
enum { LOCK_MUTEX, LOCK_FILE, LOCK_KERNEL, LOCK_REQUEST, N_LOCK_KINDS };
enum { PEER_REPLY, PEER_CONNECT, PEER_FULL_SOCKET, PEER_FULL_PIPE, N_PEER_KINDS };
enum { HARD_INTERRUPT = 10, N_INTERRUPT_KINDS }; /* those below are the kernel's numbers of softirqs */

/* With the `detail` of WAIT_LOCK and WAIT_PEER. */
enum { DETAIL_KIND = 0xff, DETAIL_HAS_PID = 0x100, DETAIL_HAS_ADDRESS = 0x200, DETAIL_PORT_SHIFT = 16 };

/* The waker of a sleep that a packet has ended, if its sender is not known. */
#define WAIT_NETWORK 0xfffffffcU

typedef struct WaitConstants {
    __s32 process;    /* or 0 */
    __u32 most_pairs; /* of victim and culprit, that one CPU may enter in an interval */
    __u32 first_cpu;  /* that is measured */
    __u32 jiffy;
    __u32 direct_io_flag;          /* O_DIRECT */
    __u32 takes_names;             /* of busy threads and processes, and of those that hold a lock */
    __u8 calls[WAIT_CALL_NUMBERS]; /* the WaitCall of each number */
} WaitConstants;

/*
 * All that does not apply is 0.
 *
 *   Kind               id                    detail             The rest
 *   DISPLACED          the culprit           is_kernel_thread   comm, in the root cgroup
 *   THROTTLED          the cpu cgroup        quota
 *   DISK, BYTES        the device, or 0      DISK_*             io_cgroup, memory_cgroup
 *   MEMORY, RECLAIMING                                          memory_cgroup
 *   LOCK               the holder, or 0      LOCK_*, DETAIL_*   comm or pid
 *   PEER               the other end, or 0   PEER_*, DETAIL_*   address or pid
 *   ASLEEP             the waker, or 0       a WaitCall
 *   INTERRUPTED        the CPU               the interrupt
 *   SATURATED, BUSY    the tid, the pid                         comm
 */
typedef struct WaitCause {
    __u32 id;
    union {
        __u32 is_kernel_thread;
        __u32 quota;
        __u32 detail;
    };
    union {
        __u64 comm[WAIT_COMM_SIZE / sizeof(__u64)];
        __u32 address[4]; /* of IPv6, or of IPv4 mapped into that */
        __s32 pid;
        struct {
            __u32 io_cgroup, memory_cgroup; /* in their controllers' hierarchies */
        };
    };
} WaitCause;

typedef struct WaitKey {
    __u32 kind, victim;
    WaitCause cause;
} WaitKey;

/*
 * Sums over threads do not tell for how much of the wall time a cause held a victim up. So there are
 * instants, which all CPUs agree on, and a bit for each says that some thread was in that state then.
 */
typedef enum WaitInstantKind {
    INSTANT_CPU, /* on a CPU, or waiting for one */
    INSTANT_DISK,
    INSTANT_MEMORY,
    INSTANT_LOCK,
    INSTANT_PEER,
    N_INSTANT_KINDS,
} WaitInstantKind;

enum {
    INSTANT_WORDS = 8,       /* they are a ring */
    MOST_INSTANTS = 384,     /* in an interval, which leaves the ring room for the beginning of the next */
    LEAST_INSTANT_SHIFT = 21 /* 2 ms */
};

typedef struct WaitInstants {
    __u64 words[N_INSTANT_KINDS][INSTANT_WORDS];
} WaitInstants;

typedef enum WaitCount {
    COUNT_USER, /* these two are in microseconds, by ticks */
    COUNT_KERNEL,
    COUNT_FAULTS,
    COUNT_CALLS, /* reads and writes; the kernel counts no others */
    COUNT_FORKS,
    COUNT_HANDOFFS, /* sleeps in a futex that a thread of the same victim has ended, as far as seen */
    N_WAIT_COUNTS,
} WaitCount;

/* What a victim has besides its sums. */
typedef struct WaitTally {
    WaitInstants instants;
    __u64 counts[N_WAIT_COUNTS];
} WaitTally;

/* By the run queues' clock. */
typedef struct WaitClock {
    __u64 instant_shift; /* an instant is a multiple of 2 to this power */
    __u64 swept_at;      /* when the last sweep began. The daemon clears it before the next */
    __u64 last_swept_at; /* the one before that; instants up to there have been taken */
} WaitClock;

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
    __u32 was_found_busy;          /* by the sweep; the daemon clears it */
    __u32 thread;                  /* the last that was seen to come on */
    __u64 task_clock, steal_clock; /* when running time was last booked */
    __u64 follows_long_stint;      /* the newest in the history does */
    __u64 cell;                    /* of the last switch; see threads.bpf.h */
    __u32 looks_left;              /* in that cell */
    __u32 began_with_look;         /* the thread that has the CPU did */
    __u32 has_interrupts;          /* in `interrupted` */
    WaitHistory history;           /* every stint */
    WaitHistory coarse_history;    /* one for each millisecond, which reaches back further */
    struct {
        WaitKey key;
        __s64 time;
    } cache[WAIT_CACHE];          /* not yet in the table */
    __s64 overflow[N_WAIT_KINDS]; /* all so far for which the table had no room */
    __s64 clock_offset;           /* the run queue's clock less the monotonic one, or 0 */
    __u64 is_receiving;           /* it is in the softirq for packets */
    __u64 softirq_began_at, irq_began_at;
    __u64 interrupted[N_INTERRUPT_KINDS]; /* since running time was last booked */
    __u64 deferred[HARD_INTERRUPT]; /* all that kernel threads such as ksoftirqd have spent on each softirq */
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
