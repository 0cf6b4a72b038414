/*
 * The numbers of some subjects that share a schema: the host's places, the cgroups, or one process.
 *
 * A source makes the table, gives each row its subject and each input its estimates, and then has it
 * evaluated. From the estimates on, all subjects are treated alike.
 */
#pragma once

#include "core/base/duration.h"
#include "core/frame/schema.h"
#include "core/subject/subject.h"

/* A workload that has run for so long without a counter is starved, and not just waiting for its turn. */
#define STARVATION_TIME (500 * MILLISECOND)

/* What is known about one of the schema's inputs for one subject. The times are sums over its sites. */
typedef struct Estimate {
    double count; /* NaN if some site never ran, or has a flaw */
    double
        rate; /* per nanosecond: each site's count over its own time, summed; used only with several sites */
    double enabled, running;
    uint32_t n_sites; /* 0 where it means nothing; always 1 for a cgroup or a task */
    int16_t error;    /* why some site is not open, or 0 */
    uint8_t flaw;     /* a Flaw */
} Estimate;

typedef enum Crossing { CROSSING_UNKNOWN, CROSSING_WITHIN, CROSSING_OVER } Crossing;

typedef struct MetricValue {
    double value;    /* the formula's, before its unit is applied; NaN where it is absent */
    double duration; /* the time that it covers, which depends on when its groups were read */
    float coverage;
    uint8_t crossing; /* a Crossing */
    uint8_t flaw;     /* a Flaw, if it is absent because it cannot be true */
} MetricValue;

typedef struct MetricState {
    Availability availability;
    double coverage;     /* for the whole host; NaN before the first sample, and in other tables */
    MetricValue *values; /* by row; NULL unless the schema measures it */
} MetricState;

typedef struct EventState {
    Availability availability;
    double coverage;           /* likewise */
    const Estimate *estimates; /* by row; NULL unless the schema counts it */
} EventState;

/* Doubles, because a busy host's slots or microjoules pass 2^64 within weeks. Both are NaN until first
 * posted. */
typedef struct Total {
    double count, observed_seconds;
} Total;

typedef struct EventTotals {
    const char *event, *pmu;
    Total *totals; /* by row */
} EventTotals;

typedef struct TableRow {
    Subject subject;
    size_t place; /* the schema's, which decides the #num_* literals; NO_INDEX if only its totals are left */
    double duration; /* the time that its values cover */

    /* These are for a cgroup or a task. */
    double cpu_time;    /* within that duration; if it is 0, no metric has a value */
    double coverage;    /* the lowest among its events; NaN if it did not run */
    double cpu_seconds; /* its total */
    uint32_t threads_counted, threads_left_out;
} TableRow;

/* A table of places is sorted by scope, and begins with the system. One of cgroups is sorted by path. */
typedef struct Table {
    const Schema *schema;
    SubjectKind kind;
    uint64_t sampled_at;
    Availability obstacle;       /* what keeps all of it from being counted, if anything */
    const bool *measured_stages; /* NULL if the schema has only the base */
    size_t n_rows;
    TableRow *rows;
    Estimate **estimates; /* by the schema's input, and by row */
    MetricState *metrics; /* by the schema's index */
    EventState *events;
    ARRAY(EventTotals) totals; /* empty unless they were asked for */
} Table;

/* Copies the subject's texts too. */
int table_set_subject(Table *table, Arena *arena, size_t row, const Subject *subject);

/* The share of the time that was really counted; NaN if no time has passed. */
static inline double estimate_coverage(const Estimate *estimate)
{
    return estimate->enabled > 0 ? estimate->running / estimate->enabled : NAN;
}

/* The wall time that it covers. A cgroup's or a task's events are enabled only while it runs. */
static inline double estimate_duration(const Estimate *estimate, const TableRow *row)
{
    return row->subject.kind == SUBJECT_PLACE ? estimate->enabled / estimate->n_sites : row->duration;
}

static inline const MetricState *table_metric(const Table *table, const Metric *metric)
{
    return &table->metrics[metric - table->schema->metrics.items];
}

/* Whether the schema measures the metric, and it means something for that row. */
static inline bool table_applies(const Table *table, const Metric *metric, size_t row)
{
    size_t place = table->rows[row].place;

    return metric->availability.reason == REASON_OK && place != NO_INDEX && metric->applies[place];
}

/* Each metric's value for the row, in its base unit, or NaN. NULL if memory ran out. */
double *table_base_values(const Table *table, size_t row, Arena *arena);

/* NULL where it is absent, and for a metric that only a threshold needs. */
const MetricValue *table_value(const Table *table, const Metric *metric, size_t row);

/* Says why table_value() gives NULL. */
const char *table_why_absent(const Table *table, const Metric *metric, size_t index);

/* The state of a metric's name, from its first variant: available if it is so for any core type. */
MetricState table_metric_summary(const Table *table, const Metric *first);

/* NO_INDEX if it has no row. */
size_t table_find_subject(const Table *table, const Subject *subject);

/* NO_INDEX if no row is for that place of the plan. */
size_t table_find_place(const Table *table, size_t place);
