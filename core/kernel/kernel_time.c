#include "core/kernel/kernel_time.h"

#include <math.h>

#include "core/base/duration.h"
#include "core/host/cpu_set.h"

#define SLACK 0.25
#define CLOCK_DRIFT 0.01 /* between the kernel's clock and ours */

bool time_is_possible(double step, double elapsed, double n)
{
    return step >= 0 && step <= n * (elapsed * (1 + CLOCK_DRIFT) + SLACK);
}

double count_possible_cpus(void)
{
    long n = sysconf(_SC_NPROCESSORS_CONF);

    return n > 0 ? (double)n : CPU_LIMIT;
}

void time_budget_earn(TimeBudget *budget, double elapsed)
{
    budget->unspent = fmin(budget->unspent, LATEST_BOOKING) + elapsed * (1 + CLOCK_DRIFT);
}

double time_budget_spend(TimeBudget *budget, double step, double n)
{
    if (!(step >= 0 && step / n <= budget->unspent + SLACK))
        return NAN;
    budget->unspent -= step / n;
    return step;
}

double kernel_time_advance(KernelTime *time, double reading, uint64_t now, double n)
{
    double step = reading - time->last;

    if (time->read_at == 0) {
        *time = (KernelTime){ .last = reading, .read_at = now };
        return 0;
    }
    time_budget_earn(&time->budget, (double)(now - MIN(now, time->read_at)) / SECOND);
    time->read_at = now;

    /* A sum that includes an estimate of the current tick may fall a little, and then catches up. */
    if (step < 0 && step >= -SLACK)
        return 0;
    time->last = reading;
    return time_budget_spend(&time->budget, step, n);
}
