#include "daemon/ctl/report.h"

#include <stdio.h>

#include "core/base/duration.h"
#include "core/base/text.h"
#include "daemon/ctl/output.h"

enum { DEEPEST_LEVEL = 8 };

/* NULL where the event is not open. */
static const Estimate *estimate_at(const Snapshot *snapshot, size_t event, size_t place)
{
    const Estimate *estimates = snapshot->events[event].estimates;
    return estimates && estimates[place].n_sites > 0 ? &estimates[place] : NULL;
}

static bool is_shown(const Snapshot *snapshot, const Metric *metric, size_t place)
{
    return !metric->hidden && snapshot_metric(snapshot, metric)->values && metric->applies[place];
}

static void add_place(JsonLine *line, const Place *place, const char *pmu)
{
    json_line_text(line, "scope", scope_name(place->scope));
    json_line_number(line, "id", place->id);
    if (place->scope == SCOPE_DIE || place->scope == SCOPE_CORE) {
        json_line_number(line, "socket", place->socket);
        json_line_number(line, "die", place->scope == SCOPE_DIE ? place->id : place->die);
    }
    if (pmu)
        json_line_text(line, "pmu", pmu);
}

static int finish_line(JsonLine *line, const Report *report, double coverage)
{
    json_line_number(line, "coverage", round(coverage * 1e6) / 1e6);
    json_line_number(line, "time", report->time);
    json_line_number(line, "duration", (double)report->snapshot->duration / SECOND);
    if (report->is_summary)
        json_line_bool(line, "summary", true);
    return json_line_print(line);
}

static int print_place_json(const Report *report, size_t place)
{
    const Snapshot *snapshot = report->snapshot;
    const Plan *plan = snapshot->plan;
    JsonLine line = { 0 };
    int r = 0;

    for (size_t i = 0; r == 0 && i < plan->events.n; i++) {
        const Estimate *estimate = estimate_at(snapshot, i, place);
        if (!estimate || isnan(estimate->count))
            continue;
        json_line_text(&line, "event", plan->events.items[i].name);
        add_place(&line, &plan->layout.places.items[place], plan->events.items[i].pmu);
        json_line_number(&line, "count", round(estimate->count));
        r = finish_line(&line, report, estimate_coverage(estimate));
    }
    for (size_t i = 0; r == 0 && i < plan->metrics.n; i++) {
        const Metric *metric = &plan->metrics.items[i];
        const MetricValue *value =
            is_shown(snapshot, metric, place) ? &snapshot->metrics[i].values[place] : NULL;
        if (!value || isnan(value->value))
            continue;
        json_line_text(&line, "metric", metric->name);
        add_place(&line, &plan->layout.places.items[place], metric->pmu);
        json_line_number(&line, "value", value->value * metric->unit.scale + 0.0);
        json_line_text(&line, "unit", metric->unit.text);
        if (value->verdict != VERDICT_NONE)
            json_line_bool(&line, "threshold", value->verdict == VERDICT_CROSSED);
        r = finish_line(&line, report, value->coverage);
    }
    return r;
}

/* The catalog puts a top-down metric in a group that is named after the one above it. */
static bool is_below(const Metric *metric, const Metric *above)
{
    char group[128];

    snprintf(group, sizeof(group), "%s_group", above->name);
    return metric != above && text_equal(metric->pmu, above->pmu) &&
           text_list_has(metric->groups, ';', group);
}

static const Metric *find_parent(const Snapshot *snapshot, const Metric *metric, size_t place)
{
    FOR_EACH(above, snapshot->plan->metrics)
        if (is_shown(snapshot, above, place) && is_below(metric, above))
            return above;
    return NULL;
}

static bool has_later_sibling(const Snapshot *snapshot, const Metric *metric, const Metric *parent,
                              size_t place)
{
    while (++metric < snapshot->plan->metrics.items + snapshot->plan->metrics.n)
        if (is_shown(snapshot, metric, place) && is_below(metric, parent))
            return true;
    return false;
}

static void add_row(Table *table, const char *branch, const char *name, const char *pmu, double value,
                    const char *unit, double coverage, bool crossed)
{
    char share[16] = "";

    if (!isnan(value))
        snprintf(share, sizeof(share), "%.0f%%", 100 * coverage);
    table_add_row(table, "  %s%s%s%s\t%s\t%s\t%s\t%s", branch, name, pmu ? " on " : "", pmu ?: "",
                  isnan(value) ? "no value" : number_text(value).text, unit, share,
                  crossed ? "<- over threshold" : "");
}

static void add_tree(Table *table, const Snapshot *snapshot, size_t place, const Metric *parent,
                     const char *trunk, int level)
{
    FOR_EACH(metric, snapshot->plan->metrics) {
        if (!is_shown(snapshot, metric, place) || (parent && !is_below(metric, parent)) ||
            find_parent(snapshot, metric, place) != parent)
            continue;

        const MetricValue *value = &snapshot_metric(snapshot, metric)->values[place];
        bool more = parent && has_later_sibling(snapshot, metric, parent, place);
        char branch[16 * DEEPEST_LEVEL];

        snprintf(branch, sizeof(branch), "%s%s", trunk, !parent ? "" : more ? "├─ " : "└─ ");
        add_row(table, branch, metric->name, metric->pmu, value->value * metric->unit.scale,
                metric->unit.text, value->coverage, value->verdict == VERDICT_CROSSED);
        snprintf(branch, sizeof(branch), "%s%s", trunk, !parent ? "" : more ? "│  " : "   ");
        if (level < DEEPEST_LEVEL)
            add_tree(table, snapshot, place, metric, branch, level + 1);
    }
}

static bool has_namesake(const Plan *plan, const PlannedEvent *event)
{
    FOR_EACH(other, plan->events)
        if (other != event && text_equal(other->name, event->name))
            return true;
    return false;
}

static int print_place_table(const Report *report, size_t index)
{
    CLEANUP(table_done) Table table = { .alignment = "lrlrl" };
    const Snapshot *snapshot = report->snapshot;
    const Plan *plan = snapshot->plan;

    table_add_row(&table, "%s, %s %.3f s\tvalue\t\tcoverage",
                  place_text(&plan->layout.places.items[index]).text,
                  report->is_summary ? "summary of" : "at", report->time);
    size_t empty = table.cells.length;

    for (size_t i = 0; i < plan->events.n; i++) {
        const PlannedEvent *event = &plan->events.items[i];
        const Estimate *estimate = estimate_at(snapshot, i, index);
        if (estimate)
            add_row(&table, "", event->name, has_namesake(plan, event) ? event->pmu : NULL,
                    round(estimate->count), "", estimate_coverage(estimate), false);
    }
    add_tree(&table, snapshot, index, NULL, "", 0);
    if (table.cells.length == empty)
        return 0;
    table_add_row(&table, "%s", "");
    return table_print(&table);
}

static int print_places(const Report *report, int (*print)(const Report *, size_t))
{
    const Layout *layout = &report->snapshot->plan->layout;
    int r = 0;

    FOR_EACH_SCOPE(scope, report->scopes)
        for (size_t place = layout->first[scope]; r == 0 && place < layout->first[scope + 1]; place++)
            r = print(report, place);
    return r == 0 && fflush(stdout) != 0 ? negative_errno() : r;
}

int report_print_json(const Report *report)
{
    return print_places(report, print_place_json);
}

int report_print_tables(const Report *report)
{
    return print_places(report, print_place_table);
}
