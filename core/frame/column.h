/*
 * A column is one named measurement, such as the time spent waiting for a CPU. A source declares it and fills
 * it for some subjects. The meter gives it a window, a total and a place in the saved state, and the outputs
 * show it without knowing what it means.
 */
#pragma once

#include "core/base/arena.h"
#include "core/subject/subject.h"

typedef enum ColumnKind {
    COLUMN_COUNTER,   /* amounts that add up */
    COLUMN_GAUGE,     /* a level, of which the latest counts */
    COLUMN_HISTOGRAM, /* a counter for each bucket, and their sum */
} ColumnKind;

enum { MOST_COLUMN_LABELS = 2 };

typedef struct Column {
    /*
     * Saved totals are found by the name, so it must never change. The series is perfstat_SCOPE_NAME_UNIT,
     * with _total for a counter.
     */
    const char *name;
    const char *unit; /* a base unit in the plural, such as "seconds" or "bytes"; NULL for a plain number */
    const char *help; /* one sentence */
    ColumnKind kind;

    /* The rest is optional. */
    bool is_unscoped;  /* its series is perfstat_NAME_UNIT, for a column that only one kind of subject has */
    bool is_evidence;  /* it serves a diagnosis, and is in no series or list */
    const char *field; /* stands for the name on D-Bus and in JSON */

    /* With labels, each subject's value is a Breakdown, with a part for each key. */
    const char *labels[MOST_COLUMN_LABELS];
    size_t most_parts; /* of a counter: so many of the largest are shown, and OTHER_PARTS for the rest */
    double least_part; /* with `most_parts`: less than this in one sample does not earn a part its place */

    const unsigned *bounds; /* of a histogram: the most that each bucket takes. One more takes the rest */
    size_t n_bounds;
} Column;

/* A value for each of a column's labels. NULL or "" leaves that label out. */
typedef struct PartKey {
    const char *labels[MOST_COLUMN_LABELS];
} PartKey;

static inline const char *part_key_label(const PartKey *key, size_t index)
{
    return key->labels[index] ? key->labels[index] : "";
}

#define OTHER_PARTS "other"

/*
 * `total` is NaN if the column was never measured for the subject. `recent` is the part of it that lies in
 * the row's duration. That is NaN if it was not measured then, or has a gap. For a gauge, both are the latest
 * value.
 */
typedef struct Amount {
    double total, recent;
    bool has_gap; /* in that duration, the kernel gave a figure that cannot be true */
} Amount;

typedef struct Part {
    PartKey key; /* no label is NULL */
    Amount amount;
    const double *buckets; /* of a histogram, whose `amount` is the sum: each bucket's own total */
} Part;

/* The largest in the window comes first, and OTHER_PARTS last. */
typedef ARRAY(Part) Breakdown;

typedef struct ColumnValue {
    Amount amount;       /* of all parts together */
    Breakdown breakdown; /* empty for a counter or a gauge without labels */
} ColumnValue;

typedef struct ColumnRow {
    Subject subject;
    double duration;     /* in seconds, of what is recent */
    ColumnValue *values; /* one for each column */
} ColumnRow;

/* Places come first, beginning with the system; then cgroups by path; then tasks. */
typedef struct ColumnTable {
    ARRAY(Column) columns;
    ARRAY(ColumnRow) rows;
} ColumnTable;

/* NULL if there is none. */
const ColumnRow *column_table_find(const ColumnTable *table, const Subject *subject);

/* Never NULL: without that column, or without a row, the amounts are NaN. */
const ColumnValue *column_table_value(const ColumnTable *table, const ColumnRow *row, const char *name);

/* Per second. For a time, that is how many threads were in that state on average. */
static inline double amount_rate(const Amount *amount, const ColumnRow *row)
{
    return row->duration > 0 ? amount->recent / row->duration : __builtin_nan("");
}

/* Whether the outputs have that key or series for something else. */
bool column_name_is_reserved(const char *name);

static inline const char *column_field(const Column *column)
{
    return column->field ? column->field : column->name;
}

/* The one number to show for it now: a gauge's level, or else the rate. NaN if there is none. */
static inline double column_current(const Column *column, const Amount *amount, const ColumnRow *row)
{
    return column->kind == COLUMN_GAUGE ? amount->recent : amount_rate(amount, row);
}

/* How many numbers an amount has: a histogram's buckets, and then the amount itself. */
static inline size_t column_width(const Column *column)
{
    return column->kind == COLUMN_HISTOGRAM ? column->n_bounds + 2 : 1;
}
