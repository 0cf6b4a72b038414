/*
 * What cgroups, processes and threads have counted. Each has a Usage, with a window and totals of its own,
 * on a Meter that knows the plan and keeps the time. A sample touches only the Usages that ran in it.
 *
 * Counts arrive as a delta: one CPU's unscaled changes for one Usage, as `meter->width` words. The first is
 * the time on that CPU. At `meter->offsets[group]` follow each group's enabled time, running time and values.
 */
#pragma once

#include <sys/queue.h>

#include "core/source/cpus/engine.h"

enum { DELTA_TIME, DELTA_GROUPS };
enum { DELTA_ENABLED, DELTA_RUNNING, DELTA_VALUES };

/* A name under which totals are kept. These outlive every plan, and are only ever added. */
typedef struct UsageAccount {
    const char *event, *pmu;
    bool shown; /* the plan counts it */
} UsageAccount;

typedef struct UsageTotal {
    double count;
    double earlier_seconds;     /* observed before the meter last started */
    uint64_t missed;            /* since then */
    uint64_t enabled, observed; /* on a CPU, in the last interval in which it ran */
} UsageTotal;

typedef struct Usage {
    LIST_ENTRY(Usage) in_all, in_starved;
    bool starved;      /* in the interval that is open, it has run without some counter */
    uint64_t interval; /* the serial number of the last one in which it ran */
    uint64_t since;    /* when its window began */
    uint64_t bucket;   /* the serial number of the last one that it wrote to */
    double *rows;
    double cpu_seconds;
    UsageTotal *totals; /* by account */
    size_t n_totals;
} Usage;

/* A Usage over its window, or over all the time since the meter started. */
typedef struct UsageReport {
    double duration, cpu_time; /* if cpu_time is 0 it did not run, and no metric has a value */
    double coverage;           /* the lowest among the events; NaN if it did not run */
    Estimate *inputs;          /* by the plan's index; `enabled` is 0 where it did not run */
    MetricValue *metrics;      /* likewise */
} UsageReport;

/* CPUs that are in the same banks and views, so that their counts can be added up as they arrive. */
typedef struct CpuClass {
    bool *has_bank, *in_view;
} CpuClass;

/* A zeroed Meter has no plan. It must not move once it has a Usage. */
typedef struct Meter {
    Arena lasting;
    ARRAY(UsageAccount) accounts;
    LIST_HEAD(, Usage) all, starved;
    uint64_t interval; /* the serial number of the one that is open */

    Arena arena;
    const Plan *plan;
    EngineOptions options;
    Window window;
    uint64_t bucket; /* the serial number of the window's newest */
    uint64_t sampled_at;
    size_t width, *offsets;
    size_t *event_accounts; /* by the plan's event, or NO_INDEX */
    ARRAY(CpuClass) classes;
    uint16_t *class_of;    /* by CPU number */
    uint64_t *spare_delta; /* for callers to fill */
    double *sums;
    UsageReport report;
} Meter;

/*
 * Borrows a plan for tasks, and empties all windows. Totals go on, and the time since the last sample counts
 * as not observed: call it to pause and to resume, too. The old plan may be gone. On failure there is none.
 */
int meter_start(Meter *meter, const Plan *plan, const EngineOptions *options, uint64_t now);

/* Ends an interval, after all of its deltas have been added. */
void meter_sample(Meter *meter, uint64_t now);

/* Sets all totals to zero. Follow it with meter_start(). */
void meter_zero(Meter *meter);

/* Its Usages must have been freed. */
void meter_done(Meter *meter);

/* Finds the account or adds it, with a total in every Usage. */
int meter_open_account(Meter *meter, const char *event, const char *pmu, size_t *index);

Usage *usage_new(Meter *meter, uint64_t now);
void usage_free(Usage *usage);

/* Scales a delta and adds it. `cpu` is one of the plan's, or -1 if the counters follow a task anywhere. */
void usage_add(Usage *usage, Meter *meter, int cpu, const uint64_t *delta);

/* Starts to fetch what usage_add() will write to. Usages are many, and cold after a sleep. */
void usage_prefetch(const Usage *usage, const Meter *meter);

/* The wall time that an account's count covers. Time in which it did not run is covered: it counted 0. */
double usage_observed_seconds(const Usage *usage, const Meter *meter, size_t account);

/* `place` decides the #num_* literals. The report is the meter's, and is valid until the next one. */
const UsageReport *usage_report(const Usage *usage, Meter *meter, size_t place);
const UsageReport *usage_report_over(const Usage *usage, Meter *meter, size_t place, uint64_t length);

/* Likewise; the meter's options must keep a summary. */
const UsageReport *usage_summary(const Usage *usage, Meter *meter, size_t place);
