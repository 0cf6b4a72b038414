#include <math.h>
#include <stdio.h>

#include "core/base/duration.h"
#include "core/frame/account_columns.h"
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

const Column thread_column = {
    .name = COLUMN_THREAD,
    .unit = "seconds",
    .help = "All the time of threads, by the one state that each was in.",
    .labels = { "state" },
};

const Column wall_column = {
    .name = COLUMN_WALL,
    .unit = "seconds",
    .help = "Wall time in which threads wanted a CPU or were held up, shared out among those states.",
    .labels = { "state" },
};

/* account_columns.h says what these mean. */
#define EVIDENCE(NAME, UNIT, FIRST, SECOND, MOST)                                                     \
    {                                                                                                 \
        .name = (NAME), .unit = (UNIT), .help = "", .is_evidence = true, .labels = { FIRST, SECOND }, \
        .most_parts = (MOST)                                                                          \
    }

enum { MOST_IN_EVIDENCE = 8, MOST_DISK_USERS = 16 };

const Column device_column = EVIDENCE(COLUMN_DEVICE, "seconds", "device", NULL, MOST_IN_EVIDENCE);
const Column disk_use_column = EVIDENCE(COLUMN_DISK_USE, "bytes", "culprit", "device", MOST_DISK_USERS);
const Column io_limit_column = EVIDENCE(COLUMN_IO_LIMIT, "seconds", "holder", "limit", MOST_IN_EVIDENCE);
const Column memory_limit_column =
    EVIDENCE(COLUMN_MEMORY_LIMIT, "seconds", "holder", "limit", MOST_IN_EVIDENCE);
const Column lock_column = EVIDENCE(COLUMN_LOCK, "seconds", "culprit", "comm", MOST_IN_EVIDENCE);
const Column lock_kind_column = EVIDENCE(COLUMN_LOCK_KIND, "seconds", "kind", NULL, 0);
const Column peer_column = EVIDENCE(COLUMN_PEER, "seconds", "culprit", "address", MOST_IN_EVIDENCE);
const Column peer_kind_column = EVIDENCE(COLUMN_PEER_KIND, "seconds", "kind", NULL, 0);
const Column sleep_column = EVIDENCE(COLUMN_SLEEP, "seconds", "waker", "call", MOST_IN_EVIDENCE);
const Column interrupt_column = EVIDENCE(COLUMN_INTERRUPT, "seconds", "cpu", "kind", MOST_IN_EVIDENCE);
const Column saturated_column = EVIDENCE(COLUMN_SATURATED, "seconds", "tid", "comm", MOST_IN_EVIDENCE);
const Column busy_column = EVIDENCE(COLUMN_BUSY, "seconds", "pid", "comm", MOST_IN_EVIDENCE);
const Column activity_column = EVIDENCE(COLUMN_ACTIVITY, NULL, "kind", NULL, 0);

const Column *const scheduler_columns[] = {
    &running_column,
    &waiting_column,
    &throttled_column,
    &pressure_column,
    &steal_column,
    &displaced_column,
    &held_column,
    &thread_column,
    &wall_column,
    &device_column,
    &disk_use_column,
    &io_limit_column,
    &memory_limit_column,
    &lock_column,
    &lock_kind_column,
    &peer_column,
    &peer_kind_column,
    &sleep_column,
    &interrupt_column,
    &saturated_column,
    &busy_column,
    &activity_column,
    NULL,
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

void scheduler_add_part(SchedulerSource *scheduler, const RegistryEntry *entry, const Column *column,
                        const char *label, double amount)
{
    if (amount > 0)
        meter_add_part(scheduler->source.meter, entry, column, &(PartKey){ { label } }, amount);
}

void scheduler_add_throttled(SchedulerSource *scheduler, const RegistryEntry *entry,
                             const ControllerCgroup *holder, double cpus, double seconds)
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
