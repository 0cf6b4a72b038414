/*
 * The kernel's books of time are not always true. After a live migration the hypervisor's clock can step
 * back, and an unsigned difference then adds 584 years. So each step is held against the time that there was.
 *
 * True times come late and in lumps, though: steal is booked when the CPU runs again, and a wait when it
 * ends. So time that was not booked stays available for a few seconds.
 *
 * Times are in seconds here. `n` is how many CPUs or threads can add to the time at once.
 */
#pragma once

#include "core/base/macro.h"

/* How late the kernel may book a time. */
#define LATEST_BOOKING 5.0

/* For a step that has no history. It allows for whole ticks, and for the time that reading takes. */
bool time_is_possible(double step, double elapsed, double n);

/* All that this host could have, whether they are online and measured or not. */
double count_possible_cpus(void);

/* The time that each CPU or thread has had, and that has not been booked. It starts out zeroed. */
typedef struct TimeBudget {
    double unspent;
} TimeBudget;

void time_budget_earn(TimeBudget *budget, double elapsed);

/* Returns the step, or NaN if it cannot be true. */
double time_budget_spend(TimeBudget *budget, double step, double n);

/* One of the kernel's running sums. In a zeroed one, the next reading is the baseline. */
typedef struct KernelTime {
    double last;
    uint64_t read_at;
    TimeBudget budget;
} KernelTime;

/* Returns what has been added since the last reading, or NaN if that cannot be true. It then goes on from
 * there. */
double kernel_time_advance(KernelTime *time, double reading, uint64_t now, double n);
