/*
 * Tells waits.bpf.c who ran during a wait, from the last stints on that CPU.
 *
 * Two tasks that switch back and forth fill the history within microseconds, and would get the blame for a
 * busy one that ran before them. So there is a coarse history too, of the stints that were going on as each
 * millisecond began. Each culprit is in that by its share of the time, however often it switches.
 *
 * A wait can span several throttlings. Those are booked already, and whoever ran in them is not to blame. So
 * a stint counts only for as long as the task's queue was not throttled.
 */
#pragma once

#include "core/kernel/bpf/throttling.bpf.h"
#include "core/kernel/bpf/wait_sums.bpf.h"

#define COARSE_STEP (1 << 20)

static __always_inline WaitStint *newest_stint(WaitHistory *history)
{
    return &history->stints[history->newest % WAIT_HISTORY];
}

static __always_inline __u64 history_start(const WaitHistory *history)
{
    return history->stints[(history->newest + 1) % WAIT_HISTORY].began_at;
}

/* The stint after a long one is entered too, so that the long one ends when it really did. */
static __always_inline void enter_in_coarse_history(WaitState *state, const WaitStint *stint, __u64 ended_at)
{
    WaitHistory *coarse = &state->coarse_history;

    if (RARELY(stint->began_at / COARSE_STEP != ended_at / COARSE_STEP || state->follows_long_stint)) {
        if (difference_between(&newest_stint(coarse)->who, &stint->who) != 0) {
            coarse->newest++;
            *newest_stint(coarse) = *stint;
        }
        state->follows_long_stint = ended_at - stint->began_at >= COARSE_STEP;
    }
}

/* Ends the newest stint. The new one's `who` is left to the caller. */
static __always_inline WaitStint *begin_stint(WaitState *state, __u64 now)
{
    enter_in_coarse_history(state, newest_stint(&state->history), now);
    state->history.newest++;

    WaitStint *stint = newest_stint(&state->history);
    stint->began_at = now;
    return stint;
}

static __always_inline __u32 kind_of_wait_behind(const WaitCause *who)
{
    return who->id == WAIT_IDLE ? WAIT_UNEXPLAINED : WAIT_DISPLACED;
}

static __always_inline void book_behind(Wait *wait, const WaitCause *who, __u64 time)
{
    time = lesser(time, wait->left);
    wait->left -= time;
    add_time(kind_of_wait_behind(who), wait->victim, who, time);
}

/* If the wait is longer than the history, those in the history stand for all of it. */
__attribute__((noinline)) int lay_over(Wait *wait, const WaitHistory *history, const ThrottleLog *log,
                                       __u64 until)
{
    enum { ONE = 256 };
    if (!wait || !history)
        return 0;

    __u64 known = unthrottled_between(log, history_start(history), until);
    __u64 stretch = known < wait->left ? wait->left * ONE / (known + 1) + 1 : ONE;

#pragma unroll
    for (__u32 age = 0; age < WAIT_HISTORY; age++) {
        const WaitStint *stint = &history->stints[(history->newest - age) % WAIT_HISTORY];

        book_behind(wait, &stint->who, unthrottled_between(log, stint->began_at, until) * stretch / ONE);
        if (wait->left == 0)
            return 0;
        until = stint->began_at;
    }
    return add_time(WAIT_DISPLACED, wait->victim, &(WaitCause){ .id = WAIT_UNKNOWN }, wait->left);
}

/* Books all that is left of the wait, from its end backwards. */
__attribute__((noinline)) int explain_by_history(Wait *wait)
{
    WaitState *state = wait ? measured_state(wait->cpu) : NULL;
    if (!state)
        return 0;

    const ThrottleLog *log = throttlings_within(wait);
    const WaitStint *current = newest_stint(&state->history);
    __u64 until = current->began_at;

    book_behind(wait, &current->who, unthrottled_between(log, until, wait->ended_at));
    if (wait->left == 0)
        return 0;

    __u64 start = history_start(&state->history);
    int is_long = time_between(wait->began_at, until) > 2 * COARSE_STEP;
    if (is_long && wait->left > unthrottled_between(log, start, until))
        return lay_over(wait, &state->coarse_history, log, until);
    return lay_over(wait, &state->history, log, until);
}
