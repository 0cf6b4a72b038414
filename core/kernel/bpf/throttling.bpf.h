/*
 * Tells waits.bpf.c which part of a wait a quota explains. quota_holders.bpf.h finds whose quota it was.
 *
 * Each cgroup of the cpu controller has a queue on each CPU. No tracepoint tells when that is throttled, but
 * it has a clock that runs meanwhile, whichever level's quota is the cause. When we look at a task and its
 * queue's clock has moved, we note a throttling in a log for that queue. A wait is throttled as far as it
 * overlaps those. So a task is not charged for what happened on other CPUs, while it slept or before it was
 * born.
 *
 * The kernel does not keep when a throttling ended. Where that cannot be worked out, it is taken to have
 * lasted until now: time that a quota may explain is never blamed on a neighbour.
 */
#pragma once

#include "core/kernel/bpf/quota_holders.bpf.h"
#include "core/kernel/bpf/wait_sums.bpf.h"

#define THROTTLINGS 16 /* in a log; a power of 2 */
#define NO_QUOTA (~0ULL)
#define USUAL_PERIOD 100000000

typedef struct Throttling {
    __u64 began_at, ended_at;
    __u32 holder, quota;
} Throttling;

typedef struct ThrottleLog {
    __u64 clock, pelt_time; /* the queue's, at the last look */
    Levels levels;
    __u64 newest;
    Throttling ring[THROTTLINGS];
} ThrottleLog;

typedef struct ThrottleLogKey {
    __u32 cgroup, cpu;
} ThrottleLogKey;

/* Only a queue that has been throttled has one. */
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __type(key, ThrottleLogKey);
    __type(value, ThrottleLog);
} throttle_logs SEC(".maps");

/* It is too large for the stack. */
static ThrottleLog empty_log;

static __always_inline __u32 queue_cgroup_id(const struct cfs_rq *queue)
{
    return cgroup_id(BPF_CORE_READ(queue, tg, css.cgroup), PROBED);
}

static __always_inline __u32 quota_of(const struct cfs_rq *queue)
{
    __u64 quota = BPF_CORE_READ(queue, tg, cfs_bandwidth.quota);
    __u64 period = BPF_CORE_READ(queue, tg, cfs_bandwidth.period);

    return quota == NO_QUOTA ? 0 : quota * WAIT_QUOTA_UNIT / period;
}

/*
 * Before Linux 6.18 the clock of load tracking stops for the whole of a throttling, and so tells how long ago
 * that ended. It matters there, because the queue's clock also runs while its tasks sleep. After several
 * throttlings since the last look, the result is too small.
 */
__attribute__((noinline)) __u64 time_since_release(__u64 task_address, ThrottleLog *log)
{
    const struct cfs_rq *queue = BPF_CORE_READ((const struct task_struct *)task_address, se.cfs_rq);
    if (!kernel_has_quotas() || !log)
        return 0;

    __u64 pelt_time = BPF_CORE_READ(queue, throttled_clock_pelt_time);
    __u64 length = pelt_time - log->pelt_time;

    log->pelt_time = pelt_time;
    if (kernel_throttles_tasks() || BPF_CORE_READ(queue, throttle_count) > 0)
        return 0;
    return time_between(length, pelt_time_since_throttled(queue, PROBED));
}

/* Several looks at one throttling make one entry, so that the log reaches further back. */
__attribute__((noinline)) int enter_throttling(ThrottleLog *log, __u64 holder, __u64 began_at, __u64 ended_at)
{
    const struct cfs_rq *queue = (void *)holder;
    if (!kernel_has_quotas() || !log)
        return 0;

    __u32 id = queue ? queue_cgroup_id(queue) : WAIT_UNKNOWN, quota = queue ? quota_of(queue) : 0;
    Throttling *previous = &log->ring[log->newest % THROTTLINGS];

    if (began_at < previous->ended_at)
        began_at = previous->ended_at;
    if (ended_at <= began_at)
        return 0;
    if (began_at == previous->ended_at && id == previous->holder && quota == previous->quota)
        previous->ended_at = ended_at;
    else
        log->ring[++log->newest % THROTTLINGS] = (Throttling){ began_at, ended_at, id, quota };
    return 0;
}

__attribute__((noinline)) __u64 enter_share(ThrottleLog *log, const Holder *holder, __u64 is_earlier,
                                            __u64 began_at)
{
    if (!holder || holder->is_earlier != is_earlier || holder->share == 0)
        return began_at;
    enter_throttling(log, holder->queue, began_at, began_at + holder->share);
    return began_at + holder->share;
}

/* Enters one after another, from the inside outwards, and returns when the last ended. */
static __always_inline __u64 enter_shares(ThrottleLog *log, const Holders *holders, __u64 is_earlier,
                                          __u64 began_at)
{
#pragma unroll
    for (int level = 0; level < MOST_LEVELS; level++)
        began_at = enter_share(log, &holders->levels[level], is_earlier, began_at);
    return began_at;
}

/* Before Linux 6.6 a throttling's length is by the slow clock, but its holder keeps the true beginning. */
static __always_inline __u64 beginning_of_throttling(__u64 holder, __u64 by_length)
{
    const struct cfs_rq *queue = (void *)holder;
    if (!queue || bpf_core_field_exists(queue->throttled_clock_self_time))
        return by_length;

    __u64 kept = BPF_CORE_READ(queue, throttled_clock);
    return kept != 0 && kept < by_length ? kept : by_length;
}

