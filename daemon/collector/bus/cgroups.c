/* The methods that list cgroups, with their values, their columns and their verdicts. */
#include "core/base/text.h"
#include "core/diagnose/explain.h"
#include "core/frame/cpu_columns.h"
#include "daemon/collector/bus/filter.h"
#include "daemon/collector/bus/interface.h"
#include "daemon/collector/bus/rows.h"
#include "daemon/common/bus_names.h"

/* The sum of the parts that have the same first label as this one, or 0 if an earlier one has it. */
static double sum_by_first_label(const Column *column, const ColumnRow *row, const Breakdown *breakdown,
                                 const Part *part)
{
    double sum = 0;

    FOR_EACH(other, *breakdown) {
        if (!text_equal(other->key.labels[0], part->key.labels[0]))
            continue;
        if (other < part)
            return 0;
        sum += column_current(column, &other->amount, row);
    }
    return sum;
}

static void add_breakdown(Rows *rows, const Column *column, const ColumnRow *row, const Breakdown *breakdown)
{
    row_begin_list(rows, column_field(column), "a(sd)");
    FOR_EACH(part, *breakdown) {
        double value = sum_by_first_label(column, row, breakdown, part);
        if (value == 0)
            continue;

        rows_count(rows, part->key.labels[0], sizeof(double));
        TRY(rows, sd_bus_message_open_container(rows->reply, 'r', "sd"));
        TRY(rows, bus_append_text(rows->reply, part->key.labels[0]));
        TRY(rows, sd_bus_message_append(rows->reply, "d", value));
        TRY(rows, sd_bus_message_close_container(rows->reply));
    }
    row_end_list(rows);
}

/* A key for each column that has a value, and a list of those keys, so that a client need not know them. */
static void add_columns(Rows *rows, const ColumnTable *table, const ColumnRow *row)
{
    for (size_t i = 0; i < table->columns.n; i++) {
        const Column *column = &table->columns.items[i];
        double value = column_current(column, &row->values[i].amount, row);

        if (isnan(value) || column->is_evidence)
            continue;
        if (column->labels[0])
            add_breakdown(rows, column, row, &row->values[i].breakdown);
        else
            row_add(rows, column_field(column), "d", value);
    }

    row_begin_list(rows, "columns", "as");
    for (size_t i = 0; i < table->columns.n; i++) {
        const Column *column = &table->columns.items[i];

        if (isnan(column_current(column, &row->values[i].amount, row)) || column->is_evidence)
            continue;
        rows_count(rows, column_field(column), 0);
        TRY(rows, sd_bus_message_append(rows->reply, "s", column_field(column)));
    }
    row_end_list(rows);
}

static void add_verdict(Rows *rows, const Diagnosis *diagnosis)
{
    CLEANUP(arena_done) Arena arena = { 0 };
    Explanation words = { .waits_for = "", .delays = "" };

    if (diagnosis->n_causes > 0)
        TRY(rows, diagnosis_explain(diagnosis, NULL, &arena, &words));
    row_add_text(rows, "verdict", verdict_name(diagnosis->verdict));
    row_add_text(rows, "waits_for", words.waits_for);
    row_add_text(rows, "delays", words.delays);
}

static void add_cgroup_values(Rows *rows, const Table *table, size_t row)
{
    row_begin_list(rows, "values", "a(sssd)");
    FOR_EACH(metric, table->schema->metrics) {
        const MetricValue *value = table_value(table, metric, row);
        if (!value)
            continue;
        rows_count(rows, metric->name, 0);
        rows_count(rows, metric->pmu ?: "", 0);
        rows_count(rows, metric->unit.text, sizeof(double));
        TRY(rows, sd_bus_message_open_container(rows->reply, 'r', "sssd"));
        TRY(rows, bus_append_text(rows->reply, metric->name));
        TRY(rows, bus_append_text(rows->reply, metric->pmu));
        TRY(rows, bus_append_text(rows->reply, metric->unit.text));
        TRY(rows, sd_bus_message_append(rows->reply, "d", value->value * metric->unit.scale));
        TRY(rows, sd_bus_message_close_container(rows->reply));
    }
    row_end_list(rows);
}

