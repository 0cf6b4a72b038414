/*
 * What lets Prometheus evaluate a metric over many hosts. Counts can be summed only over hosts that use the
 * same formula, so each host serves a hash of its own, and the rules for a formula pick their hosts by it.
 */
#pragma once

#include "core/frame/schema.h"

typedef struct FleetFormula {
    char hash[13];
    const char *core_pmu; /* the one core PMU whose events it uses, or NULL */
    bool is_summed;       /* a fleet's value is the sum of its hosts', whichever formula each has */
    const char *obstacle; /* why the system scope's counters do not determine it, or NULL */
} FleetFormula;

/* For a metric that is available. */
int fleet_formula(FleetFormula *out, const Schema *schema, const Metric *metric, const char *series);

/* As in that formula. */
const char *fleet_obstacle(const Metric *metric);

/* Whether the operand is one event of the formula's core PMU, whichever that is on a host. */
bool fleet_is_core_operand(const FleetFormula *formula, const Operand *operand);
