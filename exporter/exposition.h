/* Which series a frame gives, and what they are called. */
#pragma once

#include "core/frame/frame.h"
#include "exporter/series.h"
#include "exporter/sink.h"

/* All that exposition_write() uses, for a page with these scopes of the host. */
FrameRequest exposition_request(ScopeMask scopes);

/* Writes the perfstat_* families of the frame's tables. */
void exposition_write(Sink *sink, const Frame *frame, SeriesCache *cache);

const Labels *label_subject(Sink *sink, const Subject *subject);

/* columns.c: a family for each column, in each scope that has it. */
void exposition_write_columns(Sink *sink, const Frame *frame, SeriesCache *cache);

/* False if a metric has the name that OpenMetrics gives to the family of a counter. */
bool exposition_fits_openmetrics(const Frame *frame, SeriesCache *cache);

/* health.c: the daemon's own families, perfstatd_* and process_*. */
void exposition_write_health(Sink *sink, const Frame *frame);

/* availability.c: the families PREFIX_metric_* and PREFIX_event_*, which say what a table's plan measures. */
void exposition_write_availability(Sink *sink, const Table *table, const SeriesNames *names);
