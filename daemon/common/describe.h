#pragma once

#include "core/plan/plan.h"

/* What `perfstatctl explain` and the bus say about a metric. `series` may be NULL. */
void describe_metric(Buffer *out, const Plan *plan, const Metric *metric, const char *series,
                     Availability availability);

/* The groups that the metric's counts come from. */
int list_metric_groups(const Plan *plan, const Metric *metric, Arena *arena, Indices *groups);

void describe_group(Buffer *out, const Plan *plan, const Group *group);
