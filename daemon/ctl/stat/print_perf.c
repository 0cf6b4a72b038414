/* Figures with the fields of perf stat -x and -j, in the order of perf 6.12. */
#include "daemon/ctl/output.h"
#include "daemon/ctl/stat/figures.h"

typedef struct Line {
    FILE *out;
    const char *separator; /* NULL for JSON */
    size_t n_fields;
    bool failed;
} Line;

typedef enum FieldKind { TEXT, NUMBER } FieldKind;

/* Whether a spreadsheet would run the text. Any process can choose its own name. */
static bool is_formula(const char *text)
{
    const char *first = text + strspn(text, " ");
    char *end;

    if (!*first || !strchr("=+-@", *first))
        return false;
    return !isfinite(strtod(first, &end)) || *end;
}

/* perf leaves a field as it is even if it has the separator, and then nobody can split the line. */
static void put_csv(Line *line, FieldKind kind, const char *text)
{
    const char *prefix = is_formula(text) ? "'" : "";
    bool needs_quotes = kind == TEXT && (strstr(text, line->separator) || strstr(prefix, line->separator) ||
                                         strchr(text, '"'));

    fprintf(line->out, "%s%s%s", line->n_fields > 0 ? line->separator : "", needs_quotes ? "\"" : "", prefix);
    for (; *text; text++)
        fprintf(line->out, *text == '"' ? "\"%c" : "%c", *text);
    fputs(needs_quotes ? "\"" : "", line->out);
}

static void put_json(Line *line, const char *key, FieldKind kind, const char *text)
{
    CLEANUP(freep)
    char *quoted = cJSON_PrintUnformatted(&(cJSON){ .type = cJSON_String, .valuestring = (char *)text });

    line->failed |= !quoted;
    fprintf(line->out, "%s\"%s\" : %s", line->n_fields > 0 ? ", " : "{", key,
            kind == TEXT && quoted ? quoted : text);
}

static PRINTF(4, 5) void put(Line *line, const char *key, FieldKind kind, const char *format, ...)
{
    CLEANUP(freep) char *text = NULL;
    va_list arguments;

    va_start(arguments, format);
    if (vasprintf(&text, format, arguments) < 0)
        text = NULL;
    va_end(arguments);
    line->failed |= !text;
    if (!text)
        return;
    text_disarm(text);
    if (line->separator)
        put_csv(line, kind, text);
    else
        put_json(line, key, kind, text);
    line->n_fields++;
}

static void put_empty(Line *line, size_t n)
{
    for (size_t i = 0; line->separator && i < n; i++)
        put(line, "", TEXT, "%s", "");
}

static void put_subject(Line *line, const Subject *subject, unsigned n_cpus)
{
    const Place *place = &subject->place;
    const char *key = scope_name(place->scope);

    if (subject->kind == SUBJECT_THREAD)
        put(line, "thread", TEXT, "%s-%d", subject->name, subject->tid);
    else if (place->scope == SCOPE_CPU)
        put(line, key, TEXT, line->separator ? "CPU%d" : "%d", place->id);
    else if (place->scope == SCOPE_CORE)
        put(line, key, TEXT, "S%d-D%d-C%d", place->socket, place->die, place->id);
    else if (place->scope == SCOPE_DIE)
        put(line, key, TEXT, "S%d-D%d", place->socket, place->id);
    else if (place->scope != SCOPE_SYSTEM)
        put(line, key, TEXT, place->scope == SCOPE_NODE ? "N%d" : "S%d", place->id);
    if (place->scope != SCOPE_SYSTEM && place->scope != SCOPE_CPU)
        put(line, "aggregate-number", NUMBER, "%u", n_cpus);
}

static double value_of(const Figure *figure)
{
    return figure->runs ? figure->runs->mean : figure->value;
}

static bool is_named(const Figure *figure, const char *name)
{
    const char *rest = figure->metric ? NULL : text_after(figure->name, name);

    return rest && (!*rest || *rest == ':');
}

/* Of another event of the same subject, and of the same core type if it has one; or NaN. */
static double value_beside(const Figures *figures, const Figure *figure, const char *name)
{
    const Figure *other = figure;

    while (other > figures->list.items && other[-1].subject == figure->subject)
        other--;
    for (const Figure *end = figures_next_subject(figures, other); other < end; other++)
        if (is_named(other, name) && (!other->has_namesake || text_equal(other->pmu, figure->pmu)))
            return value_of(other);
    return NAN;
}

typedef struct Remark {
    double value;
    int decimals;
    const char *unit;
} Remark;

/* The ratio or the rate that perf prints beside an event. */
static Remark remark_on(const Figures *figures, const Figure *figure)
{
    static const struct {
        const char *event, *divisor;
        double factor;
        const char *unit;
    } ratios[] = {
        { "instructions", "cycles", 1, "insn per cycle" },
        { "branch-misses", "branches", 100, "of all branches" },
        { "cache-misses", "cache-references", 100, "of all cache refs" },
        { "l1-dcache-load-misses", "l1-dcache-loads", 100, "of all L1-dcache accesses" },
        { "l1-icache-load-misses", "l1-icache-loads", 100, "of all L1-icache accesses" },
        { "llc-load-misses", "llc-loads", 100, "of all LL-cache accesses" },
        { "dtlb-load-misses", "dtlb-loads", 100, "of all dTLB cache accesses" },
        { "itlb-load-misses", "itlb-loads", 100, "of all iTLB cache accesses" },
    };
    static const char *const rates[] = { "/sec", "K/sec", "M/sec", "G/sec" };
    double value = value_of(figure);

    if (text_equal(figure->unit, "msec"))
        return (Remark){ value / 1e3 /
                             (figures->n_runs > 0 ? figures->of_times[TIME_ELAPSED].mean
                                                  : figures->times[TIME_ELAPSED]),
                         3, "CPUs utilized" };
    for (size_t i = 0; i < ELEMENTS(ratios); i++)
        if (is_named(figure, ratios[i].event))
            return (Remark){ ratios[i].factor * value / value_beside(figures, figure, ratios[i].divisor), 2,
                             ratios[i].unit };

    double rate =
        value * 1e3 /
        fmax(value_beside(figures, figure, "task-clock"), value_beside(figures, figure, "cpu-clock"));
    if (is_named(figure, "cycles"))
        return (Remark){ rate / 1e9, 3, "GHz" };
    size_t step = 0;
    for (; rate >= 1000 && step + 1 < ELEMENTS(rates); step++)
        rate /= 1000;
    return (Remark){ rate, 3, rates[step] };
}

