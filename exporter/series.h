#pragma once

#include "exporter/fleet.h"

/* The METRIC[_UNIT] part of each metric's series name. No two metric names get the same one. */
typedef struct SeriesNames {
    Arena arena;
    const char **by_metric;      /* by the plan's index; NULL for hidden and unknown metrics */
    FleetFormula *formulas;      /* likewise; set for available metrics */
    const char **place_labels;   /* by the plan's place */
    bool fit_openmetrics;        /* none is what that format calls one of the counters */
    struct SeriesNames *cgroups; /* for the plan's, if it has any */
} SeriesNames;

/* -EINVAL if a user's metric collides with another of theirs or a built-in one. A catalog's gives way. */
int series_names_build(SeriesNames *names, const Plan *plan, Error *error);
void series_names_done(SeriesNames *names);

/* The labels that name a place, for writer_labels(); NULL if memory ran out. */
const char *series_place_labels(Arena *arena, const Place *place);

/* How many perfstat_* series a scrape has when all is well and every threshold has a verdict. */
size_t series_count(const Plan *plan, ScopeMask scopes);

/* -EINVAL if a scrape could have too many, with that many cgroups. */
int series_check_limit(const Plan *plan, ScopeMask scopes, size_t n_cgroups, Error *error);

/* How many a cgroup or a process adds while it runs. */
size_t series_count_per_workload(const Plan *plan);
