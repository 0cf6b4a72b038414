/* A metric's program as Prometheus recording rules. docs/prometheus.md describes the result. */
#pragma once

#include "exporter/fleet.h"

typedef struct RuleOptions {
    uint64_t range;
    const char *range_text;
    Strings groupings; /* each a comma-separated list of labels */
} RuleOptions;

/* Appends one item of a rule file's "groups". The formula must have no obstacle. */
void rules_write_group(Buffer *out, const Plan *plan, const Metric *metric, const char *series,
                       const RuleOptions *options);
