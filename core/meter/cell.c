/*
 * A column with `most_parts` may have any number of keys, such as the cgroups that a subject waited for. Only
 * the few that matter most in the window are shown, and the rest add up as OTHER_PARTS. A part that loses its
 * place keeps its total for a while, so that its series goes on from there if it comes back. Which parts are
 * shown is decided at the end of each interval, so until then their amounts wait in `fresh`.
 */
#include "core/meter/cell.h"

#include "core/base/text.h"

/* How many parts such a column remembers, shown or not. */
enum { KNOWN_PARTS = 32 };

/* A part takes another's place if it has this many times as much in the window. */
#define MARGIN 2

#define FOR_EACH_PART(part, cell) \
    for (CellPart *part = LIST_FIRST(&(cell)->parts); part; (part) = LIST_NEXT(part, link))

static const PartKey other_key = { { OTHER_PARTS, "" } };

static bool has_parts(const Column *column)
{
    return column->labels[0] || column->kind == COLUMN_HISTOGRAM;
}

static bool keys_equal(const PartKey *a, const PartKey *b)
{
    for (size_t i = 0; i < MOST_COLUMN_LABELS; i++)
        if (strcmp(part_key_label(a, i), part_key_label(b, i)) != 0)
            return false;
    return true;
}

static bool has_key(const CellPart *part, const PartKey *key)
{
    return keys_equal(&part->saved->key, key);
}

static void recent_add(Recent *recent, const Window *window, double amount)
{
    WindowRing ring = { recent->buckets, recent->serial };

    *window_ring_open(&ring, window, 1) += amount;
    *window_ring_whole_run(&ring, window, 1) += amount;
    recent->serial = ring.serial;
}

static Amount recent_amount(Recent *recent, const Window *window, uint64_t length, double total)
{
    const WindowRing ring = { recent->buckets, recent->serial };
    double sum;

    if (!window_ring_sum(&ring, window, 1, length, &sum))
        return (Amount){ .total = total, .recent = NAN };
    return (Amount){ .total = total, .recent = sum, .has_gap = isnan(sum) };
}

static CellPart *adopt_part(Cell *cell, LedgerPart *saved)
{
    CellPart *part = calloc(1, sizeof(*part));
    if (!part)
        return NULL;

    part->saved = saved;
    part->recent.level = NAN;
    LIST_INSERT_HEAD(&cell->parts, part, link);
    return part;
}

Cell *cell_new(const Column *column, LedgerRow *row, size_t account)
{
    Cell *cell = calloc(1, sizeof(*cell));
    LedgerPart *saved;

    if (!cell)
        return NULL;
    *cell = (Cell){ .column = column, .row = row, .account = account, .recent.level = NAN };
    TAILQ_FOREACH(saved, &row->parts, link)
        if (saved->account == account && saved->n_totals == column_width(column) &&
            !adopt_part(cell, saved)) {
            cell_free(cell);
            return NULL;
        }
    return cell;
}

void cell_free(Cell *cell)
{
    if (!cell)
        return;
    for (CellPart *part = LIST_FIRST(&cell->parts), *next; part; part = next) {
        next = LIST_NEXT(part, link);
        free(part);
    }
    free(cell);
}

/* Finds the part, or adds it. NULL if memory ran out. */
static CellPart *get_part(Cell *cell, const PartKey *key)
{
    FOR_EACH_PART(part, cell)
        if (has_key(part, key))
            return part;

    LedgerPart *saved = ledger_add_part(cell->row, cell->account, key, column_width(cell->column));
    if (!saved)
        return NULL;
    saved->shown = cell->column->most_parts == 0 || keys_equal(key, &other_key);

    CellPart *part = adopt_part(cell, saved);
    if (!part)
        ledger_remove_part(cell->row, saved);
    return part;
}

static void remove_part(Cell *cell, CellPart *part)
{
    LIST_REMOVE(part, link);
    ledger_remove_part(cell->row, part->saved);
    free(part);
}

KernelTime *cell_reading(Cell *cell, const PartKey *key)
{
    if (!key)
        return &cell->reading;

    CellPart *part = get_part(cell, key);
    return part ? &part->reading : NULL;
}

void cell_forget_readings(Cell *cell)
{
    cell->reading = (KernelTime){ 0 };
    FOR_EACH_PART(part, cell)
        part->reading = (KernelTime){ 0 };
}

/* `part` is NULL if memory ran out. The column's total has the amount even so. */
static void post_to_part(CellPart *part, const Window *window, const double *counts)
{
    if (!part)
        return;
    for (size_t i = 0; i < part->saved->n_totals; i++)
        part->saved->totals[i] += counts[i];
    recent_add(&part->recent, window, counts[part->saved->n_totals - 1]);
}

