/*
 * The methods that give values, of any subject. All answer from the last sample, and none touches a counter.
 */
#include "daemon/collector/bus/filter.h"
#include "daemon/collector/bus/interface.h"
#include "daemon/collector/bus/rows.h"
#include "daemon/common/bus_names.h"

/* The table that a call is about. */
typedef struct Answer {
    Frame *frame;
    const Table *table;
    Error where; /* for messages */
} Answer;

static void answer_done(Answer *answer)
{
    frame_unref(answer->frame);
}

/* A thread's values tell much about what it does, so not everyone may see them. */
static int get_answer(Answer *answer, sd_bus_message *call, const BusObject *object, FrameRequest request,
                      sd_bus_error *error)
{
    int r = request.task_kind == SUBJECT_THREAD ? bus_authorize(call, error) : 0;
    if (r >= 0)
        r = bus_get_frame(object, request, &answer->frame);
    if (r < 0)
        return r;

    answer->table = frame_table(answer->frame, request.task_kind);
    if (request.task_kind == SUBJECT_THREAD)
        error_format(&answer->where, " (CPU %d, thread %d)", request.task_cpu, request.task_id);
    if (request.task_kind == SUBJECT_PROCESS)
        error_format(&answer->where, " (process %d)", request.task_id);
    return 0;
}

static int fail_with(const Answer *answer, const Metric *metric, const char *name, const char *why,
                     sd_bus_error *error)
{
    return bus_fail(error, name, "metric '%s'%s is not counted: %s", metric->name, answer->where.message,
                    why);
}

/* Says why the metric has no value in that row, or why the table has no row at all. */
static int fail_for(const Answer *answer, const Metric *metric, size_t row, sd_bus_error *error)
{
    const Availability *obstacle = &answer->table->obstacle;

    if (answer->table->n_rows > 0)
        return fail_with(answer, metric, BUS_ERROR("NotCounted"),
                         table_why_absent(answer->table, metric, row), error);

    /* For a task that is not watched, the schema is only the host's, and says nothing about it. */
    if (metric->availability.reason != REASON_OK && obstacle->reason != REASON_UNKNOWN)
        return fail_with(answer, metric, BUS_ERROR("NotCounted"), metric->availability.detail, error);
    return fail_with(answer, metric,
                     obstacle->reason == REASON_LIMIT ? BUS_ERROR("Limit") : BUS_ERROR("NotCounted"),
                     obstacle->detail, error);
}

/* The one for the row's core type or, failing that, one that is unavailable and so may have been it. */
static const Metric *choose_variant(const Table *table, const Metric *first, size_t row)
{
    const Metric *chosen = first;

    for (size_t i = 0; i < metrics_count_variants(&table->schema->metrics, first); i++) {
        if (table_applies(table, first + i, row))
            return first + i;
        if (first[i].availability.reason != REASON_OK)
            chosen = first + i;
    }
    return chosen;
}

static int reply_with_value(sd_bus_message *call, const Answer *answer, const Metric *first, int cpu,
                            sd_bus_error *error)
{
    const Table *table = answer->table;
    size_t row = 0;

    if (table->n_rows == 0)
        return fail_for(answer, first, row, error);
    if (cpu == -1 && metrics_count_variants(&table->schema->metrics, first) > 1 &&
        table->obstacle.reason == REASON_OK)
        return bus_fail(error, BUS_ERROR("Ambiguous"),
                        "metric '%s'%s has a value for each core type; name a CPU, or call GetMetrics",
                        first->name, answer->where.message);
    if (cpu != -1) {
        const char *unmeasured = layout_why_unmeasured(&table->schema->layout, cpu);

        if (unmeasured)
            return fail_with(answer, first, BUS_ERROR("NotCounted"), unmeasured, error);
        row = table_find_place(table, table->schema->layout.place_of[cpu][SCOPE_CPU]);
    }

    assert(row < table->n_rows);
    const Metric *metric = choose_variant(table, first, row);
    const MetricValue *value = table_value(table, metric, row);
    return value ? sd_bus_reply_method_return(call, "d", value->value) : fail_for(answer, metric, row, error);
}

