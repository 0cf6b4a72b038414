/* An engine's frame, and the totals that it keeps out of view, arranged for the audit. */
#pragma once

#include "core/source/cpus/engine.h"
#include "tests/simulation/machine.h"

enum { MOST_PLACES = 24 };

typedef struct Snapshot {
    Frame *frame;
    const Plan *plan;
    uint64_t duration;
    MetricState *metrics; /* their values are by the plan's place */

    /* In the ledger's order, which never changes. */
    size_t n_places;
    Place places[MOST_PLACES];
    Total totals[N_EVENTS][MOST_PLACES];
    Mask served[N_EVENTS];
} Snapshot;

/* Replaces a snapshot, which starts out zeroed. Its last frame is the caller's to free. */
void snapshot_take(Snapshot *snapshot, Engine *engine);

static inline const MetricState *snapshot_metric(const Snapshot *snapshot, const Metric *metric)
{
    return &snapshot->metrics[metric - snapshot->plan->metrics.items];
}
