/* A comparison as JSON, as a table for people, or as Markdown. */
#include <ctype.h>
#include <math.h>

#include "core/catalog/topdown.h"
#include "daemon/ctl/diff/diff.h"

static const char *gate_name(const Diff *diff, GateResult result)
{
    static const char *const names[] = {
        [GATE_PASSED] = "passed", [GATE_UNDECIDED] = "undecided", [GATE_REGRESSED] = "regressed"
    };

    return names[diff_has_failed_runs(diff) ? GATE_UNDECIDED : result];
}

int diff_print_json(const Diff *diff)
{
    int r = 0;

    for (size_t i = 0; r == 0 && i < diff->rows.n; i++) {
        const Quantity *quantity = diff->rows.items[i].quantity;
        const Comparison *comparison = diff->rows.items[i].comparison;
        JsonLine line = { 0 };

        json_line_text(&line, quantity->kind, quantity->name);
        if (*quantity->pmu)
            json_line_text(&line, "pmu", quantity->pmu);
        if (*quantity->where)
            json_line_text(&line, "where", quantity->where);
        json_line_text(&line, "unit", quantity->unit);
        json_line_number(&line, "a", comparison->summary_a.median);
        json_line_number(&line, "b", comparison->summary_b.median);
        json_line_number(&line, "change", comparison->change);
        json_line_number(&line, "low", comparison->low);
        json_line_number(&line, "high", comparison->high);
        json_line_number(&line, "p", comparison->p);
        json_line_bool(&line, "significant", comparison->is_significant);
        json_line_bool(&line, "too_few_runs", comparison->has_too_few_runs);
        json_line_number(&line, "runs_a", (double)comparison->summary_a.n);
        json_line_number(&line, "runs_b", (double)comparison->summary_b.n);
        json_line_number(&line, "failed_a", (double)diff->a.n_failed);
        json_line_number(&line, "failed_b", (double)diff->b.n_failed);
        json_line_number(&line, "missing_a", (double)count_missing(&diff->a, &comparison->summary_a));
        json_line_number(&line, "missing_b", (double)count_missing(&diff->b, &comparison->summary_b));
        if (comparison->gate != GATE_NONE)
            json_line_text(&line, "check", gate_name(diff, comparison->gate));
        r = json_line_print(&line);
    }
    return r;
}

typedef struct Page {
    TextTable table;
    bool is_markdown;
} Page;

/* Whether the character at `at` could begin markup, in CommonMark or in GitHub's additions. */
static bool is_markup(const char *text, const char *at)
{
    /* Inside a word it is plain, and most names of metrics have it there. */
    if (*at == '_')
        return at == text || !isalnum((unsigned char)at[-1]) || !isalnum((unsigned char)at[1]);

    /* These two make links of addresses. */
    if (*at == ':')
        return at[1] == '/';
    if (*at == '.')
        return at - text >= 3 && strncasecmp(at - 3, "www", 3) == 0;
    return strchr("\\|*`<>[]&~#@$!", *at);
}

/* A tab ends a cell. Text from a recording has none, because it is disarmed. */
static void print_text(const Page *page, const char *text)
{
    if (!page->is_markdown) {
        fputs(text, stdout);
        return;
    }
    for (const char *at = text; *at; at++)
        if (*at == '\t')
            fputs(" | ", stdout);
        else
            printf(is_markup(text, at) ? "\\%c" : "%c", *at);
}

/* Cells are separated by tabs. */
static void add_row(Page *page, const char *title, const Error *cells)
{
    if (!page->is_markdown) {
        text_table_add(&page->table, "%s\t%s", title, cells->message);
        return;
    }
    fputs("| ", stdout);
    print_text(page, title);
    fputs(" | ", stdout);
    print_text(page, cells->message);
    puts(" |");
}

static void add_heading(Page *page, const char *title, const char *columns)
{
    Error cells;

    putchar('\n');
    error_format(&cells, "%s", columns);
    add_row(page, title, &cells);
    if (!page->is_markdown)
        return;
    fputs("|---|--:|", stdout);
    for (const char *c = columns; (c = strchr(c, '\t')); c++)
        fputs("--:|", stdout);
    putchar('\n');
}

static int end_table(Page *page)
{
    return page->is_markdown ? 0 : text_table_print(&page->table);
}

ShortText percent_text(double change)
{
    ShortText result = { "?" };

    if (isinf(change))
        result = (ShortText){ "from 0" };
    else if (!isnan(change))
        snprintf(result.text, sizeof(result.text), "%+.*f%%", fabs(change) < 0.1 ? 2 : 1, 100 * change);
    return result;
}

ShortText interval_text(const Comparison *comparison)
{
    ShortText result = { "unbounded" };

    if (isfinite(comparison->low) && isfinite(comparison->high))
        snprintf(result.text, sizeof(result.text), "%.29s to %.29s", percent_text(comparison->low).text,
                 percent_text(comparison->high).text);
    return result;
}

ShortText missing_text(const Diff *diff, const Comparison *comparison)
{
    size_t in_a = count_missing(&diff->a, &comparison->summary_a);
    size_t in_b = count_missing(&diff->b, &comparison->summary_b);
    ShortText result = { "" };

    if (in_a + in_b > 0)
        snprintf(result.text, sizeof(result.text), "has no value in %u of A's runs and %u of B's",
                 (unsigned)in_a, (unsigned)in_b);
    return result;
}

