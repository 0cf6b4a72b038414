/*
 * perfstatctl top without --cgroups. The bars are printed by hand, as a table has no colours within a cell.
 */
#include <math.h>

#include "core/base/text.h"
#include "core/catalog/topdown.h"
#include "core/diagnose/explain.h"
#include "core/frame/account_columns.h"
#include "daemon/ctl/top/views.h"

enum { BAR_WIDTH = 40 };

static const struct {
    const char *colour;
    char letter;
} shares[N_TOPDOWN_SHARES] = {
    { "\033[32m", 'R' }, { "\033[31m", 'S' }, { "\033[35m", 'F' }, { "\033[34m", 'B' }
};

typedef struct Bar {
    const cJSON *first; /* some value of its place and core type */
    double percent[ELEMENTS(shares)], ipc;
} Bar;

typedef ARRAY(Bar) Bars;

static bool same_place(const cJSON *a, const cJSON *b)
{
    return member_number(a, "id") == member_number(b, "id") &&
           text_equal(member_text(a, "scope"), member_text(b, "scope")) &&
           text_equal(member_text(a, "pmu"), member_text(b, "pmu"));
}

/* ELEMENTS(shares) stands for IPC, and NO_INDEX for a metric that is no part of a bar. */
static size_t part_of_bar(const char *metric)
{
    return text_equal(metric, "ipc") ? ELEMENTS(shares) : topdown_share_of(metric);
}

static int gather_bars(Arena *arena, const cJSON *values, const char *scope, Bars *bars)
{
    const cJSON *value;

    cJSON_ArrayForEach(value, values) {
        size_t part = part_of_bar(member_text(value, "metric")), i = 0;

        if (part == NO_INDEX || !text_equal(member_text(value, "scope"), scope))
            continue;
        while (i < bars->n && !same_place(bars->items[i].first, value))
            i++;
        if (i == bars->n && array_push(arena, bars, (Bar){ value, { NAN, NAN, NAN, NAN }, NAN }) < 0)
            return -ENOMEM;
        if (part == ELEMENTS(shares))
            bars->items[i].ipc = member_number(value, "value");
        else
            bars->items[i].percent[part] =
                member_number(value, "value") * (*member_text(value, "unit") ? 1 : 100);
    }
    return 0;
}

static void print_bar(FILE *out, const Bar *bar, bool coloured)
{
    double sum = 0;
    int drawn = 0;

    fprintf(out, "%-18s[", value_place_text(bar->first).text);
    for (size_t i = 0; i < ELEMENTS(shares); i++) {
        sum += fmax(bar->percent[i], 0);
        fputs(coloured ? shares[i].colour : "", out);
        for (; drawn < lround(fmin(sum, 100) * BAR_WIDTH / 100); drawn++)
            fputc(shares[i].letter, out);
    }
    fprintf(out, "%s%*s]", coloured ? "\033[0m" : "", BAR_WIDTH - drawn, "");
    for (size_t i = 0; i < ELEMENTS(shares); i++)
        fprintf(out, isnan(bar->percent[i]) ? "   -" : " %3.0f", bar->percent[i]);
    fprintf(out, isnan(bar->ipc) ? "\n" : " %4.2f\n", bar->ipc);
}

static int compare_bars(const void *a, const void *b)
{
    const cJSON *first = ((const Bar *)a)->first, *second = ((const Bar *)b)->first;
    int by_id = (int)(member_number(first, "id") - member_number(second, "id"));

    if (by_id != 0)
        return by_id;
    return strcmp(member_text(first, "pmu"), member_text(second, "pmu"));
}

static int print_bars(FILE *out, const cJSON *values, const char *scope, bool coloured)
{
    CLEANUP(arena_done) Arena arena = { 0 };
    Bars bars = { 0 };

    int r = gather_bars(&arena, values, scope, &bars);
    if (r < 0 || bars.n == 0)
        return r;
    qsort(bars.items, bars.n, sizeof(*bars.items), compare_bars);
    if (text_equal(scope, "system"))
        fprintf(out, "\n%-60s%4c%4c%4c%4c%5s\n",
                "Retiring, bad Speculation, Frontend and Backend bound, in %", 'R', 'S', 'F', 'B', "IPC");
    else
        fputc('\n', out);
    FOR_EACH(bar, bars)
        print_bar(out, bar, coloured);
    return 0;
}

/* The rows of a breakdown are next to each other, and are shown as their sum. */
static void add_columns(TextTable *table, const cJSON *rows)
{
    const cJSON *row;
    double sum = 0;

    cJSON_ArrayForEach(row, rows) {
        const char *name = member_text(row, "column");

        /* The answer has these by state, and their sums would say nothing. */
        if (text_equal(name, COLUMN_THREAD) || text_equal(name, COLUMN_WALL))
            continue;
        sum += member_number(row, "value");
        if (row->next && text_equal(member_text(row->next, "column"), name))
            continue;
        text_table_add(table, "%s\t%s\t%s%s", name, number_for_people(sum).text, member_text(row, "unit"),
                       cJSON_IsTrue(member(row, "per_second")) ? "/s" : "");
        sum = 0;
    }
}

/* Anyone may have named a cgroup, even with a line break. */
static void print_sentence(FILE *out, const char *indent, const char *sentence)
{
    CLEANUP(freep) char *text = strdup(sentence ? sentence : "");

    text_disarm(text);
    fprintf(out, "%s%s\n", indent, text ? text : "");
}

void top_print_answer(FILE *out, const cJSON *answer)
{
    const cJSON *sentence;

    if (!answer)
        return;
    print_sentence(out, "\n", member_text(answer, "summary"));
    cJSON_ArrayForEach(sentence, member(answer, "evidence"))
        print_sentence(out, "  ", cJSON_GetStringValue(sentence));
    if (cJSON_GetArraySize(member(answer, "sufferers")) > 0)
        print_sentence(out, "  ", SUFFERERS_HEADING ":");
    cJSON_ArrayForEach(sentence, member(answer, "sufferers"))
        print_sentence(out, "    ", cJSON_GetStringValue(sentence));
}

int top_print_host(FILE *out, const cJSON *values, const cJSON *columns, bool coloured)
{
    CLEANUP(text_table_done) TextTable table = { .alignment = "lrll", .out = out };
    const cJSON *value;

    int r = print_bars(out, values, "system", coloured);
    if (r < 0)
        return r;

    text_table_add(&table, "%s", "");
    cJSON_ArrayForEach(value, values)
        if (text_equal(member_text(value, "scope"), "system"))
            text_table_add_value(&table, value, false);
    add_columns(&table, columns);
    r = text_table_print(&table);
    if (r < 0)
        return r;
    return print_bars(out, values, "cpu", coloured);
}
