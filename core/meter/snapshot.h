/* All that outputs get to see. A snapshot does not change, and is valid until the engine is next called. */
#pragma once

#include <math.h>

#include "core/meter/ledger.h"
#include "core/plan/plan.h"

typedef enum Verdict { VERDICT_NONE, VERDICT_WITHIN, VERDICT_CROSSED } Verdict;

typedef struct MetricValue {
    double value;    /* the formula's, before its unit is applied; NaN where it is absent */
    double duration; /* the time that it covers, which depends on when its groups were read */
    float coverage;
    uint8_t verdict;  /* a Verdict */
    bool implausible; /* it is absent because its counts cannot be true */
} MetricValue;

typedef struct MetricState {
    Availability availability;
    double coverage;     /* NaN before the first sample */
    MetricValue *values; /* by the plan's place; NULL unless the plan measures it */
} MetricState;

/* What is known about an input at one place. The times are sums over its sites. */
typedef struct Estimate {
    double count; /* NaN if some site never ran, or stepped back */
    double rate;  /* per nanosecond: each site's count over its own time, summed */
    double enabled, running;
    uint32_t n_sites;
    int error; /* why some site is not open, or 0 */
    bool stepped_back;
} Estimate;

typedef struct EventState {
    Availability availability;
    const Estimate *estimates; /* by the plan's place; NULL unless the plan counts it */
} EventState;

typedef struct Snapshot {
    const Plan *plan;
    const Ledger *ledger;
    ARRAY(const Account *) accounts; /* those to show */
    const bool *place_shown;         /* by the ledger's place: it is measured, or was until it went offline */
    size_t n_ledger_places;
    ScopeMask scopes;    /* those at which values and estimates are filled in */
    uint64_t generation; /* differs between any two snapshots that differ */
    uint64_t sampled_at, duration;
    MetricState *metrics; /* by the plan's index */
    EventState *events;
} Snapshot;

/* The share of the time that was really counted; NaN if no time has passed. */
static inline double estimate_coverage(const Estimate *estimate)
{
    return estimate->enabled > 0 ? estimate->running / estimate->enabled : NAN;
}

static inline double estimate_duration(const Estimate *estimate)
{
    return estimate->enabled / estimate->n_sites;
}

static inline const MetricState *snapshot_metric(const Snapshot *snapshot, const Metric *metric)
{
    return &snapshot->metrics[metric - snapshot->plan->metrics.items];
}

/* The state of a metric's name, from its first variant: available if it is so for any core type. */
MetricState snapshot_metric_summary(const Snapshot *snapshot, const Metric *first);
