/* What one socket's samples add up to, until it goes into the columns. No address gets in here. */
#pragma once

#include <linux/perf_event.h>

#include "core/ibs/classify.h"

#define IBS_SAMPLE_TYPE (PERF_SAMPLE_PERIOD | PERF_SAMPLE_RAW)

/* In cycles. Each is the most that its bucket takes; one more bucket takes the rest. */
enum { N_LATENCY_BOUNDS = 16 };
extern const unsigned latency_bounds[N_LATENCY_BOUNDS];

typedef struct Histogram {
    double buckets[N_LATENCY_BOUNDS + 1], sum;
} Histogram;

typedef enum Outcome { OUTCOME_VALID, OUTCOME_INVALID, OUTCOME_LOST, OUTCOME_THROTTLED, N_OUTCOMES } Outcome;

/* Nothing but doubles. Version 2 of the saved state has them in this order, so new ones go at the end. */
typedef struct IbsTally {
    double outcomes[N_IBS_KINDS][N_OUTCOMES];
    double loads[N_LOAD_SOURCES][N_LOCALITIES]; /* each sample stands for its period */
    Histogram load_misses[N_LOAD_SOURCES][N_LOCALITIES];
    Histogram refills[N_IBS_KINDS][2]; /* by whether the page table was walked */
    Histogram fetches[N_FETCH_SOURCES];
} IbsTally;

/* Takes in any record of a ring whose samples are of IBS_SAMPLE_TYPE. */
void ibs_tally_record(IbsTally *tally, IbsKind kind, const IbsModel *model,
                      const struct perf_event_header *header, const void *body);
