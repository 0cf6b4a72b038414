/* Notes who has ended a thread's sleep, for sleeps.bpf.h to judge when the thread comes on. */
#pragma once

#include "core/kernel/bpf/known_threads.bpf.h"
#include "core/kernel/bpf/owners.bpf.h"

static __always_inline __u32 waking_stamp(const struct task_struct *task)
{
    return task->sched_info.pcount;
}

__attribute__((noinline)) int describe_waker(__u64 task_address, Waker *waker, __u64 argument)
{
    const struct task_struct *task = (void *)task_address;
    if (!waker)
        return 0;

    if (waker->call == CALL_READ || waker->call == CALL_WRITE)
        waker->token = token_of(file_of(task_address, argument), 1);
    else if (waker->call == CALL_FUTEX)
        waker->token = argument;
    if (constants.takes_names)
        BPF_CORE_READ_INTO(&waker->comm, task, comm);
    return 0;
}

/* At each wake-up. A run queue's clock can be a tick behind, so some short sleeps get no waker. */
static __always_inline void follow_waking(const struct task_struct *task)
{
    const struct task_struct *running = bpf_get_current_task_btf();
    if (is_same_cell(task->sched_info.last_arrival, running->se.cfs_rq->rq->clock) && running->pid != 0)
        return;

    Thread *thread = known_thread(task);
    if (!thread)
        return;

    Waker *waker = &thread->sleeper.waker;
    Call call = { 0 };
    read_call(running, &call);
    *waker = (Waker){ .call = call.kind, .pid = running->tgid, .stamp = waking_stamp(task) };

    const WaitState *state = measured_state(bpf_get_smp_processor_id());
    waker->is_receiving = state && state->is_receiving;
    if (call.kind == CALL_KERNEL || call.kind == CALL_NONE)
        return;
    waker->owner = owner_of(running, DIRECT);
    describe_waker(address_of(running), waker, call.arguments[0]);
}
