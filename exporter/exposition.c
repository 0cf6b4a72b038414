/*
 * The totals and values of all subjects: places, cgroups and processes alike.
 *
 * A family has to be written in one piece, and there is one for each scope and quantity. The rows of a scope
 * are a part of the host's table, all of the cgroups' table, or one table for each watched process.
 */
#include "exporter/exposition.h"

#include <sys/utsname.h>

#include "core/base/number.h"
#include "core/base/text.h"
#include "core/subject/fields.h"

/* Rows of one table that are in the same scope. */
typedef struct Slice {
    const Table *table;
    const SeriesNames *names;
    size_t first, end;
    const Labels **labels; /* by the table's row */
} Slice;

typedef struct Section {
    Sink *sink;
    const Frame *frame;
    const char *scope;
    const Slice *slices, *end;
} Section;

#define FOR_EACH_SLICE(slice, section) \
    for (const Slice *slice = (section)->slices; (slice) < (section)->end; (slice)++)

FrameRequest exposition_request(ScopeMask scopes)
{
    return (FrameRequest){
        .length = WHOLE_WINDOW,
        .scopes = scopes,
        .cgroups = true,
        .processes = true,
        .columns = true,
        .totals = true,
        .process_usage = true,
    };
}

const Labels *label_subject(Sink *sink, const Subject *subject)
{
    Fields fields = subject_fields(subject, FOR_SERIES);
    NumberText numbers[ELEMENTS(fields.items)];
    Label labels[ELEMENTS(fields.items)];

    for (size_t i = 0; i < fields.n; i++) {
        const Field *field = &fields.items[i];

        labels[i] = (Label){ field->name, field->text };
        if (field->type == FIELD_FLAG) {
            labels[i].value = field->number ? "true" : "false";
        } else if (field->type == FIELD_NUMBER) {
            numbers[i] = number_text(field->number);
            labels[i].value = numbers[i].text;
        }
    }
    return sink->labels(sink, labels, fields.n);
}

/* A place's labels come after the others, and a workload's before them. */
static void write_point(const Section *section, const Slice *slice, size_t row, const Labels *others,
                        double value)
{
    if (isnan(value))
        return;
    if (slice->table->kind == SUBJECT_PLACE)
        section->sink->point(section->sink, others, slice->labels[row], value);
    else
        section->sink->point(section->sink, slice->labels[row], others, value);
}

static void write_totals(const Section *section, bool seconds)
{
    FOR_EACH_SLICE(slice, section)
        FOR_EACH(account, slice->table->totals) {
            const Labels *event =
                SINK_LABELS(section->sink, { "event", account->event }, { "pmu", account->pmu });

            for (size_t row = slice->first; row < slice->end; row++) {
                const Total *total = &account->totals[row];

                write_point(section, slice, row, event,
                            seconds ? total->observed_seconds : round(total->count));
            }
        }
}

static void write_counters(const Section *section)
{
    Sink *sink = section->sink;
    const char *observed = "Wall time that the count of events covers.";

    if (section->slices->table->kind == SUBJECT_PLACE)
        observed = "Time that the count of events covers, averaged over the CPUs by their rates.";
    sink->family(sink, FAMILY_COUNTER,
                 "Events counted, scaled in each interval for the time without a counter.",
                 "perfstat_%s_events_total", section->scope);
    write_totals(section, false);
    sink->family(sink, FAMILY_COUNTER, observed, "perfstat_%s_observed_seconds_total", section->scope);
    write_totals(section, true);
}

/* The slice's points of one family. On a hybrid CPU, those are of several metrics with the same name. */
static void write_values(const Section *section, const Slice *slice, const char *series)
{
    const Schema *schema = slice->table->schema;
    const Metric *first = series_find(slice->names, series);

    for (size_t i = 0, n = first ? metrics_count_variants(&schema->metrics, first) : 0; i < n; i++) {
        const Metric *metric = first + i;
        const MetricValue *values = table_metric(slice->table, metric)->values;

        if (!values || !text_equal(slice->names->by_metric[metric - schema->metrics.items], series))
            continue;
        const Labels *variant =
            SINK_LABELS(section->sink, { "level", metric->level }, { "pmu", metric->pmu });
        for (size_t row = slice->first; row < slice->end; row++)
            write_point(section, slice, row, variant, values[row].value * metric->unit.base_scale);
    }
}

