/* The body of a PERF_RECORD_SAMPLE, from a ring buffer or from a file. */
#pragma once

#include "core/base/macro.h"

/* From the event's attributes. */
typedef struct SampleLayout {
    uint64_t sample_type, read_format;
} SampleLayout;

/* What the layout lacks is 0, or NULL. Nothing after the raw data is looked at. */
typedef struct Sample {
    uint64_t id, time, period;
    uint32_t cpu, raw_size;
    const void *raw;
} Sample;

/* `body` follows the record's header, at any alignment. -EBADMSG if it is too short for its layout. */
int sample_parse(Sample *sample, const SampleLayout *layout, const void *body, size_t size);
