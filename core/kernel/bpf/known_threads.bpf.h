/* What is kept for each thread from one look to the next. threads.bpf.h says when those are. */
#pragma once

#include "core/kernel/bpf/last_looks.bpf.h"
#include "core/kernel/bpf/sleeps.bpf.h"

#define CELL_SHIFT LEAST_INSTANT_SHIFT

/* The kernel's counts of a thread. Only their differences matter, so they may wrap. */
typedef struct Counts {
    __u32 tallied[N_WAIT_COUNTS];
    __u32 sectors_read, sectors_written;
    __u64 ran, waited;
} Counts;

/* How it left the CPU at the last look. */
typedef enum Departure { LEFT_TO_SLEEP, LEFT_UNINTERRUPTIBLE, LEFT_RUNNABLE } Departure;

typedef struct Thread {
    __u64 looked_at;
    __u64 ran, waited;                   /* by then */
    __u32 sectors_read, sectors_written; /* likewise */
    __u8 departure;
    __u8 is_classed; /* the sleep that it was in at the last look */
    Sleeper sleeper;

    Counts booked;
    __u64 reclaimed;                    /* running time that has not been booked as such */
    __u64 reclaim_began_at, ran_before; /* these three are of a reclaim that is going on */
    __u32 reclaim_stint;
} Thread;

struct {
    __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, Thread);
} threads SEC(".maps");

static __always_inline int is_same_cell(__u64 a, __u64 b)
{
    return (a ^ b) >> CELL_SHIFT == 0;
}

static __always_inline __u32 sectors_read(const struct task_struct *task)
{
    return bpf_core_field_exists(task->ioac.read_bytes) ? task->ioac.read_bytes / 512 : 0;
}

static __always_inline __u32 sectors_written(const struct task_struct *task)
{
    return bpf_core_field_exists(task->ioac.write_bytes) ? task->ioac.write_bytes / 512 : 0;
}

static __always_inline void read_counts(const struct task_struct *task, Counts *counts)
{
    counts->tallied[COUNT_USER] = task->utime / 1000;
    counts->tallied[COUNT_KERNEL] = task->stime / 1000;
    counts->tallied[COUNT_FAULTS] = task->min_flt + task->maj_flt;
    counts->tallied[COUNT_CALLS] =
        bpf_core_field_exists(task->ioac.syscr) ? task->ioac.syscr + task->ioac.syscw : 0;
    counts->tallied[COUNT_FORKS] = 1; /* its own */
    counts->sectors_read = sectors_read(task);
    counts->sectors_written = sectors_written(task);
    counts->ran = task->se.sum_exec_runtime;
    counts->waited = task->sched_info.run_delay;
}

static __always_inline Thread *known_thread(const struct task_struct *task)
{
    return bpf_task_storage_get(&threads, (struct task_struct *)task, NULL, 0);
}

/* NULL if the kernel has no memory for it now. */
static __always_inline Thread *thread_of(const struct task_struct *task, __u64 now)
{
    Thread *thread =
        bpf_task_storage_get(&threads, (struct task_struct *)task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
    if (!thread || thread->looked_at != 0)
        return thread;

    thread->sleeper.kind = WAIT_ASLEEP;
    __builtin_memset(thread->sleeper.polled, -1, sizeof(thread->sleeper.polled));

    /* One that has never had a CPU has only waited so far. An older one is followed from now on. */
    if (task->sched_info.pcount == 0) {
        thread->looked_at = now - waited_until(task, now, DIRECT);
        return thread;
    }
    thread->looked_at = now;
    thread->ran = task->se.sum_exec_runtime;
    thread->waited = waited_until(task, now, DIRECT);
    thread->sectors_read = sectors_read(task);
    thread->sectors_written = sectors_written(task);
    read_counts(task, &thread->booked);
    return thread;
}
