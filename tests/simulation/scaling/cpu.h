/*
 * One CPU on a virtual clock, tick by tick: tasks that work in bursts, a scheduler, and a PMU whose groups
 * are rotated as Linux does it. It keeps the true counts.
 *
 * The scheduler and the rotation move on at the same ticks, as in Linux. A tick comes only while a task runs
 * or groups have to be rotated. Each interrupt is a little work in the kernel.
 */
#pragma once

#include "core/base/duration.h"
#include "core/kernel/bpf/activity.h"
#include "core/kernel/kernel.h"

enum { N_COUNTERS = 4, MOST_TASKS = 4, CORE_TYPE = 4, MSR_TYPE = 9 };

/* It spins for `burst` from each start, whether it has the CPU or not. */
typedef struct Task {
    uint64_t burst, period;
    bool in_kernel; /* where it has a quarter of the IPC */
    bool varies;    /* each sleep lasts from half to one and a half times as long */
} Task;

/* Each task has a cgroup of its own. */
typedef struct Load {
    Task tasks[MOST_TASKS];
    size_t n;
    long seed;
} Load;

/* What a counter has seen while one task ran. */
typedef struct Seen {
    double count;
    uint64_t running;
} Seen;

typedef struct Processor {
    Kernel kernel;
    uint64_t now;
    uint64_t interrupts;
    double instructions; /* which is what each raw event counts */
    double task_instructions[MOST_TASKS];
    uint64_t task_time[MOST_TASKS];

    CpuSignal signals[CPU_LIMIT];
    uint64_t alarm_at; /* when the daemon wakes up for a change of the signal, or UINT64_MAX */
} Processor;

extern Processor processor;

/* The CPU is idle but for a little housekeeping, and no counter is open. */
void cpu_begin(long seed);
void cpu_start_load(const Load *load);

/* Stops early at `alarm_at`. */
void cpu_run_until(uint64_t time);

/* Since the last call for this counter and task. */
Seen cpu_take_seen(int fd, size_t task);
