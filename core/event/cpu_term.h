/* The cpu= term, which keeps an event to some CPUs: msr/tsc,cpu=1/, cpu=0-3 or cpu=cpu_core. */
#pragma once

#include "core/host/host.h"

/* Adds the CPUs that the term's value names. -EOPNOTSUPP if it is neither a list nor a PMU of this host. */
int cpu_term_add(CpuSet *cpus, const Host *host, const char *value, Error *error);

/*
 * Gives the PMU as it is on those CPUs only; *out is NULL if it has none of them. `made` keeps the answers,
 * so that equal terms get the same PMU, and so share counters.
 */
int cpu_term_narrow(Pmu **out, Arena *arena, Pmus *made, Pmu *pmu, const CpuSet *cpus);
