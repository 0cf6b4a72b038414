/*
 * How switches.bpf.c measures a slice: the time from one switch between cgroups to the next. All counters are
 * read at its end, and their changes are added to the row of the cgroup that had the CPU.
 *
 * Functions that are not static are verified once and on their own. That keeps the verifier from following
 * each way out of a loop through the rest of a switch.
 */
#pragma once

#include <bpf/bpf_helpers.h>

#include "core/kernel/bpf/switches.h"

/* Word 0 is the time. */
#define FOR_EACH_WORD(word) for (__u32 word = 1; word < constants.width && word < SWITCH_WORD_LIMIT; word++)

const volatile SwitchConstants constants = { 0 };

/* By CPU and word. */
struct {
    __uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(__u32));
} counters SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __type(key, __u32);
    __type(value, SwitchState);
} states SEC(".maps");

/* By SWITCH_ROW(). */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(key_size, sizeof(__u32));
} rows SEC(".maps");

static __always_inline SwitchState *own_state(void)
{
    __u32 cpu = bpf_get_smp_processor_id();

    return bpf_map_lookup_elem(&states, &cpu);
}

/* The mask is for the verifier. */
static __always_inline __u32 written_table(const SwitchState *state)
{
    return state->table & 1;
}

static __always_inline SwitchRow *row_of(const SwitchState *state, __u32 index)
{
    __u32 key = SWITCH_ROW(constants, bpf_get_smp_processor_id(), written_table(state), index);

    return bpf_map_lookup_elem(&rows, &key);
}

static __always_inline void add_reading(SwitchState *state, SwitchRow *row, __u32 word, __u64 value,
                                        __u64 mask)
{
    row->delta[word] += (value - state->last[word]) & mask;
    state->last[word] = value;
}

/*
 * All ones if both are above 0, and otherwise 0. It has no branch, because the verifier follows both sides
 * of one, and would double its work for each group.
 */
static __always_inline __u64 mask_if_both_are_set(__u64 a, __u64 b)
{
    return (__s64)(-a & -b) >> 63;
}

/*
 * Adds each word's change since the last call to the row with that index. Intel's slots leads its group, and
 * is read first.
 *
 * A read that fails gives 0 or a negative number, and the one after it is only a baseline. So each group's
 * time decides, through the mask, whether the changes of its words count.
 */
__attribute__((noinline)) int add_counts(__u32 index)
{
    SwitchState *state = own_state();
    SwitchRow *row = state ? row_of(state, index) : NULL;
    __u32 first = bpf_get_smp_processor_id() * constants.width;
    __u64 mask = ~0ULL;

    if (!row)
        return 0;
    FOR_EACH_WORD(word) {
        __u8 kind = constants.words[word];

        if (kind == SWITCH_WORD_COUNTER) {
            add_reading(state, row, word, bpf_perf_event_read(&counters, first + word), mask);
        } else if (constants.has_times && kind == SWITCH_WORD_TIMES && word + 1 < SWITCH_WORD_LIMIT) {
            struct bpf_perf_event_value reading;

            bpf_perf_event_read_value(&counters, first + word + 1, &reading, sizeof(reading));
            mask = mask_if_both_are_set(reading.enabled, state->last[word - 1]);
            add_reading(state, row, word - 1, reading.enabled, mask);
            add_reading(state, row, word, reading.running, mask);
            add_reading(state, row, word + 1, reading.counter, mask);
        } else if (kind == SWITCH_WORD_CLOCK) {
            __u64 running = bpf_perf_event_read(&counters, first + word);

            mask = mask_if_both_are_set(running, state->last[word]);
            add_reading(state, row, word, running, mask);
        }
    }
    return 0;
}

/* The daemon visits only the rows that are on the list. */
static __always_inline void list_row(SwitchState *state, SwitchRow *row)
{
    __u32 *head = &state->heads[written_table(state)];

    if (row->link != 0)
        return;
    row->link = *head != 0 ? *head : LINK_END;
    *head = LINK_FIRST_INDEX + state->index;
}

/* The next slice begins with the same readings. */
static __always_inline void end_slice(SwitchState *state)
{
    SwitchRow *row = row_of(state, state->index);
    if (!row)
        return;

    __u64 now = bpf_ktime_get_ns(), time = now - state->began_at;
    state->began_at = now;
    list_row(state, row);

    if (state->is_mixed)
        row->unobserved += time;
    else
        row->delta[0] += time;
    add_counts(state->is_mixed ? NOBODY_INDEX : state->index);
    state->is_mixed = 0;
}
