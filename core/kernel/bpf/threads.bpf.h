/*
 * Accounts for each thread's sleep.
 *
 * The kernel keeps for how long a thread has run and waited. The rest of the time between two looks at it is
 * sleep. So no time is lost, however seldom we look, and looks are needed only to class the sleep.
 *
 * A look costs as much as a tenth of a switch or more, so time is cut into cells of 2 ms. A CPU looks at the
 * first few threads that come on in each, and at any thread whose run or sleep reaches into another cell.
 * What goes unseen are short sleeps within one cell, and those join a sleep that is seen. Instants lie
 * between cells, so a thread's state at an instant is always seen.
 *
 * The daemon sweeps over all threads at each sample, for those that have not come on or left since the last.
 */
#pragma once

#include "core/kernel/bpf/owners.bpf.h"
#include "core/kernel/bpf/sleeps.bpf.h"
#include "core/kernel/bpf/tallies.bpf.h"

#define CELL_SHIFT LEAST_INSTANT_SHIFT
#define LOOKS_IN_A_CELL 6

/* The kernel's counts of a thread. Only their differences matter, so they may wrap. */
typedef struct Counts {
    __u32 tallied[N_WAIT_COUNTS];
    __u32 sectors_read, sectors_written;
    __u64 ran, waited;
} Counts;

/* How it left the CPU at the last look. */
typedef enum Departure { LEFT_TO_SLEEP, LEFT_UNINTERRUPTIBLE, LEFT_RUNNABLE } Departure;

typedef struct Thread {
    __u64 looked_at;
    __u64 ran, waited;                   /* by then */
    __u32 sectors_read, sectors_written; /* likewise */
    __u8 departure;
    __u8 is_classed; /* the sleep that it was in at the last look */
    Sleeper sleeper;

    Counts booked;
    __u64 reclaimed;                    /* running time that has not been booked as such */
    __u64 reclaim_began_at, ran_before; /* these three are of a reclaim that is going on */
    __u32 reclaim_stint;
} Thread;

struct {
    __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, Thread);
} threads SEC(".maps");

enum { STATE_UNINTERRUPTIBLE = 2, STATE_DEAD = 0x80, STATE_NO_LOAD = 0x400 };

typedef enum Position { ON_CPU, ON_QUEUE, ASLEEP } Position;

static __always_inline int is_same_cell(__u64 a, __u64 b)
{
    return (a ^ b) >> CELL_SHIFT == 0;
}

/* A run queue's clock moves only at its events. This is what it would show now. */
static __always_inline __u64 run_queue_time(const struct rq *cpu)
{
    const WaitState *state = measured_state(cpu->cpu);

    return state && state->clock_offset != 0 ? bpf_ktime_get_ns() + state->clock_offset : cpu->clock;
}

static __always_inline __u64 waited_until(const struct task_struct *task, __u64 now)
{
    __u64 queued_at = task->sched_info.last_queued;

    return task->sched_info.run_delay + (queued_at != 0 ? time_between(queued_at, now) : 0);
}

static __always_inline __u32 sectors_read(const struct task_struct *task)
{
    return bpf_core_field_exists(task->ioac.read_bytes) ? task->ioac.read_bytes / 512 : 0;
}

static __always_inline __u32 sectors_written(const struct task_struct *task)
{
    return bpf_core_field_exists(task->ioac.write_bytes) ? task->ioac.write_bytes / 512 : 0;
}

static __always_inline void read_counts(const struct task_struct *task, Counts *counts)
{
    counts->tallied[COUNT_USER] = task->utime / 1000;
    counts->tallied[COUNT_KERNEL] = task->stime / 1000;
    counts->tallied[COUNT_FAULTS] = task->min_flt + task->maj_flt;
    counts->tallied[COUNT_CALLS] =
        bpf_core_field_exists(task->ioac.syscr) ? task->ioac.syscr + task->ioac.syscw : 0;
    counts->tallied[COUNT_FORKS] = 1; /* its own */
    counts->sectors_read = sectors_read(task);
    counts->sectors_written = sectors_written(task);
    counts->ran = task->se.sum_exec_runtime;
    counts->waited = task->sched_info.run_delay;
}

static __always_inline Thread *known_thread(const struct task_struct *task)
{
    return bpf_task_storage_get(&threads, (struct task_struct *)task, NULL, 0);
}

