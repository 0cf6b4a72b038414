#include "exporter/workloads.h"

#include "core/base/text.h"
#include "exporter/exposition.h"

/* A family is written in one piece, so all workloads are evaluated before the first gauge. */
typedef struct Evaluated {
    const Workload *workload;
    double coverage;
    MetricValue *values; /* NULL if it did not run */
} Evaluated;

static void begin_workload(Writer *writer, const Workload *workload)
{
    writer_begin(writer);
    writer_labels(writer, workload->labels);
}

static void write_totals(Writer *writer, const Workload *workload, bool seconds)
{
    const Meter *meter = workload->meter;

    for (size_t i = 0; i < meter->accounts.n; i++) {
        const UsageAccount *account = &meter->accounts.items[i];
        if (!account->shown)
            continue;
        begin_workload(writer, workload);
        writer_label(writer, "event", account->event);
        writer_label(writer, "pmu", account->pmu);
        writer_end(writer, seconds ? usage_observed_seconds(workload->usage, meter, i)
                                   : round(workload->usage->totals[i].count));
    }
}

static void write_counters(Writer *writer, const char *scope, const Workload *workloads, size_t n)
{
    writer_family(writer, FAMILY_COUNTER,
                  "Events counted, scaled in each interval for the time without a counter.",
                  "perfstat_%s_events_total", scope);
    for (size_t i = 0; i < n; i++)
        write_totals(writer, &workloads[i], false);

    writer_family(writer, FAMILY_COUNTER, "Wall time that the count of events covers.",
                  "perfstat_%s_observed_seconds_total", scope);
    for (size_t i = 0; i < n; i++)
        write_totals(writer, &workloads[i], true);

    writer_family(writer, FAMILY_COUNTER, "Time spent on the measured CPUs.", "perfstat_%s_cpu_seconds_total",
                  scope);
    for (size_t i = 0; i < n; i++) {
        begin_workload(writer, &workloads[i]);
        writer_end(writer, workloads[i].usage->cpu_seconds);
    }
}

/* Keeps those that ran, and returns how many did. */
static size_t evaluate(Arena *arena, const Workload *workloads, size_t n, Evaluated *out, bool *failed)
{
    size_t n_ran = 0;

    for (const Workload *workload = workloads; workload < workloads + n; workload++) {
        const Plan *plan = workload->meter->plan;
        const UsageReport *report =
            plan ? usage_report(workload->usage, workload->meter, SYSTEM_PLACE) : NULL;

        if (!report || report->cpu_time == 0)
            continue;
        out[n_ran] = (Evaluated){ workload, report->coverage,
                                  arena_copy(arena, report->metrics, plan->metrics.n, sizeof(MetricValue)) };
        *failed |= !out[n_ran].values;
        n_ran += out[n_ran].values != NULL;
    }
    return n_ran;
}

/* `first` is the family's first metric in the plan of `from`. In any other plan it has to be looked for. */
static void write_family(Writer *writer, size_t first, const Evaluated *from, const Evaluated *end)
{
    const SeriesNames *names = from->workload->names;
    const char *family = names->by_metric[first];

    for (const Evaluated *one = from; one < end; one++) {
        const Plan *plan = one->workload->meter->plan;

        if (names != one->workload->names) {
            names = one->workload->names;
            for (first = 0; first < plan->metrics.n && !text_equal(names->by_metric[first], family);)
                first++;
        }
        for (size_t i = first; i < plan->metrics.n && text_equal(names->by_metric[i], family); i++) {
            const Metric *metric = &plan->metrics.items[i];
            if (isnan(one->values[i].value))
                continue;
            begin_workload(writer, one->workload);
            if (metric->level)
                writer_label(writer, "level", metric->level);
            if (metric->pmu)
                writer_label(writer, "pmu", metric->pmu);
            writer_end(writer, one->values[i].value * metric->unit.base_scale);
        }
    }
}

static void write_gauges(Writer *writer, Arena *arena, const char *scope, const Evaluated *all, size_t n)
{
    CLEANUP(buffer_done) Buffer help = { 0 };
    Map written = { 0 };

    for (const Evaluated *one = all; one < all + n; one++) {
        const Plan *plan = one->workload->meter->plan;

        for (size_t i = 0;
             i < plan->metrics.n && (one == all || one->workload->names != one[-1].workload->names); i++) {
            const char *family = one->workload->names->by_metric[i];
            if (!family || map_get(&written, family))
                continue;
            writer->out->failed |= map_put(arena, &written, family, writer) < 0;
            writer_family(writer, FAMILY_GAUGE, exposition_help(&help, &plan->metrics.items[i]),
                          "perfstat_%s_%s", scope, family);
            write_family(writer, i, one, all + n);
        }
    }

    writer_family(writer, FAMILY_GAUGE, "Lowest share of its time on a CPU for which an event was counted.",
                  "perfstat_%s_coverage_ratio", scope);
    for (const Evaluated *one = all; one < all + n; one++) {
        if (isnan(one->coverage))
            continue;
        begin_workload(writer, one->workload);
        writer_end(writer, one->coverage);
    }
}

void workloads_write(Writer *writer, const char *scope, const Workload *workloads, size_t n)
{
    CLEANUP(arena_done) Arena arena = { 0 };

    Evaluated *evaluated = arena_new(&arena, Evaluated, n);
    writer->out->failed |= !evaluated;
    if (!evaluated)
        return;
    write_counters(writer, scope, workloads, n);
    write_gauges(writer, &arena, scope, evaluated,
                 evaluate(&arena, workloads, n, evaluated, &writer->out->failed));

    writer_family(writer, FAMILY_GAUGE, "Present if it may also run on CPUs that are left out.",
                  "perfstat_%s_partly_measured", scope);
    for (size_t i = 0; i < n; i++) {
        if (!workloads[i].partly_measured)
            continue;
        begin_workload(writer, &workloads[i]);
        writer_end(writer, 1);
    }
}
