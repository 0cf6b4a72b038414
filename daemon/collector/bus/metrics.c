/* The methods that read. All answer from the last sample, and none touches a counter. */
#include "core/base/duration.h"
#include "core/base/suggest.h"
#include "core/base/text.h"
#include "daemon/collector/bus/interface.h"
#include "daemon/collector/bus/rows.h"
#include "daemon/collector/manager.h"
#include "daemon/common/bus_names.h"
#include "daemon/common/describe.h"

int method_list_metrics(sd_bus_message *call, void *context, sd_bus_error *error)
{
    Manager *manager = context;
    const Snapshot *snapshot = engine_snapshot(manager->engine, 0);
    Rows rows = rows_begin(call);

    for (size_t i = 0; i < snapshot->plan->metrics.n && !snapshot->plan->metrics.items[i].hidden; i++) {
        const Metric *metric = &snapshot->plan->metrics.items[i];
        const MetricState *state = &snapshot->metrics[i];

        row_begin(&rows, "metric", metric->name, metric->pmu);
        row_add(&rows, "available", "b", state->availability.reason == REASON_OK);
        row_add_text(&rows, "reason", reason_name(state->availability.reason));
        row_add_text(&rows, "detail", state->availability.detail);
        if (!isnan(state->coverage))
            row_add(&rows, "coverage", "d", state->coverage);
        row_add_text(&rows, "unit", metric->unit.text);
        row_add_text(&rows, "series", manager->series.by_metric[i]);
        row_add_text(&rows, "groups", metric->groups);
        row_add_text(&rows, "description", metric->description);
        row_end(&rows);
    }
    return rows_send(&rows);
}

const Metric *bus_find_metric(const Plan *plan, const char *name, const char *where, sd_bus_error *error)
{
    Suggestion suggestion = { .wanted = name };
    Error message;

    FOR_EACH_METRIC_NAME(metric, plan) {
        if (metric->formula && text_equal_nocase(metric->name, name))
            return metric;
        if (metric->formula)
            suggestion_offer(&suggestion, metric->name);
    }
    error_format(&message, "metric '%.100s'%s is not among those that the daemon measures", name, where);
    suggestion_append(&suggestion, &message);
    bus_fail(error, BUS_ERROR("UnknownMetric"), "%s", message.message);
    return NULL;
}

static bool applies_at(const Metric *metric, size_t place)
{
    return metric->availability.reason == REASON_OK && metric->applies[place];
}

static const char *why_no_value(const Snapshot *snapshot, const Metric *metric, size_t place)
{
    const MetricState *state = snapshot_metric(snapshot, metric);

    if (state->availability.reason != REASON_OK && (!state->values || metric->applies[place]))
        return state->availability.detail;
    if (!metric->applies[place])
        return "its events mean nothing there";
    return snapshot->duration == 0 ? "no sample has been taken yet"
                                   : "its formula has no value, as after a division by zero";
}

int method_compute_metric(sd_bus_message *call, void *context, sd_bus_error *error)
{
    Manager *manager = context;
    const Plan *plan = engine_plan(manager->engine);
    const char *name, *why = NULL;
    int32_t cpu, thread;
    Error where;

    int r = sd_bus_message_read(call, "sii", &name, &cpu, &thread);
    if (r < 0)
        return r;
    if (thread != -1)
        return bus_compute_for_thread(call, manager, name, &(TaskQuery){ true, thread, cpu, WHOLE_WINDOW },
                                      error);
    error_format(&where, " (CPU %d, thread %d)", cpu, thread);
    const Metric *first = bus_find_metric(plan, name, where.message, error), *metric = first;
    if (!first)
        return -ENOENT;

    size_t n_variants = plan_count_variants(plan, first);
    if (cpu != -1)
        why = layout_why_unmeasured(&plan->layout, cpu);
    else if (n_variants > 1 && !engine_is_paused(manager->engine))
        return bus_fail(error, BUS_ERROR("Ambiguous"),
                        "metric '%s'%s has a value for each core type; name a CPU, or call GetMetrics",
                        first->name, where.message);

    if (!why) {
        const Snapshot *snapshot = engine_snapshot(manager->engine, cpu == -1 ? 0 : SCOPE_BIT(SCOPE_CPU));
        size_t place = cpu == -1 ? SYSTEM_PLACE : plan->layout.place_of[cpu][SCOPE_CPU];

        for (const Metric *variant = first; variant < first + n_variants; variant++)
            if (applies_at(variant, place) ||
                (!applies_at(metric, place) && variant->availability.reason != REASON_OK))
                metric = variant;
        const MetricValue *values = snapshot_metric(snapshot, metric)->values;
        if (values && !isnan(values[place].value))
            return sd_bus_reply_method_return(call, "d", values[place].value);
        why = why_no_value(snapshot, metric, place);
    }
    return bus_fail(error, BUS_ERROR("NotCounted"), "metric '%s'%s is not counted: %s", first->name,
                    where.message, why);
}

