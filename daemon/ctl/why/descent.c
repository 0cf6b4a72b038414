/* Walks down the top-down tree. Each step measures only the children of the nodes reached, so they are well
 * covered. */
#include "daemon/ctl/why/inquiry.h"

#define STEP (1500 * MILLISECOND)
#define STEP_FOR_A_COMMAND (700 * MILLISECOND) /* which may not last long */
#define TOPDOWN "where the CPU's time goes"

/* No CPU is faster, so cycles over this are a lower bound on the time that it was busy. */
#define MOST_HERTZ 6e9

static int want(Inquiry *inquiry, Strings *names, const Metric *metric)
{
    return strings_have(names, metric->name) ? 0 : array_push(&inquiry->arena, names, metric->name);
}

/* The children of each path's last node, unless they have been tried, and any of theirs that may lift them.
 */
static int list_wanted(Inquiry *inquiry, bool *is_tried, Strings *names)
{
    const Plan *tree = inquiry->tree;
    const Paths *paths = &inquiry->findings.paths;
    int r = 0;

    for (const Path *path = paths->items; path < paths->items + paths->n; path++)
        for (size_t i = 0; r == 0 && i < tree->metrics.n; i++) {
            const Metric *metric = &tree->metrics.items[i];
            const Metric *stands_with =
                metric->node.lifts_parent ? &tree->metrics.items[metric->parent] : metric;

            if (is_tried[i] || !topdown_is_child(stands_with, path_last(path), path->pmu))
                continue;
            is_tried[i] = true;
            r = want(inquiry, names, metric);
        }
    return r;
}

/* What was measured earlier stays, since the path so far rests on it. */
static void take_shares(Inquiry *inquiry, const Table *table)
{
    FOR_EACH(metric, table->plan->metrics) {
        const MetricValue *value = table_value(table, metric, 0);

        for (size_t i = 0; value && i < inquiry->tree->metrics.n; i++) {
            const Metric *node = &inquiry->tree->metrics.items[i];

            if (text_equal(node->name, metric->name) && text_equal(node->pmu, metric->pmu) &&
                isnan(inquiry->findings.shares[i]))
                inquiry->findings.shares[i] = value->value * metric->unit.base_scale;
        }
    }
}

/* Returns the PMU that has counted the most. */
static const char *take_cycles(Inquiry *inquiry, const Table *table)
{
    const char *busiest = NULL;
    double most = 0;

    for (size_t i = 0; i < table->plan->events.n; i++) {
        const PlannedEvent *event = &table->plan->events.items[i];
        const Estimate *cycles = table->events[i].estimates;

        if (!event->written || !cycles || !(cycles->count > 0))
            continue;
        inquiry->least_cpus += cycles->count / MOST_HERTZ / (table->rows[0].duration / SECOND);
        if (cycles->count > most) {
            most = cycles->count;
            busiest = event->pmu;
        }
    }
    return busiest ? arena_strdup(&inquiry->arena, busiest) : NULL;
}

static int measure_step(Inquiry *inquiry, const Settings *settings, Frame **frame, Error *error)
{
    CLEANUP(plan_unrefp) Plan *plan = NULL;
    uint64_t length = inquiry->has_command ? STEP_FOR_A_COMMAND : STEP;
    Counting *counting = &inquiry->counting;

    counting->targets.at_exec = inquiry->has_command && !inquiry->child_has_started;
    int r = counting_plan(counting, settings, &plan, error)
                ?: counting_start(counting, plan, &(MeterOptions){ .interval = 1, .window = 1 }, error);
    if (r < 0)
        return r;

    unsigned n_turns = counting->engine ? engine_turns(counting->engine) : 1;
    for (unsigned turn = 0; turn < n_turns; turn++) {
        if (turn > 0)
            engine_next_turn(counting->engine);
        inquiry_wait(inquiry, monotonic_now() + length / n_turns);
    }
    counting_sample(counting);
    return counting_report(counting, WHOLE_WINDOW, SCOPE_BIT(SCOPE_SYSTEM), frame);
}

