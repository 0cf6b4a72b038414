#include "exporter/exposition.h"

#include <sys/utsname.h>

#include "core/base/text.h"

static void begin_event(Writer *writer, const char *event, const char *pmu)
{
    writer_begin(writer);
    writer_label(writer, "event", event);
    if (*pmu)
        writer_label(writer, "pmu", pmu);
}

/*
 * The labels of the ledger's places, with NULL for those that are not shown. It has the plan's places in the
 * plan's order, unless CPUs have come or gone.
 */
static const char **label_ledger(Arena *arena, const Snapshot *snapshot, const SeriesNames *names,
                                 ScopeMask scopes)
{
    const char **labels = arena_new(arena, const char *, snapshot->n_ledger_places);
    const Layout *layout = &snapshot->plan->layout;

    for (size_t i = 0; labels && i < snapshot->n_ledger_places; i++) {
        const Place *place = &snapshot->ledger->places.items[i];
        if (!snapshot->place_shown[i] || !(scopes & SCOPE_BIT(place->scope)))
            continue;
        bool planned = i < layout->places.n && place_equal(place, &layout->places.items[i]);
        labels[i] = planned ? names->place_labels[i] : series_place_labels(arena, place);
        if (!labels[i])
            return NULL;
    }
    return labels;
}

static void write_at_place(Writer *writer, const char *labels, double value)
{
    writer_begin(writer);
    writer_labels(writer, labels);
    writer_end(writer, value);
}

static void write_totals(Writer *writer, const Snapshot *snapshot, const char **labels, Scope scope,
                         bool seconds)
{
    FOR_EACH(item, snapshot->accounts) {
        const Account *account = *item;

        writer_share_labels(writer, "event", account->event, *account->pmu ? account->pmu : NULL);
        for (size_t place = 0; place < snapshot->n_ledger_places; place++) {
            const Total *total = &account->totals[place];
            if (labels[place] && snapshot->ledger->places.items[place].scope == scope && total->kept)
                write_at_place(writer, labels[place],
                               seconds ? total->observed_seconds : round(total->count));
        }
    }
}

const char *exposition_help(Buffer *help, const Metric *metric)
{
    buffer_clear(help);
    buffer_add(help, metric->description ?: metric->name);
    if (*metric->unit.text && !metric->unit.base) {
        buffer_add(help, " (unit: ");
        buffer_add(help, metric->unit.text);
        buffer_add(help, ")");
    }
    return buffer_text(help);
}

static void write_gauges(Writer *writer, const Snapshot *snapshot, const SeriesNames *names, Scope scope)
{
    CLEANUP(buffer_done) Buffer help = { 0 };
    const Plan *plan = snapshot->plan;
    const char *family = NULL;

    for (size_t i = 0; i < plan->metrics.n; i++) {
        const Metric *metric = &plan->metrics.items[i];
        const MetricValue *values = snapshot->metrics[i].values;

        if (!values || metric->hidden)
            continue;
        if (!text_equal(family, names->by_metric[i])) {
            family = names->by_metric[i];
            writer_family(writer, FAMILY_GAUGE, exposition_help(&help, metric), "perfstat_%s_%s",
                          scope_name(scope), family);
        }
        writer_share_labels(writer, "level", metric->level, metric->pmu);
        for (size_t place = plan->layout.first[scope]; place < plan->layout.first[scope + 1]; place++)
            if (!isnan(values[place].value))
                write_at_place(writer, names->place_labels[place],
                               values[place].value * metric->unit.base_scale);
    }
}

static void begin_metric(Writer *writer, const Metric *metric, const char *pmu)
{
    writer_begin(writer);
    writer_label(writer, "metric", metric->name);
    if (pmu)
        writer_label(writer, "pmu", pmu);
}

static void write_verdicts(Writer *writer, const Snapshot *snapshot, const SeriesNames *names, Scope scope)
{
    const Layout *layout = &snapshot->plan->layout;

    writer_family(writer, FAMILY_GAUGE, "Whether the metric is over its MetricThreshold.",
                  "perfstat_threshold_%s_crossed", scope_name(scope));
    FOR_EACH(metric, snapshot->plan->metrics) {
        const MetricValue *values = snapshot_metric(snapshot, metric)->values;

        if (!metric->threshold_formula)
            continue;
        writer_share_labels(writer, "metric", metric->name, metric->pmu);
        for (size_t place = layout->first[scope]; place < layout->first[scope + 1]; place++)
            if (values[place].verdict != VERDICT_NONE)
                write_at_place(writer, names->place_labels[place], values[place].verdict == VERDICT_CROSSED);
    }
}

/* What the recording rules need to know besides the counters. */
static void write_formulas(Writer *writer, const Plan *plan, const SeriesNames *names, bool literals)
{
    for (size_t i = 0; i < plan->metrics.n; i++) {
        const Metric *metric = &plan->metrics.items[i];
        const FleetFormula *formula = &names->formulas[i];

        for (size_t slot = 0; formula->hash[0] && !formula->obstacle &&
                              slot < (literals ? metric->recipe.program.n_operands : 1);
             slot++) {
            const Operand *operand = literals ? &metric->recipe.operands[slot] : NULL;
            if (operand && operand->kind != OPERAND_CENSUS)
                continue;
            begin_metric(writer, metric, formula->core_pmu);
            writer_label(writer, "formula", formula->hash);
            if (operand)
                writer_label(writer, "literal", operand->name);
            writer_end(writer, operand ? operand->census[SYSTEM_PLACE] : 1);
        }
    }
}

