#pragma once

#include <math.h>
#include <stdint.h>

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
