/*
 * How a Usage's rows are laid out. There is one for each bucket of the window, one for the interval that is
 * open, and one for the summary. Each has a part for each class of CPUs: the time on them, then the groups.
 */
#pragma once

#include "core/meter/usage.h"

static inline size_t meter_ring_length(const Meter *meter)
{
    return meter->window.n_buckets + 1;
}

/* A Row has a word more than its part of a delta. */
static inline size_t meter_part_width(const Meter *meter)
{
    return meter->width + meter->plan->groups.n;
}

static inline size_t meter_row_width(const Meter *meter)
{
    return meter->classes.n * meter_part_width(meter);
}

static inline Row *meter_group_row(const Meter *meter, double *part, size_t group)
{
    return (Row *)(part + meter->offsets[group] + group);
}

static inline double *usage_bucket_row(const Usage *usage, const Meter *meter, uint64_t serial)
{
    return usage->rows + serial % MAX(meter_ring_length(meter), 1) * meter_row_width(meter);
}

static inline double *usage_summary_row(const Usage *usage, const Meter *meter)
{
    return usage->rows + meter_ring_length(meter) * meter_row_width(meter);
}

/* From when its window began to the last sample. */
static inline uint64_t usage_age(const Usage *usage, const Meter *meter)
{
    return MAX(meter->sampled_at, usage->since) - usage->since;
}