static void begin_cgroup(Rows *rows, const Frame *frame, const Subject *subject)
{
    const ColumnRow *columns = column_table_find(&frame->columns, subject);

    row_open(rows);
    row_add_subject(rows, subject, FOR_LISTING);
    if (columns)
        add_columns(rows, &frame->columns, columns);
}

static void add_counted_cgroup(Rows *rows, const Frame *frame, const Table *table, size_t index)
{
    const TableRow *row = &table->rows[index];

    /* diagnose() would search the table for each of thousands of rows. */
    Topdown topdown = topdown_of_row(table, index);
    Diagnosis diagnosis = diagnose_with_topdown(frame, &row->subject, &topdown);

    begin_cgroup(rows, frame, &row->subject);
    add_verdict(rows, &diagnosis);
    row_add(rows, "cpus", "d", row->cpu_time > 0 ? row->cpu_time / row->duration : 0.0);
    if (!isnan(row->coverage))
        row_add(rows, "coverage", "d", row->coverage);
    add_cgroup_values(rows, table, index);
    row_end(rows);
}

/* Where no events can be counted for cgroups, their columns are still known. */
static void add_uncounted_cgroup(Rows *rows, const Frame *frame, const ColumnRow *row)
{
    double cpus = amount_rate(&column_table_value(&frame->columns, row, COLUMN_RUNNING)->amount, row);
    Diagnosis diagnosis = diagnose(frame, &row->subject);

    begin_cgroup(rows, frame, &row->subject);
    add_verdict(rows, &diagnosis);
    if (!isnan(cpus))
        row_add(rows, "cpus", "d", cpus);
    row_begin_list(rows, "values", "a(sssd)");
    row_end_list(rows);
    row_end(rows);
}

static bool has_columns_of_cgroups(const Frame *frame)
{
    FOR_EACH(row, frame->columns.rows)
        if (frame_lists_cgroup(frame, &row->subject))
            return true;
    return false;
}

static int list_cgroups(sd_bus_message *call, BusObject *object, uint64_t length, sd_bus_error *error)
{
    CLEANUP(frame_unrefp) Frame *frame = NULL;

    int r = bus_get_frame(
        object, (FrameRequest){ .length = length, .cgroups = true, .columns = true, .all_cgroups = true },
        &frame);
    if (r < 0)
        return r;

    const Table *table = frame_table(frame, SUBJECT_CGROUP);
    size_t n_counted = table ? table->n_rows : 0;
    if (!table && !has_columns_of_cgroups(frame))
        return bus_fail(error, BUS_ERROR("NotCounted"),
                        "no cgroups are selected; see 'cgroups' in perfstatd.json(5)");
    if (frame->health.cgroups.failure && !has_columns_of_cgroups(frame))
        return bus_fail(error, BUS_ERROR("NotCounted"), "cgroups cannot be counted: %s",
                        frame->health.cgroups.failure);

    Rows rows = rows_begin(call, object);
    for (size_t row = 0; row < n_counted; row++)
        add_counted_cgroup(&rows, frame, table, row);
    FOR_EACH(row, frame->columns.rows)
        if (n_counted == 0 && frame_lists_cgroup(frame, &row->subject))
            add_uncounted_cgroup(&rows, frame, row);
    return rows_send(&rows);
}

int method_list_cgroups(sd_bus_message *call, void *object, sd_bus_error *error)
{
    return list_cgroups(call, object, WHOLE_WINDOW, error);
}

int method_list_cgroups_over(sd_bus_message *call, void *object, sd_bus_error *error)
{
    uint64_t usec;

    int r = sd_bus_message_read(call, "t", &usec);
    return r < 0 ? r : list_cgroups(call, object, bus_length_from_usec(usec), error);
}
