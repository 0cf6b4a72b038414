/* Notes the descriptors for which a thread waits in poll() or select(). */
#pragma once

#include "core/kernel/bpf/sleeps.bpf.h"

__attribute__((noinline)) int read_poll(Sleeper *sleeper)
{
    enum { SIZE_OF_POLLFD = 8 };
    if (!sleeper)
        return 0;

#pragma unroll
    for (__u32 i = 0; i < MOST_POLLED; i++) {
        const void *entry = (void *)sleeper->call.arguments[0] + i * SIZE_OF_POLLFD;

        if (i >= (__u32)sleeper->call.arguments[1] ||
            bpf_probe_read_user(&sleeper->polled[i], sizeof(__s32), entry) < 0)
            sleeper->polled[i] = -1;
    }
    return 0;
}

/* Of the lowest bit that is set. BPF has no instruction for it. */
__attribute__((noinline)) int lowest_bit(__u64 bits)
{
    __u64 bit = bits & -bits;

    return ((bit & 0xffffffff00000000) != 0) << 5 | ((bit & 0xffff0000ffff0000) != 0) << 4 |
           ((bit & 0xff00ff00ff00ff00) != 0) << 3 | ((bit & 0xf0f0f0f0f0f0f0f0) != 0) << 2 |
           ((bit & 0xcccccccccccccccc) != 0) << 1 | ((bit & 0xaaaaaaaaaaaaaaaa) != 0);
}

/* Those to be read, among the descriptors below 64. */
__attribute__((noinline)) int read_select(Sleeper *sleeper)
{
    __u64 bits = 0;
    if (!sleeper)
        return 0;

    bpf_probe_read_user(&bits, sizeof(bits), (void *)sleeper->call.arguments[1]);
#pragma unroll
    for (int i = 0; i < MOST_POLLED; i++) {
        sleeper->polled[i] = bits != 0 ? lowest_bit(bits) : -1;
        bits &= bits - 1;
    }
    return 0;
}

/* These calls have their descriptors in the thread's memory, which can be read only before the switch. */
static __always_inline void note_polled(const struct task_struct *task, Sleeper *sleeper)
{
    WaitCall call = call_of(task);
    if (call != CALL_POLL && call != CALL_SELECT)
        return;

    read_call(task, &sleeper->call);
    if (call == CALL_POLL)
        read_poll(sleeper);
    else
        read_select(sleeper);
}
