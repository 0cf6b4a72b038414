/* The series of cgroups or of processes. */
#pragma once

#include "core/meter/usage.h"
#include "exporter/series.h"
#include "exporter/writer.h"

typedef struct Workload {
    const Usage *usage;
    Meter *meter;
    const SeriesNames *names; /* for the meter's plan */
    const char *labels;       /* made with labels_add() */
    bool partly_measured;
} Workload;

/* Writes the families perfstat_SCOPE_*. Workloads that share a meter should be next to each other. */
void workloads_write(Writer *writer, const char *scope, const Workload *workloads, size_t n);
