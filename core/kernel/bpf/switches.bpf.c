/*
 * Whenever a CPU passes from one cgroup to another, the change in its counters is credited to the one that
 * had it. Every entry point but on_arrival() runs with interrupts off, so a CPU's state needs no lock.
 *
 * The owner is noted when a task comes on. The kernel announces a move only once it is done, and by then the
 * task no longer tells where it came from.
 *
 * Reading all counters takes about a microsecond, which a CPU that switches very often would notice. There a
 * cgroup's time and number of slices stay exact, but its counters are read for a random sample of the slices.
 */
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>

#include "core/kernel/bpf/kernel_types.bpf.h"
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

char licence[] SEC("license") = "Dual MIT/GPL";

const volatile SwitchConstants constants = { 0 };

/* By CPU and word. */
struct {
    __uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(__u32));
} counters SEC(".maps");

/* From a cgroup's id to its index. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __type(key, __u32);
    __type(value, __u32);
} indices SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __type(key, __u32);
    __type(value, SwitchState);
} states SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(key_size, sizeof(__u32));
} rows SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(key_size, sizeof(__u32));
} surveys SEC(".maps");

/* Processes that have been moved, and may be running on another CPU. */
struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
} moves SEC(".maps");

#define FOR_EACH_WORD(word) for (__u32 word = 1; word < constants.width && word < SWITCH_WORD_LIMIT; word++)

static __always_inline SwitchState *own_state(void)
{
    __u32 cpu = bpf_get_smp_processor_id();

    return bpf_map_lookup_elem(&states, &cpu);
}

static __always_inline SwitchState *measured_state(void)
{
    SwitchState *state = own_state();

    return state && state->measured ? state : NULL;
}

static __always_inline SwitchRow *own_row(const SwitchState *state)
{
    __u32 key = SWITCH_ROW(constants, bpf_get_smp_processor_id(), state->side & 1, state->index);

    return bpf_map_lookup_elem(&rows, &key);
}

static __always_inline SwitchSurvey *survey_of(const SwitchState *state, const SwitchRow *row)
{
    __u32 key = SWITCH_SURVEY(bpf_get_smp_processor_id(), state->side & 1, row->survey - 1);

    return row->survey > 0 ? bpf_map_lookup_elem(&surveys, &key) : NULL;
}

static __always_inline void look_up_index(SwitchState *state)
{
    state->index_is_stale = 0;
    barrier();
    state->index = NOBODY_INDEX;
    for (__u32 i = 0; i < SWITCH_DEPTH_LIMIT && i < state->depth; i++) {
        __u32 id = state->owners[i], *index = bpf_map_lookup_elem(&indices, &id);

        if (index) {
            state->index = *index;
            return;
        }
    }
}

static __always_inline void advance(SwitchState *state, __u32 word, __u64 value, __u64 mask)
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

/*
 * The functions that loop over the words are not static, so that each is verified once and on its own.
 *
 * Intel's slots leads its group, and is read first. A read that fails gives 0 or a negative number, and the
 * one after it is only a baseline.
 */
__attribute__((noinline)) int read_counters(void)
{
    SwitchState *state = own_state();
    __u32 first = bpf_get_smp_processor_id() * constants.width;
    __u64 mask = ~0ULL;

    if (!state)
        return 0;
    if (state->slice == SLICE_SAMPLED)
        advance(state, 0, bpf_ktime_get_ns(), mask);
    FOR_EACH_WORD(word) {
        if (constants.has_times && constants.words[word] == SWITCH_WORD_TIMES &&
            word + 1 < SWITCH_WORD_LIMIT) {
            struct bpf_perf_event_value reading;

            bpf_perf_event_read_value(&counters, first + word + 1, &reading, sizeof(reading));
            mask = mask_if_both_are_set(reading.enabled, state->words[word - 1].last);
            advance(state, word - 1, reading.enabled, mask);
            advance(state, word, reading.running, mask);
            advance(state, word + 1, reading.counter, mask);
        } else if (constants.words[word] == SWITCH_WORD_CLOCK) {
            __u64 running = bpf_perf_event_read(&counters, first + word);

            mask = mask_if_both_are_set(running, state->words[word].last);
            advance(state, word, running, mask);
        } else if (constants.words[word] == SWITCH_WORD_COUNTER) {
            advance(state, word, bpf_perf_event_read(&counters, first + word), mask);
        }
    }
    state->has_baseline = 1;
    return 0;
}

