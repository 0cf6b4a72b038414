/* Figures for people: a table for each subject, with top-down as a tree. */
#include "daemon/ctl/output.h"
#include "daemon/ctl/stat/figures.h"

typedef struct Block {
    TextTable text;
    const Schema *schema;
    const Figure *first, *end;
    size_t n_runs;
} Block;

/* Such as "± 0.4%": the further end of the median's interval. */
static ShortText spread_text(const Summary *runs)
{
    ShortText result = { "" };

    if (runs && runs->n > 1 && runs->median != 0)
        snprintf(result.text, sizeof(result.text), "± %.2f%%",
                 100 * fmax(runs->high - runs->median, runs->median - runs->low) / fabs(runs->median));
    return result;
}

static TextRow *add_line(Block *block, TextRow *parent, const Figure *figure)
{
    double number = figure->runs ? figure->runs->median : figure->value;
    ShortText value = { "no value" }, coverage = { "" }, missing;
    const char *remark = "";

    if (figure->crossing == CROSSING_OVER && !figure->runs)
        remark = "<- over threshold";
    if (isnan(number) && figure->flaw != FLAW_NONE)
        remark = flaw_text(figure->flaw);
    if (!isnan(number) && figure->runs && figure->runs->n < block->n_runs) {
        snprintf(missing.text, sizeof(missing.text), " (no value in %zu of the runs)",
                 block->n_runs - figure->runs->n);
        remark = missing.text;
    }
    if (!isnan(number)) {
        value = number_for_people(number);
        snprintf(coverage.text, sizeof(coverage.text), "%.0f%%", 100 * figure->coverage);
    }
    return text_table_add_below(&block->text, parent, "%s%s%s%s\t%s\t%s\t%s\t%s%s", parent ? "" : "  ",
                                figure->name, figure->has_namesake ? " on " : "",
                                figure->has_namesake ? figure->pmu : "", value.text, figure->unit,
                                coverage.text, spread_text(figure->runs).text, remark);
}

static const Figure *find_parent(const Block *block, const Figure *child)
{
    if (!child->metric || child->metric->parent == NO_INDEX)
        return NULL;
    for (const Figure *figure = block->first; figure < block->end; figure++)
        if (figure->metric == &block->schema->metrics.items[child->metric->parent])
            return figure;
    return NULL;
}

static void add_children(Block *block, const Figure *parent, TextRow *parent_row)
{
    for (const Figure *figure = block->first; figure < block->end; figure++) {
        if (figure->is_unsupported || find_parent(block, figure) != parent)
            continue;

        TextRow *row = add_line(block, parent_row, figure);
        if (figure->metric)
            add_children(block, figure, row);
    }
}

static Error title_of(const Figures *figures, const Subject *subject)
{
    Error title = { "" };

    if (subject->kind == SUBJECT_CGROUP)
        error_format(&title, "cgroup %.200s", subject->name);
    else if (subject->kind != SUBJECT_PLACE)
        error_format(&title, "%s %d (%.16s)%s", subject_scope(subject), subject_id(subject), subject->name,
                     subject->place.scope == SCOPE_SYSTEM ? "" : " on ");
    if (subject->kind == SUBJECT_PLACE || subject->place.scope != SCOPE_SYSTEM)
        error_append(&title, "%s", place_text(&subject->place).text);
    if (subject->partly_measured)
        error_append(&title, " on the measured CPUs only");
    if (figures->n_runs > 0)
        error_append(&title, ", median of %zu %srun%s", figures->n_runs,
                     figures->have_all_failed ? "failed " : "", text_plural(figures->n_runs));
    else
        error_append(&title, ", %s %.3f s", figures->is_summary ? "summary of" : "at", figures->time);
    text_disarm(title.message);
    return title;
}

static void print_times(const Figures *figures, FILE *out)
{
    static const char *const titles[N_TIMES] = { "time elapsed", "user", "sys" };

    for (TimeKind kind = 0; kind < N_TIMES; kind++) {
        const Summary *runs = figures->n_runs > 0 ? &figures->of_times[kind] : NULL;
        ShortText spread = spread_text(runs);

        if (!isnan(figures->times[kind]))
            fprintf(out, "%12.6f seconds %s%s%s\n", runs ? runs->median : figures->times[kind], titles[kind],
                    *spread.text ? " " : "", spread.text);
    }
    if (figures->n_runs >= LEAST_RUNS_FOR_AN_INTERVAL)
        fputs("\n± is the 95% interval of the median.\n", out);
    else if (figures->n_runs > 1)
        fprintf(out, "\n± is the range of the runs. A 95%% interval of the median takes %d.\n",
                LEAST_RUNS_FOR_AN_INTERVAL);
}

int figures_print_table(const Figures *figures, FILE *out)
{
    const Figure *end = figures->list.items + figures->list.n;

    for (const Figure *first = figures->list.items; first < end;
         first = figures_next_subject(figures, first)) {
        Block block = { { .alignment = "trlrl", .uncut = true, .out = out },
                        figures->frame->tables.items[0]->schema,
                        first,
                        figures_next_subject(figures, first),
                        figures->n_runs };

        text_table_add(&block.text, "%s\tvalue\t\tcoverage", title_of(figures, first->subject).message);
        add_children(&block, NULL, NULL);

        bool is_empty = text_table_count_rows(&block.text) == 1 && !block.text.failed;
        int r = is_empty ? 0 : text_table_print(&block.text);
        text_table_done(&block.text);
        if (r < 0)
            return r;
        fputs(is_empty ? "" : "\n", out);
    }
    if (!figures->is_interval)
        print_times(figures, out);
    return 0;
}
