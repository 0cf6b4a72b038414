/* Whether two sets of runs really differ. It assumes nothing about how their values are distributed. */
#pragma once

#include "core/base/macro.h"

enum { RUN_LIMIT = 1000, LEAST_RUNS_TO_COMPARE = 4, LEAST_RUNS_FOR_AN_INTERVAL = 6 };

/* Of the values that are not NaN. With none, all but `n` is NaN. */
typedef struct Summary {
    size_t n;
    double median, low, high; /* the median's 95% interval; with too few values, their range */
    double mean, standard_error;
} Summary;

/* Takes up to RUN_LIMIT values. */
Summary summarize(const double *values, size_t n);

/* The changes that a row may show, such as 0.02 and -0.05. A zeroed one allows any. */
typedef struct Bounds {
    bool has_upper, has_lower;
    double upper, lower;
} Bounds;

/* From best to worst. */
typedef enum GateResult {
    GATE_NONE, /* the row has no bounds */
    GATE_PASSED,
    GATE_UNDECIDED, /* there are too few runs, or they vary too much */
    GATE_REGRESSED,
} GateResult;

/* One event or metric. */
typedef struct Comparison {
    const double *a, *b; /* a value or NaN for each run */
    Bounds bounds;

    /* The rest is filled in. */
    Summary summary_a, summary_b;
    double change;    /* of the median: 0.06 if B has 6% more. Infinite if only A's is 0 */
    double low, high; /* its 95% interval, or NaN */
    double p;         /* Mann-Whitney's, for this row by itself */
    bool has_too_few_runs;
    bool is_significant; /* allowing for all the rows that are tested */
    GateResult gate;     /* it does not depend on the rows that have no bounds */
} Comparison;

int compare_runs(Comparison *rows, size_t n_rows, size_t n_runs_a, size_t n_runs_b);
