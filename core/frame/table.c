#include "core/frame/table.h"

#include <search.h>

int table_set_subject(Table *table, Arena *arena, size_t row, const Subject *subject)
{
    assert(row < table->n_rows && subject->kind == table->kind);
    table->rows[row].subject = *subject;
    return subject_adopt(&table->rows[row].subject, arena);
}

const MetricValue *table_value(const Table *table, const Metric *metric, size_t row)
{
    const MetricValue *values = table_metric(table, metric)->values;

    return values && !metric->hidden && !isnan(values[row].value) ? &values[row] : NULL;
}

double *table_base_values(const Table *table, size_t row, Arena *arena)
{
    double *values = arena_new(arena, double, table->schema->metrics.n);

    for (size_t i = 0; values && i < table->schema->metrics.n; i++) {
        const Metric *metric = &table->schema->metrics.items[i];
        const MetricValue *value = table_value(table, metric, row);

        values[i] = value ? value->value * metric->unit.base_scale : NAN;
    }
    return values;
}

const char *table_why_absent(const Table *table, const Metric *metric, size_t index)
{
    const TableRow *row = &table->rows[index];
    const MetricState *state = table_metric(table, metric);

    if (state->values && !table_applies(table, metric, index))
        return "its events mean nothing there";
    if (state->values && state->values[index].flaw != FLAW_NONE)
        return flaw_text(state->values[index].flaw);
    if (state->availability.reason != REASON_OK)
        return state->availability.detail;
    if (row->duration == 0)
        return "no sample has been taken yet";
    if (table->kind != SUBJECT_PLACE && row->cpu_time == 0)
        return "it has not run on a measured CPU during the window";
    if (table->kind != SUBJECT_PLACE && row->coverage == 0)
        return "an event has had no counter for a whole window";
    return "its formula has no value, as after a division by zero";
}

MetricState table_metric_summary(const Table *table, const Metric *first)
{
    MetricState summary = *table_metric(table, first);

    for (size_t i = 1, n = metrics_count_variants(&table->schema->metrics, first); i < n; i++) {
        const MetricState *other = table_metric(table, first + i);
        Reason reason = other->availability.reason;

        if (summary.availability.reason != REASON_OK &&
            (reason == REASON_OK || reason > summary.availability.reason))
            summary.availability = other->availability;
        summary.coverage = fmin(summary.coverage, other->coverage);
    }
    return summary;
}

size_t table_find_place(const Table *table, size_t place)
{
    for (size_t row = 0; row < table->n_rows; row++)
        if (table->rows[row].place == place)
            return row;
    return NO_INDEX;
}

static int compare_with_row(const void *subject, const void *row)
{
    return subject_compare(subject, &((const TableRow *)row)->subject);
}

size_t table_find_subject(const Table *table, const Subject *subject)
{
    size_t n = table->n_rows;
    if (n == 0)
        return NO_INDEX;

    const TableRow *row = table->kind == SUBJECT_CGROUP
                              ? bsearch(subject, table->rows, n, sizeof(*row), compare_with_row)
                              : lfind(subject, table->rows, &n, sizeof(*row), compare_with_row);
    return row ? (size_t)(row - table->rows) : NO_INDEX;
}
