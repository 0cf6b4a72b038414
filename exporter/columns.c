/* The series of the frame's columns, and of the verdicts on their subjects. Nothing here knows what a column
 * means. */
#include <stdio.h>

#include "core/base/text.h"
#include "core/diagnose/diagnose.h"
#include "exporter/exposition.h"

/* What follows perfstat_SCOPE_ in a family's name, without the _total of a counter. */
typedef struct Stem {
    char text[128];
} Stem;

/* Rows that are in the same scope. */
typedef struct ScopeRows {
    const ColumnRow *rows;
    const Labels **labels;
    size_t n;
    const char *scope;
} ScopeRows;

static Stem stem_of(const Column *column, const char *suffix)
{
    Stem stem;

    snprintf(stem.text, sizeof(stem.text), "%s%s%s%s", column->name, column->unit ? "_" : "",
             column->unit ? column->unit : "", suffix);
    return stem;
}

static bool a_metric_is_named(const Frame *frame, SeriesCache *cache, const char *series)
{
    FOR_EACH(table, frame->tables) {
        const SeriesNames *names = series_cache_get(cache, (*table)->schema);

        if (names && series_find(names, series))
            return true;
    }
    return false;
}

bool exposition_fits_openmetrics(const Frame *frame, SeriesCache *cache)
{
    static const char *const event_families[] = { "events", "events_created", "observed_seconds",
                                                  "observed_seconds_created" };

    for (size_t i = 0; i < ELEMENTS(event_families); i++)
        if (a_metric_is_named(frame, cache, event_families[i]))
            return false;
    FOR_EACH(column, frame->columns.columns)
        if (column->kind == COLUMN_COUNTER && !column->is_evidence &&
            (a_metric_is_named(frame, cache, stem_of(column, "").text) ||
             a_metric_is_named(frame, cache, stem_of(column, "_created").text)))
            return false;
    return true;
}

static void write_value(Sink *sink, const Column *column, const Labels *subject, const ColumnValue *value)
{
    if (isnan(value->amount.total))
        return;
    if (!column->labels[0] && column->kind != COLUMN_HISTOGRAM) {
        sink->point(sink, subject, NULL, value->amount.total);
        return;
    }

    FOR_EACH(part, value->breakdown) {
        const Labels *key = SINK_LABELS(sink, { column->labels[0], part->key.labels[0] },
                                        { column->labels[1], part->key.labels[1] });

        if (column->kind == COLUMN_HISTOGRAM)
            sink->histogram(
                sink, subject, key,
                &(Buckets){ column->n_bounds, column->bounds, part->buckets, part->amount.total });
        else
            sink->point(sink, subject, key, part->amount.total);
    }
}

static void write_family(Sink *sink, const Column *column, size_t index, const ScopeRows *rows)
{
    static const FamilyType types[] = { [COLUMN_COUNTER] = FAMILY_COUNTER,
                                        [COLUMN_GAUGE] = FAMILY_GAUGE,
                                        [COLUMN_HISTOGRAM] = FAMILY_HISTOGRAM };
    Stem name = stem_of(column, column->kind == COLUMN_COUNTER ? "_total" : "");

    if (column->is_unscoped)
        sink->family(sink, types[column->kind], column->help, "perfstat_%s", name.text);
    else
        sink->family(sink, types[column->kind], column->help, "perfstat_%s_%s", rows->scope, name.text);
    for (size_t i = 0; i < rows->n; i++)
        write_value(sink, column, rows->labels[i], &rows->rows[i].values[index]);
}

/* A series for each verdict would be twelve for each cgroup, so only the one that holds is there. */
static void write_verdicts(Sink *sink, const Frame *frame, const ScopeRows *rows)
{
    sink->family(sink, FAMILY_GAUGE, "1 for what has held it up most over the window.", "perfstat_%s_verdict",
                 rows->scope);
    for (size_t i = 0; i < rows->n; i++) {
        const Subject *subject = &rows->rows[i].subject;
        if (subject->removed || (subject->kind == SUBJECT_PLACE && subject->place.scope != SCOPE_SYSTEM))
            continue;

        Diagnosis diagnosis = diagnose(frame, subject);
        if (!diagnosis.blind_spots.delays)
            sink->point(sink, rows->labels[i],
                        SINK_LABELS(sink, { "verdict", verdict_name(diagnosis.verdict) }), 1);
    }
}

static void write_scope(Sink *sink, const Frame *frame, SeriesCache *cache, const ScopeRows *rows)
{
    for (size_t i = 0; i < frame->columns.columns.n; i++) {
        const Column *column = &frame->columns.columns.items[i];

        if (column->is_evidence || (column->kind != COLUMN_GAUGE && !frame->request.totals))
            continue;

        /* Two families of one name would fail the whole scrape. A user's metric had the name first. */
        if (column->kind != COLUMN_COUNTER && !column->is_unscoped &&
            a_metric_is_named(frame, cache, stem_of(column, "").text))
            continue;
        write_family(sink, column, i, rows);
    }
    if (!a_metric_is_named(frame, cache, "verdict"))
        write_verdicts(sink, frame, rows);
}

void exposition_write_columns(Sink *sink, const Frame *frame, SeriesCache *cache)
{
    const ColumnRow *rows = frame->columns.rows.items;
    size_t n_rows = frame->columns.rows.n;

    if (n_rows == 0)
        return;
    CLEANUP(freep) const Labels **labels = calloc(n_rows, sizeof(const Labels *));
    if (!labels) {
        sink->failed = true;
        return;
    }

    for (size_t first = 0, end = 0; first < n_rows; first = end) {
        const char *scope = subject_scope(&rows[first].subject);

        for (; end < n_rows && text_equal(subject_scope(&rows[end].subject), scope); end++)
            labels[end] = label_subject(sink, &rows[end].subject);
        if (!text_equal(scope, scope_name(SCOPE_SYSTEM)) || frame_asks_for(frame, &rows[first].subject))
            write_scope(sink, frame, cache, &(ScopeRows){ rows + first, labels + first, end - first, scope });
    }
}