/* Whether this is where its family first comes up. */
static bool begins_family(const Section *section, const Slice *slice, const Metric *metric,
                          const char *series)
{
    if (!series || metric->hidden || series_find(slice->names, series) != metric)
        return false;
    for (const Slice *earlier = section->slices; earlier < slice; earlier++)
        if (series_find(earlier->names, series))
            return false;
    return true;
}

/* NULL if memory ran out. */
static const char *describe(Buffer *help, const Metric *metric)
{
    const char *description = metric->description ?: metric->name;

    if (!*metric->unit.text || metric->unit.base)
        return description;
    buffer_clear(help);
    buffer_add(help, description);
    buffer_add(help, " (unit: ");
    buffer_add(help, metric->unit.text);
    buffer_add(help, ")");
    return buffer_text(help);
}

static void write_gauges(const Section *section)
{
    CLEANUP(buffer_done) Buffer help = { 0 };

    FOR_EACH_SLICE(slice, section)
        for (size_t i = 0; i < slice->table->schema->metrics.n; i++) {
            const Metric *metric = &slice->table->schema->metrics.items[i];
            const char *series = slice->names->by_metric[i];

            if (!begins_family(section, slice, metric, series))
                continue;
            section->sink->family(section->sink, FAMILY_GAUGE, describe(&help, metric), "perfstat_%s_%s",
                                  section->scope, series);
            for (const Slice *having = slice; having < section->end; having++)
                write_values(section, having, series);
        }
}

static void write_crossings(const Section *section, const Slice *slice)
{
    Sink *sink = section->sink;

    sink->family(sink, FAMILY_GAUGE, "Whether the metric is over its MetricThreshold.",
                 "perfstat_threshold_%s_crossed", section->scope);
    FOR_EACH(metric, slice->table->schema->metrics) {
        const MetricValue *values = table_metric(slice->table, metric)->values;
        if (!values || !metric->threshold_formula)
            continue;

        const Labels *labels = SINK_LABELS(sink, { "metric", metric->name }, { "pmu", metric->pmu });
        for (size_t row = slice->first; row < slice->end; row++)
            if (values[row].crossing != CROSSING_UNKNOWN)
                write_point(section, slice, row, labels, values[row].crossing == CROSSING_OVER);
    }
}

static void write_bottlenecks(const Section *section, const Slice *slice)
{
    Sink *sink = section->sink;

    sink->family(sink, FAMILY_GAUGE, "The share of each top-down node on the path to the host's bottleneck.",
                 "perfstat_%s_bottleneck_ratio", section->scope);
    FOR_EACH(index, section->frame->bottlenecks) {
        const Metric *metric = &slice->table->schema->metrics.items[*index];
        const MetricValue *values = slice->table->metrics[*index].values;
        const Labels *labels = SINK_LABELS(sink, { "level", number_text(metric->node.level).text },
                                           { "node", metric->name }, { "pmu", metric->pmu });

        for (size_t row = slice->first; values && row < slice->end; row++)
            write_point(section, slice, row, labels, values[row].value * metric->unit.base_scale);
    }
}

/* One point for each row, or none where that gives NaN. */
static void write_each_row(const Section *section, const Labels *labels,
                           double (*value_of)(const TableRow *row))
{
    FOR_EACH_SLICE(slice, section)
        for (size_t row = slice->first; row < slice->end; row++)
            write_point(section, slice, row, labels, value_of(&slice->table->rows[row]));
}

static double cpu_seconds_of(const TableRow *row)
{
    return row->cpu_seconds;
}

static double coverage_of(const TableRow *row)
{
    return row->coverage;
}

static double partly_measured_of(const TableRow *row)
{
    return row->subject.partly_measured ? 1 : NAN;
}

static double threads_counted_of(const TableRow *row)
{
    return row->threads_counted;
}

static double threads_left_out_of(const TableRow *row)
{
    return row->threads_left_out;
}

