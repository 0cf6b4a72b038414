/*
 * How switches.bpf.c measures a slice: the time from one switch between cgroups to the next. What it finds is
 * added to the row of the cgroup that had the CPU.
 *
 * As a rule all counters are read at the end of each slice. That takes about a microsecond, which a CPU that
 * switches very often would notice. There a cgroup with many short slices gets a survey: its time and number
 * of slices stay exact, but its counters are read only around a random sample of the slices. The daemon
 * estimates the others from those (core/source/cgroups/survey.c).
 *
 *   SLICE_EXACT     read at its end, and added to the row
 *   SLICE_SAMPLED   read at both ends, and added to the survey
 *   SLICE_SKIPPED   not read, unless it turns out to be long
 *
 * Functions that are not static are verified once and on their own. That keeps the verifier from following
 * each way out of a loop through the rest of a switch.
 */
#pragma once

#include <bpf/bpf_helpers.h>

#include "core/kernel/bpf/switches.h"

/* A CPU may switch 10,000 times a second, and 1,000 times in a burst, before any slice is skipped. */
#define DEBT_FOR_A_SWITCH 100000
#define MOST_SAVINGS (1000LL * DEBT_FOR_A_SWITCH)
#define MOST_DEBT (10LL * DEBT_FOR_A_SWITCH)

/* Even then, only a cgroup with many short slices is sampled. Its long slices are still measured. */
#define LEAST_SLICES 256
#define SHORT_SLICE 100000
#define LONG_SLICE 2000000
#define SAMPLED_ONE_IN 64

/* By how much cold caches may make a pass of reads take longer than twice the shortest. */
#define COLD_PASS 2000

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

/* By SWITCH_SURVEY(). */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(key_size, sizeof(__u32));
} surveys SEC(".maps");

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

/* That of the slice's owner. */
static __always_inline SwitchRow *current_row(const SwitchState *state)
{
    __u32 key = SWITCH_ROW(constants, bpf_get_smp_processor_id(), written_table(state), state->index);

    return bpf_map_lookup_elem(&rows, &key);
}

/* Or NULL, if it has none. */
static __always_inline SwitchSurvey *survey_of(const SwitchState *state, const SwitchRow *row)
{
    if (row->survey == 0)
        return NULL;

    __u32 key = SWITCH_SURVEY(bpf_get_smp_processor_id(), written_table(state), row->survey - 1);
    return bpf_map_lookup_elem(&surveys, &key);
}

/* Reading the counters. */

static __always_inline void note_reading(SwitchState *state, __u32 word, __u64 value, __u64 mask)
{
    state->words[word].change = (value - state->words[word].last) & mask;
    state->words[word].last = value;
}

/*
 * All ones if both are above 0, and otherwise 0. It has no branch, because the verifier follows both sides
 * of one, and would double its work for each group.
 */
static __always_inline __u64 mask_if_both_are_set(__u64 a, __u64 b)
{
    return (__s64)(-a & -b) >> 63;
}

/* 1 if it is above 0, and otherwise 0; likewise without a branch. */
static __always_inline __u64 one_if_set(__u64 value)
{
    return -value >> 63;
}

/* The middle of a pass of reads stands for all of it. */
static __always_inline void note_pass(SwitchState *state, __u64 began_at)
{
    __u64 length = bpf_ktime_get_ns() - began_at;

    note_reading(state, 0, began_at + length / 2, ~0ULL);
    if (length < state->shortest_pass)
        state->shortest_pass = length;
    if (length > state->longest_pass)
        state->longest_pass = length;
}

/*
 * Sets each word's change since the last call. Intel's slots leads its group, and is read first.
 *
 * A read that fails gives 0 or a negative number, and the one after it is only a baseline. So each group's
 * time decides, through the mask, whether the changes of its words count.
 */
__attribute__((noinline)) int read_counters(void)
{
    SwitchState *state = own_state();
    __u32 first = bpf_get_smp_processor_id() * constants.width;
    __u64 mask = ~0ULL;

    if (!state)
        return 0;
    __u64 began_at = state->slice == SLICE_SAMPLED ? bpf_ktime_get_ns() : 0;
    FOR_EACH_WORD(word) {
        if (constants.has_times && constants.words[word] == SWITCH_WORD_TIMES &&
            word + 1 < SWITCH_WORD_LIMIT) {
            struct bpf_perf_event_value reading;

            bpf_perf_event_read_value(&counters, first + word + 1, &reading, sizeof(reading));
            mask = mask_if_both_are_set(reading.enabled, state->words[word - 1].last);
            note_reading(state, word - 1, reading.enabled, mask);
            note_reading(state, word, reading.running, mask);
            note_reading(state, word + 1, reading.counter, mask);
        } else if (constants.words[word] == SWITCH_WORD_CLOCK) {
            __u64 running = bpf_perf_event_read(&counters, first + word);

            mask = mask_if_both_are_set(running, state->words[word].last);
            note_reading(state, word, running, mask);
        } else if (constants.words[word] == SWITCH_WORD_COUNTER) {
            note_reading(state, word, bpf_perf_event_read(&counters, first + word), mask);
        }
    }
    if (began_at != 0)
        note_pass(state, began_at);
    state->has_baseline = 1;
    return 0;
}

