#include <math.h>
#include <stdio.h>

#include "core/base/duration.h"
#include "core/frame/cpu_columns.h"
#include "core/source/scheduler/internal.h"

enum { MOST_NAMED = 5 };
#define LEAST_TO_NAME 1e-3 /* seconds in a sample; less is not worth a series */

const Column running_column = {
    .name = COLUMN_RUNNING,
    .unit = "seconds",
    .help = "Time for which threads were on a CPU, without what was stolen.",
};

const Column steal_column = {
    .name = COLUMN_STEAL,
    .unit = "seconds",
    .help = "Time that the hypervisor gave to others.",
};

const Column waiting_column = {
    .name = COLUMN_WAITING,
    .unit = "seconds",
    .help = "Time for which threads were runnable but did not run, also while throttled.",
};

const Column throttled_column = {
    .name = COLUMN_THROTTLED,
    .unit = "seconds",
    .help = "Time for which threads were held back by a CPU quota, at any level.",
};

const Column pressure_column = {
    .name = COLUMN_PRESSURE,
    .unit = "seconds",
    .help = "Time in which at least one thread waited for a CPU.",
    .field = "pressure",
};

const Column displaced_column = {
    .name = COLUMN_DISPLACED,
    .unit = "seconds",
    .help = "Waiting for a CPU, by the cgroup that ran instead.",
    .labels = { [DISPLACED_CULPRIT] = "culprit", [DISPLACED_COMM] = "comm" },
    .most_parts = MOST_NAMED,
    .least_part = LEAST_TO_NAME,
    .field = "culprits",
};

const Column held_column = {
    .name = COLUMN_HELD,
    .unit = "seconds",
    .help = "Throttled time, by the cgroup whose quota it was, and that quota in CPUs.",
    .labels = { [HELD_HOLDER] = "holder", [HELD_QUOTA] = "quota" },
    .most_parts = MOST_NAMED,
};

const Column *const scheduler_columns[] = {
    &running_column, &waiting_column,   &throttled_column, &pressure_column,
    &steal_column,   &displaced_column, &held_column,      NULL,
};

static void warn_of_gap(SchedulerSource *scheduler)
{
    uint64_t now = monotonic_now();

    if (now < scheduler->next_warning_at)
        return;
    scheduler->next_warning_at = now + HOUR;
    source_log(&scheduler->source, LOG_WARNING,
               "the kernel has given a time that cannot be true, as after a live migration; it is left out");
}

void scheduler_add(SchedulerSource *scheduler, const RegistryEntry *entry, const Column *column,
                   double seconds)
{
    if (isnan(seconds))
        warn_of_gap(scheduler);
    meter_add(scheduler->source.meter, entry, column, seconds);
}

double scheduler_add_reading(SchedulerSource *scheduler, const RegistryEntry *entry, const Column *column,
                             double reading, double most_per_second)
{
    double step = meter_add_reading(scheduler->source.meter, entry, column, reading, most_per_second);

    if (isnan(step) && !isnan(reading))
        warn_of_gap(scheduler);
    return step;
}

void scheduler_add_throttled(SchedulerSource *scheduler, const RegistryEntry *entry, const CpuCgroup *holder,
                             double cpus, double seconds)
{
    char quota[32] = "";

    scheduler_add(scheduler, entry, &throttled_column, seconds);
    if (!holder) {
        meter_add_part(scheduler->source.meter, entry, &held_column, NULL, seconds);
        return;
    }
    if (cpus > 0)
        snprintf(quota, sizeof(quota), "%.4g", cpus);
    PartKey key = { { [HELD_HOLDER] = holder->path, [HELD_QUOTA] = quota } };
    meter_add_part(scheduler->source.meter, entry, &held_column, &key, seconds);
}
