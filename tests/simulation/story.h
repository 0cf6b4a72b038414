/* The life of one daemon, which drives the engine as core/session does, with a seed for its fate. */
#pragma once

#include <stdint.h>

/* What the stories so far have been through. */
typedef struct Experience {
    uint64_t samples, faults, unplugs, reloads, splits, pauses, resets, restarts, jumps;
    uint64_t exact_counts, exact_gauges, absent_gauges;
} Experience;

/* Returns only if every rule held. */
void story_run(uint64_t seed, uint64_t samples, Experience *experience);