void exposition_write_formulas(Writer *writer, const char *prefix, const Plan *plan, const SeriesNames *names)
{
    writer_family(writer, FAMILY_GAUGE, "A hash of the metric's formula on this host, for recording rules.",
                  "%s_metric_info", prefix);
    write_formulas(writer, plan, names, false);
    writer_family(writer, FAMILY_GAUGE, "A number of CPUs, cores, dies or sockets that the formula uses.",
                  "%s_metric_literal", prefix);
    write_formulas(writer, plan, names, true);
}

static void write_host(Writer *writer, const Plan *plan)
{
    static struct utsname kernel;

    if (!*kernel.release)
        uname(&kernel);
    writer_family(writer, FAMILY_GAUGE, "What kind of host this is.", "perfstat_host_info");
    writer_begin(writer);
    writer_label(writer, "cpu_model",
                 *plan->identity.model_name ? plan->identity.model_name : plan->identity.id);
    writer_label(writer, "cpu_id", plan->identity.id);
    writer_label(writer, "catalog", plan->catalog_model ?: "none");
    writer_label(writer, "kernel", kernel.release);
    writer_label(writer, "smt", plan->smt_on ? "true" : "false");
    writer_label(writer, "hypervisor", plan->identity.virtualized ? "true" : "false");
    writer_end(writer, 1);
}

static void write_metric_states(Writer *writer, const Snapshot *snapshot)
{
    writer_family(writer, FAMILY_GAUGE, "Whether the metric can be measured here, and if not, why.",
                  "perfstat_metric_available");
    FOR_EACH_METRIC_NAME(metric, snapshot->plan) {
        Reason reason = snapshot_metric_summary(snapshot, metric).availability.reason;
        begin_metric(writer, metric, NULL);
        writer_label(writer, "reason", reason_name(reason));
        writer_end(writer, reason == REASON_OK);
    }

    writer_family(writer, FAMILY_GAUGE,
                  "Lowest share of the window for which one of the metric's events was counted.",
                  "perfstat_metric_coverage_ratio");
    FOR_EACH_METRIC_NAME(metric, snapshot->plan) {
        double coverage = snapshot_metric_summary(snapshot, metric).coverage;
        if (isnan(coverage))
            continue;
        begin_metric(writer, metric, NULL);
        writer_end(writer, coverage);
    }
}

static void write_event_states(Writer *writer, const Snapshot *snapshot)
{
    const Plan *plan = snapshot->plan;

    writer_family(writer, FAMILY_GAUGE, "Whether the event can be counted here, and if not, why.",
                  "perfstat_event_available");
    for (size_t i = 0; i < plan->events.n; i++) {
        Reason reason = snapshot->events[i].availability.reason;
        begin_event(writer, plan->events.items[i].name, plan->events.items[i].pmu);
        writer_label(writer, "reason", reason_name(reason));
        writer_end(writer, reason == REASON_OK);
    }

    writer_family(writer, FAMILY_GAUGE, "Share of the window for which the event was counted.",
                  "perfstat_event_coverage_ratio");
    for (size_t i = 0; i < plan->events.n; i++) {
        const Estimate *estimates = snapshot->events[i].estimates;
        if (!estimates || isnan(estimate_coverage(&estimates[SYSTEM_PLACE])))
            continue;
        begin_event(writer, plan->events.items[i].name, plan->events.items[i].pmu);
        writer_end(writer, estimate_coverage(&estimates[SYSTEM_PLACE]));
    }
}

void exposition_write(Writer *writer, const Snapshot *snapshot, const SeriesNames *names, ScopeMask scopes)
{
    CLEANUP(arena_done) Arena arena = { 0 };
    const char **labels = label_ledger(&arena, snapshot, names, scopes);

    writer->out->failed |= !labels;
    if (!labels)
        return;
    FOR_EACH_SCOPE(scope, scopes) {
        writer_family(writer, FAMILY_COUNTER,
                      "Events counted, scaled in each interval for the time without a counter.",
                      "perfstat_%s_events_total", scope_name(scope));
        write_totals(writer, snapshot, labels, scope, false);
        writer_family(writer, FAMILY_COUNTER, "Time that the count of events covers, averaged over the CPUs.",
                      "perfstat_%s_observed_seconds_total", scope_name(scope));
        write_totals(writer, snapshot, labels, scope, true);
        write_gauges(writer, snapshot, names, scope);
        write_verdicts(writer, snapshot, names, scope);
    }
    write_metric_states(writer, snapshot);
    write_event_states(writer, snapshot);
    exposition_write_formulas(writer, "perfstat", snapshot->plan, names);
    write_host(writer, snapshot->plan);
}
