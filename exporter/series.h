#pragma once

#include "exporter/fleet.h"

/* The METRIC[_UNIT] part of each metric's series name. No two metric names get the same one. */
typedef struct SeriesNames {
    Arena arena;
    const char **by_metric; /* by the plan's index; NULL for hidden and unknown metrics */
    FleetFormula *formulas; /* likewise; set for available metrics */
    bool fit_openmetrics;   /* none is what that format calls one of the counters */
} SeriesNames;

/* -EINVAL if a user's metric collides with another of theirs or a built-in one. A catalog's gives way. */
int series_names_build(SeriesNames *names, const Plan *plan, Error *error);
void series_names_done(SeriesNames *names);

/* How many perfstat_* series a scrape has when all is well and every threshold has a verdict. */
size_t series_count(const Plan *plan, ScopeMask scopes);
