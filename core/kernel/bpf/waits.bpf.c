/*
 * Adds up how long each cgroup's tasks wait on a run queue, by who runs meanwhile.
 *
 * The kernel keeps each task's waiting time for schedstat, so no hook on wake-ups is needed. What has been
 * added to it since we last looked is laid over the history of who ran on that CPU. We look when the task
 * comes on, when it moves to another CPU, and at each sample if it is still waiting. All of that has
 * interrupts off.
 *
 * Loops are unrolled, because the verifier of Linux 6.1 refuses some that the compiler has rotated.
 */
#include <linux/bpf.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include "core/kernel/bpf/kernel_types.bpf.h"
#include "core/kernel/bpf/waits.h"

#define MOST_ANCESTORS 16
#define MOST_QUEUED 64

/* A hook's own pointers can be followed directly, which is far cheaper. One that we have computed cannot. */
#define FIELD(pointer, field) (is_direct ? (pointer)->field : BPF_CORE_READ(pointer, field))

char licence[] SEC("license") = "Dual MIT/GPL";

const volatile WaitConstants constants = { 0 };

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __type(key, __u32);
    __type(value, WaitState);
} states SEC(".maps");

typedef struct LastLook {
    __s32 pid;
    __u32 throttled; /* it only has to show a difference of up to 4 s */
    __u64 waited;
} LastLook;

/* By the low bits of the pid. Tasks that share an entry lose only what they waited on another CPU before. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, WAIT_TASKS);
    __type(key, __u32);
    __type(value, LastLook);
} last_looks SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __type(key, WaitKey);
    __type(value, __u64);
} even SEC(".maps"), odd SEC(".maps");

static __always_inline WaitState *state_of(__u32 cpu)
{
    WaitState *state = bpf_map_lookup_elem(&states, &cpu);

    return state && state->measured ? state : NULL;
}

/* The functions that are not static are verified once and on their own. */
__attribute__((noinline)) int write_back(__u32 line)
{
    WaitKey key = { .cpu = bpf_get_smp_processor_id() };
    WaitState *state = state_of(key.cpu);
    if (!state || line >= WAIT_CACHE || state->cache[line].time == 0)
        return 0;

    __u64 time = state->cache[line].time;
    key.victim = state->cache[line].victim;
    key.culprit = state->cache[line].culprit;
    state->cache[line].time = 0;

    __u64 *sum = state->side ? bpf_map_lookup_elem(&odd, &key) : bpf_map_lookup_elem(&even, &key);
    if (sum)
        *sum += time;
    else if (state->side ? bpf_map_update_elem(&odd, &key, &time, BPF_ANY)
                         : bpf_map_update_elem(&even, &key, &time, BPF_ANY))
        state->lost += time;
    return 0;
}

static __always_inline void add(WaitState *state, __u32 victim, __u32 culprit, __u64 time)
{
    __u32 line = (victim * 2654435761U + culprit * 2246822519U) >> 28;

    barrier_var(line);
    line &= WAIT_CACHE - 1;
    if (state->cache[line].victim != victim || state->cache[line].culprit != culprit) {
        write_back(line);
        state->cache[line].victim = victim;
        state->cache[line].culprit = culprit;
    }
    state->cache[line].time += time;
}

__attribute__((noinline)) int add_here(__u32 victim, __u32 culprit, __u64 time)
{
    WaitState *state = state_of(bpf_get_smp_processor_id());

    if (state && time > 0)
        add(state, victim, culprit, time);
    return 0;
}

/* If the wait is longer than the history, those in the history stand for all of it. */
__attribute__((noinline)) int blame(__u32 cpu, __u32 victim, __u64 time, __u64 now)
{
    const WaitState *state = state_of(cpu);
    if (!state)
        return 0;
    __u64 known = now - state->history[(state->newest + 1) % WAIT_HISTORY].began_at, left = time;
    __u64 stretch = known < time ? (time << 8) / (known + 1) : 1 << 8; /* with eight binary places */

#pragma unroll
    for (__u32 age = 0; age < WAIT_HISTORY; age++) {
        __u32 entry = (state->newest - age) % WAIT_HISTORY;
        __s64 length = now - state->history[entry].began_at;
        __u64 part = length > 0 ? length * stretch >> 8 : 0;

        part = part < left ? part : left;
        add_here(victim, state->history[entry].owner, part);
        left -= part;
        if (left == 0)
            return 0;
        now = state->history[entry].began_at;
    }
    return add_here(victim, WAIT_UNKNOWN, left);
}

