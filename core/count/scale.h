#pragma once

/*
 * Estimates what a counter would have counted had it run all the time that it was enabled. The arguments
 * are changes over one interval, never totals: the share of running time varies, and so does the load.
 * Doubles cannot overflow here, and a counter that ran throughout comes out exact. `running` is not 0.
 */
static inline double scale_count(double count, double enabled, double running)
{
    return count * (enabled / running);
}