static ShortText median_text(const Summary *summary, double scale)
{
    return summary->n > 0 ? number_for_people(summary->median * scale) : (ShortText){ "no value" };
}

static void add_comparison(Page *page, const DiffRow *row)
{
    const Comparison *comparison = row->comparison;
    bool is_time = text_equal(row->quantity->unit, "ns");
    double scale = is_time ? 1e-6 : 1;
    Error title, cells;

    error_format(&title, *row->quantity->unit ? "%s (%s)" : "%s", row->title,
                 is_time ? "ms" : row->quantity->unit);
    error_format(&cells, "%s\t%s\t%s\t", median_text(&comparison->summary_a, scale).text,
                 median_text(&comparison->summary_b, scale).text, percent_text(comparison->change).text);
    if (!isnan(comparison->low))
        error_append(&cells, "%s", interval_text(comparison).text);
    if (comparison->has_too_few_runs)
        error_append(&cells, "\t\ttoo few runs");
    else
        error_append(&cells, "\t%.3f\t%s", comparison->p, comparison->is_significant ? "yes" : "no");
    add_row(page, title.message, &cells);
}

static const Comparison *find_cycles(const Diff *diff, const Quantity *share)
{
    FOR_EACH(row, diff->rows)
        if (text_equal(row->quantity->name, "cycles") && text_equal(row->quantity->where, share->where) &&
            (!*share->pmu || text_equal(row->quantity->pmu, share->pmu)))
            return row->comparison;
    return NULL;
}

/* Level 1 may be there under the catalog's names and under the built-in ones. */
static bool is_first_of_its_share(const Diff *diff, const DiffRow *row)
{
    const Quantity *own = row->quantity;

    for (const DiffRow *other = diff->rows.items; other < row; other++)
        if (topdown_share_of(other->quantity->name) == topdown_share_of(own->name) &&
            text_equal(other->quantity->pmu, own->pmu) && text_equal(other->quantity->where, own->where))
            return false;
    return true;
}

/* A share can fall while its cycles stay the same, so shares alone do not say what has changed. */
static int print_cycles(Page *page, const Diff *diff)
{
    bool has_begun = false;

    FOR_EACH(row, diff->rows) {
        const Comparison *cycles =
            topdown_share_of(row->quantity->name) != NO_INDEX ? find_cycles(diff, row->quantity) : NULL;
        Error cells;

        if (!cycles || !text_equal(row->quantity->unit, "%") || !is_first_of_its_share(diff, row))
            continue;
        if (isnan(cycles->change) || isnan(row->comparison->change))
            continue;
        if (!has_begun)
            add_heading(page, "Where the cycles went", "A\tB\tB - A");
        has_begun = true;

        double a = round(cycles->summary_a.median * row->comparison->summary_a.median / 100);
        double b = round(cycles->summary_b.median * row->comparison->summary_b.median / 100);
        error_format(&cells, "%s\t%s\t%s%s", number_for_people(a).text, number_for_people(b).text,
                     b > a ? "+" : "", number_for_people(b - a).text);
        add_row(page, row->title, &cells);
    }
    return has_begun ? end_table(page) : 0;
}

static void print_recording(const Page *page, const char *letter, const Recording *recording)
{
    printf("%s%s: ", page->is_markdown ? "- " : "", letter);
    print_text(page, recording->command);
    printf(" (%zu run%s", recording->n_runs, text_plural(recording->n_runs));
    if (recording->n_failed > 0)
        printf("; %zu failed, and left out", recording->n_failed);
    if (recording->n_implausible > 0)
        printf("; in %zu, the hardware counted far too little", recording->n_implausible);
    puts(")");
}

static void print_missing(const Page *page, const Diff *diff)
{
    const char *gap = "\n";

    FOR_EACH(row, diff->rows) {
        ShortText missing = missing_text(diff, row->comparison);

        if (!*missing.text)
            continue;
        printf("%s- ", gap);
        print_text(page, row->title);
        printf(" %s\n", missing.text);
        gap = "";
    }
}

static void print_checks(const Page *page, const Diff *diff)
{
    if (diff->objections.n == 0) {
        puts("\nThe check has passed.");
        return;
    }
    puts(diff->has_regressed ? "\nThe check has failed:" : "\nThe check could not be made:");
    FOR_EACH(objection, diff->objections) {
        fputs("- ", stdout);
        print_text(page, *objection);
        putchar('\n');
    }
}

int diff_print_text(const Diff *diff, bool as_markdown)
{
    Page page = { { .alignment = "lrrrrrl", .uncut = true }, as_markdown };
    bool all_lack_runs = true;

    print_recording(&page, "A", &diff->a);
    print_recording(&page, "B", &diff->b);
    add_heading(&page, "Median", "A\tB\tchange\t95% interval\tp\tsignificant");
    FOR_EACH(row, diff->rows) {
        add_comparison(&page, row);
        all_lack_runs &= row->comparison->has_too_few_runs;
    }
    int r = end_table(&page);
    if (r == 0)
        r = print_cycles(&page, diff);
    text_table_done(&page.table);
    print_missing(&page, diff);

    if (all_lack_runs)
        printf("\nThere are too few runs to tell. It takes %d of each, and 10 are better.\n",
               LEAST_RUNS_TO_COMPARE);
    else if (!diff->rows.items->comparison->is_significant)
        printf("\nNo change is significant, allowing for the %zu rows that were tested.\n", diff->rows.n);
    if (diff->checks.n > 0)
        print_checks(&page, diff);
    return r;
}
