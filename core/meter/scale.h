#pragma once

#include <math.h>
#include <stdint.h>

#include "core/base/macro.h"

/*
 * The events between two readings, from their difference. A free-running register can step back, through an
 * erratum or because firmware writes it. That looks like nearly 2^64 events, and gives NaN.
 */
static inline double count_from_change(uint64_t change)
{
    return change <= INT64_MAX ? (double)change : NAN;
}

/*
 * Estimates what a counter would have counted had it run all the time that it was enabled. The arguments
 * are changes over one interval, never totals: the share of running time varies, and so does the load.
 * Doubles cannot overflow here, and a counter that ran throughout comes out exact. `running` is not 0.
 */
static inline double scale_count(double count, double enabled, double running)
{
    return count * (enabled / running);
}

/*
 * How much of an interval a counter's count can speak for. A few microseconds on the counters say nothing
 * about a whole second, so the rest is time that was not observed.
 */
static inline double observed_time(double enabled, double running)
{
    const double most_scaling = 1000;

    return MIN(enabled, most_scaling * running);
}

/* What one counter has counted over some time, gathered from all the groups that it is in. */
typedef struct Merge {
    double count; /* as counted, not scaled; NaN if it stepped back */
    double enabled;
    double running; /* more than `enabled`, if several of the groups ran at once */
} Merge;

static inline void merge_add(Merge *merge, double count, double enabled, double running)
{
    if (enabled > merge->enabled)
        merge->enabled = enabled;
    if (running > 0) {
        merge->count += count;
        merge->running += running;
    }
}

/* NaN if the counter never ran, or stepped back. */
static inline double merge_scale(const Merge *merge)
{
    return merge->running > 0 ? scale_count(merge->count, merge->enabled, merge->running) : NAN;
}