static void write_workload_facts(const Section *section)
{
    Sink *sink = section->sink;

    if (section->frame->request.totals) {
        sink->family(sink, FAMILY_COUNTER, "Time spent on the measured CPUs.",
                     "perfstat_%s_cpu_seconds_total", section->scope);
        write_each_row(section, NULL, cpu_seconds_of);
    }
    sink->family(sink, FAMILY_GAUGE, "Lowest share of its time on a CPU for which an event was counted.",
                 "perfstat_%s_coverage_ratio", section->scope);
    write_each_row(section, NULL, coverage_of);
    sink->family(sink, FAMILY_GAUGE, "Present if it may also run on CPUs that are left out.",
                 "perfstat_%s_partly_measured", section->scope);
    write_each_row(section, NULL, partly_measured_of);

    if (section->slices->table->kind != SUBJECT_PROCESS)
        return;
    sink->family(sink, FAMILY_GAUGE, "Threads of a watched process, by whether they are counted one by one.",
                 "perfstatd_watched_threads");
    write_each_row(section, SINK_LABELS(sink, { "state", "counted" }), threads_counted_of);
    write_each_row(section, SINK_LABELS(sink, { "state", "left_out" }), threads_left_out_of);
}

static void write_section(Sink *sink, const Frame *frame, const Slice *slices, size_t n)
{
    const Subject *subject = &slices->table->rows[slices->first].subject;
    Section section = { sink, frame, subject_scope(subject), slices, slices + n };

    if (frame->request.totals)
        write_counters(&section);
    write_gauges(&section);
    if (subject->kind == SUBJECT_PLACE) {
        write_crossings(&section, slices);
        write_bottlenecks(&section, slices);
    } else {
        write_workload_facts(&section);
    }
}

/* The whole table. False if memory ran out. */
static bool make_slice(Slice *slice, Sink *sink, const Table *table, SeriesCache *cache, Arena *arena)
{
    *slice = (Slice){
        .table = table,
        .names = series_cache_get(cache, table->schema),
        .end = table->n_rows,
        .labels = arena_new(arena, const Labels *, table->n_rows),
    };
    if (!slice->names || !slice->labels) {
        sink->failed = true;
        return false;
    }
    for (size_t row = 0; row < table->n_rows; row++)
        slice->labels[row] = label_subject(sink, &table->rows[row].subject);
    return true;
}

static void write_host_info(Sink *sink, const Schema *schema)
{
    static struct utsname kernel;
    const CpuIdentity *cpu = &schema->identity;

    if (!*kernel.release)
        uname(&kernel);
    sink->family(sink, FAMILY_GAUGE, "What kind of host this is.", "perfstat_host_info");
    SINK_POINT(sink, 1, { "cpu_model", *cpu->model_name ? cpu->model_name : cpu->id }, { "cpu_id", cpu->id },
               { "catalog", schema->catalog_model ?: "none" }, { "kernel", kernel.release },
               { "smt", schema->smt_on ? "true" : "false" },
               { "hypervisor", cpu->virtualized ? "true" : "false" });
}

static void write_host(Sink *sink, const Frame *frame, Slice slice)
{
    const Table *table = slice.table;

    for (slice.first = 0; slice.first < table->n_rows; slice.first = slice.end) {
        Scope scope = table->rows[slice.first].subject.place.scope;

        slice.end = slice.first;
        while (slice.end < table->n_rows && table->rows[slice.end].subject.place.scope == scope)
            slice.end++;
        if (frame->request.scopes & SCOPE_BIT(scope))
            write_section(sink, frame, &slice, 1);
    }
    write_host_info(sink, table->schema);
}

void exposition_write(Sink *sink, const Frame *frame, SeriesCache *cache)
{
    CLEANUP(arena_done) Arena arena = { 0 };
    ARRAY(Slice) processes = { 0 };

    FOR_EACH(item, frame->tables) {
        const Table *table = *item;
        Slice slice;

        if (!make_slice(&slice, sink, table, cache, &arena))
            return;
        if (table->kind == SUBJECT_PLACE)
            write_host(sink, frame, slice);
        else if (table->kind == SUBJECT_CGROUP && table->n_rows > 0)
            write_section(sink, frame, &slice, 1);
        else if (table->kind == SUBJECT_PROCESS && table->n_rows > 0)
            sink->failed |= array_push(&arena, &processes, slice) < 0;

        if (table->kind != SUBJECT_PROCESS)
            exposition_write_availability(sink, table, slice.names);
    }
    if (processes.n > 0)
        write_section(sink, frame, processes.items, processes.n);
    exposition_write_columns(sink, frame, cache);
}
