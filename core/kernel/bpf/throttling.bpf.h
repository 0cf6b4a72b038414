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

/* For how long a level has been throttled. */
typedef struct LevelTimes {
    __u64 total; /* by its own quota on any CPU, as in its cpu.stat */
    __u64 here;  /* by any quota on this CPU */
} LevelTimes;

typedef struct ThrottleLog {
    __u64 clock, pelt_time;           /* the queue's, at the last look */
    LevelTimes by_level[MOST_LEVELS]; /* likewise */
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

/* Without them it lacks the fields that are read here. Each function asks, since each is verified alone. */
static __always_inline int kernel_has_quotas(void)
{
    return bpf_core_field_exists(struct cfs_rq, throttled_clock_pelt_time);
}

/* From Linux 6.18 each task is held on its way back to user space, and comes on once more for that. */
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

/* For how long the queue has been throttled so far. */
static __always_inline __u64 throttle_clock(const struct cfs_rq *queue, __u64 now, Access access)
{
    if (bpf_core_field_exists(queue->throttled_clock_self_time)) {
        __u64 time = READ(access, queue, throttled_clock_self_time);
        __u64 since = READ(access, queue, throttled_clock_self);

        return since != 0 ? time + time_between(since, now) : time;
    }
    if (kernel_has_quotas()) {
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

typedef struct Holder {
    __u64 queue; /* its address, or 0 */
    __u64 time;
} Holder;

/* The time of a level that has throttled, but not here when the task's queue was. */
#define LAST_RESORT 1

/* Goes up from a task's queue, for the levels whose own quotas have held it longest. */
typedef struct HolderSearch {
    __u64 now;
    __u64 length;   /* of the throttling of the task's queue */
    __u64 began_at; /* likewise, by the clock of load tracking */
    Holder best, second;
} HolderSearch;

/* The kernel adds a throttling to the level's total only when it ends. It may have begun just now. */
static __always_inline __u64 time_of_open_throttling(const struct cfs_rq *queue, __u64 now)
{
    __u64 since = BPF_CORE_READ(queue, throttled_clock);

    return since != 0 && BPF_CORE_READ_BITFIELD_PROBED(queue, throttled) ? time_between(since, now) : 0;
}

/* At most how long the level's own quota has held this CPU since the last call. */
static __always_inline __u64 take_level_time(const struct cfs_rq *queue, LevelTimes *last, __u64 now)
{
    __u64 total =
        BPF_CORE_READ(queue, tg, cfs_bandwidth.throttled_time) + time_of_open_throttling(queue, now);
    __u64 time = time_between(last->total, total);

    last->total = total;
    if (!bpf_core_field_exists(queue->throttled_clock_self_time))
        return time;

    __u64 here = throttle_clock(queue, now, PROBED);
    __u64 most = time_between(last->here, here) + LAST_RESORT;
    last->here = here;
    return time < most ? time : most;
}

/*
 * A level's time is since our last look, and before Linux 6.6 over all CPUs, so it may be of other
 * throttlings than this one. But a level's throttling is also one of each queue below it, which tells the two
 * apart.
 */
__attribute__((noinline)) int weigh_level(__u64 address, LevelTimes *last, HolderSearch *search)
{
    const struct cfs_rq *queue = (void *)address;
    if (!kernel_has_quotas() || !last || !search)
        return 0;

    __u64 time = take_level_time(queue, last, search->now);
    __u64 began_at = BPF_CORE_READ(queue, throttled_clock_pelt), leeway = search->length / 4;

    if (BPF_CORE_READ_BITFIELD_PROBED(queue, throttled))
        time += LAST_RESORT;
    else if (time > 0 && began_at + leeway < search->began_at)
        time = LAST_RESORT;
    if (time > search->length)
        time = search->length;

    /* One that began together with those below is the cause of theirs, whatever their totals say. */
    __u64 to_beat = began_at <= search->began_at + leeway ? search->best.time / 2 : search->best.time;
    if (time > to_beat) {
        search->second = search->best;
        search->best = (Holder){ address, time };
    } else if (time > search->second.time) {
        search->second = (Holder){ address, time };
    }
    return 0;
}

/* The caller has set the time and the length. */
__attribute__((noinline)) int find_holders(__u64 task_address, ThrottleLog *log, HolderSearch *search)
{
    const struct task_struct *task = (void *)task_address;
    const struct cfs_rq *queue = BPF_CORE_READ(task, se.cfs_rq);
    const struct sched_entity *above = BPF_CORE_READ(task, se.parent);
    if (!kernel_has_quotas() || !log || !search)
        return 0;

    search->began_at = BPF_CORE_READ(queue, throttled_clock_pelt);
#pragma unroll
    for (int level = 0; level < MOST_LEVELS; level++) {
        if (above) {
            weigh_level((__u64)queue, &log->by_level[level], search);
            queue = BPF_CORE_READ(above, cfs_rq);
            above = BPF_CORE_READ(above, parent);
        }
    }
    return 0;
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

__attribute__((noinline)) int enter_throttling(ThrottleLog *log, __u64 holder, __u64 began_at, __u64 ended_at)
{
    const struct cfs_rq *queue = (void *)holder;
    if (!kernel_has_quotas() || !log)
        return 0;

    __u64 previous_end = log->ring[log->newest % THROTTLINGS].ended_at;
    log->ring[++log->newest % THROTTLINGS] = (Throttling){
        .began_at = began_at > previous_end ? began_at : previous_end,
        .ended_at = ended_at,
        .holder = queue ? queue_cgroup_id(queue) : WAIT_UNKNOWN,
        .quota = queue ? quota_of(queue) : 0,
    };
    return 0;
}

/* Enters the throttling by which the clock of the task's queue has moved since the last look. */
__attribute__((noinline)) int note_throttling(__u64 task_address, ThrottleLog *log, __u64 clock, __u64 now)
{
    if (!kernel_has_quotas() || !log || clock <= log->clock)
        return 0;

    HolderSearch search = { .now = now, .length = clock - log->clock };
    __u64 ended_at = now - time_since_release(task_address, log);
    __u64 began_at = time_between(search.length, ended_at);

    log->clock = clock;
    find_holders(task_address, log, &search);

    /* Before Linux 6.6 the length is by the slow clock, but the holder keeps the true beginning. */
    const struct cfs_rq *holder = (void *)search.best.queue;
    if (holder && !bpf_core_field_exists(holder->throttled_clock_self_time)) {
        __u64 true_beginning = BPF_CORE_READ(holder, throttled_clock);

        if (true_beginning != 0 && true_beginning < began_at)
            began_at = true_beginning;
    }

    /* Two levels may have held the queue one after the other. Neither gets more than its own total shows. */
    __u64 rest = search.length - search.best.time;
    if (rest > search.second.time)
        rest = search.second.time;
    if (rest > LAST_RESORT) {
        enter_throttling(log, search.second.queue, began_at, began_at + rest);
        began_at += rest;
    }
    return enter_throttling(log, search.best.queue, began_at, ended_at);
}

/* Of what a queue's clock shows at the first look, only a throttling that is going on or recent counts. */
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
    return find_holders(task_address, log, &(HolderSearch){ 0 }); /* for the totals */
}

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

__attribute__((noinline)) __u64 overlap_with(const Throttling *throttling, __u64 earlier, __u64 later)
{
    if (!throttling)
        return 0;
    return time_between(throttling->began_at > earlier ? throttling->began_at : earlier,
                        throttling->ended_at < later ? throttling->ended_at : later);
}

/* Or NULL, if the rest of the wait is all at its end. */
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
    for (int i = 0; i < THROTTLINGS; i++)
        time -= overlap_with(&log->ring[i], earlier, later);
    return (__s64)time > 0 ? time : 0;
}
