/*
 * Holds what the engine publishes against what the world knows. It works from the rules for the numbers, and
 * looks only at snapshots.
 *
 * A span is the time from one reading of the counters to the next.
 */
#pragma once

#include "tests/simulation/snapshot.h"

enum { MOST_SPANS = 1024 };

/* What a span added on one CPU. */
typedef struct CpuSpan {
    unsigned least_load, most_load;
    Mask ran;
    bool is_whole; /* nothing went wrong, and every group ran */
    Total gains[N_EVENTS];
} CpuSpan;

typedef struct Span {
    uint64_t length;
    CpuSpan cpus[N_CPUS];
} Span;

typedef struct Audit {
    /* What was in force during the span. */
    Choices choices;
    Mask cpus;
    bool takes_turns;

    Total totals[N_EVENTS][MOST_PLACES]; /* by the ledger's place, as last seen */
    Mask served[N_EVENTS];               /* the places whose series must not vanish */
    double noise;                        /* the rounding error of a difference of totals, in events */

    Span spans[MOST_SPANS]; /* a ring of those since the window was last emptied */
    size_t n_spans;
    size_t n_spans_of_plan; /* how many of the latest were counted by this plan's groups */
    uint64_t spanned, window_moved_at;

    uint64_t exact_counts, exact_gauges, absent_gauges;
} Audit;

/* totals.c. The counters have been read: checks what the span added, and enters it. */
void audit_span(Audit *audit, const Snapshot *snapshot);

/* They have not been, or what was read is lost: no total may have changed. */
void audit_standstill(Audit *audit, const Snapshot *snapshot);

void audit_series(Audit *audit, const Snapshot *snapshot);

/* gauges.c */
void audit_gauges(Audit *audit, const Snapshot *snapshot, bool paused);

static inline bool is_near(double actual, double wanted, double noise)
{
    return fabs(actual - wanted) <= 1e-9 * fabs(wanted) + noise;
}

static inline bool is_between(double actual, double least, double most, double noise)
{
    return actual >= least * (1 - 1e-9) - noise && actual <= most * (1 + 1e-9) + noise;
}
