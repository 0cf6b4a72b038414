/*
 * When to sample, and when to change turns. Deadlines lie on a fixed grid, so that
 * being late once does not make every later sample late, and a stall is not followed by a burst.
 */
#pragma once

#include "core/base/macro.h"

typedef struct Cadence {
    uint64_t interval;
    uint64_t start, length; /* of the period that is under way */
    unsigned n_turns, turn;
    uint64_t turn_began;
    uint64_t missed; /* samples that were skipped because we came too late */
} Cadence;

/* Begins anew, with a first period of that length. */
void cadence_start(Cadence *cadence, uint64_t now, uint64_t first, uint64_t interval, unsigned n_turns);

uint64_t cadence_deadline(const Cadence *cadence);

/* Ends a turn, once its deadline has come. True if it was the last of its period, so that a sample is due. */
bool cadence_advance(Cadence *cadence, uint64_t now);

/* Like cadence_start(), but a sample that was due earlier is not put off. Those that are overdue count as
 * missed. */
void cadence_restart(Cadence *cadence, uint64_t now, uint64_t first, uint64_t interval, unsigned n_turns);

/* After a sample: if it took most of an interval, skips samples so that the loop has some time for other
 * things. */
void cadence_leave_room(Cadence *cadence, uint64_t began, uint64_t ended);