__attribute__((noinline)) int add_exact_slice(__u64 time)
{
    SwitchState *state = own_state();
    SwitchRow *row = state ? own_row(state) : NULL;

    if (!row)
        return 0;
    row->delta[0] += time;
    FOR_EACH_WORD(word)
        row->delta[word] += state->words[word].change;
    return 0;
}

/* The reads are a large part of a short slice, and the skipped ones have none. So they are taken out. */
__attribute__((noinline)) int add_sampled_slice(void)
{
    SwitchState *state = own_state();
    SwitchRow *row = state ? own_row(state) : NULL;
    SwitchSurvey *survey = row ? survey_of(state, row) : NULL;

    if (!survey)
        return 0;
    __s64 time = state->words[0].change - state->words[0].overhead;
    if (time <= 0) /* the hypervisor took the CPU away during the reads */
        return 0;
    survey->n_sampled++;
    survey->sampled_time += time;
    survey->sampled_time_squared += time * time;
    FOR_EACH_WORD(word) {
        __s64 change = state->words[word].change - state->words[word].overhead;

        if (constants.words[word] == SWITCH_WORD_TIMES || constants.words[word] == SWITCH_WORD_CLOCK)
            change = -state->words[word].change >> 63;
        survey->words[word].sum += change;
        survey->words[word].sum_by_time += change * time;
    }
    return 0;
}

__attribute__((noinline)) int measure_overhead(void)
{
    SwitchState *state = own_state();

    /* The caller's pass has only warmed the caches. */
    read_counters();
    read_counters();
    if (!state)
        return 0;
    state->words[0].overhead = state->words[0].change;
    FOR_EACH_WORD(word)
        state->words[word].overhead = state->words[word].change;
    return 0;
}

/* A long slice that was skipped also gets the counts of the few short ones that were skipped before it. */
static __always_inline int end_slice(SwitchState *state)
{
    SwitchRow *row = own_row(state);
    if (!row)
        return 0;
    SwitchSurvey *survey = state->slice == SLICE_EXACT ? NULL : survey_of(state, row);
    __u64 now = bpf_ktime_get_ns(), time = now - state->settled_at;

    if (row->link == 0) {
        row->link = state->heads[state->side & 1] ?: LINK_END;
        state->heads[state->side & 1] = LINK_FIRST_INDEX + state->index;
    }
    row->n_slices++;
    row->time += time;
    state->settled_at = now;

    if (!survey || time >= LONG_SLICE) {
        read_counters();
        return add_exact_slice(time);
    }
    survey->n_slices++;
    survey->time += time + state->setup_time;
    if (state->slice == SLICE_SKIPPED) {
        state->has_baseline = 0;
        return 0;
    }
    read_counters();
    return add_sampled_slice();
}

static __always_inline int switches_too_often(SwitchState *state)
{
    __s64 debt = state->indebted_until - state->settled_at + DEBT_FOR_A_SWITCH;

    if (debt < -MOST_SAVINGS)
        debt = -MOST_SAVINGS;
    if (debt > MOST_DEBT)
        debt = MOST_DEBT;
    state->indebted_until = state->settled_at + debt;
    return debt > 0;
}

/* A linear congruential generator, since a call to the kernel's would be a tenth of all that a switch costs.
 */
static __always_inline __u32 next_random(SwitchState *state)
{
    state->random = state->random * 6364136223846793005ULL + 1442695040888963407ULL;
    return state->random >> 32;
}

static __always_inline __u32 choose_for_slice(SwitchState *state)
{
    SwitchRow *row = switches_too_often(state) ? own_row(state) : NULL;

    if (!row || row->n_slices < LEAST_SLICES || row->time > row->n_slices * SHORT_SLICE)
        return SLICE_EXACT;
    if (row->survey == 0 && state->n_surveys[state->side & 1] < SWITCH_SURVEYS)
        row->survey = ++state->n_surveys[state->side & 1];

    const SwitchSurvey *survey = survey_of(state, row);
    if (!survey)
        return SLICE_EXACT;
    return survey->n_sampled == 0 || next_random(state) % SAMPLED_ONE_IN == 0 ? SLICE_SAMPLED : SLICE_SKIPPED;
}

