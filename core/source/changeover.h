/*
 * Old counters give way to new ones by two reads: the new ones' baseline, and straight after it the old ones'
 * last. So nothing is lost, but what happens between the two is counted twice, and that is much if we lose
 * our CPU just then. The old ones are still counting, so reading both again makes up for it:
 *
 *     Changeover changeover = changeover_begin(kernel);
 *     do {
 *         read the new ones, then the old ones
 *     } while (changeover_was_slow(&changeover));
 */
#pragma once

#include "core/base/duration.h"
#include "core/kernel/kernel.h"

#define BRIEF_CHANGEOVER (20 * MICROSECOND)

/* With many counters no attempt is brief. We then take one that is about as quick as the best of a few. */
enum { CHANGEOVERS_TO_COMPARE = 4, MOST_CHANGEOVER_ATTEMPTS = 32 };

typedef struct Changeover {
    Kernel *kernel;
    uint64_t began_at; /* the latest attempt */
    uint64_t quickest;
    unsigned attempts;
} Changeover;

static inline Changeover changeover_begin(Kernel *kernel)
{
    return (Changeover){ .kernel = kernel, .began_at = kernel->now(kernel), .quickest = UINT64_MAX };
}

static inline bool changeover_was_slow(Changeover *changeover)
{
    uint64_t now = changeover->kernel->now(changeover->kernel), taken = now - changeover->began_at;

    changeover->began_at = now;
    changeover->quickest = MIN(changeover->quickest, taken);
    changeover->attempts++;
    if (taken <= BRIEF_CHANGEOVER || changeover->attempts == MOST_CHANGEOVER_ATTEMPTS)
        return false;
    return changeover->attempts < CHANGEOVERS_TO_COMPARE || taken > changeover->quickest * 3 / 2;
}
