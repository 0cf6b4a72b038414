#pragma once

#include "core/base/buffer.h"
#include "core/event/code.h"

/* The scheduler's account of one CPU. */
typedef struct CpuTime {
    uint64_t events[N_CPU_TIMES]; /* user_time and system_time */
    uint64_t busy;                /* in tasks and soft interrupts */
    uint64_t stolen;
} CpuTime;

/* From /proc/stat, which can be read without waking any CPU. */
typedef struct CpuTimes {
    Buffer text;
    CpuTime *by_cpu;
    int fd;     /* while it has `by_cpu`. Closing a file keeps the CPU's tick going for a while */
    int result; /* of the last refresh */
} CpuTimes;

/* The path is that of the first call. */
int cpu_times_refresh(CpuTimes *times, const char *path);
void cpu_times_done(CpuTimes *times);