static const char *why_no_tree(const Plan *tree)
{
    FOR_EACH(metric, tree->metrics)
        if (metric->availability.reason != REASON_OK)
            return metric->availability.detail;
    return "no top-down metrics are known for this CPU";
}

static bool has_some_value(const Table *table)
{
    FOR_EACH(metric, table->plan->metrics)
        if (table_value(table, metric, 0))
            return true;
    return false;
}

/* Says why level 1 has no value, unless that is only because the subject did not run. */
static int explain_absence(Inquiry *inquiry, const Table *table)
{
    if (table->kind != SUBJECT_PLACE && table->rows[0].cpu_time == 0)
        return 0;
    return inquiry_note_blind_spot(inquiry, TOPDOWN, table_why_absent(table, table->plan->metrics.items, 0));
}

/* The path goes round a node whose share cannot be true, though that may be the real bottleneck. */
static int explain_flaws(Inquiry *inquiry, const Table *table)
{
    FOR_EACH(metric, table->plan->metrics) {
        const MetricValue *values = table_metric(table, metric)->values;
        if (!values || metric->hidden || values[0].flaw == FLAW_NONE)
            continue;

        int r = inquiry_note_blind_spot(inquiry, metric->name, flaw_text(values[0].flaw));
        if (r < 0)
            return r;
    }
    return 0;
}

static void put_first(Paths *paths, const char *pmu)
{
    for (size_t i = 1; i < paths->n; i++)
        if (text_equal(paths->items[i].pmu, pmu))
            SWAP(paths->items[0], paths->items[i]);
}

int inquiry_descend(Inquiry *inquiry)
{
    Findings *findings = &inquiry->findings;
    Settings settings = *inquiry->settings;
    const char *cycles = "cycles", *busiest = NULL;
    bool *is_tried = arena_new(&inquiry->arena, bool, inquiry->tree->metrics.n);

    findings->tree = inquiry->tree;
    findings->shares = arena_new(&inquiry->arena, double, inquiry->tree->metrics.n);
    if (!is_tried || !findings->shares)
        return -ENOMEM;
    for (size_t i = 0; i < inquiry->tree->metrics.n; i++)
        findings->shares[i] = NAN;
    findings->paths = topdown_walk(inquiry->tree, findings->shares);
    if (findings->paths.n == 0)
        return inquiry_note_blind_spot(inquiry, TOPDOWN, why_no_tree(inquiry->tree));

    for (bool is_first = true;; is_first = false) {
        CLEANUP(frame_unrefp) Frame *frame = NULL;
        Error error = { "" };

        settings.metrics = (Strings){ 0 };
        settings.events = (Strings){ &cycles, is_first, 0 };
        int r = list_wanted(inquiry, is_tried, &settings.metrics);
        if (r < 0 || settings.metrics.n == 0)
            return r;
        if (inquiry->is_over)
            return inquiry_note_blind_spot(inquiry, "the levels further down",
                                           "the measurement ended too soon");
        r = measure_step(inquiry, &settings, &frame, &error);
        counting_stop(&inquiry->counting);
        if (r < 0 || frame->tables.n == 0 || frame->tables.items[0]->n_rows == 0)
            return inquiry_note_blind_spot(inquiry, is_first ? TOPDOWN : "the levels further down",
                                           error_message(&error, r ?: -ENOENT));

        const Table *table = frame->tables.items[0];
        take_shares(inquiry, table);
        if (is_first)
            busiest = take_cycles(inquiry, table);
        if (is_first && !has_some_value(table))
            r = explain_absence(inquiry, table);
        else
            r = explain_flaws(inquiry, table);
        findings->paths = topdown_walk(inquiry->tree, findings->shares);
        put_first(&findings->paths, busiest);
        if (r < 0)
            return r;
    }
}
