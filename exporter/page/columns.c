/* Every column, whatever it means, for the subjects that have most of it. Each opens to show them. */
#include "exporter/page/sections.h"

enum { MOST_SUBJECTS = 10, MOST_PARTS = 5 };

typedef struct ShownValue {
    const ColumnRow *row;
    const ColumnValue *value;
    double current;
} ShownValue;

/* The largest first. Equal ones keep the order of their rows, in which the system is first. */
static int compare_entries(const void *a, const void *b)
{
    const ShownValue *first = a, *second = b;

    if (first->current != second->current)
        return first->current < second->current ? 1 : -1;
    return first->row < second->row ? -1 : 1;
}

static void describe_subject(Buffer *text, const Subject *subject)
{
    if (subject->kind == SUBJECT_CGROUP)
        buffer_add(text, subject->name);
    else if (subject->kind == SUBJECT_PLACE && subject->place.scope == SCOPE_SYSTEM)
        buffer_add(text, subject_scope(subject));
    else
        buffer_printf(text, "%s %d", subject_scope(subject), subject_id(subject));
}

/* Such as "/batch.service: 0.4, other: 0.1". */
static void describe_parts(Buffer *text, const Column *column, const ShownValue *entry)
{
    size_t n_shown = 0;

    FOR_EACH(part, entry->value->breakdown) {
        double current = column_current(column, &part->amount, entry->row);
        if (!column->labels[0] || isnan(current) || current == 0)
            continue;

        buffer_printf(text, "%s%s", n_shown > 0 ? ", " : "", part->key.labels[0]);
        for (size_t i = 1; i < MOST_COLUMN_LABELS; i++)
            if (*part->key.labels[i])
                buffer_printf(text, " (%s %s)", column->labels[i], part->key.labels[i]);
        buffer_printf(text, ": %s", markup_number(current).text);
        if (++n_shown == MOST_PARTS)
            return;
    }
}

static void write_entry(Buffer *out, const Column *column, const ShownValue *entry)
{
    CLEANUP(buffer_done) Buffer subject = { 0 }, parts = { 0 };

    describe_subject(&subject, &entry->row->subject);
    describe_parts(&parts, column, entry);
    MARKUP(out, "column-entry", buffer_text(&subject), buffer_text(&parts),
           markup_number(entry->current).text);
    if (subject.failed || parts.failed)
        out->failed = true;
}

/* Fills `entries`, which has room for all rows. A workload that has none of the column is left out. */
static size_t list_entries(const Frame *frame, size_t index, ShownValue *entries)
{
    const ColumnTable *table = &frame->columns;
    size_t n = 0;

    FOR_EACH(row, table->rows) {
        const ColumnValue *value = &row->values[index];
        double current = column_current(&table->columns.items[index], &value->amount, row);

        if (row->subject.kind == SUBJECT_CGROUP && !frame_lists_cgroup(frame, &row->subject))
            continue;
        if (!isnan(current) && (current != 0 || row->subject.kind == SUBJECT_PLACE))
            entries[n++] = (ShownValue){ .row = row, .value = value, .current = current };
    }
    qsort(entries, n, sizeof(*entries), compare_entries);
    return n;
}

static void write_column(Buffer *out, const Column *column, const ShownValue *entries, size_t n)
{
    MARKUP(out, "column", column->name, column->name, column->help, column->unit,
           column->kind == COLUMN_GAUGE ? "" : "a second");
    for (size_t i = 0; i < MIN(n, (size_t)MOST_SUBJECTS); i++)
        write_entry(out, column, &entries[i]);
    MARKUP_PLAIN(out, "end-column");
}

void page_write_columns(const StatusPage *page)
{
    const ColumnTable *table = &page->frame->columns;
    bool has_begun = false;

    if (table->rows.n == 0 || page->frame->health.paused)
        return;
    ShownValue *entries = arena_new(page->arena, ShownValue, table->rows.n);
    if (!entries) {
        page->out->failed = true;
        return;
    }

    for (size_t i = 0; i < table->columns.n; i++) {
        size_t n = table->columns.items[i].is_evidence ? 0 : list_entries(page->frame, i, entries);
        if (n == 0)
            continue;

        page_begin_list(page, &has_begun, "columns", "Other measurements");
        write_column(page->out, &table->columns.items[i], entries, n);
    }
    page_end_list(page, has_begun);
}
