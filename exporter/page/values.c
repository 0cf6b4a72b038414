/* The top-down tree, the other metrics and the events. Each is a row that opens to show more. */
#include "exporter/page/sections.h"

enum { N_SHADES = 5 };

/* Below this, coverage is marked. */
#define THIN_COVERAGE 0.25

typedef struct Row {
    const char *kind, *name, *pmu, *title, *remark, *classes, *unit, *description;
    double coverage;
    bool is_over;
    double *values; /* by the table's row, as people see them */
} Row;

/* From pale at the lowest CPU's value to strong at the highest's. One path for each shade keeps it short. */
static void write_strip(Buffer *out, const Table *table, const double *values)
{
    CLEANUP(buffer_done) Buffer path = { 0 };
    double low = INFINITY, high = -INFINITY;

    for (size_t row = 1; row < table->n_rows; row++) {
        low = fmin(low, values[row]);
        high = fmax(high, values[row]);
    }
    if (low > high)
        return;

    MARKUP(out, "strip", markup_number((double)table->n_rows - 1).text);
    for (int shade = 0; shade < N_SHADES; shade++) {
        buffer_clear(&path);
        for (size_t row = 1; row < table->n_rows; row++)
            if ((high > low ? round((values[row] - low) / (high - low) * (N_SHADES - 1)) : 0 * values[row]) ==
                shade)
                buffer_printf(&path, "M%zu 0h1v1h-1", row - 1);
        if (path.length > 0)
            MARKUP(out, "shade", markup_number(shade).text, buffer_text(&path));
        out->failed |= path.failed;
    }
    MARKUP_PLAIN(out, "end-strip");
}

static void write_row(const StatusPage *page, const Row *row)
{
    CLEANUP(buffer_done) Buffer id = { 0 }, cpus = { 0 };
    const Table *table = page->host;
    double value = row->values[SYSTEM_PLACE];
    Error coverage = { "" };

    buffer_printf(&id, "%s-%s-%s", row->kind, row->name, row->pmu ?: "");
    if (!isnan(row->coverage))
        error_format(&coverage, "%.*f%% counted", row->coverage < 0.01, 100 * row->coverage);
    MARKUP(page->out, "row", buffer_text(&id), row->classes, isnan(value) ? "" : markup_number(value).text,
           row->title, row->remark, markup_number(value).text, row->unit,
           row->is_over ? "over threshold" : "", row->coverage < THIN_COVERAGE ? "thin" : "",
           markup_fixed(fmax(row->coverage, 0), 3).text, coverage.message);
    write_strip(page->out, table, row->values);

    for (size_t i = 1; i < table->n_rows; i++)
        if (!isnan(row->values[i]))
            buffer_printf(&cpus, "%sCPU %d: %s", cpus.length > 0 ? ", " : "", table->rows[i].subject.place.id,
                          markup_number(row->values[i]).text);
    MARKUP(page->out, "row-details", row->description,
           cpus.length > 0 ? buffer_text(&cpus) : "It has no values by CPU.");
    page->out->failed |= id.failed || cpus.failed;
}

static bool is_shown(const StatusPage *page, const Metric *metric)
{
    return !metric->hidden && table_metric(page->host, metric)->availability.reason == REASON_OK;
}

static bool is_on_path(const StatusPage *page, size_t index)
{
    const Topdown *topdown = &page->diagnosis.topdown;

    for (const Path *path = topdown->paths; path < topdown->paths + topdown->n_paths; path++)
        for (size_t i = 0; i < path->n; i++)
            if (path->nodes[i].node == index)
                return true;
    return false;
}

static void write_metric(const StatusPage *page, size_t index)
{
    const Metric *metric = &page->host->schema->metrics.items[index];
    const MetricState *state = &page->host->metrics[index];
    CLEANUP(freep) double *values = calloc(page->host->n_rows, sizeof(*values));
    Error classes = { "" };

    page->out->failed |= !values;
    if (!values)
        return;
    for (size_t row = 0; row < page->host->n_rows; row++)
        values[row] = state->values[row].value * metric->unit.scale;
    error_format(&classes, "level%u%s", metric->node.level, is_on_path(page, index) ? " on-path" : "");
    write_row(page, &(Row){
                        .kind = "metric",
                        .name = metric->name,
                        .pmu = metric->pmu,
                        .title = metric->node.title ?: metric->name,
                        .remark = metric->node.title ? metric->name : core_type_title(metric->pmu),
                        .classes = classes.message,
                        .unit = metric->unit.text,
                        .description = metric->description,
                        .coverage = state->coverage,
                        .is_over = state->values[SYSTEM_PLACE].crossing == CROSSING_OVER,
                        .values = values,
                    });
}

/* Whether a comes before b among its siblings: the larger first, and those without a value last. */
static bool comes_before(const double *shares, size_t a, size_t b)
{
    double first = fmax(shares[a], -INFINITY), second = fmax(shares[b], -INFINITY);

    return first > second || (first == second && a < b);
}

