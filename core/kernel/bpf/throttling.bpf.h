/*
 * Tells waits.bpf.c which part of a wait a quota explains, and whose quota it was.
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

#include "core/kernel/bpf/wait_sums.bpf.h"

#define MOST_LEVELS 8 /* from a task's queue upwards, among which the holder is sought */
#define THROTTLINGS 8 /* in a log; a power of 2 */
#define NO_QUOTA (~0ULL)
#define USUAL_PERIOD 100000000

typedef struct Throttling {
    __u64 began_at, ended_at;
    __u32 holder, quota;
} Throttling;

typedef struct ThrottleLog {
    __u64 clock, pelt_time;      /* the queue's, at the last look */
    __u64 by_level[MOST_LEVELS]; /* likewise, each level's throttled time as in its cpu.stat */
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

static __always_inline __u64 time_between(__u64 earlier, __u64 later)
{
    return later > earlier ? later - earlier : 0;
}

/* By the clock of load tracking, which is slow while the CPU is below its top frequency. */
static __always_inline __u64 pelt_time_since_throttled(const struct cfs_rq *queue, Access access)
{
    const struct rq *cpu = READ(access, queue, rq);
    __u64 now = READ(access, cpu, clock_pelt) - READ(access, cpu, lost_idle_time);

    return time_between(READ(access, queue, throttled_clock_pelt), now);
}

/* For how long the queue has been throttled so far. */
static __always_inline __u64 throttle_clock(const struct cfs_rq *queue, __u64 now, Access access)
{
    if (bpf_core_field_exists(queue->throttled_clock_self_time)) {
        __u64 time = READ(access, queue, throttled_clock_self_time);
        __u64 since = READ(access, queue, throttled_clock_self);

        return since != 0 ? time + time_between(since, now) : time;
    }
    if (bpf_core_field_exists(queue->throttled_clock_pelt_time)) {
        __u64 time = READ(access, queue, throttled_clock_pelt_time);

        if (READ(access, queue, throttle_count) > 0)
            time += pelt_time_since_throttled(queue, access);
        return time;
    }
    return 0;
}

static __always_inline __u32 queue_cgroup_id(const struct cfs_rq *queue)
{
    return cgroup_id(BPF_CORE_READ(queue, tg, css.cgroup), PROBED);
}

/* The level whose own quota has held the queue longest, of those that have been weighed. */
typedef struct Holder {
    __u64 queue; /* its address, or 0 */
    __u64 time;
} Holder;

/* A level's throttled time is a sum over all CPUs, so no more than `length` of it counts. */
__attribute__((noinline)) int weigh_level(__u64 address, __u64 length, __u64 *last_total, Holder *holder)
{
    const struct cfs_rq *queue = (void *)address;
    if (!last_total || !holder)
        return 0;

    __u64 total = BPF_CORE_READ(queue, tg, cfs_bandwidth.throttled_time);
    __u64 time = time_between(*last_total, total);

    /* At a first look the total may be that of a quota which is long gone. */
    if (*last_total == 0 && BPF_CORE_READ(queue, tg, cfs_bandwidth.quota) == NO_QUOTA && time > 0)
        time = 1;
    /* A throttling that is not over is not in the total yet. */
    if (time > length || BPF_CORE_READ_BITFIELD_PROBED(queue, throttled))
        time = length;
    if (time > holder->time)
        *holder = (Holder){ address, time };
    *last_total = total;
    return 0;
}

/* Returns its queue on this CPU, or NULL. Of two that have held the task all the time, the lower one wins. */
static __always_inline const struct cfs_rq *find_holder(const struct task_struct *task, ThrottleLog *log,
                                                        __u64 length)
{
    const struct cfs_rq *queue = BPF_CORE_READ(task, se.cfs_rq);
    const struct sched_entity *above = BPF_CORE_READ(task, se.parent);
    Holder holder = { 0 };

#pragma unroll
    for (int level = 0; level < MOST_LEVELS; level++) {
        if (above) {
            weigh_level((__u64)queue, length, &log->by_level[level], &holder);
            queue = BPF_CORE_READ(above, cfs_rq);
            above = BPF_CORE_READ(above, parent);
        }
    }
    return (void *)holder.queue;
}

static __always_inline __u32 quota_of(const struct cfs_rq *queue)
{
    __u64 quota = BPF_CORE_READ(queue, tg, cfs_bandwidth.quota);
    __u64 period = BPF_CORE_READ(queue, tg, cfs_bandwidth.period);

    return quota == NO_QUOTA ? 0 : quota * WAIT_QUOTA_UNIT / period;
}

/*
 * Before Linux 6.18 the clock of load tracking stops for the whole of a throttling, and so tells how long ago
 * that ended. It matters there, because the queue's clock also runs while its tasks sleep.
 */
static __always_inline __u64 time_since_release(const struct cfs_rq *queue, ThrottleLog *log)
{
    __u64 pelt_time = BPF_CORE_READ(queue, throttled_clock_pelt_time);
    __u64 length = pelt_time - log->pelt_time;

    log->pelt_time = pelt_time;
    if (bpf_core_field_exists(queue->throttled_limbo_list) || BPF_CORE_READ(queue, throttle_count) > 0)
        return 0;
    return time_between(length, pelt_time_since_throttled(queue, PROBED));
}

/* Enters the throttling by which the clock of the task's queue has moved since the last look. */
__attribute__((noinline)) int note_throttling(__u64 address, ThrottleLog *log, __u64 clock, __u64 now)
{
    const struct task_struct *task = (void *)address;
    if (!log || clock <= log->clock)
        return 0;

    __u64 length = clock - log->clock;
    __u64 previous_end = log->ring[log->newest % THROTTLINGS].ended_at;
    const struct cfs_rq *holder = find_holder(task, log, length);
    Throttling *throttling = &log->ring[++log->newest % THROTTLINGS];

    log->clock = clock;
    throttling->ended_at = now - time_since_release(BPF_CORE_READ(task, se.cfs_rq), log);
    throttling->began_at = time_between(length, throttling->ended_at);
    throttling->holder = holder ? queue_cgroup_id(holder) : WAIT_UNKNOWN;
    throttling->quota = holder ? quota_of(holder) : 0;

    /* Before Linux 6.6 the length is by the slow clock, but the holder keeps the true beginning. */
    if (holder && !bpf_core_field_exists(holder->throttled_clock_self_time)) {
        __u64 began_at = BPF_CORE_READ(holder, throttled_clock);

        if (began_at != 0 && began_at < throttling->began_at)
            throttling->began_at = began_at;
    }
    if (throttling->began_at < previous_end)
        throttling->began_at = previous_end;
    return 0;
}

/* What a queue's clock shows at the first look counts only if it has been throttled of late. */
static __always_inline ThrottleLog *begin_log(const ThrottleLogKey *key, const struct task_struct *task,
                                              __u64 clock, __u64 wait)
{
    const struct cfs_rq *queue = BPF_CORE_READ(task, se.cfs_rq);

    bpf_map_update_elem(&throttle_logs, key, &empty_log, BPF_NOEXIST);
    ThrottleLog *log = bpf_map_lookup_elem(&throttle_logs, key);
    if (!log || BPF_CORE_READ(queue, throttle_count) > 0)
        return log;

    if (pelt_time_since_throttled(queue, PROBED) > wait + USUAL_PERIOD) {
        log->clock = clock;
        log->pelt_time = BPF_CORE_READ(queue, throttled_clock_pelt_time);
        find_holder(task, log, 0);
    }
    return log;
}

/* The end of a wait, of which the parts that are explained are taken away one by one. */
typedef struct Wait {
    __u64 began_at, ended_at;
    __u64 left;
    __u32 victim, cpu;
} Wait;

__attribute__((noinline)) int book_throttled(Wait *wait, const Throttling *throttling, __u64 time)
{
    if (!wait || !throttling)
        return 0;

    WaitCause holder = { .id = throttling->holder, .quota = throttling->quota };
    if (time > wait->left)
        time = wait->left;
    wait->left -= time;
    return add_time(WAIT_THROTTLED, wait->victim, &holder, time);
}

/* If the wait is longer than the log, the part before that is taken to have been like the rest. */
__attribute__((noinline)) int book_overlaps(Wait *wait, const ThrottleLog *log)
{
    if (!wait || !log)
        return 0;

    __u64 whole = wait->left, known_since = 0;
#pragma unroll
    for (__u32 age = 0; age < THROTTLINGS; age++) {
        const Throttling *throttling = &log->ring[(log->newest - age) % THROTTLINGS];

        known_since = throttling->began_at;
        if (known_since <= wait->began_at)
            return book_throttled(wait, throttling, time_between(wait->began_at, throttling->ended_at));
        book_throttled(wait, throttling, time_between(known_since, throttling->ended_at));
    }

    __u64 per_mille = (whole - wait->left) * 1000 / (wait->ended_at - known_since + 1);
    return book_throttled(wait, &log->ring[log->newest % THROTTLINGS],
                          (known_since - wait->began_at) * per_mille / 1000);
}

/* Books the part of a task's wait in which its queue was throttled. `clock` is from throttle_clock(). */
__attribute__((noinline)) int explain_by_quota(__u64 address, Wait *wait, __u64 clock)
{
    enum { LEAST_FAIR_PRIORITY = 100 };
    const struct task_struct *task = (void *)address;

    /* A real-time task has a queue too, but does not wait in it. */
    if (!wait || !bpf_core_type_exists(struct cfs_bandwidth) ||
        !bpf_core_field_exists(struct cfs_rq, throttled_clock_pelt_time) ||
        BPF_CORE_READ(task, prio) < LEAST_FAIR_PRIORITY)
        return 0;

    ThrottleLogKey key = { queue_cgroup_id(BPF_CORE_READ(task, se.cfs_rq)), wait->cpu };
    ThrottleLog *log = bpf_map_lookup_elem(&throttle_logs, &key);
    if (!log)
        log = begin_log(&key, task, clock, wait->left);
    if (!log)
        return 0;
    note_throttling(address, log, clock, wait->ended_at);
    return book_overlaps(wait, log);
}
