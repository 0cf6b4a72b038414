#include "core/meter/meter.h"

#include "core/base/duration.h"
#include "core/base/text.h"
#include "core/meter/cell.h"

typedef struct MeterColumn {
    const Column *column;
    const bool *is_off;
    bool is_shown; /* it was on at the last start */
    size_t account;
} MeterColumn;

/* A subject that has had a value. */
typedef struct MeterRow {
    const RegistryEntry *entry;
    LedgerRow *totals;
    uint64_t since; /* when its window began */
    Cell *cells[];  /* by column; NULL until it has a value */
} MeterRow;

struct Meter {
    Arena arena;
    Registry *registry;
    Ledger ledger;
    ARRAY(MeterColumn) columns;
    ARRAY(MeterRow *) rows; /* by the entry's index; NULL where there is none */
    Window window;
    uint64_t sampled_at;
};

static MeterRow *find_row(const Meter *meter, const RegistryEntry *entry)
{
    return entry->index < meter->rows.n ? meter->rows.items[entry->index] : NULL;
}

static MeterRow *add_row(Meter *meter, const RegistryEntry *entry, LedgerRow *totals)
{
    while (meter->rows.n <= entry->index)
        if (array_push(&meter->arena, &meter->rows, NULL) < 0)
            return NULL;

    MeterRow *row = calloc(1, sizeof(*row) + meter->columns.n * sizeof(Cell *));
    if (!row)
        return NULL;
    *row = (MeterRow){ .entry = entry, .totals = totals, .since = meter->sampled_at };
    meter->rows.items[entry->index] = row;
    return row;
}

static void row_free(const Meter *meter, MeterRow *row)
{
    for (size_t i = 0; row && i < meter->columns.n; i++)
        cell_free(row->cells[i]);
    free(row);
}

static MeterRow *get_row(Meter *meter, const RegistryEntry *entry)
{
    MeterRow *row = find_row(meter, entry);
    if (row)
        return row;

    LedgerRow *totals = ledger_add_row(&meter->ledger, &entry->subject);
    if (!totals)
        return NULL;
    totals->is_unsaved = entry->presence == PRESENCE_HIDDEN;
    row = add_row(meter, entry, totals);
    if (!row)
        ledger_remove_row(&meter->ledger, totals);
    return row;
}

/* NULL if memory ran out. */
static Cell *get_cell(Meter *meter, const RegistryEntry *entry, const Column *column)
{
    size_t index = 0;

    while (index < meter->columns.n && meter->columns.items[index].column != column)
        index++;
    assert(index < meter->columns.n); /* its source must list it in `columns` */

    MeterRow *row = get_row(meter, entry);
    if (!row)
        return NULL;
    if (!row->cells[index])
        row->cells[index] = cell_new(column, row->totals, meter->columns.items[index].account);
    return row->cells[index];
}

/* A new cgroup of the same name has files of its own, which count from 0. */
static void on_appeared(void *context, RegistryEntry *entry)
{
    const Meter *meter = context;
    MeterRow *row = find_row(meter, entry);
    if (!row)
        return;

    row->totals->is_unsaved = false;
    for (size_t i = 0; i < meter->columns.n; i++)
        if (row->cells[i])
            cell_forget_readings(row->cells[i]);
}

static void on_dropped(void *context, RegistryEntry *entry)
{
    Meter *meter = context;
    MeterRow *row = find_row(meter, entry);
    if (!row)
        return;

    ledger_remove_row(&meter->ledger, row->totals);
    row_free(meter, row);
    meter->rows.items[entry->index] = NULL;
}

Meter *meter_new(Registry *registry)
{
    Meter *meter = calloc(1, sizeof(*meter));
    if (!meter)
        return NULL;

    meter->registry = registry;
    meter->window = window_make(SECOND, SECOND); /* for what sources add in their first start */
    registry_listen(registry,
                    &(RegistryListener){ .appeared = on_appeared, .dropped = on_dropped, .context = meter });
    return meter;
}

void meter_free(Meter *meter)
{
    if (!meter)
        return;
    FOR_EACH(row, meter->rows)
        row_free(meter, *row);
    ledger_done(&meter->ledger);
    arena_done(&meter->arena);
    free(meter);
}

int meter_add_columns(Meter *meter, const Column *const *columns, const bool *is_off)
{
    assert(meter->rows.n == 0);
    for (; columns && *columns; columns++) {
        MeterColumn added = { .column = *columns, .is_off = is_off };

        assert(added.column->most_parts == 0 || added.column->kind == COLUMN_COUNTER);
        assert(!column_name_is_reserved(column_field(added.column)));
        FOR_EACH(known, meter->columns)
            assert(!text_equal(known->column->name, added.column->name));
        if (ledger_open_account(&meter->ledger, added.column->name, "", &added.account) < 0 ||
            array_push(&meter->arena, &meter->columns, added) < 0)
            return -ENOMEM;
    }
    return 0;
}

