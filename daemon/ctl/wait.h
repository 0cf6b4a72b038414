#pragma once

#include <signal.h>

#include "core/base/duration.h"

/* Those by which a user ends a measurement. */
static inline sigset_t ending_signals(void)
{
    sigset_t signals;

    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    return signals;
}

/* Waits for one of these blocked signals. False if the deadline came first. `sent` may be NULL. */
static inline bool signal_wait(const sigset_t *signals, uint64_t deadline, siginfo_t *sent)
{
    for (;;) {
        uint64_t now = monotonic_now(), left = MIN(deadline - MIN(deadline, now), HOUR);

        if (sigtimedwait(signals, sent,
                         &(struct timespec){ (time_t)(left / SECOND), (long)(left % SECOND) }) > 0)
            return true;
        if (errno != EINTR && left < HOUR)
            return false;
    }
}