static __always_inline __u32 owner_of(struct task_struct *task, const int is_direct)
{
    struct task_struct *ancestor = task;
    __s32 process = constants.process;

    if (FIELD(task, pid) == 0)
        return WAIT_NOBODY;
#pragma unroll
    for (int i = 0; i < MOST_ANCESTORS; i++) {
        if (process == 0)
            break;
        if (FIELD(ancestor, tgid) == process)
            return WAIT_PROCESS;
        ancestor = FIELD(ancestor, real_parent);
    }

    struct css_set *set = FIELD(task, cgroups);
    struct cgroup *cgroup = FIELD(set, dfl_cgrp);
    struct kernfs_node *node = FIELD(cgroup, kn);
    return FIELD(node, id);
}

/* It grows when a throttling of the task's group, or of one above it, ends. */
static __always_inline __u32 throttled_time_of(struct task_struct *task, const int is_direct)
{
    struct task_group *group = FIELD(task, sched_task_group);
    __u64 sum = 0;

#pragma unroll
    for (int i = 0; i < MOST_ANCESTORS / 2; i++) {
        if (!bpf_core_type_exists(struct cfs_bandwidth))
            break;
        struct task_group *parent = FIELD(group, parent);

        if (!parent || !bpf_core_field_exists(group->cfs_bandwidth.throttled_time))
            break;
        sum += FIELD(group, cfs_bandwidth.throttled_time);
        group = parent;
    }
    return sum;
}

/* What the task has waited since the last look. Time that a quota may explain is never blamed on anyone. */
typedef struct Wait {
    __u64 throttled, free;
} Wait;

static __always_inline Wait take_wait(struct task_struct *task, __u64 now, const int is_direct)
{
    __s32 pid = FIELD(task, pid);
    __u32 key = pid & (WAIT_TASKS - 1), throttled = throttled_time_of(task, is_direct);
    LastLook *last = bpf_map_lookup_elem(&last_looks, &key);
    if (!last)
        return (Wait){ 0 };

    __u64 queued_at = FIELD(task, sched_info.last_queued), earlier = FIELD(task, sched_info.run_delay);
    __u64 waited = earlier + (queued_at != 0 && now > queued_at ? now - queued_at : 0);

    /* At a first look, any throttling that its groups have ever had may be the cause. */
    if (last->pid != pid || last->waited > waited)
        *last = (LastLook){ .pid = pid, .waited = earlier };

    __u64 time = waited - last->waited, by_quota = (__u32)(throttled - last->throttled);
    last->throttled = throttled;
    last->waited = waited;
    by_quota = by_quota < time ? by_quota : time;
    return (Wait){ by_quota, time - by_quota };
}

static __always_inline void note_steal(WaitState *state, const struct rq *queue, __u32 owner)
{
    if (!bpf_core_field_exists(queue->prev_steal_time) || queue->prev_steal_time == state->stolen)
        return;
    if (state->stolen != 0 && owner != WAIT_NOBODY)
        add_here(owner, WAIT_HYPERVISOR, queue->prev_steal_time - state->stolen);
    state->stolen = queue->prev_steal_time;
}

