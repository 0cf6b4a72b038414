/* Each victim's instants and counts. Like the sums, they have two tables. */
#pragma once

#include "core/kernel/bpf/wait_sums.bpf.h"

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __type(key, __u32);
    __type(value, WaitTally);
} even_tallies SEC(".maps"), odd_tallies SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, WaitClock);
} clocks SEC(".maps");

/* It is too large for the stack. */
static WaitTally empty_tally;

static __always_inline WaitClock *wait_clock(void)
{
    __u32 key = 0;

    return bpf_map_lookup_elem(&clocks, &key);
}

/* NULL if there is no room. */
static __always_inline WaitTally *tally_of(__u32 victim)
{
    const WaitState *state = writing_state();
    if (!state)
        return NULL;

    void *table = state->table ? (void *)&odd_tallies : (void *)&even_tallies;
    WaitTally *tally = bpf_map_lookup_elem(table, &victim);
    if (tally)
        return tally;
    bpf_map_update_elem(table, &victim, &empty_tally, BPF_NOEXIST);
    return bpf_map_lookup_elem(table, &victim);
}

/*
 * Sets the bits of the instants after `from` and up to `until`. Older kernels have no atomic OR, so two CPUs
 * that write one word in the same few nanoseconds lose a bit.
 */
__attribute__((noinline)) int mark_instants(__u32 victim, __u64 kind, __u64 from, __u64 until)
{
    const WaitClock *clock = wait_clock();
    if (!clock || kind >= N_INSTANT_KINDS)
        return 0;

    __u64 shift = clock->instant_shift & 63;
    __u64 first = (greater(from, clock->last_swept_at) >> shift) + 1, last = until >> shift;
    if (first > last)
        return 0;
    first = greater(first, time_between(MOST_INSTANTS - 1, last));

    WaitTally *tally = tally_of(victim);
    if (!tally)
        return 0;
#pragma unroll
    for (int i = 0; i < INSTANT_WORDS; i++) {
        __u64 end = lesser(first | 63, last);
        if (first > last)
            continue;

        tally->instants.words[kind][first / 64 % INSTANT_WORDS] |=
            ~0ULL << first % 64 & ~0ULL >> (63 - end % 64);
        first = end + 1;
    }
    return 0;
}
