/* The sink for Prometheus's text format, or OpenMetrics. Whatever bytes it is given, what it writes can be
 * parsed. */
#pragma once

#include "core/base/arena.h"
#include "core/base/buffer.h"
#include "exporter/sink.h"

typedef enum Format { FORMAT_TEXT, FORMAT_OPENMETRICS } Format;

typedef struct TextSink {
    Sink sink;
    Buffer *out;
    Format format;
    Arena labels;
    Buffer scratch;

    /* The family that is being written. */
    Buffer name;
    const char *help;
    FamilyType type;
    bool announced;
} TextSink;

/* It appends to the buffer. */
TextSink text_sink_make(Buffer *out, Format format);

/* Ends the page, and frees the sink's memory. -ENOMEM if the page is not whole. */
int text_sink_finish(TextSink *text);

/* Appends a help text or, if `quoted`, what goes between a label's quotes. */
void prometheus_escape(Buffer *out, const char *text, bool quoted);
