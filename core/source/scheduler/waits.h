/*
 * What became of the time of all tasks, from core/kernel/bpf/waits.bpf.c.
 *
 * A cgroup goes by the low half of its id, which is that of its directory's inode number. A sum is of the
 * tasks that are in the victim itself, without the cgroups below it. No time is in two sums, but for the
 * kinds from WAIT_INTERRUPTED on.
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
    double amount;   /* seconds of threads, or bytes; NaN for a sum that cannot be true */
    WaitCause cause;
} WaitSum;

typedef struct Waits Waits;

typedef struct WaitOptions {
    pid_t
        process; /* unless it is 0, that and its descendants are WAIT_PROCESS, and no part of their cgroups */
    bool takes_names; /* see WaitConstants */
} WaitOptions;

int waits_new(Waits **out, const CpuSet *cpus, const WaitOptions *options, Error *error);
void waits_free(Waits *waits);
DEFINE_CLEANUP(Waits *, waits_free)

const CpuSet *waits_cpus(const Waits *waits);

/* The softirq that has last taken most of ksoftirqd's time on that CPU, or -1. A listener may ask. */
int waits_deferred_softirq(const Waits *waits, int cpu);

/* Spaces the instants for reads at that interval, in nanoseconds. Returns whether earlier ones are now void.
 */
bool waits_set_interval(Waits *waits, uint64_t interval);

/* The instants that a read has completed. A tally may also have bits of later ones. */
typedef struct InstantSpan {
    uint64_t first, n;
    double seconds; /* that each stands for */
} InstantSpan;

typedef struct WaitListener {
    void (*sum)(void *context, const WaitSum *sum);
    void (*tally)(void *context, uint32_t victim, const WaitTally *tally); /* may be NULL */
    void *context;
} WaitListener;

/*
 * Hands over all that has been added up since the last call, in which up to `n_threads` have lived. Sums come
 * in any order, and several may differ only in their time.
 */
InstantSpan waits_read(Waits *waits, double n_threads, const WaitListener *listener);