/* An empty list lets everything through. The texts are the call's. */
typedef struct Filter {
    Arena arena;
    Strings metrics, scopes, pmus;
    bool has_id;
    int32_t id, cpu;
    uint64_t length; /* of the part of the window that is asked for */
} Filter;

static void filter_done(Filter *filter)
{
    arena_done(&filter->arena);
}

bool bus_lets_through(const Strings *wanted, const char *text)
{
    FOR_EACH(item, *wanted)
        if (text_equal_nocase(*item, text ?: ""))
            return true;
    return wanted->n == 0;
}

static int read_texts(sd_bus_message *call, const char *type, Filter *filter, Strings *texts)
{
    bool is_list = text_equal(type, "as");
    const char *text;

    int r = sd_bus_message_enter_container(call, 'v', type);
    if (r >= 0 && is_list)
        r = sd_bus_message_enter_container(call, 'a', "s");
    while (r >= 0 && (r = sd_bus_message_read(call, "s", &text)) > 0 &&
           (r = array_push(&filter->arena, texts, text)) == 0 && is_list)
        continue;
    if (r >= 0 && is_list)
        r = sd_bus_message_exit_container(call);
    return r < 0 ? r : sd_bus_message_exit_container(call);
}

static int read_condition(sd_bus_message *call, Filter *filter, sd_bus_error *error)
{
    const char *key, *type;

    int r = sd_bus_message_read(call, "s", &key);
    if (r >= 0)
        r = sd_bus_message_peek_type(call, NULL, &type);
    if (r < 0)
        return r;

    Strings *texts = text_equal(key, "metric")  ? &filter->metrics
                     : text_equal(key, "scope") ? &filter->scopes
                     : text_equal(key, "pmu")   ? &filter->pmus
                                                : NULL;
    if (texts && (text_equal(type, "s") || text_equal(type, "as")))
        return read_texts(call, type, filter, texts);
    if (text_equal(key, "id") && text_equal(type, "i")) {
        filter->has_id = true;
        return sd_bus_message_read(call, "v", "i", &filter->id);
    }
    if (text_equal(key, "cpu") && text_equal(type, "i"))
        return sd_bus_message_read(call, "v", "i", &filter->cpu);
    if (text_equal(key, "window_usec") && text_equal(type, "t")) {
        r = sd_bus_message_read(call, "v", "t", &filter->length);
        filter->length = bus_length_from_usec(filter->length);
        return r;
    }
    return bus_fail(error, BUS_ERROR("InvalidArgument"),
                    "a filter has metric, scope and pmu (s or as), id and cpu (i), and window_usec (t), not "
                    "'%.100s' (%s)",
                    key, type);
}

static int read_filter(sd_bus_message *call, Filter *filter, sd_bus_error *error)
{
    int r = sd_bus_message_enter_container(call, 'a', "{sv}");
    while (r >= 0 && (r = sd_bus_message_enter_container(call, 'e', "sv")) > 0 &&
           (r = read_condition(call, filter, error)) >= 0)
        r = sd_bus_message_exit_container(call);
    return r;
}

static bool names_scope(const Filter *filter, const char *scope)
{
    return filter->scopes.n > 0 && bus_lets_through(&filter->scopes, scope);
}

static int check_filter(const Filter *filter, const Plan *plan, sd_bus_error *error)
{
    if (filter->cpu != -1 && !names_scope(filter, "thread"))
        return bus_fail(error, BUS_ERROR("InvalidArgument"),
                        "'cpu' is for the scope thread; a CPU has an id");
    if (names_scope(filter, "process") || names_scope(filter, "thread"))
        return filter->scopes.n == 1 && filter->has_id
                   ? 0
                   : bus_fail(error, BUS_ERROR("InvalidArgument"),
                              "the scopes process and thread need an id, and no other scope beside them");

    FOR_EACH(name, filter->metrics)
        if (!bus_find_metric(plan, *name, "", error))
            return -ENOENT;
    FOR_EACH(name, filter->scopes)
        if (scope_find(*name) == N_SCOPES)
            return bus_fail(error, BUS_ERROR("InvalidArgument"), "there is no scope '%.100s'", *name);
    return 0;
}

static void add_value(Rows *rows, const Metric *metric, const Place *place, const MetricValue *value,
                      double age)
{
    row_begin(rows, "metric", metric->name, metric->pmu);
    row_add(rows, "scope", "s", scope_name(place->scope));
    row_add(rows, "id", "i", place->id);
    if (place->scope == SCOPE_DIE || place->scope == SCOPE_CORE) {
        row_add(rows, "socket", "i", place->socket);
        row_add(rows, "die", "i", place->scope == SCOPE_DIE ? place->id : place->die);
    }
    if (metric->level)
        row_add_text(rows, "level", metric->level);
    row_add(rows, "value", "d", value->value * metric->unit.scale);
    row_add_text(rows, "unit", metric->unit.text);
    row_add(rows, "coverage", "d", round(value->coverage * 1e6) / 1e6);
    row_add(rows, "age", "d", age);
    if (value->verdict != VERDICT_NONE)
        row_add(rows, "threshold", "b", value->verdict == VERDICT_CROSSED);
    row_end(rows);
}

