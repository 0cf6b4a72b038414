/*
 * Times the interrupts that hit a running thread: softirqs, and the handlers of devices. The time waits in
 * the CPU's state until the thread's running time is booked.
 */
#pragma once

#include "core/kernel/bpf/calls.bpf.h"
#include "core/kernel/bpf/wait_sums.bpf.h"

enum { SOFTIRQ_SEND = 2, SOFTIRQ_RECEIVE = 3 };

/* A thread that sends a packet to this host delivers it too. */
static __always_inline int is_own_work(__u32 softirq)
{
    WaitCall call = call_of(bpf_get_current_task_btf());

    if (softirq != SOFTIRQ_SEND && softirq != SOFTIRQ_RECEIVE)
        return 0;
    return call == CALL_READ || call == CALL_WRITE || call == CALL_CONNECT || call == CALL_CLOSE;
}

SEC("tp_btf/softirq_entry")
int on_softirq(__u64 *arguments)
{
    WaitState *state = measured_state(bpf_get_smp_processor_id());
    if (!state)
        return 0;

    state->is_receiving = (__u32)arguments[0] == SOFTIRQ_RECEIVE;
    if (state->thread != 0 && !is_own_work(arguments[0]))
        state->softirq_began_at = bpf_ktime_get_ns();
    return 0;
}

SEC("tp_btf/softirq_exit")
int on_softirq_end(__u64 *arguments)
{
    WaitState *state = measured_state(bpf_get_smp_processor_id());
    __u64 softirq = (__u32)arguments[0];
    if (!state)
        return 0;

    state->is_receiving = 0;
    if (state->softirq_began_at == 0 || softirq >= HARD_INTERRUPT)
        return 0;

    __u64 time = time_between(state->softirq_began_at, bpf_ktime_get_ns());
    state->softirq_began_at = 0;

    /* To ksoftirqd this is work. The threads that wait behind it are told which kind. */
    if (bpf_get_current_task_btf()->flags & KERNEL_THREAD_FLAG) {
        state->deferred[softirq] += time;
        return 0;
    }
    state->interrupted[softirq] += time;
    state->has_interrupts = 1;
    return 0;
}

SEC("tp_btf/irq_handler_entry")
int on_irq(__u64 *arguments)
{
    WaitState *state = measured_state(bpf_get_smp_processor_id());

    if (state && state->thread != 0)
        state->irq_began_at = bpf_ktime_get_ns();
    return 0;
}

SEC("tp_btf/irq_handler_exit")
int on_irq_end(__u64 *arguments)
{
    WaitState *state = measured_state(bpf_get_smp_processor_id());
    if (!state || state->irq_began_at == 0)
        return 0;

    __u64 time = bpf_ktime_get_ns() - state->irq_began_at;
    state->interrupted[HARD_INTERRUPT] += time;
    state->irq_began_at = 0;
    state->has_interrupts = 1;

    /* The softirq that it has interrupted does not count this time again. */
    if (state->softirq_began_at != 0)
        state->softirq_began_at += time;
    return 0;
}

/* Books all that has interrupted the victim on this CPU, and returns for how long. */
__attribute__((noinline)) __s64 book_interrupts(__u32 victim)
{
    __u32 cpu = bpf_get_smp_processor_id();
    WaitState *state = measured_state(cpu);
    __s64 sum = 0;
    if (!state)
        return 0;

    state->has_interrupts = 0;
#pragma unroll
    for (__u32 kind = 0; kind < N_INTERRUPT_KINDS; kind++) {
        __s64 time = state->interrupted[kind];
        if (time == 0)
            continue;

        state->interrupted[kind] = 0;
        add_time(WAIT_INTERRUPTED, victim, &(WaitCause){ .id = cpu, .detail = kind }, time);
        sum += time;
    }
    return sum;
}
