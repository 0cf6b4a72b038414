/* What is measured, for the host or for cgroups: whether, how well, and by which formula. */
#include "exporter/exposition.h"

static void write_metric_states(Sink *sink, const Table *table, const char *prefix)
{
    const char *help = "Whether the metric can be measured here, and if not, why.";

    if (table->kind == SUBJECT_CGROUP)
        help = "Whether the metric can be measured for cgroups, and if not, why.";
    sink->family(sink, FAMILY_GAUGE, help, "%s_metric_available", prefix);
    FOR_EACH_METRIC_NAME(metric, table->schema) {
        Reason reason = table_metric_summary(table, metric).availability.reason;

        SINK_POINT(sink, reason == REASON_OK, { "metric", metric->name }, { "reason", reason_name(reason) });
    }

    sink->family(sink, FAMILY_GAUGE,
                 "Lowest share of the window's work or time that one of the metric's events saw.",
                 "%s_metric_coverage_ratio", prefix);
    FOR_EACH_METRIC_NAME(metric, table->schema) {
        double coverage = table_metric_summary(table, metric).coverage;

        if (!isnan(coverage))
            SINK_POINT(sink, coverage, { "metric", metric->name });
    }
}

static void write_event_states(Sink *sink, const Table *table, const char *prefix)
{
    const char *help = "Whether the event can be counted here, and if not, why.";
    const PlannedEvent *events = table->schema->events.items;

    if (table->kind == SUBJECT_CGROUP)
        help = "Whether the event can be counted for cgroups, and if not, why.";
    sink->family(sink, FAMILY_GAUGE, help, "%s_event_available", prefix);
    for (size_t i = 0; i < table->schema->events.n; i++) {
        Reason reason = table->events[i].availability.reason;

        SINK_POINT(sink, reason == REASON_OK, { "event", events[i].name }, { "pmu", events[i].pmu },
                   { "reason", reason_name(reason) });
    }

    sink->family(sink, FAMILY_GAUGE, "Share of the window's work or time that the event's counter saw.",
                 "%s_event_coverage_ratio", prefix);
    for (size_t i = 0; i < table->schema->events.n; i++)
        if (!isnan(table->events[i].coverage))
            SINK_POINT(sink, table->events[i].coverage, { "event", events[i].name },
                       { "pmu", events[i].pmu });
}

static void write_literals(Sink *sink, const Metric *metric, const FleetFormula *formula)
{
    for (size_t i = 0; i < metric->recipe.program.n_operands; i++) {
        const Operand *operand = &metric->recipe.operands[i];

        if (operand->kind == OPERAND_CENSUS)
            SINK_POINT(sink, operand->census[SYSTEM_PLACE], { "metric", metric->name },
                       { "pmu", formula->core_pmu }, { "formula", formula->hash },
                       { "literal", operand->name });
    }
}

static bool suits_rules(const FleetFormula *formula)
{
    return formula->hash[0] && !formula->obstacle;
}

/*
 * Without its hash, the rules leave a host out. Its totals alone would give them a value, from the CPUs or
 * the time that is left. A cgroup's totals are withheld one by one instead.
 */
static bool is_withheld_from_rules(const Table *table, size_t metric)
{
    return table->kind == SUBJECT_PLACE && table->metrics[metric].availability.reason == REASON_IMPLAUSIBLE;
}

/* What the recording rules need to know besides the counters. */
static void write_formulas(Sink *sink, const Table *table, const FleetFormula *formulas, const char *prefix)
{
    const Schema *schema = table->schema;

    sink->family(sink, FAMILY_GAUGE, "A hash of the metric's formula on this host, for recording rules.",
                 "%s_metric_info", prefix);
    for (size_t i = 0; i < schema->metrics.n; i++)
        if (suits_rules(&formulas[i]) && !is_withheld_from_rules(table, i))
            SINK_POINT(sink, 1, { "metric", schema->metrics.items[i].name }, { "pmu", formulas[i].core_pmu },
                       { "formula", formulas[i].hash });

    sink->family(sink, FAMILY_GAUGE, "A number of CPUs, cores, dies or sockets that the formula uses.",
                 "%s_metric_literal", prefix);
    for (size_t i = 0; i < schema->metrics.n; i++)
        if (suits_rules(&formulas[i]))
            write_literals(sink, &schema->metrics.items[i], &formulas[i]);
}

void exposition_write_availability(Sink *sink, const Table *table, const SeriesNames *names)
{
    const char *prefix = table->kind == SUBJECT_CGROUP ? "perfstat_cgroup" : "perfstat";

    write_metric_states(sink, table, prefix);
    write_event_states(sink, table, prefix);
    write_formulas(sink, table, names->formulas, prefix);
}
