/* Work that is repeated often takes at most a twentieth of a CPU, however long it takes on a large host. */
#pragma once

#include "core/base/macro.h"

typedef struct Pace {
    uint64_t taken_before;
} Pace;

/*
 * The least time until the next round. One that was slow may only have been waiting for a CPU, so the quicker
 * of the last two counts.
 */
static inline uint64_t pace_next(Pace *pace, uint64_t taken)
{
    enum { COST_DIVISOR = 20 };
    uint64_t cost = MIN(taken, pace->taken_before);

    pace->taken_before = taken;
    return COST_DIVISOR * cost;
}