int method_get_metrics(sd_bus_message *call, void *context, sd_bus_error *error)
{
    /* A row takes some 250 bytes, and a bus drops a peer whose message is too large. */
    enum { MOST_ROWS = 100000 };
    CLEANUP(filter_done) Filter filter = { .cpu = -1, .length = WHOLE_WINDOW };
    Manager *manager = context;
    const Plan *plan = engine_plan(manager->engine);
    size_t n_rows = 0;

    int r = read_filter(call, &filter, error);
    if (r >= 0)
        r = check_filter(&filter, plan, error);
    if (r < 0)
        return r;
    if (names_scope(&filter, "process") || names_scope(&filter, "thread"))
        return bus_get_task_metrics(
            call, manager, &filter.metrics, &filter.pmus,
            &(TaskQuery){ names_scope(&filter, "thread"), filter.id, filter.cpu, filter.length }, error);

    ScopeMask scopes = filter.scopes.n > 0 ? 0 : ALL_SCOPES;
    FOR_EACH(name, filter.scopes)
        scopes |= SCOPE_BIT(scope_find(*name));

    const Snapshot *snapshot = engine_snapshot_over(manager->engine, scopes, filter.length);
    double age = (double)(monotonic_now() - snapshot->sampled_at) / SECOND;
    Rows rows = rows_begin(call);
    FOR_EACH(metric, plan->metrics) {
        const MetricValue *values = snapshot_metric(snapshot, metric)->values;

        if (!values || metric->hidden || !bus_lets_through(&filter.metrics, metric->name) ||
            !bus_lets_through(&filter.pmus, metric->pmu))
            continue;
        for (size_t i = 0; i < plan->layout.places.n && rows.result >= 0; i++) {
            const Place *place = &plan->layout.places.items[i];
            if (!(scopes & SCOPE_BIT(place->scope)) || (filter.has_id && place->id != filter.id) ||
                isnan(values[i].value))
                continue;
            if (++n_rows > MOST_ROWS)
                rows.result = bus_fail(error, BUS_ERROR("Limit"),
                                       "more than %d values match; narrow the filter", MOST_ROWS);
            add_value(&rows, metric, place, &values[i], age);
        }
    }
    return rows_send(&rows);
}

int method_explain(sd_bus_message *call, void *context, sd_bus_error *error)
{
    CLEANUP(buffer_done) Buffer text = { 0 };
    Manager *manager = context;
    const Snapshot *snapshot = engine_snapshot(manager->engine, 0);
    const Plan *plan = snapshot->plan;
    const char *name;

    int r = sd_bus_message_read(call, "s", &name);
    if (r < 0)
        return r;
    const Metric *first = bus_find_metric(plan, name, "", error);
    if (!first)
        return -ENOENT;

    for (const Metric *metric = first; metric < first + plan_count_variants(plan, first); metric++)
        describe_metric(&text, plan, metric, manager->series.by_metric[metric - plan->metrics.items],
                        snapshot_metric(snapshot, metric)->availability);
    if (!buffer_text(&text))
        return -ENOMEM;
    text_repair_utf8(text.data);
    return sd_bus_reply_method_return(call, "s", text.data);
}

static void add_readings(Rows *rows, const Plan *plan, size_t index, const CounterGroup *open,
                         const Site *site)
{
    const Group *group = &plan->groups.items[index];

    for (size_t i = 0; open->has_baseline && i < open->n; i++) {
        const Counter *counter = &plan->counters.items[group->counters.items[i]];

        row_begin(rows, "event", counter->name, plan->banks.items[counter->bank].name);
        row_add(rows, "instance", "u", site->instance);
        row_add(rows, "cpu", "i", site->cpu);
        row_add(rows, "group", "u", (uint32_t)index);
        row_add(rows, "value", "t", open->last.values[i]);
        row_add(rows, "enabled", "t", open->last.enabled);
        row_add(rows, "running", "t", open->last.running);
        row_end(rows);
    }
}

int method_read_counters(sd_bus_message *call, void *context, sd_bus_error *error)
{
    Manager *manager = context;
    const Plan *plan = engine_plan(manager->engine);
    Rows rows = rows_begin(call);

    for (size_t i = 0; i < plan->groups.n; i++) {
        const Bank *bank = &plan->banks.items[plan->groups.items[i].bank];
        for (size_t site = 0; site < bank->sites.n; site++)
            add_readings(&rows, plan, i, &engine_sites(manager->engine, i)[site], &bank->sites.items[site]);
    }
    return rows_send(&rows);
}
