/*
 * Tells busy CPUs from quiet ones.
 *
 * As a rule BPF does that, by the rules of core/kernel/bpf/activity.h. Without it we look at /proc/stat at
 * each change of turn. That finds steady work by the same rule, but a burst only when it may be over.
 */
#pragma once

#include "core/kernel/bpf/activity.h"
#include "core/kernel/kernel.h"

typedef struct CpuActivity {
    uint64_t busy;   /* as of the last look */
    uint64_t credit; /* as in a CpuHistory */
} CpuActivity;

/* In a zeroed one, all CPUs are busy. */
typedef struct Activity {
    CpuSet quiet;
    CpuSet resting;              /* busy ones on which the rotation has to stop for a moment */
    volatile CpuSignal *signals; /* from BPF, by CPU number; or NULL */

    /* Without those. */
    CpuActivity *by_cpu;
    uint64_t looked_at;
} Activity;

/* Takes the signals from now on, or with NULL, /proc/stat. They are for these CPUs. */
void activity_follow(Activity *activity, volatile CpuSignal *signals, const CpuSet *cpus);

/* Where the times cannot be read, no CPU is quiet. */
void activity_look(Activity *activity, Kernel *kernel, CpuTimes *times, const CpuSet *cpus);
void activity_done(Activity *activity);
