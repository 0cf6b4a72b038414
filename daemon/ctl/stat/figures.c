#include "daemon/ctl/stat/figures.h"

const char *const time_events[N_TIMES] = { "duration_time", "user_time", "system_time" };

static Figure read_event(const Table *table, size_t row, size_t index)
{
    const PlannedEvent *event = &table->schema->events.items[index];
    const Estimate *estimates = table->events[index].estimates;
    Scaling scaling = event->scaling;

    if (text_after(event->name, "task-clock") || text_after(event->name, "cpu-clock"))
        scaling = (Scaling){ 1e-6, "msec" };
    Figure figure = {
        .position = index,
        .name = event->name,
        .written = event->written ?: event->name,
        .pmu = event->pmu,
        .unit = scaling.unit ?: "",
        .is_unsupported = !estimates,
        .value = NAN,
        .coverage = 1,
    };
    FOR_EACH(other, table->schema->events)
        figure.has_namesake |= other != event && text_equal(other->name, event->name);
    if (!estimates || estimates[row].n_sites == 0)
        return figure;

    const Estimate *estimate = &estimates[row];
    figure.count = round(estimate->count);
    figure.value = figure.count * scaling.factor;
    figure.duration = estimate_duration(estimate, &table->rows[row]);
    figure.running = estimate->running;
    figure.flaw = estimate->flaw;
    figure.n_cpus = MAX(estimate->n_sites / event->n_instances, 1U);
    if (estimate->enabled > 0) /* a task that did not run has missed nothing */
        figure.coverage = estimate_coverage(estimate);
    return figure;
}

static Figure read_metric(const Table *table, size_t row, const Metric *metric)
{
    const MetricValue *value = &table_metric(table, metric)->values[row];

    return (Figure){
        .metric = metric,
        .position = table->schema->events.n + (size_t)(metric - table->schema->metrics.items),
        .name = metric->name,
        .pmu = metric->pmu,
        .unit = metric->unit.text,
        .has_namesake = metric->pmu != NULL,
        .value = value->value * metric->unit.scale + 0.0,
        .coverage = value->coverage,
        .duration = value->duration,
        .crossing = value->crossing,
        .flaw = value->flaw,
    };
}

static Figure read_time(const Figures *figures, TimeKind kind)
{
    double count = round(figures->times[kind] * SECOND);

    return (Figure){ .position = NO_INDEX - N_TIMES + kind,
                     .name = time_events[kind],
                     .written = time_events[kind],
                     .unit = "ns",
                     .value = count,
                     .count = count,
                     .coverage = 1,
                     .duration = figures->times[TIME_ELAPSED] * SECOND,
                     .running = fmax(count, 1),
                     .n_cpus = 1 };
}

/* Sets the cgroup's name as it was typed. False if -G has paired the event with other cgroups only. */
static bool match_cgroup(Figure *figure, const Request *request)
{
    for (size_t i = 0; i < request->targets.cgroups.n; i++)
        if (text_equal(request->targets.cgroups.items[i], figure->subject->name) &&
            (request->cgroup_events.n == 0 || figure->metric || request->settings->metrics.n > 0 ||
             strpbrk(request->cgroup_events.items[i], "{*") ||
             strcasestr(request->cgroup_events.items[i], figure->written))) {
            figure->cgroup = request->typed_cgroups.items[i];
            return true;
        }
    return request->targets.cgroups.n == 0;
}

static int add(Figures *figures, const Request *request, const Subject *subject, Figure figure)
{
    figure.subject = subject;
    figures->is_implausible |= figure.flaw == FLAW_TOO_LITTLE;
    return match_cgroup(&figure, request) ? array_push(&figures->arena, &figures->list, figure) : 0;
}

/*
 * No command runs on 0 cycles or instructions. The meter cannot always tell that, since in one interval a CPU
 * may be idle, or a task in the kernel. With two core types, a command may well keep off one of them.
 */
static void refute_dead_count(Figure *figure)
{
    if (figure->count != 0 || figure->running == 0 || figure->has_namesake)
        return;
    if (strchr(figure->name, ':') && !text_ends_with(figure->name, ":u"))
        return;

    if (flaw_of_event(figure->name) != FLAW_TOO_LITTLE)
        return;
    figure->count = figure->value = NAN;
    figure->flaw = FLAW_TOO_LITTLE;
}

/* Whether the subject's counts include all that a command has done. */
static bool has_whole_command(const Figures *figures, const Request *request, const Layout *layout,
                              const Subject *subject)
{
    bool has_command_ended = !isnan(figures->times[TIME_USER]);

    if (!has_command_ended || request->delay > 0)
        return false;
    if (subject->place.scope != SCOPE_SYSTEM || !cpu_set_equal(&layout->selected, &layout->online))
        return false;
    return subject->kind == SUBJECT_PLACE || (subject->kind == SUBJECT_PROCESS && request->counts_command);
}

static int add_subject(Figures *figures, const Request *request, const Table *table, size_t row)
{
    const Subject *subject = &table->rows[row].subject;
    int r = 0;

    for (size_t i = 0; r == 0 && i < table->schema->events.n; i++) {
        Figure figure = read_event(table, row, i);

        if (has_whole_command(figures, request, &table->schema->layout, subject))
            refute_dead_count(&figure);
        if (figure.n_cpus > 0 || (figure.is_unsupported && table->schema->events.items[i].written))
            r = add(figures, request, subject, figure);
    }
    for (TimeKind kind = 0; r == 0 && kind < N_TIMES; kind++)
        if (strings_have(&request->times, time_events[kind]) &&
            (kind == TIME_ELAPSED || (subject->kind == SUBJECT_PROCESS && row == 0)))
            r = add(figures, request, subject, read_time(figures, kind));
    FOR_EACH(metric, table->schema->metrics)
        if (r == 0 && !metric->hidden && table_applies(table, metric, row))
            r = add(figures, request, subject, read_metric(table, row, metric));
    return r;
}

/* People need not see the threads that slept, and one that was found just now has nothing to show. */
static bool is_shown(const Request *request, const TableRow *row)
{
    if (row->subject.kind == SUBJECT_THREAD)
        return row->duration > 0 && (row->cpu_time > 0 || request->format != FORMAT_PEOPLE);
    if (request->targets.per_thread && format_is_perfs(request->format))
        return false;
    return request->scopes & SCOPE_BIT(row->subject.place.scope);
}

int figures_list(Figures *figures, const Request *request)
{
    int r = 0;

    FOR_EACH(table, figures->frame->tables)
        for (size_t row = 0; r == 0 && row < (*table)->n_rows; row++)
            if (is_shown(request, &(*table)->rows[row]))
                r = add_subject(figures, request, *table, row);
    return r;
}

void figures_done(Figures *figures)
{
    frame_unref(figures->frame);
    arena_done(&figures->arena);
    *figures = (Figures){ 0 };
}
