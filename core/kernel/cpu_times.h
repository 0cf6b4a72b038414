#pragma once

#include "core/base/buffer.h"
#include "core/event/code.h"
#include "core/kernel/kernel_time.h"

/* The scheduler's account of one CPU, without the steps that cannot be true. No time ever falls. */
typedef struct CpuTime {
    uint64_t events[N_CPU_TIMES]; /* user_time and system_time */
    uint64_t busy;                /* in tasks and soft interrupts */
    uint64_t stolen;

    /* When the last such step was left out, of the first three and of `stolen`; or 0. */
    uint64_t work_leapt_at, steal_leapt_at;
    struct {
        KernelTime events[N_CPU_TIMES], busy, stolen;
    } books;
} CpuTime;

/* From /proc/stat, which can be read without waking any CPU. */
typedef struct CpuTimes {
    Buffer text;
    CpuTime *by_cpu;
    uint64_t n_forks; /* of threads too, since boot */
    int fd;           /* while it has `by_cpu`. Closing a file keeps the CPU's tick going for a while */
    int result;       /* of the last refresh */
} CpuTimes;

/* The path is that of the first call. */
int cpu_times_refresh(CpuTimes *times, const char *path, uint64_t now);
void cpu_times_done(CpuTimes *times);
