/* Reads a task's waiting time from what the kernel keeps for schedstat, and tells how much of it is new. */
#pragma once

#include "core/kernel/bpf/wait_sums.bpf.h"

typedef struct LastLook {
    __s32 pid;
    __u32 throttle_clock; /* its low half, which is enough to tell that it has moved */
    __u64 waited;
} LastLook;

/* By the low bits of the pid. Tasks that share an entry lose only what they waited on another CPU before. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, WAIT_TASKS);
    __type(key, __u32);
    __type(value, LastLook);
} last_looks SEC(".maps");

/* A run queue's clock moves only at its events. This is what it would show now. */
static __always_inline __u64 run_queue_time(const struct rq *cpu)
{
    const WaitState *state = measured_state(cpu->cpu);

    return state && state->clock_offset != 0 ? bpf_ktime_get_ns() + state->clock_offset : cpu->clock;
}

/* Such a task may be on a run queue all the same, where its dequeue is delayed. */
static __always_inline int is_asleep(const struct task_struct *task, Access access)
{
    return READ(access, task, __state) != 0;
}

/* With the wait that is going on, which the kernel books only at its end. */
static __always_inline __u64 waited_until(const struct task_struct *task, __u64 now, Access access)
{
    __u64 queued_at = READ(access, task, sched_info.last_queued);
    __u64 booked = READ(access, task, sched_info.run_delay);

    return queued_at != 0 ? booked + time_between(queued_at, now) : booked;
}

static __always_inline LastLook *last_look_at(__s32 pid)
{
    __u32 key = pid & (WAIT_TASKS - 1);

    return bpf_map_lookup_elem(&last_looks, &key);
}

/* Returns what the task has waited since the last look. */
static __always_inline __u64 take_new_waiting(const struct task_struct *task, LastLook *last, __u64 now,
                                              Access access)
{
    __s32 pid = READ(access, task, pid);
    __u64 waited = waited_until(task, now, access);

    /* At a first look, what the kernel has booked is new only if the task has never left a CPU. */
    if (RARELY(last->pid != pid || last->waited > waited)) {
        __u64 booked = READ(access, task, sched_info.run_delay);
        __u64 earlier_stints = READ(access, task, sched_info.pcount);

        if (READ(access, task, sched_info.last_queued) == 0 && earlier_stints > 0)
            earlier_stints--; /* it is running, and the kernel has counted this one */
        *last = (LastLook){ .pid = pid, .waited = earlier_stints > 0 ? booked : 0 };
    }

    __u64 time = waited - last->waited;
    last->waited = waited;
    return time;
}

static __always_inline void pass_over_waiting(const struct task_struct *task, __u64 now)
{
    LastLook *last = last_look_at(task->pid);

    if (last)
        take_new_waiting(task, last, now, DIRECT);
}