/* Enters the throttling by which the clock of the task's queue has moved since the last look. */
__attribute__((noinline)) int note_throttling(__u64 task_address, ThrottleLog *log, __u64 clock, __u64 now)
{
    Holders *holders = scratch_holders();
    if (!kernel_has_quotas() || !log || !holders || clock <= log->clock)
        return 0;

    __u64 length = clock - log->clock;
    __u64 ended_at = now - time_since_release(task_address, log);

    log->clock = clock;
    find_holders(task_address, &log->levels, now, length);

    Holder *latest = latest_holder(holders);
    __u64 by_length = time_between(length, ended_at);
    __u64 began_at = beginning_of_throttling(latest->queue, by_length);

    latest->share += by_length - began_at;
    began_at = enter_shares(log, holders, 1, began_at);
    enter_shares(log, holders, 0, began_at);
    return 0;
}

/* Of what a queue's clock shows at the first look, at most the time since a recent throttling began counts.
 */
__attribute__((noinline)) int begin_log(__u64 task_address, ThrottleLog *log, __u64 clock, __u64 wait)
{
    const struct cfs_rq *queue = BPF_CORE_READ((const struct task_struct *)task_address, se.cfs_rq);
    if (!kernel_has_quotas() || !log)
        return 0;

    __u64 age = pelt_time_since_throttled(queue, PROBED);
    if (BPF_CORE_READ(queue, throttle_count) > 0 || age <= wait + USUAL_PERIOD) {
        log->clock = time_between(age > wait ? age : wait, clock);
        return 0;
    }
    log->clock = clock;
    log->pelt_time = BPF_CORE_READ(queue, throttled_clock_pelt_time);
    return find_holders(task_address, &log->levels, 0, 0); /* to set the levels' clocks */
}

__attribute__((noinline)) int book_throttled(Wait *wait, const Throttling *throttling, __u64 time)
{
    if (!wait || !throttling)
        return 0;

    WaitCause holder = { .id = throttling->holder, .quota = throttling->quota };
    time = lesser(time, wait->left);
    wait->left -= time;
    return add_time(WAIT_THROTTLED, wait->victim, &holder, time);
}

__attribute__((noinline)) __u64 overlap_with(const Throttling *throttling, __u64 earlier, __u64 later)
{
    if (!throttling)
        return 0;
    return time_between(throttling->began_at > earlier ? throttling->began_at : earlier,
                        lesser(throttling->ended_at, later));
}

/* If the wait is longer than the log, the part before that is taken to have been like the rest. */
__attribute__((noinline)) int book_overlaps(Wait *wait, const ThrottleLog *log)
{
    enum { ONE = 1024 };
    if (!wait || !log)
        return 0;

    __u64 known = time_between(log->ring[(log->newest + 1) % THROTTLINGS].began_at, wait->ended_at);
    __u64 stretch = known < wait->left ? wait->left * ONE / (known + 1) : ONE;

#pragma unroll
    for (__u32 age = 0; age < THROTTLINGS; age++) {
        const Throttling *throttling = &log->ring[(log->newest - age) % THROTTLINGS];

        if (throttling->ended_at <= wait->began_at)
            break;
        book_throttled(wait, throttling,
                       overlap_with(throttling, wait->began_at, wait->ended_at) * stretch / ONE);
    }
    return 0;
}

/* The cgroup of the queue in which a task waits. It is 0 for a real-time task, which has one but waits
 * elsewhere. */
__attribute__((noinline)) __u32 cgroup_of_queue(__u64 task_address)
{
    enum { LEAST_FAIR_PRIORITY = 100 };
    const struct task_struct *task = (void *)task_address;

    if (BPF_CORE_READ(task, prio) < LEAST_FAIR_PRIORITY)
        return 0;
    return queue_cgroup_id(BPF_CORE_READ(task, se.cfs_rq));
}

/* Books the part of a task's wait in which its queue was throttled. `clock` is from throttle_clock(). */
__attribute__((noinline)) int explain_by_quota(__u64 task_address, Wait *wait, __u64 clock)
{
    if (!wait || !kernel_has_quotas())
        return 0;
    ThrottleLogKey key = { cgroup_of_queue(task_address), wait->cpu };
    if (key.cgroup == 0)
        return 0;

    ThrottleLog *log = bpf_map_lookup_elem(&throttle_logs, &key);
    if (!log) {
        bpf_map_update_elem(&throttle_logs, &key, &empty_log, BPF_NOEXIST);
        log = bpf_map_lookup_elem(&throttle_logs, &key);
        begin_log(task_address, log, clock, wait->left);
    }
    note_throttling(task_address, log, clock, wait->ended_at);
    book_overlaps(wait, log);

    /* Where tasks are throttled, what is left of a wait always follows the throttling. */
    if (!kernel_throttles_tasks())
        wait->throttled_queue = key.cgroup;
    return 0;
}

/* The log of the wait's queue; or NULL, if the rest of the wait is all at its end. */
static __always_inline const ThrottleLog *throttlings_within(const Wait *wait)
{
    ThrottleLogKey key = { wait->throttled_queue, wait->cpu };

    return key.cgroup != 0 ? bpf_map_lookup_elem(&throttle_logs, &key) : NULL;
}

/* The time between two moments, less the throttlings in the log, which may be NULL. */
__attribute__((noinline)) __u64 unthrottled_between(const ThrottleLog *log, __u64 earlier, __u64 later)
{
    __u64 time = time_between(earlier, later);
    if (!log)
        return time;

#pragma unroll
    for (__u32 age = 0; age < THROTTLINGS; age++) {
        const Throttling *throttling = &log->ring[(log->newest - age) % THROTTLINGS];

        if (throttling->ended_at <= earlier)
            break;
        time -= overlap_with(throttling, earlier, later);
    }
    return (__s64)time > 0 ? time : 0;
}
