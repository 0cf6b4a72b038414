/*
 * Work that comes in a few short bursts may miss a group's turns by chance, or catch only the edge of one.
 * The little that the group has seen is then no sample of the rest, and scaling it up would be wrong more
 * often downwards than upwards. So the sample is topped up with what the counter has seen lately.
 *
 * All times here are time at work.
 */
#pragma once

#include "core/base/duration.h"
#include "core/meter/scale.h"

/* One rotation of the kernel's. A sample of this length is never topped up. */
#define ENOUGH_TO_SCALE (4.0 * MILLISECOND)

typedef struct RecentRate {
    double rate;
    double time; /* that it rests on; 0 if there is none */
} RecentRate;

/* Returns the sample, topped up to that share of its time if possible. Remembers what was really seen. */
static inline Merge recent_rate_top_up(RecentRate *recent, Merge seen, double due_share)
{
    const double memory = 10 * ENOUGH_TO_SCALE;
    double lacking = MIN(seen.enabled * due_share, ENOUGH_TO_SCALE) - seen.running;
    double borrowed = MIN(MAX(lacking, 0.0), recent->time);
    Merge sample = { seen.count + borrowed * recent->rate, seen.enabled, seen.running + borrowed };

    /*
     * It is short bursts that have to be made up. So long work weighs no more than one of them, and a sample
     * that has missed its bursts weighs little.
     */
    if (seen.running > 0) {
        double weight = MIN(lacking > 0 ? seen.running / 10 : seen.running, ENOUGH_TO_SCALE);
        double remembered = MIN(recent->time, memory);

        recent->time = remembered + weight;
        recent->rate = (recent->rate * remembered + seen.count / seen.running * weight) / recent->time;
    }
    return sample;
}