static void put_event_name(Line *line, const Figure *figure)
{
    const char *name = figure->written, *modifiers = strchrnul(name, ':');
    bool adds_user = figure->subject->user_only && !*modifiers && !strchr(name, '/') && figure->pmu;

    if (figure->has_namesake && !strchr(name, '/'))
        put(line, "event", TEXT, "%s/%.*s/%s", figure->pmu, (int)(modifiers - name), name,
            adds_user ? "u" : modifiers + !!*modifiers);
    else
        put(line, "event", TEXT, "%s%s", name, adds_user ? ":u" : "");
}

static void put_event(Line *line, const Figures *figures, const Figure *figure)
{
    double value = value_of(figure);
    bool is_counted = !isnan(value) && (figure->running > 0 || figure->runs);
    bool is_whole = !*figure->unit || text_equal(figure->unit, "ns");

    if (is_counted)
        put(line, "counter-value", TEXT, "%.*f", !line->separator ? 6 : is_whole ? 0 : 2, value);
    else
        put(line, "counter-value", TEXT, "%s", figure->is_unsupported ? "<not supported>" : "<not counted>");
    put(line, "unit", TEXT, "%s", figure->unit);
    put_event_name(line, figure);
    if (figure->cgroup)
        put(line, "cgroup", TEXT, "%s", figure->cgroup);
    if (figures->n_runs > 1)
        put(line, "variance", NUMBER, "%.2f%s", value > 0 ? 100 * figure->runs->standard_error / value : 0,
            line->separator ? "%" : "");
    put(line, "event-runtime", NUMBER, "%.0f", figure->running);
    put(line, "pcnt-running", NUMBER, "%.2f", 100 * figure->coverage);

    Remark remark = remark_on(figures, figure);
    if (!is_counted || !isfinite(remark.value))
        remark = (Remark){ 0, 0, "" };
    if (*remark.unit || !line->separator) {
        put(line, "metric-value", TEXT, "%.*f", line->separator ? remark.decimals : 6, remark.value);
        put(line, "metric-unit", TEXT, "%s", remark.unit);
    } else {
        put_empty(line, 2);
    }
}

static void put_metric(Line *line, const Figures *figures, const Figure *figure)
{
    double value = value_of(figure);

    put_empty(line, 3);
    if (figure->cgroup)
        put(line, "cgroup", TEXT, "%s", figure->cgroup);
    put_empty(line, 2 + (figures->n_runs > 1));
    if (isnan(value))
        put(line, "metric-value", TEXT, "%s", line->separator ? "" : "nan");
    else
        put(line, "metric-value", TEXT, "%.*f", line->separator && fabs(value) >= 1 ? 2 : 6, value);
    put(line, "metric-unit", TEXT, "%s%s%s%s%s", figure->unit, *figure->unit ? "  " : "", figure->name,
        figure->pmu ? " on " : "", figure->pmu ?: "");
}

/* For CPUs and threads perf goes event by event, and otherwise place by place. */
static int compare_order(const void *a, const void *b)
{
    const Figure *first = *(const Figure *const *)a, *second = *(const Figure *const *)b;
    bool first_by_event = first->subject->kind == SUBJECT_THREAD || first->subject->place.scope == SCOPE_CPU;
    bool second_by_event =
        second->subject->kind == SUBJECT_THREAD || second->subject->place.scope == SCOPE_CPU;

    if (first_by_event && second_by_event && first->position != second->position)
        return first->position < second->position ? -1 : 1;
    return (first > second) - (first < second);
}

int figures_print_as_perf(const Figures *figures, const Request *request, FILE *out)
{
    CLEANUP(freep) const Figure **order = calloc(figures->list.n + 1, sizeof(const Figure *));
    unsigned n_cpus = 0;

    if (!order)
        return -ENOMEM;
    for (size_t i = 0; i < figures->list.n; i++)
        order[i] = &figures->list.items[i];
    qsort(order, figures->list.n, sizeof(const Figure *), compare_order);

    for (size_t i = 0; i < figures->list.n; i++) {
        Line line = { out, request->separator, 0, false };

        if (figures->is_interval)
            put(&line, "interval", NUMBER, "%.9f", figures->time);
        else if (request->interval > 0 && line.separator)
            put(&line, "", TEXT, "summary");
        n_cpus = order[i]->n_cpus ?: n_cpus;
        put_subject(&line, order[i]->subject, n_cpus);
        (order[i]->metric ? put_metric : put_event)(&line, figures, order[i]);
        fputs(line.separator ? "\n" : "}\n", out);
        if (line.failed)
            return -ENOMEM;
    }
    return 0;
}
