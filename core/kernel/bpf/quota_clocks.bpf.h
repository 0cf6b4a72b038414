/* Reads the clocks that the kernel keeps of a queue's throttling. They differ between its versions. */
#pragma once

#include "core/kernel/bpf/wait_sums.bpf.h"

/* A kernel without CPU quotas lacks these fields. Each function asks, since each is verified alone. */
static __always_inline int kernel_has_quotas(void)
{
    return bpf_core_field_exists(struct cfs_rq, throttled_clock_pelt_time);
}

/* From Linux 6.18 each task is held on its way back to user space, so it first gets the CPU once more. */
static __always_inline int kernel_throttles_tasks(void)
{
    return bpf_core_field_exists(struct cfs_rq, throttled_limbo_list);
}

/* By the clock of load tracking, which is slow while the CPU is below its top frequency. */
static __always_inline __u64 pelt_time_since_throttled(const struct cfs_rq *queue, Access access)
{
    const struct rq *cpu = READ(access, queue, rq);
    __u64 now = READ(access, cpu, clock_pelt) - READ(access, cpu, lost_idle_time);

    return time_between(READ(access, queue, throttled_clock_pelt), now);
}

/*
 * For how long the queue's load tracking has stood still. A throttling stops it there and in every queue
 * below, even in empty ones.
 */
static __always_inline __u64 pelt_throttle_clock(const struct cfs_rq *queue, Access access)
{
    __u64 time = READ(access, queue, throttled_clock_pelt_time);
    int is_stopped = kernel_throttles_tasks() ? BPF_CORE_READ_BITFIELD_PROBED(queue, pelt_clock_throttled)
                                              : READ(access, queue, throttle_count) > 0;

    return is_stopped ? time + pelt_time_since_throttled(queue, access) : time;
}

/* For how long any quota has throttled the queue. From Linux 6.6 a throttling counts from when the queue has
 * a task. */
static __always_inline __u64 throttle_clock(const struct cfs_rq *queue, __u64 now, Access access)
{
    if (bpf_core_field_exists(queue->throttled_clock_self_time)) {
        __u64 time = READ(access, queue, throttled_clock_self_time);
        __u64 since = READ(access, queue, throttled_clock_self);

        return since != 0 ? time + time_between(since, now) : time;
    }
    return kernel_has_quotas() ? pelt_throttle_clock(queue, access) : 0;
}

/*
 * For how long the cgroup's own quota has throttled its queues on all CPUs, as in its cpu.stat. The kernel
 * adds a throttling only when it ends, so the one that is going on here is added too.
 */
static __always_inline __u64 quota_throttle_clock(const struct cfs_rq *queue, __u64 now)
{
    __u64 time = BPF_CORE_READ(queue, tg, cfs_bandwidth.throttled_time);
    __u64 since = BPF_CORE_READ(queue, throttled_clock);

    return since != 0 && BPF_CORE_READ_BITFIELD_PROBED(queue, throttled) ? time + time_between(since, now)
                                                                         : time;
}