/* NULL if the kernel has no memory for it now. */
static __always_inline Thread *thread_of(const struct task_struct *task, __u64 now)
{
    Thread *thread =
        bpf_task_storage_get(&threads, (struct task_struct *)task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
    if (!thread || thread->looked_at != 0)
        return thread;

    thread->sleeper.kind = WAIT_ASLEEP;
    __builtin_memset(thread->sleeper.polled, -1, sizeof(thread->sleeper.polled));

    /* One that has never had a CPU has only waited so far. An older one is followed from now on. */
    if (task->sched_info.pcount == 0) {
        thread->looked_at = now - waited_until(task, now);
        return thread;
    }
    thread->looked_at = now;
    thread->ran = task->se.sum_exec_runtime;
    thread->waited = waited_until(task, now);
    thread->sectors_read = sectors_read(task);
    thread->sectors_written = sectors_written(task);
    read_counts(task, &thread->booked);
    return thread;
}

/* A worker that is idle and a thread that is frozen cannot be interrupted either, but wait for nothing. */
static __always_inline int is_uninterruptible(__u32 state)
{
    return (state & (STATE_UNINTERRUPTIBLE | STATE_NO_LOAD)) == STATE_UNINTERRUPTIBLE;
}

static __always_inline __u32 waking_stamp(const struct task_struct *task)
{
    return task->sched_info.pcount;
}

/* Tells the sleeper what the task shows of the sleep. */
static __always_inline void describe_sleep(const struct task_struct *task, Thread *thread, Position position)
{
    Sleeper *sleeper = &thread->sleeper;

    read_call(task, &sleeper->call);
    sleeper->has_ended = position != ASLEEP;
    sleeper->has_waker = sleeper->has_ended && sleeper->waker.stamp == waking_stamp(task);
    sleeper->has_slept_anew = !thread->is_classed;
    sleeper->in_iowait = BPF_CORE_READ_BITFIELD_PROBED(task, in_iowait);
    if (bpf_core_field_exists(task->in_memstall))
        sleeper->in_memstall = BPF_CORE_READ_BITFIELD_PROBED(task, in_memstall);
    if (position == ASLEEP)
        sleeper->is_uninterruptible = is_uninterruptible(task->__state);
    else
        sleeper->is_uninterruptible = thread->departure == LEFT_UNINTERRUPTIBLE;
}

/* Books it as what the sleeper says. */
__attribute__((noinline)) int book_sleep(const Sleeper *sleeper, const Sleep *sleep)
{
    const WaitClock *clock = wait_clock();
    if (!sleeper || !sleep || !clock)
        return 0;

    /* A sweep does not reach the threads of an outer pid namespace. Their earlier sleep is no news. */
    __u64 all = lesser(sleep->length, time_between(clock->last_swept_at, sleep->ended_at));
    __u64 length = lesser(sleep->length - sleep->before, all);

    if (all > length)
        add_directly(WAIT_ASLEEP, sleep->victim, &(WaitCause){ .detail = sleeper->call.kind }, all - length);
    add_directly(sleeper->kind, sleep->victim, &sleeper->cause, length);
    if (sleeper->kind != WAIT_ASLEEP)
        mark_instants(sleep->victim, INSTANT_DISK + sleeper->kind - WAIT_DISK, sleep->ended_at - length,
                      sleep->ended_at);
    return 0;
}

/* Finds the sleep since the last look, which may have a length of 0, and moves the last look to now. */
static __always_inline void measure_sleep(const struct task_struct *task, Thread *thread, __u64 now,
                                          Position position, Sleep *sleep)
{
    __u64 since = thread->looked_at, arrived_at = task->sched_info.last_arrival;
    __u64 all_ran = task->se.sum_exec_runtime;
    __u64 all_waited = position == ASLEEP ? task->sched_info.run_delay : waited_until(task, now);
    __u64 ran = time_between(thread->ran, all_ran), waited = time_between(thread->waited, all_waited);

    thread->looked_at = now;
    thread->ran = all_ran;
    thread->waited = all_waited;

    /* It has come on and left unseen. */
    if (arrived_at > since) {
        thread->departure = LEFT_TO_SLEEP;
        thread->is_classed = 0;
    }

    if (position == ASLEEP) {
        /* See pass_over_false_wait() for waiting that is booked during a sleep. */
        waited = lesser(waited, time_between(since, arrived_at));
        sleep->ended_at = now;
    } else {
        sleep->ended_at = time_between(waited, position == ON_CPU ? lesser(arrived_at, now) : now);
    }
    if (position == ASLEEP || thread->departure != LEFT_RUNNABLE)
        sleep->length = lesser(time_between(since, sleep->ended_at), time_between(ran + waited, now - since));
}

/* Most threads are idle for hours, and have to cost little. A request can grow old, and a lock change hands.
 */
static __always_inline int stays_as_classed(const Thread *thread)
{
    return thread->is_classed && thread->sleeper.kind == WAIT_ASLEEP;
}

static __attribute__((noinline)) void look_at_thread(const struct task_struct *task, Thread *thread,
                                                     __u32 victim, __u64 now, Position position)
{
    Sleep sleep = { .victim = victim };
    __u64 since = thread->looked_at;
    if (now <= since)
        return;

    measure_sleep(task, thread, now, position, &sleep);

    thread->sleeper.has_read |= sectors_read(task) != thread->sectors_read;
    thread->sleeper.has_written |= sectors_written(task) != thread->sectors_written;
    thread->sectors_read = sectors_read(task);
    thread->sectors_written = sectors_written(task);

    if (sleep.length > 0) {
        /* The registers of a thread that has run since say nothing of its sleep, so that is like its last. */
        if (position == ON_QUEUE || (position == ASLEEP && !stays_as_classed(thread))) {
            sleep.task = address_of(task);
            describe_sleep(task, thread, position);
            class_sleep(&thread->sleeper, &sleep);
            thread->sleeper.has_read = thread->sleeper.has_written = 0;
        }
        book_sleep(&thread->sleeper, &sleep);
    }
    thread->is_classed = position == ASLEEP && sleep.length > 0;

    if (sleep.length == now - since || (task->flags & KERNEL_THREAD_FLAG))
        return;
    __u64 woke_at = sleep.length > 0 ? sleep.ended_at : since;
    mark_instants(victim, INSTANT_CPU, since, woke_at - sleep.length);
    mark_instants(victim, INSTANT_CPU, woke_at, now);
}

static __always_inline WaitCause cause_with_name(__s32 id, const struct task_struct *task)
{
    WaitCause cause = { .id = id };

    BPF_CORE_READ_INTO(&cause.comm, task, comm);
    return cause;
}

/* Books by how much the thread's counts have grown. */
__attribute__((noinline)) int book_counts(__u64 task_address, Thread *thread, const Counts *counts,
                                          __u32 victim)
{
    const struct task_struct *task = (void *)task_address;
    WaitTally *tally = tally_of(victim);
    if (!thread || !counts)
        return 0;

    Counts *booked = &thread->booked;
#pragma unroll
    for (int i = 0; tally && i < N_WAIT_COUNTS; i++)
        __sync_fetch_and_add(&tally->counts[i], (__u32)(counts->tallied[i] - booked->tallied[i]));

    __u32 read = counts->sectors_read - booked->sectors_read;
    __u32 written = counts->sectors_written - booked->sectors_written;
    WaitCause cause = { 0 };
    if (read != 0 || written != 0 || thread->reclaimed != 0) {
        cause.memory_cgroup = CONTROLLER_CGROUP(task_address, memory_cgrp_id);
        add_directly(WAIT_RECLAIMING, victim, &cause, thread->reclaimed);
        thread->reclaimed = 0;

        cause.id = thread->sleeper.device;
        cause.io_cgroup = CONTROLLER_CGROUP(task_address, io_cgrp_id);
        add_directly(WAIT_BYTES, victim, &cause, 512LL * written);
        cause.detail = DISK_IS_PAGE_READ;
        add_directly(WAIT_BYTES, victim, &cause, 512LL * read);
    }
    if (constants.takes_names) {
        cause = cause_with_name(BPF_CORE_READ(task, tgid), BPF_CORE_READ(task, group_leader));
        add_directly(WAIT_BUSY, victim, &cause, counts->ran - booked->ran);
    }
    *booked = *counts;
    return 0;
}

__attribute__((noinline)) int book_if_saturated(__u64 task_address, __u32 victim, __u64 wanted,
                                                __u64 interval)
{
    const struct task_struct *task = (void *)task_address;
    WaitCause cause = { 0 };

    if (wanted < interval / 8 * 7)
        return 0;
    if (constants.takes_names)
        cause = cause_with_name(BPF_CORE_READ(task, pid), task);
    return add_directly(WAIT_SATURATED, victim, &cause, interval);
}

/* `interval` is 0 for a thread that has ended. */
static __attribute__((noinline)) void take_counts(const struct task_struct *task, Thread *thread,
                                                  __u32 victim, __u64 interval)
{
    Counts counts = { 0 };
    __u64 address = address_of(task);

    read_counts(task, &counts);
    counts.tallied[COUNT_HANDOFFS] = thread->sleeper.n_handoffs;
    if (interval > 0)
        book_if_saturated(address, victim,
                          counts.ran - thread->booked.ran + counts.waited - thread->booked.waited, interval);
    book_counts(address, thread, &counts, victim);
}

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

static __always_inline void see_leaving(const struct task_struct *task, __u32 victim, __u64 now,
                                        int is_preempted)
{
    Thread *thread = thread_of(task, now);
    __u32 state = task->__state;
    if (!thread)
        return;

    look_at_thread(task, thread, victim, now, ON_CPU);
    if (is_preempted || state == 0) {
        thread->departure = LEFT_RUNNABLE;
    } else if (state & STATE_DEAD) {
        take_counts(task, thread, victim, 0);
    } else {
        thread->departure = is_uninterruptible(state) ? LEFT_UNINTERRUPTIBLE : LEFT_TO_SLEEP;
        note_polled(task, &thread->sleeper);
    }
}

static __always_inline void see_coming(const struct task_struct *task, __u32 victim, __u64 now)
{
    Thread *thread = thread_of(task, now);
    if (!thread)
        return;

    look_at_thread(task, thread, victim, now, ON_QUEUE);
    thread->departure = LEFT_TO_SLEEP;
}

/* At each switch. The victims are those of the two threads. */
static __always_inline void follow_threads(WaitState *state, const struct task_struct *previous,
                                           __u32 leaving, const struct task_struct *next, __u32 coming,
                                           __u64 now, int is_preempted)
{
    int is_new_cell = !is_same_cell(state->cell, now);

    /* Whether a sleep was uninterruptible no longer shows when it has ended. */
    if (RARELY(is_new_cell || state->began_with_look ||
               (previous->__state & (STATE_UNINTERRUPTIBLE | STATE_DEAD)))) {
        if (leaving != WAIT_IDLE)
            see_leaving(previous, leaving, now, is_preempted);
        state->began_with_look = 0;
        if (is_new_cell) {
            state->cell = now;
            state->looks_left = LOOKS_IN_A_CELL;
            state->clock_offset = now - bpf_ktime_get_ns();
        }
    }
    if (RARELY(state->looks_left > 0 || !is_same_cell(next->sched_info.last_arrival, now)) &&
        coming != WAIT_IDLE) {
        if (state->looks_left > 0)
            state->looks_left--;
        state->began_with_look = 1;
        see_coming(next, coming, now);
    }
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

static __always_inline Position position_of(const struct task_struct *task)
{
    if (task->__state != 0)
        return ASLEEP;
    return task->sched_info.last_queued != 0 ? ON_QUEUE : ON_CPU;
}

/*
 * Another CPU may look at the same thread meanwhile. If both read `looked_at` before either has written it,
 * one sleep counts twice. That window is some nanoseconds long.
 */
SEC("iter/task")
int sweep(struct bpf_iter__task *context)
{
    const struct task_struct *task = context->task;
    WaitClock *clock = wait_clock();
    if (!task || !clock || task->exit_state != 0)
        return 0;

    if (clock->swept_at == 0)
        clock->swept_at = run_queue_time(bpf_get_current_task_btf()->se.cfs_rq->rq);
    __u64 now = clock->swept_at;
    Thread *thread = thread_of(task, now);
    if (!thread)
        return 0;

    __u32 victim = owner_of(task, DIRECT);
    Position position = position_of(task);
    look_at_thread(task, thread, victim, now, position);

    WaitState *state = position == ASLEEP ? NULL : measured_state(task->se.cfs_rq->rq->cpu);
    if (state)
        state->was_found_busy = 1;
    if (task->se.sum_exec_runtime != thread->booked.ran)
        take_counts(task, thread, victim, now - clock->last_swept_at);
    return 0;
}

/* A thread that finds no free memory frees some itself, and need not sleep for that. */
static __always_inline int begin_reclaim(void)
{
    const struct task_struct *task = bpf_get_current_task_btf();
    Thread *thread = known_thread(task);

    if (thread) {
        thread->reclaim_began_at = bpf_ktime_get_ns();
        thread->reclaim_stint = task->sched_info.pcount;
        thread->ran_before = task->se.sum_exec_runtime;
    }
    return 0;
}

static __always_inline int end_reclaim(void)
{
    const struct task_struct *task = bpf_get_current_task_btf();
    Thread *thread = known_thread(task);
    if (!thread || thread->reclaim_began_at == 0)
        return 0;

    /* The kernel's figure moves only at ticks and switches, but leaves out the time off the CPU. */
    __u64 time = bpf_ktime_get_ns() - thread->reclaim_began_at;
    if (thread->reclaim_stint != (__u32)task->sched_info.pcount)
        time = lesser(time, task->se.sum_exec_runtime - thread->ran_before);
    thread->reclaimed += time;
    thread->reclaim_began_at = 0;
    return 0;
}

SEC("raw_tp/mm_vmscan_direct_reclaim_begin")
int on_reclaim(void *context)
{
    return begin_reclaim();
}

SEC("raw_tp/mm_vmscan_direct_reclaim_end")
int on_reclaim_end(void *context)
{
    return end_reclaim();
}

SEC("raw_tp/mm_vmscan_memcg_reclaim_begin")
int on_cgroup_reclaim(void *context)
{
    return begin_reclaim();
}

SEC("raw_tp/mm_vmscan_memcg_reclaim_end")
int on_cgroup_reclaim_end(void *context)
{
    return end_reclaim();
}
