/*
 * Whenever a CPU passes from one cgroup to another, the change in its counters is credited to the one that
 * had it. Every entry point but on_arrival() runs with interrupts off, so a CPU's state needs no lock.
 *
 * The owner is noted when a task comes on. The kernel announces a move only once it is done, and by then the
 * task no longer tells where it came from.
 */
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>

#include "core/kernel/bpf/switches.h"

/* libbpf finds these fields in the running kernel. */
#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct kernfs_node {
    __u64 id;
};
struct cgroup_subsys_state {
    struct cgroup *cgroup;
    struct cgroup_subsys_state *parent;
};
struct cgroup {
    struct cgroup_subsys_state self;
    struct kernfs_node *kn;
};
struct css_set {
    struct cgroup *dfl_cgrp;
};
struct task_struct {
    int pid, tgid;
    struct css_set *cgroups;
};
#pragma clang attribute pop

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

/* Processes that have been moved, and may be running on another CPU. */
struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
} moves SEC(".maps");

static __always_inline SwitchState *measured_state(void)
{
    __u32 cpu = bpf_get_smp_processor_id();
    SwitchState *state = bpf_map_lookup_elem(&states, &cpu);

    return state && state->measured ? state : NULL;
}

static __always_inline __u32 find_index(const SwitchState *state)
{
    for (__u32 i = 0; i < SWITCH_DEPTH_LIMIT && i < state->depth; i++) {
        __u32 id = state->owners[i], *index = bpf_map_lookup_elem(&indices, &id);
        if (index)
            return *index;
    }
    return NOBODY_INDEX;
}

static __always_inline void advance(SwitchState *state, __u64 *row, __u32 word, __u64 value, __u64 mask)
{
    row[word] += (value - state->last[word]) & mask;
    state->last[word] = value;
}

/*
 * All ones if neither time is 0, and otherwise 0. It has no branch, because the verifier follows both sides
 * of one, and would double its work for each group.
 */
static __always_inline __u64 mask_if_both_are_set(__u64 a, __u64 b)
{
    return (__s64)(-a & -b) >> 63;
}

/* Not static, so that it is verified once and on its own. Intel's slots leads its group, and is read first.
 */
__attribute__((noinline)) int credit(__u32 index)
{
    __u32 cpu = bpf_get_smp_processor_id();
    SwitchState *state = bpf_map_lookup_elem(&states, &cpu);
    if (!state)
        return 0;
    __u32 side = state->side & 1, key = SWITCH_ROW(constants, cpu, side, index);
    __u64 *row = bpf_map_lookup_elem(&rows, &key), now = bpf_ktime_get_ns(), mask = 0;
    if (!row)
        return 0;

    if (row[constants.width] == 0) {
        row[constants.width] = state->heads[side] ?: LINK_END;
        state->heads[side] = LINK_FIRST_INDEX + index;
    }
    row[0] += now - state->settled_at;
    state->settled_at = now;

    for (__u32 word = 2; word < constants.width && word < SWITCH_WORD_LIMIT; word++) {
        __u32 counter = cpu * constants.width + word;

        if (constants.words[word] == WORD_FIRST_COUNTER) {
            struct bpf_perf_event_value reading;

            /* A read that fails gives zeros, and the one after it is only a baseline. */
            bpf_perf_event_read_value(&counters, counter, &reading, sizeof(reading));
            mask = mask_if_both_are_set(reading.enabled, state->last[word - 2]);
            advance(state, row, word - 2, reading.enabled, mask);
            advance(state, row, word - 1, reading.running, mask);
            advance(state, row, word, reading.counter, mask);
        } else if (constants.words[word] == WORD_NEXT_COUNTER) {
            advance(state, row, word, bpf_perf_event_read(&counters, counter), mask);
        }
    }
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
    if (state->thread != running->pid)
        note_owner(state, running);
}

static __always_inline void hand_over(SwitchState *state, const struct task_struct *task)
{
    credit(find_index(state));
    note_owner(state, task);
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
        hand_over(state, next);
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
    hand_over(state, task);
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
        hand_over(state, bpf_get_current_task_btf());
    bpf_ringbuf_output(&moves, &process, sizeof(process), 0);
    return 0;
}

SEC("raw_tp")
int settle(struct bpf_raw_tracepoint_args *context)
{
    __u32 cpu = bpf_get_smp_processor_id();
    SwitchState *state = bpf_map_lookup_elem(&states, &cpu);

    /* If this has interrupted on_arrival(), the counts wait for the next sample. */
    if (!state || state->busy)
        return 0;
    catch_up(state, bpf_get_current_task_btf());
    hand_over(state, bpf_get_current_task_btf());
    state->measured = 1;
    if (context->args[0] == SETTLE_AND_CHANGE_SIDES && (state->side ? state->heads[0] : state->heads[1]) == 0)
        state->side ^= 1;
    return 0;
}
