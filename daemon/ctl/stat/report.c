#include "daemon/ctl/stat/report.h"

#include "core/base/duration.h"
#include "core/base/text.h"
#include "daemon/ctl/output.h"

/* One subject of the report. */
typedef struct Item {
    const Table *table;
    size_t row;
    double time; /* seconds since counting began */
    bool is_summary;
} Item;

/* NULL where the event is not open. */
static const Estimate *estimate_of(const Item *item, size_t event)
{
    const Estimate *estimates = item->table->events[event].estimates;

    return estimates && estimates[item->row].n_sites > 0 ? &estimates[item->row] : NULL;
}

/* A task that did not run has missed nothing. */
static double coverage_of(const Estimate *estimate)
{
    return estimate->enabled > 0 ? estimate_coverage(estimate) : 1;
}

static void add_subject(JsonLine *line, const Subject *subject, const char *pmu)
{
    const Place *place = &subject->place;

    json_line_text(line, "scope", subject_scope(subject));
    json_line_number(line, "id", subject_id(subject));
    if (subject->kind == SUBJECT_THREAD)
        json_line_number(line, "pid", subject->pid);
    if (subject->kind != SUBJECT_PLACE)
        json_line_text(line, "comm", name_text(subject->name).text);
    if (subject->user_only)
        json_line_bool(line, "user_only", true);
    if (subject->partly_measured)
        json_line_bool(line, "partly_measured", true);
    if (place->scope == SCOPE_DIE || place->scope == SCOPE_CORE) {
        json_line_number(line, "socket", place->socket);
        json_line_number(line, "die", place->scope == SCOPE_DIE ? place->id : place->die);
    }
    if (pmu)
        json_line_text(line, "pmu", pmu);
}

static int finish_line(JsonLine *line, const Item *item, double coverage, double duration)
{
    json_line_number(line, "coverage", round(coverage * 1e6) / 1e6);
    json_line_number(line, "time", item->time);
    json_line_number(line, "duration", round(duration) / SECOND);
    if (item->is_summary)
        json_line_bool(line, "summary", true);
    return json_line_print(line);
}

static int print_json(const Item *item)
{
    const Plan *plan = item->table->plan;
    const TableRow *row = &item->table->rows[item->row];
    JsonLine line = { 0 };
    int r = 0;

    for (size_t i = 0; r == 0 && i < plan->events.n; i++) {
        const Estimate *estimate = estimate_of(item, i);
        if (!estimate || isnan(estimate->count))
            continue;

        json_line_text(&line, "event", plan->events.items[i].name);
        add_subject(&line, &row->subject, plan->events.items[i].pmu);
        json_line_number(&line, "count", round(estimate->count));
        r = finish_line(&line, item, coverage_of(estimate), estimate_duration(estimate, row));
    }
    for (size_t i = 0; r == 0 && i < plan->metrics.n; i++) {
        const Metric *metric = &plan->metrics.items[i];
        const MetricValue *value = table_value(item->table, metric, item->row);
        if (!value)
            continue;

        json_line_text(&line, "metric", metric->name);
        add_subject(&line, &row->subject, metric->pmu);
        if (metric->level)
            json_line_text(&line, "level", metric->level);
        json_line_number(&line, "value", value->value * metric->unit.scale + 0.0);
        json_line_text(&line, "unit", metric->unit.text);
        if (value->verdict != VERDICT_NONE)
            json_line_bool(&line, "threshold", value->verdict == VERDICT_CROSSED);
        r = finish_line(&line, item, value->coverage, value->duration);
    }
    return r;
}

/* An event or a metric, for people. */
typedef struct Line {
    const char *name, *pmu, *unit;
    double value, coverage;
    bool crossed;
} Line;

