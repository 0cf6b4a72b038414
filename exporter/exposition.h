#pragma once

#include "core/count/snapshot.h"
#include "exporter/series.h"
#include "exporter/writer.h"

/* Writes the perfstat_* families of these scopes, which the snapshot must have. */
void exposition_write(Writer *writer, const Snapshot *snapshot, const SeriesNames *names, ScopeMask scopes);