SEC("tp_btf/sched_switch")
int on_switch(__u64 *arguments)
{
    struct task_struct *previous = (void *)arguments[1], *next = (void *)arguments[2];
    __u32 cpu = bpf_get_smp_processor_id();
    WaitState *state = state_of(cpu);
    if (!state)
        return 0;

    const struct rq *queue = previous->se.cfs_rq->rq;
    __u32 newest = state->newest % WAIT_HISTORY, ran = owner_of(previous, 1), victim = owner_of(next, 1);
    __u64 now = queue->clock;

    /* Some kernels leave sched_switch out now and then. A task that came on unseen is the likeliest owner. */
    state->history[newest].owner = ran;
    note_steal(state, queue, ran);
    if (victim != WAIT_NOBODY) {
        Wait wait = take_wait(next, now, 1);

        if (wait.throttled > 0)
            add_here(victim, WAIT_QUOTA, wait.throttled);
        if (wait.free <= now - state->history[newest].began_at)
            add(state, victim, ran, wait.free);
        else
            blame(cpu, victim, wait.free, now);
    }
    if (victim != ran) {
        newest = ++state->newest % WAIT_HISTORY;
        state->history[newest].owner = victim;
        state->history[newest].began_at = now;
    }
    return 0;
}

/* The task still belongs to the CPU on which it has waited. */
SEC("tp_btf/sched_migrate_task")
int on_migration(__u64 *arguments)
{
    struct task_struct *task = (void *)arguments[0];
    const struct rq *queue = task->se.cfs_rq->rq;
    const WaitState *state = state_of(bpf_get_smp_processor_id());

    if (!state || state->is_settling)
        return 0;
    Wait wait = take_wait(task, queue->clock, 1);
    if (wait.throttled + wait.free == 0)
        return 0;

    __u32 victim = owner_of(task, 1);
    add_here(victim, WAIT_QUOTA, wait.throttled);
    return blame(queue->cpu, victim, wait.free, queue->clock);
}

/* A throttling that is not over does not show yet, so such a task is left until it is. */
__attribute__((noinline)) int look_at_queued(__u64 address, __u64 now)
{
    struct task_struct *task = (void *)address;
    struct cfs_rq *own_queue = BPF_CORE_READ(task, se.cfs_rq);

    if (BPF_CORE_READ(task, sched_info.last_queued) == 0 ||
        (bpf_core_field_exists(own_queue->throttle_count) && BPF_CORE_READ(own_queue, throttle_count) > 0))
        return 0;

    Wait wait = take_wait(task, now, 0);
    __u32 victim = owner_of(task, 0);
    add_here(victim, WAIT_QUOTA, wait.throttled);
    return blame(bpf_get_smp_processor_id(), victim, wait.free, now);
}

/* The list is not locked. If a task leaves it under our hands, the walk goes astray, and so it stops at a
 * stranger. */
static __always_inline void look_at_queue(struct task_struct *running, __u64 now)
{
    struct rq *queue = BPF_CORE_READ(running, se.cfs_rq, rq);
    struct list_head *link = BPF_CORE_READ(queue, cfs_tasks.next);

#pragma unroll
    for (int i = 0; i < MOST_QUEUED && link != &queue->cfs_tasks; i++) {
        struct task_struct *task = (void *)link - bpf_core_field_offset(running->se.group_node);

        if (BPF_CORE_READ(task, se.cfs_rq, rq) != queue)
            break;
        look_at_queued((__u64)task, now);
        link = BPF_CORE_READ(link, next);
    }
}

/* Run on each CPU at each sample. On the daemon's own, interrupts are on, so a wake-up must keep out
 * meanwhile. */
SEC("raw_tp")
int settle(void *context)
{
    struct task_struct *running = bpf_get_current_task_btf();
    __u32 cpu = bpf_get_smp_processor_id();
    WaitState *state = bpf_map_lookup_elem(&states, &cpu);
    if (!state)
        return 0;

    const struct rq *queue = running->se.cfs_rq->rq;
    __u32 owner = owner_of(running, 1);
#pragma unroll
    for (int i = 0; i < WAIT_HISTORY && !state->measured; i++) {
        state->history[i].owner = WAIT_UNKNOWN;
        state->history[i].began_at = queue->clock;
    }
    state->history[state->newest % WAIT_HISTORY].owner = owner;
    state->measured = 1;
    state->is_settling = 1;
    barrier();

    note_steal(state, queue, owner);
    look_at_queue(running, queue->clock);
#pragma unroll
    for (__u32 line = 0; line < WAIT_CACHE; line++)
        write_back(line);
    state->side ^= 1;
    barrier();
    state->is_settling = 0;
    return 0;
}
