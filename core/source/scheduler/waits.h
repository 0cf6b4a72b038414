/*
 * What became of the time for which tasks wanted a CPU, from core/kernel/bpf/waits.bpf.c.
 *
 * A cgroup goes by the low half of its id, which is that of its directory's inode number. A sum is of the
 * tasks that are in the victim itself, without the cgroups below it. No time is in two sums.
 */
#pragma once

#include "core/host/cpu_set.h"
#include "core/kernel/bpf/module.h"
#include "core/kernel/bpf/waits.h"

/*
 * The waiting of schedstat is WAIT_DISPLACED, WAIT_UNEXPLAINED and WAIT_THROTTLED together.
 *
 * The program's tables have a limit. Beyond it, a sum first loses its cause and then its victim, which become
 * WAIT_UNKNOWN. Its kind and its time are never lost.
 */
typedef struct WaitSum {
    WaitKind kind;
    uint32_t victim; /* a cgroup of version 2, WAIT_PROCESS or WAIT_UNKNOWN */
    double seconds;  /* of threads; NaN for a sum that cannot be true */

    /*
     * For WAIT_DISPLACED the culprit, given like a victim. For WAIT_THROTTLED the holder, in the hierarchy
     * that has the cpu controller, which may be of version 1. For the other kinds it is 0.
     */
    uint32_t cause;
    char comm[WAIT_COMM_SIZE]; /* of a culprit in the host's root cgroup, in any bytes; otherwise empty */
    bool is_kernel_thread;     /* likewise */
    double quota;              /* the holder's, in CPUs; 0 if it has just been removed */
} WaitSum;

typedef struct Waits Waits;

/* With a `process` other than 0, that and its descendants are WAIT_PROCESS, and no part of their cgroups. */
int waits_new(Waits **out, const CpuSet *cpus, pid_t process, Error *error);
void waits_free(Waits *waits);
DEFINE_CLEANUP(Waits *, waits_free)

const CpuSet *waits_cpus(const Waits *waits);

/*
 * Hands over all that has been added up since the last call, in which up to `n_threads` have lived. Sums come
 * in any order, and several may differ only in their time.
 */
typedef void WaitSumListener(void *context, const WaitSum *sum);
void waits_read(Waits *waits, double n_threads, WaitSumListener *listener, void *context);