__attribute__((noinline)) int begin_slice(__u32 may_skip)
{
    SwitchState *state = own_state();
    if (!state)
        return 0;

    look_up_index(state);
    state->slice = may_skip ? choose_for_slice(state) : SLICE_EXACT;
    state->setup_time = 0;
    if (state->slice == SLICE_SKIPPED || (state->slice == SLICE_EXACT && state->has_baseline))
        return 0;
    read_counters();
    if (state->slice == SLICE_SAMPLED)
        measure_overhead();
    state->setup_time = bpf_ktime_get_ns() - state->settled_at;
    state->settled_at += state->setup_time;
    return 0;
}

/* Not static either, or the verifier would follow each way out of its loop through the rest of a switch. */
__attribute__((noinline)) int renew_index(void)
{
    SwitchState *state = own_state();

    if (state)
        look_up_index(state);
    return 0;
}

static __always_inline void note_owner(SwitchState *state, const struct task_struct *task)
{
    const struct cgroup *cgroup = task->cgroups->dfl_cgrp;
    __u32 depth = 0;

    while (depth < SWITCH_DEPTH_LIMIT) {
        const struct cgroup_subsys_state *parent = cgroup->self.parent;

        state->owners[depth++] = cgroup->kn->id;
        if (!parent)
            break;
        cgroup = parent->cgroup;
    }
    state->depth = depth;
    state->process = task->tgid;
    state->thread = task->pid;
}

/* Some kernels leave sched_switch out now and then. A task that came on unseen is the likeliest owner. */
static __always_inline void catch_up(SwitchState *state, const struct task_struct *running)
{
    if (state->thread == running->pid)
        return;
    note_owner(state, running);
    state->index_is_stale = 1;
}

static __always_inline void hand_over(SwitchState *state, const struct task_struct *task, __u32 may_skip)
{
    if (state->index_is_stale)
        renew_index();
    end_slice(state);
    note_owner(state, task);
    begin_slice(may_skip);
}

SEC("tp_btf/sched_switch")
int on_switch(__u64 *arguments)
{
    const struct task_struct *next = (void *)arguments[2];
    SwitchState *state = measured_state();

    if (!state)
        return 0;
    catch_up(state, (void *)arguments[1]);
    if ((__u32)next->cgroups->dfl_cgrp->kn->id == state->owners[0]) {
        state->process = next->tgid;
        state->thread = next->pid;
    } else {
        hand_over(state, next, 1);
    }
    return 0;
}

/* From Linux 6.16 a task also tells when it has come on, so that no switch stays unseen for long. */
SEC("raw_tp/sched_exit_tp")
int on_arrival(void *context)
{
    const struct task_struct *task = bpf_get_current_task_btf();
    SwitchState *state = measured_state();

    if (!state || state->thread == task->pid)
        return 0;
    state->busy = 1;
    barrier();
    hand_over(state, task, 1);
    barrier();
    state->busy = 0;
    return 0;
}

/* Counters can be read only on their own CPU, so the daemon has to settle the others. */
SEC("tp_btf/cgroup_attach_task")
int on_move(__u64 *arguments)
{
    __u32 process = ((const struct task_struct *)arguments[2])->tgid;
    SwitchState *state = measured_state();

    if (state)
        hand_over(state, bpf_get_current_task_btf(), 0);
    bpf_ringbuf_output(&moves, &process, sizeof(process), 0);
    return 0;
}

SEC("raw_tp")
int settle(struct bpf_raw_tracepoint_args *context)
{
    SwitchState *state = own_state();

    /* If this has interrupted on_arrival(), the counts wait for the next sample. */
    if (!state || state->busy)
        return 0;
    catch_up(state, bpf_get_current_task_btf());
    hand_over(state, bpf_get_current_task_btf(), 0);
    state->measured = 1;
    if (context->args[0] == SETTLE_AND_CHANGE_SIDES && (state->side ? state->heads[0] : state->heads[1]) == 0)
        state->side ^= 1;
    return 0;
}
