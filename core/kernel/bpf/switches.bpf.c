/*
 * Whenever a CPU passes from one cgroup to another, the change in its counters is credited to the one that
 * had it. This file follows who that owner is; switch_slices.bpf.h measures.
 *
 * The daemon gives each exported cgroup an index, and each CPU has a row for each index. A task counts for
 * the nearest exported cgroup at or above its own. A CPU has two tables of rows: the daemon empties one while
 * the other is written, and settle() turns to the other at each sample.
 *
 * The owner is noted when a task comes on. The kernel announces a move only once it is done, and by then the
 * task no longer tells where it came from.
 *
 * A CPU's state is written only on that CPU, but one program can interrupt another there. So each goes
 * through switch_state_enter(), and one that finds the state in use returns. The next hook catches up.
 */
#include <linux/bpf.h>

#include "core/kernel/bpf/switch_slices.bpf.h"
#include "core/kernel/bpf/task.bpf.h"

char licence[] SEC("license") = "Dual MIT/GPL";

/* From a cgroup's id to its index. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __type(key, __u32);
    __type(value, __u32);
} indices SEC(".maps");

/* Processes that have been moved, and may be running on another CPU. */
struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
} moves SEC(".maps");

static __always_inline SwitchState *measured_state(void)
{
    SwitchState *state = own_state();

    return state && state->measured ? state : NULL;
}

static __always_inline void note_task(SwitchState *state, const struct task_struct *task)
{
    state->process = task->tgid;
    state->thread = task->pid;
}

/* Its ancestors are noted too, since the daemon may export another of them before the slice ends. */
static __always_inline void note_owner(SwitchState *state, const struct task_struct *task)
{
    const struct cgroup *cgroup = task_cgroup(task, DIRECT);
    __u32 depth = 0;

    while (depth < SWITCH_DEPTH_LIMIT) {
        const struct cgroup_subsys_state *parent = cgroup->self.parent;

        state->owners[depth++] = cgroup_id(cgroup, DIRECT);
        if (!parent)
            break;
        cgroup = parent->cgroup;
    }
    state->depth = depth;
    note_task(state, task);
}

/*
 * Finds the nearest of the noted owners that is exported. It is not static, or the verifier would follow each
 * way out of the loop through all of a switch.
 */
__attribute__((noinline)) int look_up_index(void)
{
    SwitchState *state = own_state();
    if (!state)
        return 0;

    state->index = NOBODY_INDEX;
    for (__u32 i = 0; i < SWITCH_DEPTH_LIMIT && i < state->depth; i++) {
        __u32 id = state->owners[i];
        const __u32 *index = bpf_map_lookup_elem(&indices, &id);

        if (index) {
            state->index = *index;
            break;
        }
    }
    return 0;
}

/* Like that, but a CPU mostly goes to and fro between the same few cgroups. */
static __always_inline void find_index(SwitchState *state)
{
    SwitchShortcut *shortcut = &state->shortcuts[state->owners[0] % SWITCH_SHORTCUTS];

    if (RARELY(shortcut->id != state->owners[0])) {
        look_up_index();
        *shortcut = (SwitchShortcut){ state->owners[0], state->index };
    }
    state->index = shortcut->index;
}

static __always_inline void renew_index(SwitchState *state)
{
    /* This comes first, so that a change which the daemon makes meanwhile is not missed. */
    state->index_is_stale = 0;
    barrier();

    __builtin_memset(state->shortcuts, 0, sizeof(state->shortcuts));
    look_up_index();
}

/*
 * Some kernels leave sched_switch out now and then. If the task that came on unseen is of another cgroup, the
 * slice belongs to both. It counts as time of that task's cgroup in which nothing was observed.
 */
static __always_inline void catch_up(SwitchState *state, const struct task_struct *running)
{
    if (state->thread == running->pid)
        return;
    if (task_cgroup_id(running, DIRECT) != state->owners[0])
        state->is_mixed = 1;
    note_owner(state, running);
    state->index_is_stale = 1;
}

/* Ends the slice of the old owner, and begins one for the cgroup that this task is in now. */
static __always_inline void hand_over(SwitchState *state, const struct task_struct *task)
{
    if (RARELY(state->index_is_stale))
        renew_index(state);
    end_slice(state);

    note_owner(state, task);
    find_index(state);
}

SEC("tp_btf/sched_switch")
int on_switch(__u64 *arguments)
{
    const struct task_struct *previous = (void *)arguments[1], *next = (void *)arguments[2];
    SwitchState *state = measured_state();
    if (!state || !switch_state_enter(state))
        return 0;

    catch_up(state, previous);
    if (task_cgroup_id(next, DIRECT) == state->owners[0] && !state->is_mixed)
        note_task(state, next);
    else
        hand_over(state, next);
    switch_state_leave(state);
    return 0;
}

/* From Linux 6.16 a task also tells when it has come on, so that no switch stays unseen for long. */
SEC("raw_tp/sched_exit_tp")
int on_arrival(void *context)
{
    const struct task_struct *task = bpf_get_current_task_btf();
    SwitchState *state = measured_state();
    if (!state || state->thread == task->pid || !switch_state_enter(state))
        return 0;

    hand_over(state, task);
    switch_state_leave(state);
    return 0;
}

/* Counters can be read only on their own CPU, so the daemon has to settle the others. */
SEC("tp_btf/cgroup_attach_task")
int on_move(__u64 *arguments)
{
    __u32 process = ((const struct task_struct *)arguments[2])->tgid;
    SwitchState *state = measured_state();

    if (state && switch_state_enter(state)) {
        hand_over(state, bpf_get_current_task_btf());
        switch_state_leave(state);
    }
    bpf_ringbuf_output(&moves, &process, sizeof(process), 0);
    return 0;
}

static __always_inline int other_table_is_empty(const SwitchState *state)
{
    return (state->table ? state->heads[0] : state->heads[1]) == 0;
}

/* The daemon runs it on a CPU, to have all up to now credited. The CPU is measured from the first time on. */
SEC("raw_tp")
int settle(struct bpf_raw_tracepoint_args *context)
{
    const struct task_struct *running = bpf_get_current_task_btf();
    SwitchState *state = own_state();
    if (!state || !switch_state_enter(state))
        return SETTLE_TURNED_AWAY;

    catch_up(state, running);
    hand_over(state, running);
    state->measured = 1;
    if (context->args[0] == SETTLE_AND_CHANGE_TABLES && other_table_is_empty(state))
        state->table ^= 1;
    switch_state_leave(state);
    return SETTLE_DONE;
}
