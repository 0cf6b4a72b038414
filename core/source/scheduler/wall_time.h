/*
 * Shares a subject's wall time out among what held it up.
 *
 * A sum over threads misleads both ways: a herd that wakes together outweighs the one thread that it has
 * waited for, and an idle pool dilutes everything. So each instant counts once, however many threads there
 * are. Where they are in several states, it is shared by how many are usually in each. Threads that are
 * asleep get none.
 */
#pragma once

#include "core/source/scheduler/waits.h"

/* Thread-seconds of the same interval. */
typedef struct WallEvidence {
    double seconds[N_INSTANT_KINDS];
    double running, throttled;     /* of those of INSTANT_CPU */
    bool lock_is_own, peer_is_own; /* for the most part, it waits for its own threads there */
} WallEvidence;

/* Gives the seconds of the span for each state, and clears the span's bits. */
void wall_time_take(WaitInstants *instants, const InstantSpan *span, const WallEvidence *evidence,
                    double seconds[N_INSTANT_KINDS]);