int method_compute_metric(sd_bus_message *call, void *object, sd_bus_error *error)
{
    CLEANUP(answer_done) Answer answer = { 0 };
    FrameRequest request = { .length = WHOLE_WINDOW };
    const char *name;

    int r = sd_bus_message_read(call, "sii", &name, &request.task_cpu, &request.task_id);
    if (r < 0)
        return r;
    if (request.task_id != -1)
        request.task_kind = SUBJECT_THREAD;
    else
        request.scopes = SCOPE_BIT(request.task_cpu == -1 ? SCOPE_SYSTEM : SCOPE_CPU);
    r = get_answer(&answer, call, object, request, error);
    if (r < 0)
        return r;

    error_format(&answer.where, " (CPU %d, thread %d)", request.task_cpu, request.task_id);
    const Metric *first = bus_find_metric(answer.table->schema, name, answer.where.message, error);
    return first ? reply_with_value(call, &answer, first, request.task_cpu, error) : -ENOENT;
}

static void add_value(Rows *rows, const Metric *metric, const Subject *subject, const MetricValue *value,
                      double age)
{
    row_begin(rows, "metric", metric->name, metric->pmu);
    row_add_subject(rows, subject, FOR_VALUES);
    if (metric->level)
        row_add_text(rows, "level", metric->level);
    row_add(rows, "value", "d", value->value * metric->unit.scale);
    row_add_text(rows, "unit", metric->unit.text);
    row_add(rows, "coverage", "d", round(value->coverage * 1e6) / 1e6);
    row_add(rows, "age", "d", age);
    if (value->crossing != CROSSING_UNKNOWN)
        row_add(rows, "threshold", "b", value->crossing == CROSSING_OVER);
    row_end(rows);
}

/* Counts the values that the filter lets through, and adds them to `rows` unless that is NULL. */
static size_t select_values(const Answer *answer, const Filter *filter, Rows *rows)
{
    const Table *table = answer->table;
    double age = table_age(table);
    size_t n = 0;

    FOR_EACH(metric, table->schema->metrics) {
        if (!filter_has_metric(filter, metric))
            continue;
        for (size_t row = 0; row < table->n_rows; row++) {
            const Subject *subject = &table->rows[row].subject;
            const MetricValue *value = table_value(table, metric, row);

            if (!value || !frame_asks_for(answer->frame, subject) ||
                (filter->has_id && subject_id(subject) != filter->id))
                continue;
            if (rows)
                add_value(rows, metric, subject, value, age);
            n++;
        }
    }
    return n;
}

/* Sets *last to the metric of the last name. */
static int check_names(const Answer *answer, Filter *filter, const Metric **last, sd_bus_error *error)
{
    Map known = { 0 };

    FOR_EACH_METRIC_NAME(metric, answer->table->schema)
        if (filter->metrics.n > 0 && metric->formula &&
            map_put(&filter->arena, &known, metric->name, (void *)metric) < 0)
            return -ENOMEM;
    FOR_EACH(name, filter->metrics) {
        *last = map_get(&known, *name)
                    ?: bus_find_metric(answer->table->schema, *name, answer->where.message, error);
        if (!*last)
            return -ENOENT;
    }
    return 0;
}

int method_get_metrics(sd_bus_message *call, void *object, sd_bus_error *error)
{
    /* A row takes some 250 bytes, and a bus drops a peer whose message is too large. */
    enum { MOST_ROWS = 100000 };
    CLEANUP(filter_done) Filter filter = { 0 };
    CLEANUP(answer_done) Answer answer = { 0 };
    const Metric *named = NULL;
    FrameRequest request;

    int r = filter_read(&filter, call, &request, error);
    if (r >= 0)
        r = get_answer(&answer, call, object, request, error);
    if (r < 0)
        return r;
    r = check_names(&answer, &filter, &named, error);
    if (r < 0)
        return r;

    size_t n = select_values(&answer, &filter, NULL);
    if (n > MOST_ROWS)
        return bus_fail(error, BUS_ERROR("Limit"), "more than %d values match; narrow the filter", MOST_ROWS);
    if (n == 0 && named && request.task_kind != SUBJECT_PLACE)
        return fail_for(&answer, named, 0, error);

    Rows rows = rows_begin(call, object);
    select_values(&answer, &filter, &rows);
    return rows_send(&rows);
}
