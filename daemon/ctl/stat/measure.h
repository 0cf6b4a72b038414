/* The loop of perfstatctl stat, for the host and for a process alike. */
#pragma once

#include "core/source/source.h"
#include "daemon/ctl/command.h"

typedef struct Measurement {
    const Invocation *invocation;
    Source *source; /* which is counting already */
    ScopeMask scopes;
    uint64_t count;            /* of intervals, at the most */
    bool prints_last_interval; /* even if it is cut short */

    /* Sleeps until the deadline. True if the measurement ends first. */
    bool (*wait)(void *context, uint64_t deadline);

    /* Under a counter budget; otherwise 1, and NULL. */
    unsigned n_turns;
    void (*next_turn)(void *context);
    void *context;
} Measurement;

int measure(const Measurement *measurement);
