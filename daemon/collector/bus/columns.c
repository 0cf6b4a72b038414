/* The method that gives every column of the subjects in a scope, with a row for each part of a breakdown. */
#include "core/base/text.h"
#include "daemon/collector/bus/rows.h"
#include "daemon/common/bus_names.h"

static void add_amount(Rows *rows, const Column *column, const ColumnRow *row, const PartKey *key,
                       const Amount *amount)
{
    double value = column_current(column, amount, row);

    if (isnan(value))
        return;
    row_begin(rows, "column", column->name, NULL);
    row_add_subject(rows, &row->subject, FOR_VALUES);
    for (size_t i = 0; key && i < MOST_COLUMN_LABELS; i++)
        if (*key->labels[i])
            row_add_text(rows, column->labels[i], key->labels[i]);
    row_add(rows, "value", "d", value);
    row_add_text(rows, "unit", column->unit);
    row_add(rows, "per_second", "b", column->kind != COLUMN_GAUGE);
    row_end(rows);
}

static void add_subject(Rows *rows, const ColumnTable *table, const ColumnRow *row)
{
    for (size_t i = 0; i < table->columns.n; i++) {
        const Column *column = &table->columns.items[i];
        const ColumnValue *value = &row->values[i];

        if (column->is_evidence)
            continue;
        if (!column->labels[0])
            add_amount(rows, column, row, NULL, &value->amount);
        else
            FOR_EACH(part, value->breakdown)
                add_amount(rows, column, row, &part->key, &part->amount);
    }
}

int method_get_columns(sd_bus_message *call, void *object, sd_bus_error *error)
{
    CLEANUP(frame_unrefp) Frame *frame = NULL;
    const char *scope;
    uint64_t usec;

    int r = sd_bus_message_read(call, "st", &scope, &usec);
    if (r < 0)
        return r;
    if (*scope && !text_equal(scope, "cgroup") && scope_find(scope) == N_SCOPES)
        return bus_fail(error, BUS_ERROR("InvalidArgument"), "there is no scope '%.100s'", scope);

    FrameRequest request = { .length = bus_length_or_window(usec), .columns = true };
    r = bus_get_frame(object, request, &frame);
    if (r < 0)
        return r;

    Rows rows = rows_begin(call, object);
    FOR_EACH(row, frame->columns.rows)
        if (!*scope || text_equal(scope, subject_scope(&row->subject)))
            add_subject(&rows, &frame->columns, row);
    return rows_send(&rows);
}
