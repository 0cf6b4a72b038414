#pragma once

#include "core/plan/plan.h"
#include "exporter/fleet.h"

/* The METRIC[_UNIT] part of each metric's series name. No two metric names get the same one. */
typedef struct SeriesNames {
    Arena arena;
    const char **by_metric; /* by the schema's index; NULL for hidden and unknown metrics */
    FleetFormula *formulas; /* likewise; set for available metrics */
    Map first_metrics;      /* by series */
} SeriesNames;

/* -EINVAL if a user's metric collides with another of theirs or a built-in one. A catalog's gives way. */
int series_names_build(SeriesNames *names, const Schema *schema, Error *error);
void series_names_done(SeriesNames *names);

/* The first of the schema's metrics that has the series, or NULL. */
static inline const Metric *series_find(const SeriesNames *names, const char *series)
{
    return map_get(&names->first_metrics, series);
}

/* The names for the schemas that are in use. A zeroed cache is empty. */
typedef struct SeriesCache {
    struct CachedSeries *first;
} SeriesCache;

/* Holds on to the schema until the cache is cleared. NULL if memory ran out. The schema has passed
 * series_check(). */
const SeriesNames *series_cache_get(SeriesCache *cache, const Schema *schema);
void series_cache_clear(SeriesCache *cache);

/* Lets go of the schemas that have not been asked for since the last call. */
void series_cache_sweep(SeriesCache *cache);

/* How many perfstat_* series a scrape has when all is well and every threshold has a verdict. */
size_t series_count(const Plan *plan, ScopeMask scopes);

/* -EINVAL if names collide. */
int series_check_names(const Plan *plan, Error *error);

/* Likewise, and also if a scrape could have too many series, with that many cgroups. */
int series_check(const Plan *plan, ScopeMask scopes, size_t n_cgroups, Error *error);

/* How many a cgroup or a process adds while it runs. */
size_t series_count_per_workload(const Plan *plan);
