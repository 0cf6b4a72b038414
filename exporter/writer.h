/* Prometheus's text format, or OpenMetrics. Whatever bytes it is given, what it writes can be parsed. */
#pragma once

#include "core/base/buffer.h"

typedef enum Format { FORMAT_TEXT, FORMAT_OPENMETRICS } Format;
typedef enum FamilyType { FAMILY_COUNTER, FAMILY_GAUGE, FAMILY_HISTOGRAM } FamilyType;

typedef struct Writer {
    Buffer *out;
    Format format;
    Buffer stem; /* the family's name, and then the shared labels */
    size_t name_length;
    const char *help;
    FamilyType type;
    bool announced, has_labels;
} Writer;

void writer_done(Writer *writer);

/*
 * Starts a family, which is left out if it gets no series. The help text is borrowed until the next one. The
 * only conversion that the format may have is %s.
 */
void writer_family(Writer *writer, FamilyType type, const char *help, const char *name_format, ...)
    PRINTF(4, 5);

/* Gives the family's next series their first labels, escaped once for all. A NULL value is left out. */
void writer_share_labels(Writer *writer, const char *name, const char *value, const char *pmu);

/* A series is begun, given its labels, and ended with its value. */
void writer_begin(Writer *writer);
void writer_begin_part(Writer *writer, const char *suffix); /* of a histogram, which shares no labels */
void writer_label(Writer *writer, const char *name, const char *value);
void writer_labels(Writer *writer, const char *labels); /* made with labels_add() */
void writer_number_label(Writer *writer, const char *name, int value);
void writer_end(Writer *writer, double value);

/* Appends a label to a text of them, unless its value is empty. */
void labels_add(Buffer *labels, const char *name, const char *value);

/* Ends the page. */
void writer_finish(Writer *writer);

/* Appends a help text or, if `quoted`, what goes between a label's quotes. */
void writer_escape(Buffer *out, const char *text, bool quoted);

/* A whole series with one label. */
void writer_labelled(Writer *writer, const char *label, const char *text, double value);

/* A family of one series without labels. */
void writer_single(Writer *writer, FamilyType type, const char *name, const char *help, double value);
