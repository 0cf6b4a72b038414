#pragma once

#include "core/base/buffer.h"
#include "core/event/code.h"

/* The scheduler's account of each CPU's user and system time, from /proc/stat. */
typedef struct CpuTimes {
    Buffer text;
    uint64_t (*by_cpu)[N_CPU_TIMES];
    int result; /* of the last refresh */
} CpuTimes;

int cpu_times_refresh(CpuTimes *times, const char *path);
void cpu_times_done(CpuTimes *times);