static void post_to_others(Cell *cell, const Window *window, double amount)
{
    if (amount > 0)
        post_to_part(get_part(cell, &other_key), window, &amount);
}

static bool is_easier_to_forget(const CellPart *part, const CellPart *than)
{
    if (part->fresh != than->fresh)
        return part->fresh < than->fresh;
    return part->touched_at < than->touched_at;
}

/* Whether the key has a part or can get one, if need be in the place of the hidden one that matters least. */
static bool make_room_for(Cell *cell, const Window *window, const PartKey *key, double amount)
{
    CellPart *least = NULL;
    size_t n_parts = 0;

    FOR_EACH_PART(part, cell) {
        if (has_key(part, key))
            return true;
        if (!part->saved->shown && (!least || is_easier_to_forget(part, least)))
            least = part;
        n_parts++;
    }
    if (n_parts < KNOWN_PARTS)
        return true;

    /* Room is not worth an allocation for an amount that could not be shown. */
    if (!least || amount <= least->fresh || amount < cell->column->least_part)
        return false;
    post_to_others(cell, window, least->fresh);
    remove_part(cell, least);
    return true;
}

static void add_to_bounded(Cell *cell, const Window *window, const PartKey *key, double amount)
{
    CellPart *part = NULL;

    if (key && !keys_equal(key, &other_key) && amount > 0 && make_room_for(cell, window, key, amount))
        part = get_part(cell, key);
    if (!part) {
        post_to_others(cell, window, amount);
        return;
    }
    part->fresh += amount;
    part->touched_at = window->serial;
}

static void set_level(Cell *cell, const PartKey *key, double level)
{
    Recent *recent = &cell->recent;

    if (key) {
        CellPart *part = get_part(cell, key);
        if (!part)
            return;
        recent = &part->recent;
    }
    recent->level = isfinite(level) ? level : NAN;
    recent->level_is_fresh = true;
}

void cell_add(Cell *cell, const Window *window, const PartKey *key, const double *counts)
{
    const Column *column = cell->column;
    Total *total = &cell->row->totals[cell->account];
    double amount = counts[column_width(column) - 1];

    if (column->kind == COLUMN_GAUGE) {
        set_level(cell, key, amount);
        return;
    }
    if (!words_is_amount(amount)) {
        recent_add(&cell->recent, window, NAN);
        total_post(total, 0, 0);
        return;
    }

    recent_add(&cell->recent, window, amount);
    total_post(total, amount, 0);
    if (column->most_parts > 0)
        add_to_bounded(cell, window, key, amount);
    else if (key)
        post_to_part(get_part(cell, key), window, counts);
    else if (has_parts(column))
        post_to_others(cell, window, amount);
}

/* A shown part's mean in an interval of the window, or what it has in this interval if that is more. */
static double weight_of(CellPart *part, const Window *window)
{
    double in_window = recent_amount(&part->recent, window, WHOLE_WINDOW, 0).recent;

    return fmax(part->fresh, in_window * (double)window->interval / (double)window->length);
}

/* Returns whether it has shown one more. */
static bool show_strongest(Cell *cell, const Window *window)
{
    CellPart *strongest = NULL, *weakest = NULL;
    size_t n_shown = 0;

    FOR_EACH_PART(part, cell)
        if (!part->saved->shown && (!strongest || part->fresh > strongest->fresh))
            strongest = part;
    if (!strongest || strongest->fresh == 0 || strongest->fresh < cell->column->least_part)
        return false;

    FOR_EACH_PART(part, cell) {
        if (!part->saved->shown || has_key(part, &other_key))
            continue;
        n_shown++;
        if (!weakest || weight_of(part, window) < weight_of(weakest, window))
            weakest = part;
    }
    if (weakest && n_shown >= cell->column->most_parts) {
        if (strongest->fresh <= MARGIN * weight_of(weakest, window))
            return false;
        weakest->saved->shown = false;
    }
    strongest->saved->shown = true;
    return true;
}

void cell_choose_parts(Cell *cell, const Window *window)
{
    double hidden = 0;

    while (show_strongest(cell, window))
        continue;

    FOR_EACH_PART(part, cell) {
        if (!part->saved->shown)
            hidden += part->fresh;
        else if (part->fresh > 0)
            post_to_part(part, window, &part->fresh);
        part->fresh = 0;
    }
    post_to_others(cell, window, hidden);
}

static void expire_level(Recent *recent)
{
    if (!recent->level_is_fresh)
        recent->level = NAN;
    recent->level_is_fresh = false;
}

void cell_expire_levels(Cell *cell)
{
    expire_level(&cell->recent);
    for (CellPart *part = LIST_FIRST(&cell->parts), *next; part; part = next) {
        next = LIST_NEXT(part, link);
        if (part->recent.level_is_fresh)
            expire_level(&part->recent);
        else
            remove_part(cell, part);
    }
}

