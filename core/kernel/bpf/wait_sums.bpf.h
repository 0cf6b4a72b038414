/*
 * Where waits.bpf.c adds up its times. A time goes into a small cache of the CPU's own, and from there into a
 * table that all CPUs share. There are two tables: the daemon empties one while the other is written.
 *
 * A hundred cgroups make ten thousand pairs of victim and culprit. So pairs may take only a part of the
 * table, and the rest is kept for the victims' totals. A time that finds no room goes on without its cause,
 * and at last without its victim.
 */
#pragma once

#include "core/kernel/bpf/task.bpf.h"
#include "core/kernel/bpf/waits.h"

/* Half of the pairs are kept for culprits that have cost this much at a stretch, as a busy one does. */
#define NOTABLE_WAIT 2000000

const volatile WaitConstants constants = { 0 };

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __type(key, __u32);
    __type(value, WaitState);
} states SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __type(key, WaitKey);
    __type(value, __s64);
} even SEC(".maps"), odd SEC(".maps");

/* A wait, of which the parts that are explained are taken away one by one. */
typedef struct Wait {
    __u64 began_at, ended_at;
    __u64 left;
    __u32 victim, cpu;
    __u32 throttled_queue; /* its cgroup, if the log of that queue tells when in the wait it was throttled */
} Wait;

static __always_inline __u64 time_between(__u64 earlier, __u64 later)
{
    return later > earlier ? later - earlier : 0;
}

static __always_inline __u64 lesser(__u64 a, __u64 b)
{
    return a < b ? a : b;
}

static __always_inline __u64 greater(__u64 a, __u64 b)
{
    return a > b ? a : b;
}

static __always_inline WaitState *measured_state(__u32 cpu)
{
    WaitState *state = bpf_map_lookup_elem(&states, &cpu);

    return state && state->measured_since != 0 ? state : NULL;
}

/* 0 if they are the same. It has no branches, which are what a switch pays most for. */
static __always_inline __u64 difference_between(const WaitCause *a, const WaitCause *b)
{
    return (a->id ^ b->id) | (a->quota ^ b->quota) | (a->comm[0] ^ b->comm[0]) | (a->comm[1] ^ b->comm[1]);
}

/* Whether a victim can have any number of such sums. */
static __always_inline int is_pair(const WaitKey *key)
{
    const __u32 kinds = 1 << WAIT_DISPLACED | 1 << WAIT_LOCK | 1 << WAIT_PEER | 1 << WAIT_INTERRUPTED |
                        1 << WAIT_SATURATED | 1 << WAIT_BUSY;

    return (kinds >> key->kind & 1) && key->cause.id != WAIT_UNKNOWN;
}

static __always_inline int has_room_for_pair(const WaitState *state, __s64 time)
{
    if (time >= NOTABLE_WAIT)
        return state->n_pairs < constants.most_pairs;
    return state->n_pairs < constants.most_pairs / 2;
}

/* Returns whether there was room. */
static __always_inline int add_to_table(WaitState *state, const WaitKey *key, __s64 time)
{
    void *table = state->table ? (void *)&odd : (void *)&even;
    __s64 *sum = bpf_map_lookup_elem(table, key);

    if (!sum) {
        if (is_pair(key)) {
            if (!has_room_for_pair(state, time))
                return 0;
            state->n_pairs++;
        }
        if (bpf_map_update_elem(table, key, &time, BPF_NOEXIST) == 0)
            return 1;
        /* Another CPU may just have entered it. */
        sum = bpf_map_lookup_elem(table, key);
    }
    if (!sum)
        return 0;
    __sync_fetch_and_add(sum, time);
    return 1;
}

/* Changes the key. */
static __always_inline void add_without_loss(WaitState *state, WaitKey *key, __s64 time)
{
    if (add_to_table(state, key, time))
        return;

    if (difference_between(&key->cause, &(WaitCause){ 0 }) != 0) {
        key->cause = (WaitCause){ .id = WAIT_UNKNOWN };
        if (add_to_table(state, key, time))
            return;
    }

    __u64 kind = key->kind;
    barrier_var(kind);
    if (kind < N_WAIT_KINDS)
        __sync_fetch_and_add(&state->overflow[kind], time);
}

/* Whose table is written: this CPU's, or else that of the first, since a sweep may run on any. */
static __always_inline WaitState *writing_state(void)
{
    WaitState *state = measured_state(bpf_get_smp_processor_id());

    return state ? state : measured_state(constants.first_cpu);
}

/* Passes the cache by, so a hook may interrupt it. */
__attribute__((noinline)) int add_directly(__u32 kind, __u32 victim, const WaitCause *cause, __s64 time)
{
    WaitState *state = writing_state();

    if (state && cause && time != 0)
        add_without_loss(state, &(WaitKey){ kind, victim, *cause }, time);
    return 0;
}

/* Empties a line of this CPU's cache. */
__attribute__((noinline)) int write_back(__u32 line)
{
    WaitState *state = measured_state(bpf_get_smp_processor_id());
    if (!state || line >= WAIT_CACHE || state->cache[line].time == 0)
        return 0;

    WaitKey key = state->cache[line].key;
    __s64 time = state->cache[line].time;
    state->cache[line].time = 0;
    add_without_loss(state, &key, time);
    return 0;
}

/* `state` is this CPU's. */
static __always_inline void add_to_cache(WaitState *state, __u32 kind, __u32 victim, const WaitCause *cause,
                                         __s64 time)
{
    __u32 mixed = victim + kind * 0x3779U + (cause->id + cause->comm[0] + cause->comm[1]) * 0x85ebca77U;
    __u64 line = mixed * 0x9e3779b1U >> 24;

    barrier_var(line);
    line &= WAIT_CACHE - 1;

    WaitKey *cached = &state->cache[line].key;
    __u64 difference =
        (cached->kind ^ kind) | (cached->victim ^ victim) | difference_between(&cached->cause, cause);

    barrier_var(difference);
    if (RARELY(difference != 0)) {
        write_back(line);
        *cached = (WaitKey){ kind, victim, *cause };
    }
    state->cache[line].time += time;
}

/* The same for all but the most frequent cases, which are worth their own copy of the code. */
__attribute__((noinline)) int add_time(__u32 kind, __u32 victim, const WaitCause *cause, __s64 time)
{
    WaitState *state = measured_state(bpf_get_smp_processor_id());

    if (state && cause && time != 0)
        add_to_cache(state, kind, victim, cause, time);
    return 0;
}