static TextRow *add_line(TextTable *text, TextRow *parent, const Line *line)
{
    ShortText name_end = { "" }, value = { "no value" }, coverage = { "" };

    if (line->pmu)
        snprintf(name_end.text, sizeof(name_end.text), " on %s", line->pmu);
    if (!isnan(line->value)) {
        value = number_for_people(line->value);
        snprintf(coverage.text, sizeof(coverage.text), "%.0f%%", 100 * line->coverage);
    }
    return text_table_add_below(text, parent, "%s%s%s\t%s\t%s\t%s\t%s", parent ? "" : "  ", line->name,
                                name_end.text, value.text, line->unit, coverage.text,
                                line->crossed ? "<- over threshold" : "");
}

static bool is_shown(const Item *item, size_t index)
{
    const Metric *metric = &item->table->plan->metrics.items[index];

    return !metric->hidden && table_applies(item->table, metric, item->row);
}

/* Adds the metrics that lie directly below one in the top-down tree; with NO_INDEX, those below none that is
 * shown. */
static void add_metrics(TextTable *text, const Item *item, size_t parent, TextRow *parent_row)
{
    const Plan *plan = item->table->plan;

    for (size_t i = 0; i < plan->metrics.n; i++) {
        const Metric *metric = &plan->metrics.items[i];
        size_t above =
            metric->parent != NO_INDEX && is_shown(item, metric->parent) ? metric->parent : NO_INDEX;

        if (above != parent || !is_shown(item, i))
            continue;
        const MetricValue *value = &item->table->metrics[i].values[item->row];
        Line line = { metric->name,      metric->pmu,
                      metric->unit.text, value->value * metric->unit.scale,
                      value->coverage,   value->verdict == VERDICT_CROSSED };
        add_metrics(text, item, i, add_line(text, parent_row, &line));
    }
}

static bool has_namesake(const Plan *plan, const PlannedEvent *event)
{
    FOR_EACH(other, plan->events)
        if (other != event && text_equal(other->name, event->name))
            return true;
    return false;
}

static int print_table(const Item *item)
{
    CLEANUP(text_table_done) TextTable text = { .alignment = "trlrl" };
    const Subject *subject = &item->table->rows[item->row].subject;
    const Plan *plan = item->table->plan;
    ShortText title = place_text(&subject->place);

    if (subject->kind != SUBJECT_PLACE)
        snprintf(title.text, sizeof(title.text), "%s %d (%.16s)", subject_scope(subject), subject_id(subject),
                 name_text(subject->name).text);
    text_table_add(&text, "%s%s, %s %.3f s\tvalue\t\tcoverage", title.text,
                   subject->partly_measured ? " on the measured CPUs only" : "",
                   item->is_summary ? "summary of" : "at", item->time);

    for (size_t i = 0; i < plan->events.n; i++) {
        const PlannedEvent *event = &plan->events.items[i];
        const Estimate *estimate = estimate_of(item, i);

        if (estimate)
            add_line(&text, NULL,
                     &(Line){ event->name, has_namesake(plan, event) ? event->pmu : NULL, "",
                              round(estimate->count), coverage_of(estimate), false });
    }
    add_metrics(&text, item, NO_INDEX, NULL);
    if (text_table_count_rows(&text) == 1 && !text.failed)
        return 0;

    int r = text_table_print(&text);
    return r == 0 && putchar('\n') < 0 ? negative_errno() : r;
}

/* People need not see the threads that slept, and one that was found just now has nothing to show. */
static bool is_worth_printing(const Report *report, const TableRow *row)
{
    if (row->subject.kind != SUBJECT_THREAD)
        return frame_asks_for(report->frame, &row->subject);
    return row->duration > 0 && (row->cpu_time > 0 || report->json);
}

int report_print(const Report *report)
{
    int r = 0;

    FOR_EACH(table, report->frame->tables) {
        Item item = {
            .table = *table,
            .time = (double)((*table)->sampled_at - report->started_at) / SECOND,
            .is_summary = report->frame->request.length == WHOLE_RUN,
        };

        for (item.row = 0; r == 0 && item.row < item.table->n_rows; item.row++)
            if (is_worth_printing(report, &item.table->rows[item.row]))
                r = report->json ? print_json(&item) : print_table(&item);
    }
    return r == 0 && fflush(stdout) != 0 ? negative_errno() : r;
}
