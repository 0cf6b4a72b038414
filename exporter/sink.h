/*
 * Where series go. exposition.c decides which there are, and a sink decides how they are spelt.
 *
 * Series come family by family. Most share their labels with many others, so labels are prepared once and
 * then used for any number of points. A failure is remembered, and whoever made the sink checks once, at the
 * end.
 */
#pragma once

#include "core/base/macro.h"

typedef enum FamilyType { FAMILY_COUNTER, FAMILY_GAUGE, FAMILY_HISTOGRAM } FamilyType;

/* The value may be any bytes. One that is NULL or empty leaves the label out. */
typedef struct Label {
    const char *name, *value;
} Label;

/* Prepared by a sink, and valid for as long as that is. NULL stands for none. */
typedef struct Labels Labels;

typedef struct Buckets {
    size_t n_bounds;
    const unsigned *bounds;
    const double *counts; /* each bucket's own, with one more for all above the last bound */
    double sum;
} Buckets;

typedef struct Sink Sink;
struct Sink {
    /* A family that gets no series is left out. The help text is borrowed until the next family. */
    void (*family)(Sink *sink, FamilyType type, const char *help, const char *name_format, ...) PRINTF(4, 5);
    const Labels *(*labels)(Sink *sink, const Label *labels, size_t n);
    void (*point)(Sink *sink, const Labels *first, const Labels *second, double value);
    void (*histogram)(Sink *sink, const Labels *first, const Labels *second, const Buckets *buckets);
    bool failed;
};

#define SINK_LABELS(sink, ...) \
    (sink)->labels(sink, (const Label[]){ __VA_ARGS__ }, ELEMENTS(((const Label[]){ __VA_ARGS__ })))

/* A point whose labels no other has. */
#define SINK_POINT(sink, value, ...) (sink)->point(sink, SINK_LABELS(sink, __VA_ARGS__), NULL, value)

/* A family of one series without labels, or of none if the value is NaN. */
static inline void sink_single(Sink *sink, FamilyType type, const char *name, const char *help, double value)
{
    if (__builtin_isnan(value))
        return;
    sink->family(sink, type, help, "%s", name);
    sink->point(sink, NULL, NULL, value);
}
