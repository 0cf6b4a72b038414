/*
 * Shares out the time for which a task's queue was throttled among the levels above it that have quotas.
 *
 * The kernel does not keep which level's quota held a queue, and between two looks there may have been
 * several. But its clocks give two figures for each level:
 *
 * - `most`: its quota cannot have held this CPU for longer than it has held all CPUs.
 * - `alone`: for as long as its queue was throttled and the one above was not, its own quota was the cause.
 *
 * So each level first gets the time that it held alone, and then what is left, up to its most. A throttling
 * by two quotas at once thus goes to the outer one. The figures can cover throttlings in which the task's
 * queue was empty, so the level that began the latest throttling is served first.
 */
#pragma once

#include "core/kernel/bpf/quota_clocks.bpf.h"

#define MOST_LEVELS 8 /* from a task's queue upwards; a power of 2 */

typedef struct LevelClocks {
    __u64 total; /* quota_throttle_clock() */
    __u64 here;  /* throttle_clock() */
    __u64 alone; /* pelt_throttle_clock(), less that of the level above. A young cgroup's is below 0 */
} LevelClocks;

/* As they were at the last look. */
typedef struct Levels {
    __u64 have_been_read;
    LevelClocks clocks[MOST_LEVELS];
} Levels;

typedef struct Holder {
    __u64 queue; /* its address, or 0 if this level's quota has throttled no CPU since the last look */
    __u64 most, alone;
    __u64 share;
    __u64 is_earlier; /* it had no part in the latest throttling */
} Holder;

typedef struct Holders {
    __u64 left;     /* of the time that is to be shared out */
    __u64 began_at; /* the latest throttling of the task's queue, by the clock of load tracking */
    __u64 latest;   /* the level that began it */
    Holder levels[MOST_LEVELS];
} Holders;

/* Where find_holders() leaves its result, which is too large for the stack. */
struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, Holders);
} found_holders SEC(".maps");

static __always_inline Holders *scratch_holders(void)
{
    __u32 key = 0;

    return bpf_map_lookup_elem(&found_holders, &key);
}

static __always_inline Holder *latest_holder(Holders *holders)
{
    return &holders->levels[holders->latest % MOST_LEVELS];
}

/* Sets `last` to a clock's reading, and returns by how much that has grown. */
static __always_inline __u64 advance(__u64 *last, __u64 reading)
{
    __s64 time = reading - *last;

    *last = reading;
    return time > 0 ? time : 0;
}

/* Finds what a level's quota has done since the last call. */
__attribute__((noinline)) int measure_level(__u64 address, __u64 above, LevelClocks *last, Holder *holder,
                                            __u64 now)
{
    const struct cfs_rq *queue = (void *)address;
    if (!kernel_has_quotas() || !last || !holder)
        return 0;

    holder->most = advance(&last->total, quota_throttle_clock(queue, now));
    if (holder->most != 0 || BPF_CORE_READ_BITFIELD_PROBED(queue, throttled))
        holder->queue = address;

    /* Before Linux 6.6 this is the slow clock, and so no limit. */
    if (bpf_core_field_exists(queue->throttled_clock_self_time))
        holder->most = lesser(holder->most, advance(&last->here, throttle_clock(queue, now, PROBED)));

    __u64 alone = pelt_throttle_clock(queue, PROBED) - pelt_throttle_clock((void *)above, PROBED);
    holder->alone = lesser(holder->most, advance(&last->alone, alone));
    return 0;
}

/* Called from the inside outwards. Of the levels that began together, the outermost is the cause. */
__attribute__((noinline)) int consider_as_latest(Holders *holders, __u64 level)
{
    if (!kernel_has_quotas() || !holders || level >= MOST_LEVELS || holders->levels[level].queue == 0)
        return 0;

    const struct cfs_rq *queue = (void *)holders->levels[level].queue;
    __u64 began_at = BPF_CORE_READ(queue, throttled_clock_pelt);
    /* Where tasks are throttled, each level's clock stops only once its last task is held. */
    __u64 leeway = kernel_throttles_tasks() ? holders->left / 4 : 0;
    int began_together = began_at >= holders->began_at && began_at <= holders->began_at + leeway;

    holders->levels[level].is_earlier = began_at < holders->began_at;
    if (began_together || latest_holder(holders)->queue == 0)
        holders->latest = level;
    return 0;
}

/* Raises a level's share to `share`, as far as there is time left. */
__attribute__((noinline)) int grant(Holders *holders, Holder *holder, __u64 share)
{
    if (!holders || !holder)
        return 0;

    __u64 time = lesser(time_between(holder->share, share), holders->left);
    holder->share += time;
    holders->left -= time;
    return 0;
}

/* At a first look the figures cover each level's whole life, and only the latest throttling is shared out. */
static __always_inline void share_out(Holders *holders, int is_first_look)
{
    Holder *latest = latest_holder(holders);

    grant(holders, latest, is_first_look ? latest->most : latest->alone);
#pragma unroll
    for (int level = 0; level < MOST_LEVELS; level++)
        grant(holders, &holders->levels[level], holders->levels[level].alone);

    grant(holders, latest, latest->most);
#pragma unroll
    for (int level = 0; level < MOST_LEVELS; level++)
        grant(holders, &holders->levels[level], holders->levels[level].most);
    latest->share += holders->left;
}

/* Shares out all of `length`, into scratch_holders(). */
__attribute__((noinline)) int find_holders(__u64 task_address, Levels *levels, __u64 now, __u64 length)
{
    const struct task_struct *task = (void *)task_address;
    const struct cfs_rq *queue = BPF_CORE_READ(task, se.cfs_rq);
    const struct sched_entity *entity = BPF_CORE_READ(task, se.parent);
    Holders *holders = scratch_holders();
    if (!kernel_has_quotas() || !levels || !holders)
        return 0;

    __builtin_memset(holders, 0, sizeof(*holders));
    holders->left = length;
    holders->began_at = BPF_CORE_READ(queue, throttled_clock_pelt);
#pragma unroll
    for (int level = 0; level < MOST_LEVELS; level++) {
        if (entity) {
            const struct cfs_rq *above = BPF_CORE_READ(entity, cfs_rq);

            measure_level((__u64)queue, (__u64)above, &levels->clocks[level], &holders->levels[level], now);
            consider_as_latest(holders, level);
            queue = above;
            entity = BPF_CORE_READ(entity, parent);
        }
    }
    share_out(holders, !levels->have_been_read);
    levels->have_been_read = 1;
    return 0;
}