/* Finds what a pass of reads itself adds to each word. The caller's pass has only warmed the caches. */
__attribute__((noinline)) int measure_overhead(void)
{
    SwitchState *state = own_state();
    if (!state)
        return 0;

    state->shortest_pass = ~0ULL;
    state->longest_pass = 0;
    read_counters();
    read_counters();
    state->words[0].overhead = state->words[0].change;
    FOR_EACH_WORD(word)
        state->words[word].overhead = state->words[word].change;
    return 0;
}

/* The end of a slice. */

__attribute__((noinline)) int add_exact_slice(__u64 time)
{
    SwitchState *state = own_state();
    SwitchRow *row = state ? current_row(state) : NULL;

    if (!row)
        return 0;
    row->delta[0] += time;
    FOR_EACH_WORD(word)
        row->delta[word] += state->words[word].change;
    return 0;
}

/*
 * The hypervisor or the firmware may take the CPU away in the middle of a pass. The words are then of
 * different moments, and the estimate would multiply that error by the share of slices that are skipped.
 */
static __always_inline int a_pass_was_interrupted(const SwitchState *state)
{
    return state->longest_pass > 2 * state->shortest_pass + COLD_PASS;
}

/* The reads are a large part of a short slice, and the skipped ones have none. So they are taken out. */
__attribute__((noinline)) int add_sampled_slice(void)
{
    SwitchState *state = own_state();
    SwitchRow *row = state ? current_row(state) : NULL;
    SwitchSurvey *survey = row ? survey_of(state, row) : NULL;

    if (!survey)
        return 0;
    __s64 time = state->words[0].change - state->words[0].overhead;
    if (time <= 0 || a_pass_was_interrupted(state))
        return 0;

    survey->n_sampled++;
    survey->sampled_time += time;
    survey->sampled_time_squared += time * time;
    FOR_EACH_WORD(word) {
        __s64 change = state->words[word].change - state->words[word].overhead;

        if (constants.words[word] == SWITCH_WORD_TIMES || constants.words[word] == SWITCH_WORD_CLOCK)
            change = one_if_set(state->words[word].change);
        survey->words[word].sum += change;
        survey->words[word].sum_by_time += change * time;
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

/* A long slice that was skipped also gets the counts of the few short ones that were skipped before it. */
static __always_inline void end_slice(SwitchState *state)
{
    SwitchRow *row = current_row(state);
    if (!row)
        return;
    SwitchSurvey *survey = state->slice == SLICE_EXACT ? NULL : survey_of(state, row);
    __u64 now = bpf_ktime_get_ns(), time = now - state->began_at;

    list_row(state, row);
    row->n_slices++;
    row->time += time;
    state->began_at = now;

    if (!survey || time >= LONG_SLICE) {
        read_counters();
        add_exact_slice(time);
        return;
    }

    survey->n_slices++;
    survey->time += time + state->setup_time;
    if (state->slice == SLICE_SKIPPED) {
        state->has_baseline = 0;
        return;
    }
    read_counters();
    add_sampled_slice();
}

/* The beginning of a slice. */

/* Counts this switch, and tells whether the CPU has used up its allowance. */
static __always_inline int switches_too_often(SwitchState *state)
{
    __s64 debt = state->indebted_until - state->began_at + DEBT_FOR_A_SWITCH;

    if (debt < -MOST_SAVINGS)
        debt = -MOST_SAVINGS;
    if (debt > MOST_DEBT)
        debt = MOST_DEBT;
    state->indebted_until = state->began_at + debt;
    return debt > 0;
}

static __always_inline int has_many_short_slices(const SwitchRow *row)
{
    return row->n_slices >= LEAST_SLICES && row->time <= row->n_slices * SHORT_SLICE;
}

/* A linear congruential generator: a call to the kernel's would be a tenth of all that a switch costs. */
static __always_inline __u32 next_random(SwitchState *state)
{
    state->random = state->random * 6364136223846793005ULL + 1442695040888963407ULL;
    return state->random >> 32;
}

static __always_inline __u32 choose_how_to_measure(SwitchState *state)
{
    if (!switches_too_often(state))
        return SLICE_EXACT;
    SwitchRow *row = current_row(state);
    if (!row || !has_many_short_slices(row))
        return SLICE_EXACT;

    __u32 *n_surveys = &state->n_surveys[written_table(state)];
    if (row->survey == 0 && *n_surveys < SWITCH_SURVEYS)
        row->survey = ++*n_surveys;
    const SwitchSurvey *survey = survey_of(state, row);
    if (!survey)
        return SLICE_EXACT;

    if (survey->n_sampled == 0 || next_random(state) % SAMPLED_ONE_IN == 0)
        return SLICE_SAMPLED;
    return SLICE_SKIPPED;
}

/* Only a slice that begins with a switch may be sampled or skipped. */
typedef enum SliceStart { AT_A_SWITCH, WHILE_RUNNING } SliceStart;

/* The state has the new owner's index already. */
static __always_inline void begin_slice(SwitchState *state, SliceStart start)
{
    state->slice = start == AT_A_SWITCH ? choose_how_to_measure(state) : SLICE_EXACT;
    state->setup_time = 0;
    if (state->slice == SLICE_SKIPPED)
        return;
    /* The reading at the end of the last slice serves for this one too. */
    if (state->slice == SLICE_EXACT && state->has_baseline)
        return;

    read_counters();
    if (state->slice == SLICE_SAMPLED)
        measure_overhead();
    state->setup_time = bpf_ktime_get_ns() - state->began_at;
    state->began_at += state->setup_time;
}
