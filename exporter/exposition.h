#pragma once

#include "core/meter/snapshot.h"
#include "exporter/series.h"
#include "exporter/writer.h"

/* Writes the perfstat_* families of these scopes, which the snapshot must have. */
void exposition_write(Writer *writer, const Snapshot *snapshot, const SeriesNames *names, ScopeMask scopes);

/* The families PREFIX_metric_info and PREFIX_metric_literal. */
void exposition_write_formulas(Writer *writer, const char *prefix, const Plan *plan,
                               const SeriesNames *names);

/* The metric's help text, in the buffer; NULL if memory ran out. */
const char *exposition_help(Buffer *help, const Metric *metric);
