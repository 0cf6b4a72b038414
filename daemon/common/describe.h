#pragma once

#include "core/base/buffer.h"
#include "core/frame/schema.h"

/* What `perfstatctl explain` and the bus say about a metric. `series` may be NULL. */
void describe_metric(Buffer *out, const Metric *metric, const char *series, Availability availability);
