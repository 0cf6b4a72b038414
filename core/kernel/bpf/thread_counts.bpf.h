/* Books what a thread has done while it ran: its time in the kernel, its faults, its I/O and its reclaim. */
#pragma once

#include "core/kernel/bpf/known_threads.bpf.h"
#include "core/kernel/bpf/tallies.bpf.h"

static __always_inline WaitCause cause_with_name(__s32 id, const struct task_struct *task)
{
    WaitCause cause = { .id = id };

    BPF_CORE_READ_INTO(&cause.comm, task, comm);
    return cause;
}

/* Books by how much the thread's counts have grown. */
__attribute__((noinline)) int book_counts(__u64 task_address, Thread *thread, const Counts *counts,
                                          __u32 victim)
{
    const struct task_struct *task = (void *)task_address;
    WaitTally *tally = tally_of(victim);
    if (!thread || !counts)
        return 0;

    Counts *booked = &thread->booked;
#pragma unroll
    for (int i = 0; tally && i < N_WAIT_COUNTS; i++)
        __sync_fetch_and_add(&tally->counts[i], (__u32)(counts->tallied[i] - booked->tallied[i]));

    __u32 read = counts->sectors_read - booked->sectors_read;
    __u32 written = counts->sectors_written - booked->sectors_written;
    WaitCause cause = { 0 };
    if (read != 0 || written != 0 || thread->reclaimed != 0) {
        cause.memory_cgroup = CONTROLLER_CGROUP(task_address, memory_cgrp_id);
        add_directly(WAIT_RECLAIMING, victim, &cause, thread->reclaimed);
        thread->reclaimed = 0;

        cause.id = thread->sleeper.device;
        cause.io_cgroup = CONTROLLER_CGROUP(task_address, io_cgrp_id);
        add_directly(WAIT_BYTES, victim, &cause, 512LL * written);
        cause.detail = DISK_IS_PAGE_READ;
        add_directly(WAIT_BYTES, victim, &cause, 512LL * read);
    }
    if (constants.takes_names) {
        cause = cause_with_name(BPF_CORE_READ(task, tgid), BPF_CORE_READ(task, group_leader));
        add_directly(WAIT_BUSY, victim, &cause, counts->ran - booked->ran);
    }
    *booked = *counts;
    return 0;
}

__attribute__((noinline)) int book_if_saturated(__u64 task_address, __u32 victim, __u64 wanted,
                                                __u64 interval)
{
    const struct task_struct *task = (void *)task_address;
    WaitCause cause = { 0 };

    if (wanted < interval / 8 * 7)
        return 0;
    if (constants.takes_names)
        cause = cause_with_name(BPF_CORE_READ(task, pid), task);
    return add_directly(WAIT_SATURATED, victim, &cause, interval);
}

/* `interval` is 0 for a thread that has ended. */
static __attribute__((noinline)) void take_counts(const struct task_struct *task, Thread *thread,
                                                  __u32 victim, __u64 interval)
{
    Counts counts = { 0 };
    __u64 address = address_of(task);

    read_counts(task, &counts);
    counts.tallied[COUNT_HANDOFFS] = thread->sleeper.n_handoffs;
    if (interval > 0)
        book_if_saturated(address, victim,
                          counts.ran - thread->booked.ran + counts.waited - thread->booked.waited, interval);
    book_counts(address, thread, &counts, victim);
}

/* A thread that finds no free memory frees some itself, and need not sleep for that. */
static __always_inline int begin_reclaim(void)
{
    const struct task_struct *task = bpf_get_current_task_btf();
    Thread *thread = known_thread(task);

    if (thread) {
        thread->reclaim_began_at = bpf_ktime_get_ns();
        thread->reclaim_stint = task->sched_info.pcount;
        thread->ran_before = task->se.sum_exec_runtime;
    }
    return 0;
}

static __always_inline int end_reclaim(void)
{
    const struct task_struct *task = bpf_get_current_task_btf();
    Thread *thread = known_thread(task);
    if (!thread || thread->reclaim_began_at == 0)
        return 0;

    /* The kernel's figure moves only at ticks and switches, but leaves out the time off the CPU. */
    __u64 time = bpf_ktime_get_ns() - thread->reclaim_began_at;
    if (thread->reclaim_stint != (__u32)task->sched_info.pcount)
        time = lesser(time, task->se.sum_exec_runtime - thread->ran_before);
    thread->reclaimed += time;
    thread->reclaim_began_at = 0;
    return 0;
}

SEC("raw_tp/mm_vmscan_direct_reclaim_begin")
int on_reclaim(void *context)
{
    return begin_reclaim();
}

SEC("raw_tp/mm_vmscan_direct_reclaim_end")
int on_reclaim_end(void *context)
{
    return end_reclaim();
}

SEC("raw_tp/mm_vmscan_memcg_reclaim_begin")
int on_cgroup_reclaim(void *context)
{
    return begin_reclaim();
}

SEC("raw_tp/mm_vmscan_memcg_reclaim_end")
int on_cgroup_reclaim_end(void *context)
{
    return end_reclaim();
}
