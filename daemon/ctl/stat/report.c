#include "daemon/ctl/stat/report.h"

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

static const char *task_scope(const ReportedTask *task)
{
    return task->is_thread ? "thread" : "process";
}

static void add_place(JsonLine *line, const ReportedTask *task, const Place *place, const char *pmu)
{
    json_line_text(line, "scope", task ? task_scope(task) : scope_name(place->scope));
    json_line_number(line, "id", task ? task->id : place->id);
    if (task && task->is_thread)
        json_line_number(line, "pid", task->pid);
    if (task)
        json_line_text(line, "comm", name_text(task->comm).text);
    if (task && task->user_only)
        json_line_bool(line, "user_only", true);
    if (task && task->partly_measured)
        json_line_bool(line, "partly_measured", true);
    if (place->scope == SCOPE_DIE || place->scope == SCOPE_CORE) {
        json_line_number(line, "socket", place->socket);
        json_line_number(line, "die", place->scope == SCOPE_DIE ? place->id : place->die);
    }
    if (pmu)
        json_line_text(line, "pmu", pmu);
}

static int finish_line(JsonLine *line, const Report *report, double coverage, double duration)
{
    json_line_number(line, "coverage", round(coverage * 1e6) / 1e6);
    json_line_number(line, "time", report->time);
    json_line_number(line, "duration", round(duration) / SECOND);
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
        add_place(&line, report->task, &plan->layout.places.items[place], plan->events.items[i].pmu);
        json_line_number(&line, "count", round(estimate->count));
        /* A task's events are enabled only while it runs. */
        r = finish_line(&line, report, estimate_coverage(estimate),
                        report->task ? (double)snapshot->duration : estimate_duration(estimate));
    }
    for (size_t i = 0; r == 0 && i < plan->metrics.n; i++) {
        const Metric *metric = &plan->metrics.items[i];
        const MetricValue *value =
            is_shown(snapshot, metric, place) ? &snapshot->metrics[i].values[place] : NULL;
        if (!value || isnan(value->value))
            continue;
        json_line_text(&line, "metric", metric->name);
        add_place(&line, report->task, &plan->layout.places.items[place], metric->pmu);
        if (metric->level)
            json_line_text(&line, "level", metric->level);
        json_line_number(&line, "value", value->value * metric->unit.scale + 0.0);
        json_line_text(&line, "unit", metric->unit.text);
        if (value->verdict != VERDICT_NONE)
            json_line_bool(&line, "threshold", value->verdict == VERDICT_CROSSED);
        r = finish_line(&line, report, value->coverage, value->duration);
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
    ShortText place = place_text(&plan->layout.places.items[index]);

    if (report->task)
        snprintf(place.text, sizeof(place.text), "%s %d (%.16s)", task_scope(report->task), report->task->id,
                 name_text(report->task->comm).text);
    table_add_row(&table, "%s%s, %s %.3f s\tvalue\t\tcoverage", place.text,
                  report->task && report->task->partly_measured ? " on the measured CPUs only" : "",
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

/* A task's values make a snapshot whose only place is the first. */
int report_print_task(const Report *report, bool json)
{
    static const Estimate idle = { .count = 0, .enabled = 1, .running = 1, .n_sites = 1 };
    CLEANUP(arena_done) Arena arena = { 0 };
    const UsageReport *usage = report->task->usage;
    const Plan *plan = report->task->plan;
    Snapshot snapshot = { .plan = plan,
                          .duration = (uint64_t)usage->duration,
                          .metrics = arena_new(&arena, MetricState, plan->metrics.n),
                          .events = arena_new(&arena, EventState, plan->events.n) };
    Report whole = { &snapshot, SCOPE_BIT(SCOPE_SYSTEM), report->task, report->time, report->is_summary };

    if (!snapshot.metrics || !snapshot.events)
        return -ENOMEM;
    for (size_t i = 0; i < plan->metrics.n; i++)
        if (plan->metrics.items[i].availability.reason == REASON_OK)
            snapshot.metrics[i].values = &usage->metrics[i];
    for (size_t i = 0; i < plan->events.n; i++) {
        if (plan->events.items[i].availability.reason != REASON_OK)
            continue;
        const Estimate *estimate = &usage->inputs[plan->events.items[i].input];
        snapshot.events[i].estimates = estimate->enabled > 0 ? estimate : &idle;
    }
    return json ? report_print_json(&whole) : report_print_tables(&whole);
}