void meter_add_histogram(Meter *meter, const RegistryEntry *entry, const Column *column, const PartKey *key,
                         const double *counts)
{
    Cell *cell = get_cell(meter, entry, column);

    assert(column->kind == COLUMN_HISTOGRAM);
    if (cell)
        cell_add(cell, &meter->window, key ? key : &(PartKey){ 0 }, counts);
}

void meter_add_part(Meter *meter, const RegistryEntry *entry, const Column *column, const PartKey *key,
                    double amount)
{
    Cell *cell = get_cell(meter, entry, column);

    assert(column->kind != COLUMN_HISTOGRAM);
    if (cell)
        cell_add(cell, &meter->window, key, &amount);
}

void meter_add(Meter *meter, const RegistryEntry *entry, const Column *column, double amount)
{
    meter_add_part(meter, entry, column, NULL, amount);
}

double meter_add_part_reading(Meter *meter, const RegistryEntry *entry, const Column *column,
                              const PartKey *key, double reading, double most_per_second)
{
    assert(column->kind == COLUMN_COUNTER && column->most_parts == 0);
    if (isnan(reading))
        return NAN;

    Cell *cell = get_cell(meter, entry, column);
    KernelTime *last = cell ? cell_reading(cell, key) : NULL;
    if (!last)
        return NAN;

    double step = kernel_time_advance(last, reading, monotonic_now(), most_per_second);
    cell_add(cell, &meter->window, key, &step);
    return step;
}

double meter_add_reading(Meter *meter, const RegistryEntry *entry, const Column *column, double reading,
                         double most_per_second)
{
    return meter_add_part_reading(meter, entry, column, NULL, reading, most_per_second);
}

void meter_limit_rate(Meter *meter, const RegistryEntry *entry, const Column *column, double most_per_second)
{
    Cell *cell = get_cell(meter, entry, column);

    if (cell)
        cell->most_per_second = most_per_second;
}

void meter_forget_reading(Meter *meter, const RegistryEntry *entry, const Column *column)
{
    Cell *cell = get_cell(meter, entry, column);

    if (cell)
        cell_forget_readings(cell);
}

static void end_interval(const Meter *meter, MeterRow *row)
{
    for (size_t i = 0; i < meter->columns.n; i++) {
        const Column *column = meter->columns.items[i].column;

        if (column->most_parts > 0 && row->cells[i])
            cell_choose_parts(row->cells[i], &meter->window);
        if (column->kind == COLUMN_GAUGE && row->cells[i])
            cell_expire_levels(row->cells[i]);
    }
}

static void clear_window(const Meter *meter, MeterRow *row, uint64_t now)
{
    for (size_t i = 0; i < meter->columns.n; i++) {
        if (!row->cells[i])
            continue;
        if (meter->columns.items[i].column->most_parts > 0)
            cell_choose_parts(row->cells[i], &meter->window);
        cell_clear_window(row->cells[i]);
        if (!meter->columns.items[i].is_shown)
            cell_forget_readings(row->cells[i]);
    }
    row->since = now;
}

static void begin_window(Meter *meter, Window window, uint64_t now)
{
    FOR_EACH(row, meter->rows)
        if (*row)
            clear_window(meter, *row, now);
    meter->window = window;
    meter->sampled_at = now;
}

void meter_start(Meter *meter, const MeterOptions *options, uint64_t now)
{
    Window window = window_make(options->window, options->interval);
    bool goes_on = meter->sampled_at != 0 && window.length == meter->window.length &&
                   window.interval == meter->window.interval;

    FOR_EACH(column, meter->columns) {
        bool is_on = !*column->is_off;

        if (column->is_shown != is_on)
            goes_on = false;
        column->is_shown = is_on;
    }
    if (!goes_on)
        begin_window(meter, window, now);
}

void meter_sample(Meter *meter, uint64_t now)
{
    FOR_EACH(row, meter->rows) {
        if (!*row)
            continue;

        /* Nobody looks at such a cgroup, and that must not pass for time in which it did nothing. */
        if ((*row)->entry->presence == PRESENCE_HIDDEN && !(*row)->entry->tracked)
            clear_window(meter, *row, now);
        end_interval(meter, *row);
    }
    window_advance(&meter->window, now - meter->sampled_at);
    meter->sampled_at = now;
}

void meter_reset(Meter *meter, uint64_t now)
{
    begin_window(meter, window_make(meter->window.length, meter->window.interval), now);
    ledger_zero(&meter->ledger);
}

