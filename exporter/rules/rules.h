/* A metric's program as Prometheus recording rules. docs/guides/prometheus.md describes the result. */
#pragma once

#include "core/plan/plan.h"
#include "exporter/fleet.h"

typedef struct RuleOptions {
    uint64_t range;
    const char *range_text;
    Strings groupings; /* each a comma-separated list of labels */
} RuleOptions;

/* What the names of the rules for a grouping begin with. NULL if there is no memory. */
const char *rules_level_name(Arena *arena, const char *labels);

/* Appends one item of a rule file's "groups". The formula must have no obstacle.
 * A plan for tasks is taken to be that of the cgroups. */
void rules_write_group(Buffer *out, const Plan *plan, const Metric *metric, const char *series,
                       const RuleOptions *options);

/* Appends the group that adds up a series over all its formulas, for those that are summed. */
void rules_write_total(Buffer *out, const char *series, const RuleOptions *options);
