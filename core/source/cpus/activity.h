/*
 * Tells busy CPUs from quiet ones. A CPU is busy if it works more than a twentieth of the time. It stays so
 * through pauses of up to 12 s, so that a load which comes in bursts does not find it quiet each time.
 */
#pragma once

#include "core/kernel/kernel.h"

typedef struct CpuActivity {
    uint64_t busy;  /* as of the last look */
    int64_t credit; /* for how long it would stay busy without further work */
} CpuActivity;

/* In a zeroed one, no CPU is quiet. */
typedef struct Activity {
    CpuSet quiet;
    CpuActivity *by_cpu;
    uint64_t looked_at;
} Activity;

/* Where the times cannot be read, no CPU is quiet. */
void activity_look(Activity *activity, Kernel *kernel, CpuTimes *times, const CpuSet *cpus);
void activity_done(Activity *activity);