static void write_nodes(const StatusPage *page, size_t parent, const char *pmu)
{
    const Schema *schema = page->host->schema;

    for (size_t last = NO_INDEX, next;; last = next) {
        next = NO_INDEX;
        for (size_t i = 0; i < schema->metrics.n; i++)
            if (topdown_is_child(&schema->metrics.items[i], parent, pmu) &&
                (last == NO_INDEX || comes_before(page->shares, last, i)) &&
                (next == NO_INDEX || comes_before(page->shares, i, next)))
                next = i;
        if (next == NO_INDEX)
            return;
        if (is_shown(page, &schema->metrics.items[next]))
            write_metric(page, next);
        write_nodes(page, next, pmu);
    }
}

/* What the four shares leave over on AMD has gone to the core's other thread. */
static void write_bar(const StatusPage *page, const char *pmu)
{
    const char *titles[] = { "retiring", "bad speculation", "frontend bound", "backend bound",
                             "the other SMT thread, or unaccounted" };
    const Schema *schema = page->host->schema;
    double percents[ELEMENTS(titles)] = { 0 }, sum = 0;
    size_t n = 0;

    for (size_t i = 0; i < schema->metrics.n; i++) {
        size_t share = topdown_share_of(schema->metrics.items[i].name);

        if (share != NO_INDEX && topdown_is_child(&schema->metrics.items[i], NO_INDEX, pmu) &&
            !isnan(page->shares[i])) {
            sum += percents[share] = 100 * page->shares[i];
            n++;
        }
    }
    if (n < N_TOPDOWN_SHARES)
        return;
    percents[n] = 100 - sum;
    n += percents[n] >= 0.5;

    MARKUP_PLAIN(page->out, "bar");
    sum = 0;
    for (size_t i = 0; i < n; sum += percents[i++])
        MARKUP(page->out, "bar-part", markup_number((double)i).text, markup_fixed(sum, 1).text,
               markup_fixed(percents[i], 1).text);
    MARKUP_PLAIN(page->out, "end-bar");
    for (size_t i = 0; i < n; i++)
        MARKUP(page->out, "legend-part", markup_number((double)i).text, titles[i],
               markup_fixed(percents[i], 0).text);
    MARKUP_PLAIN(page->out, "end-legend");
}

void page_begin_list(const StatusPage *page, bool *has_begun, const char *id, const char *heading)
{
    if (*has_begun)
        return;
    MARKUP(page->out, "section", id, heading);
    MARKUP_PLAIN(page->out, "list");
    *has_begun = true;
}

void page_end_list(const StatusPage *page, bool has_begun)
{
    if (!has_begun)
        return;
    MARKUP_PLAIN(page->out, "end-list");
    MARKUP_PLAIN(page->out, "end-section");
}

void page_write_topdown(const StatusPage *page)
{
    const Topdown *topdown = &page->diagnosis.topdown;
    bool has_begun = false;

    for (const Path *path = topdown->paths; path < topdown->paths + topdown->n_paths; path++) {
        if (path_is_unmeasured(path))
            continue;
        page_begin_list(page, &has_begun, "topdown", "Top-down");
        if (path->pmu)
            MARKUP(page->out, "subheading", core_type_title(path->pmu));
        write_bar(page, path->pmu);
        write_nodes(page, NO_INDEX, path->pmu);
    }
    page_end_list(page, has_begun);
}

static void write_event(const StatusPage *page, size_t index)
{
    const Table *table = page->host;
    const PlannedEvent *event = &table->schema->events.items[index];
    CLEANUP(freep) double *rates = calloc(table->n_rows, sizeof(*rates));

    page->out->failed |= !rates;
    if (!rates)
        return;
    for (size_t row = 0; row < table->n_rows; row++) {
        const Estimate *estimate = &table->events[index].estimates[row];

        rates[row] = estimate->n_sites > 0 ? estimate->rate * SECOND : NAN;
    }
    write_row(page, &(Row){ .kind = "event",
                            .name = event->name,
                            .pmu = event->pmu,
                            .title = event->name,
                            .remark = event->pmu,
                            .unit = "a second",
                            .coverage = table->events[index].coverage,
                            .values = rates });
}

void page_write_values(const StatusPage *page)
{
    const Schema *schema = page->host->schema;
    bool has_metrics = false, has_events = false;

    for (size_t i = 0; i < schema->metrics.n; i++) {
        if (!is_shown(page, &schema->metrics.items[i]) || schema->metrics.items[i].node.level > 0)
            continue;
        page_begin_list(page, &has_metrics, "metrics", "Metrics");
        write_metric(page, i);
    }
    page_end_list(page, has_metrics);

    for (size_t i = 0; i < schema->events.n; i++) {
        if (page->host->events[i].availability.reason != REASON_OK || !schema->events.items[i].written)
            continue;
        page_begin_list(page, &has_events, "events", "Events");
        write_event(page, i);
    }
    page_end_list(page, has_events);
}
