#pragma once

#include "core/source/cgroups/cgroups.h"
#include "exporter/series.h"
#include "exporter/writer.h"

/* The families perfstat_cgroup_* and perfstatd_cgroup*, for the cgroups' side of a plan. */
void cgroups_write(Writer *writer, Cgroups *cgroups, const Plan *plan, const SeriesNames *names);