/* In a pause the window is of the past. Of a counter, only the totals still hold. */
static void keep_only_totals(ColumnValue *value)
{
    value->amount = (Amount){ .total = value->amount.total, .recent = NAN };
    FOR_EACH(part, value->breakdown)
        part->amount = (Amount){ .total = part->amount.total, .recent = NAN };
}

/* Waiting for memory, one cell after the other, would be most of a report's time. */
static void prefetch_row(const Meter *meter, const MeterRow *row)
{
    enum { CACHE_LINE = 64 };

    for (size_t i = 0; i < meter->columns.n; i++)
        for (size_t offset = 0; row->cells[i] && offset < sizeof(Cell); offset += CACHE_LINE)
            __builtin_prefetch((const char *)row->cells[i] + offset);
}

static int report_row(const Meter *meter, const MeterRow *row, bool is_paused, Frame *frame)
{
    uint64_t length = frame->request.length;
    ColumnRow copy = {
        .subject = row->entry->subject,
        .duration = (double)window_duration(&meter->window, length, row->since, meter->sampled_at) / SECOND,
        .values = arena_new(&frame->arena, ColumnValue, frame->columns.columns.n),
    };
    ColumnValue *value = copy.values;
    bool has_value = false;

    if (!copy.values)
        return -ENOMEM;
    prefetch_row(meter, row);
    for (size_t i = 0; i < meter->columns.n; i++) {
        if (!meter->columns.items[i].is_shown)
            continue;
        value->amount = (Amount){ .total = NAN, .recent = NAN };
        if (row->cells[i] &&
            cell_report(row->cells[i], &meter->window, length, copy.duration, &frame->arena, value) < 0)
            return -ENOMEM;
        if (is_paused && meter->columns.items[i].column->kind != COLUMN_GAUGE)
            keep_only_totals(value);
        has_value |= !isnan(value->amount.total);
        value++;
    }

    if (!has_value)
        return 0;
    copy.subject.unselected = row->entry->presence == PRESENCE_HIDDEN;
    if (subject_adopt(&copy.subject, &frame->arena) < 0)
        return -ENOMEM;
    return array_push(&frame->arena, &frame->columns.rows, copy);
}

static int compare_rows(const void *a, const void *b)
{
    return subject_compare(&((const ColumnRow *)a)->subject, &((const ColumnRow *)b)->subject);
}

static bool is_asked_for(const RegistryEntry *entry, const FrameRequest *request)
{
    return entry->presence != PRESENCE_HIDDEN || (entry->tracked && request->all_cgroups);
}

int meter_report(const Meter *meter, bool is_paused, Frame *frame)
{
    ColumnTable *table = &frame->columns;

    if (!frame->request.columns)
        return 0;
    FOR_EACH(column, meter->columns)
        if (column->is_shown && array_push(&frame->arena, &table->columns, *column->column) < 0)
            return -ENOMEM;
    FOR_EACH(row, meter->rows)
        if (*row && is_asked_for((*row)->entry, &frame->request) &&
            report_row(meter, *row, is_paused, frame) < 0)
            return -ENOMEM;
    if (table->rows.n > 1)
        qsort(table->rows.items, table->rows.n, sizeof(ColumnRow), compare_rows);
    return 0;
}

void meter_save(const Meter *meter, Buffer *out)
{
    ledger_save(&meter->ledger, out);
    ledger_save_parts(&meter->ledger, out);
}

static int restore_row(Meter *meter, LedgerRow *totals)
{
    RegistryEntry *entry = registry_add(meter->registry, &totals->subject);
    if (!entry)
        return -ENOMEM;
    if (find_row(meter, entry))
        return -EBADMSG;
    if (!add_row(meter, entry, totals))
        return -ENOMEM;

    FOR_EACH(column, meter->columns)
        if (!isnan(totals->totals[column->account].count) && !get_cell(meter, entry, column->column))
            return -ENOMEM;
    return 0;
}

/* The totals of a column that no source has stay in the ledger, and are saved again. */
int meter_restore(Meter *meter, WordReader *section)
{
    assert(meter->rows.n == 0);
    ledger_done(&meter->ledger);

    int result = ledger_restore(&meter->ledger, section);
    if (result == 0)
        result = ledger_restore_parts(&meter->ledger, section);
    if (result == 0 && section->at != section->end)
        result = -EBADMSG;

    FOR_EACH(column, meter->columns)
        if (ledger_open_account(&meter->ledger, column->column->name, "", &column->account) < 0)
            return -ENOMEM;
    FOR_EACH_LEDGER_ROW(totals, &meter->ledger) {
        int r = restore_row(meter, totals);
        if (r < 0)
            return r;
    }
    return result;
}
