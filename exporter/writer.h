/* Prometheus's text format, or OpenMetrics. Whatever bytes it is given, what it writes can be parsed. */
#pragma once

#include "core/base/buffer.h"

typedef enum Format { FORMAT_TEXT, FORMAT_OPENMETRICS } Format;
typedef enum FamilyType { FAMILY_COUNTER, FAMILY_GAUGE } FamilyType;

typedef struct Writer {
    Buffer *out;
    Format format;
    Buffer name;
    const char *help;
    FamilyType type;
    bool announced, has_labels;
} Writer;

void writer_done(Writer *writer);

/* Starts a family, which is left out if it gets no series. The help text is borrowed until the next one. */
void writer_family(Writer *writer, FamilyType type, const char *help, const char *name_format, ...)
    PRINTF(4, 5);

/* A series is begun, given its labels, and ended with its value. */
void writer_begin(Writer *writer);
void writer_label(Writer *writer, const char *name, const char *value);
void writer_number_label(Writer *writer, const char *name, int value);
void writer_end(Writer *writer, double value);

/* Ends the page. */
void writer_finish(Writer *writer);

/* Appends a help text or, if `quoted`, what goes between a label's quotes. */
void writer_escape(Buffer *out, const char *text, bool quoted);

/* A family of one series without labels. */
void writer_single(Writer *writer, FamilyType type, const char *name, const char *help, double value);
