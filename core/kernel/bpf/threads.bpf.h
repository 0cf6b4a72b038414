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

#include "core/kernel/bpf/polled.bpf.h"
#include "core/kernel/bpf/thread_counts.bpf.h"
#include "core/kernel/bpf/wakers.bpf.h"

#define LOOKS_IN_A_CELL 6

enum { STATE_UNINTERRUPTIBLE = 2, STATE_DEAD = 0x80, STATE_NO_LOAD = 0x400 };

typedef enum Position { ON_CPU, ON_QUEUE, ASLEEP } Position;

/* A worker that is idle and a thread that is frozen cannot be interrupted either, but wait for nothing. */
static __always_inline int is_uninterruptible(__u32 state)
{
    return (state & (STATE_UNINTERRUPTIBLE | STATE_NO_LOAD)) == STATE_UNINTERRUPTIBLE;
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
    __u64 all_waited = position == ASLEEP ? task->sched_info.run_delay : waited_until(task, now, DIRECT);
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

static __always_inline Position position_of(const struct task_struct *task)
{
    if (is_asleep(task, DIRECT))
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

    /* If its first switch went unseen, the wait before that would pass for an old one. */
    if (clock->last_swept_at == 0)
        pass_over_waiting(task, now);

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
