/*
 * Old counters give way to new ones by two reads: the old ones' last, and the new ones' baseline. What
 * happens between the two is lost, and that is much if we lose our CPU just then. But the old ones are still
 * counting, so reading both again makes up for it:
 *
 *     Changeover changeover = changeover_begin(kernel);
 *     do {
 *         read the old ones, then the new ones
 *     } while (changeover_was_slow(&changeover));
 */
#pragma once

#include "core/base/duration.h"
#include "core/kernel/kernel.h"

#define BRIEF_CHANGEOVER (100 * MICROSECOND)

/* With very many counters, no attempt is brief. */
enum { MOST_CHANGEOVER_ATTEMPTS = 4 };

typedef struct Changeover {
    Kernel *kernel;
    uint64_t began_at; /* the latest attempt */
    unsigned attempts;
} Changeover;

static inline Changeover changeover_begin(Kernel *kernel)
{
    return (Changeover){ .kernel = kernel, .began_at = kernel->now(kernel) };
}

static inline bool changeover_was_slow(Changeover *changeover)
{
    uint64_t now = changeover->kernel->now(changeover->kernel), taken = now - changeover->began_at;

    changeover->began_at = now;
    return taken > BRIEF_CHANGEOVER && ++changeover->attempts < MOST_CHANGEOVER_ATTEMPTS;
}