static void clear_buckets(Recent *recent)
{
    recent->serial = 0;
    memset(recent->buckets, 0, sizeof(recent->buckets));
}

void cell_clear_window(Cell *cell)
{
    clear_buckets(&cell->recent);
    FOR_EACH_PART(part, cell) {
        clear_buckets(&part->recent);
        part->touched_at = 0;
    }
}

static double total_of(const CellPart *part)
{
    return part->saved->totals[part->saved->n_totals - 1];
}

/* The largest in the window comes first. The labels settle a tie, so that the order is the same each time. */
static int compare_parts(const void *first, const void *second)
{
    const Part *a = first, *b = second;

    if (a->amount.recent > b->amount.recent)
        return -1;
    if (a->amount.recent < b->amount.recent)
        return 1;
    for (size_t i = 0; i < MOST_COLUMN_LABELS; i++)
        if (!text_equal(a->key.labels[i], b->key.labels[i]))
            return strcmp(a->key.labels[i], b->key.labels[i]);
    return 0;
}

static void sort_parts(Breakdown *breakdown)
{
    if (breakdown->n > 1)
        qsort(breakdown->items, breakdown->n, sizeof(Part), compare_parts);
}

static int report_part(const Cell *cell, const CellPart *part, Amount amount, Arena *arena,
                       Breakdown *breakdown)
{
    const LedgerPart *saved = part->saved;
    Part copy = { .key = saved->key, .amount = amount };

    for (size_t i = 0; i < MOST_COLUMN_LABELS; i++)
        if (arena_adopt(arena, &copy.key.labels[i]) < 0)
            return -ENOMEM;
    if (cell->column->kind == COLUMN_HISTOGRAM) {
        copy.buckets = arena_copy(arena, saved->totals, saved->n_totals - 1, sizeof(double));
        if (!copy.buckets)
            return -ENOMEM;
    }
    return array_push(arena, breakdown, copy);
}

static int report_shown_parts(Cell *cell, const Window *window, uint64_t length, Arena *arena,
                              ColumnValue *value)
{
    FOR_EACH_PART(part, cell) {
        if (!part->saved->shown || has_key(part, &other_key))
            continue;

        /* While the column was measured, a part that got nothing has 0. */
        Amount amount = recent_amount(&part->recent, window, length, total_of(part));
        if (isnan(value->amount.recent))
            amount.recent = NAN;
        else if (isnan(amount.recent))
            amount.recent = 0;
        if (report_part(cell, part, amount, arena, &value->breakdown) < 0)
            return -ENOMEM;
    }
    sort_parts(&value->breakdown);
    return 0;
}

/* In the window, the others have all that the parts shown do not, so that a breakdown adds up. */
static int report_others(const Cell *cell, Arena *arena, ColumnValue *value)
{
    Part others = { .key = other_key, .amount = value->amount };

    others.amount.total = 0;
    FOR_EACH_PART(part, cell)
        if (has_key(part, &other_key))
            others.amount.total = total_of(part);
    if (cell->column->most_parts == 0 && others.amount.total == 0)
        return 0;

    FOR_EACH(part, value->breakdown)
        others.amount.recent -= part->amount.recent;
    if (others.amount.recent < 0) /* by rounding */
        others.amount.recent = 0;
    return array_push(arena, &value->breakdown, others);
}

static int report_levels(const Cell *cell, Arena *arena, ColumnValue *value)
{
    double sum = cell->recent.level;

    FOR_EACH_PART(part, cell) {
        double level = part->recent.level;
        if (isnan(level))
            continue;

        if (report_part(cell, part, (Amount){ .total = level, .recent = level }, arena, &value->breakdown) <
            0)
            return -ENOMEM;
        sum = isnan(sum) ? level : sum + level;
    }
    sort_parts(&value->breakdown);
    value->amount = (Amount){ .total = sum, .recent = sum };
    return 0;
}

int cell_report(Cell *cell, const Window *window, uint64_t length, double duration, Arena *arena,
                ColumnValue *value)
{
    if (cell->column->kind == COLUMN_GAUGE)
        return report_levels(cell, arena, value);

    value->amount = recent_amount(&cell->recent, window, length, cell->row->totals[cell->account].count);
    if (cell->most_per_second > 0 && value->amount.recent > 0 &&
        !time_is_possible(value->amount.recent, duration, cell->most_per_second)) {
        value->amount.recent = NAN;
        value->amount.has_gap = true;
    }

    if (!has_parts(cell->column) || isnan(value->amount.total))
        return 0;
    if (report_shown_parts(cell, window, length, arena, value) < 0)
        return -ENOMEM;
    return report_others(cell, arena, value);
}
