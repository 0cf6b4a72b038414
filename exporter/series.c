#include "exporter/series.h"

#include <ctype.h>
#include <stdio.h>

#include "core/base/text.h"

/* Top-down levels 1 to 6 at every scope of 1,024 CPUs take about 700,000. */
enum { SERIES_LIMIT = 20000000 };

static void add_suffix(Buffer *name, const char *suffix)
{
    buffer_printf(name, "%s%s", text_ends_with(buffer_text(name) ?: "", "_") ? "" : "_", suffix);
}

static bool has_suffix(Buffer *name, const char *suffix)
{
    size_t length = strlen(suffix);

    return buffer_text(name) && text_ends_with(name->data, suffix) &&
           (name->length == length || name->data[name->length - length - 1] == '_');
}

/* `number` tells apart names that would be equal; it is 1 for the first of them. */
static const char *spell(Buffer *name, const Metric *metric, const Schema *schema, unsigned number)
{
    static const char *const reserved[] = { "total", "count", "sum", "bucket" };
    static const char families_for_tasks[] =
        "events events_created observed_seconds observed_seconds_created "
        "cpu_seconds cpu_seconds_created coverage_ratio partly_measured metric_available event_available "
        "metric_info metric_literal";

    buffer_clear(name);
    for (const char *c = metric->name; *c; c++)
        if (isalnum((unsigned char)*c))
            buffer_printf(name, "%c", tolower((unsigned char)*c));
        else
            add_suffix(name, "");
    if (number > 1) {
        add_suffix(name, "");
        buffer_printf(name, "%u", number);
    }

    if (metric->unit.base && !has_suffix(name, metric->unit.base))
        add_suffix(name, metric->unit.base);
    for (size_t i = 0; i < ELEMENTS(reserved); i++)
        if (has_suffix(name, reserved[i]))
            add_suffix(name, "value");
    if (schema->drills_down && text_equal(buffer_text(name), "bottleneck_ratio"))
        add_suffix(name, "value");
    if (schema->for_tasks && text_list_has(families_for_tasks, ' ', buffer_text(name) ?: ""))
        add_suffix(name, "value");
    return buffer_text(name);
}

static int name_metric(SeriesNames *names, const Schema *schema, const Metric *metric, const char **out,
                       Error *error)
{
    CLEANUP(buffer_done) Buffer name = { 0 };

    for (unsigned number = 1; spell(&name, metric, schema, number); number++) {
        const Metric *owner = series_find(names, name.data);

        if (!owner || text_equal_nocase(owner->name, metric->name)) {
            *out = arena_strdup(&names->arena, name.data);
            if (!*out)
                return -ENOMEM;
            if (owner && owner < metric)
                return 0;
            return map_put(&names->arena, &names->first_metrics, *out, (void *)metric);
        }
        if (metric->origin != ORIGIN_CATALOG)
            return error_set(
                error, -EINVAL,
                "%s: metrics '%s' and '%s' would both be the series perfstat_SCOPE_%s; rename one",
                metric->where ?: owner->where, owner->name, metric->name, name.data);
    }
    return -ENOMEM;
}

static int describe_metric(SeriesNames *names, const Schema *schema, size_t index, Error *error)
{
    const Metric *metric = &schema->metrics.items[index];

    int r = name_metric(names, schema, metric, &names->by_metric[index], error);
    if (r < 0)
        return r;
    if (metric->availability.reason != REASON_OK || !metric->applies) /* a survey compiles nothing */
        return 0;
    return fleet_formula(&names->formulas[index], schema, metric, names->by_metric[index]);
}

int series_names_build(SeriesNames *names, const Schema *schema, Error *error)
{
    names->by_metric = arena_new(&names->arena, const char *, schema->metrics.n);
    names->formulas = arena_new(&names->arena, FleetFormula, schema->metrics.n);
    if (!names->by_metric || !names->formulas)
        return -ENOMEM;

    for (Origin origin = 0; origin < N_ORIGINS; origin++)
        for (size_t i = 0; i < schema->metrics.n; i++) {
            if (schema->metrics.items[i].origin != origin || !schema->metrics.items[i].formula)
                continue;
            int r = describe_metric(names, schema, i, error);
            if (r < 0)
                return r;
        }
    return 0;
}

void series_names_done(SeriesNames *names)
{
    arena_done(&names->arena);
    *names = (SeriesNames){ 0 };
}

typedef struct CachedSeries {
    struct CachedSeries *next;
    const Schema *schema;
    SeriesNames names;
    bool used;
} CachedSeries;

static void cached_series_free(CachedSeries *cached)
{
    series_names_done(&cached->names);
    schema_unref(cached->schema);
    free(cached);
}

const SeriesNames *series_cache_get(SeriesCache *cache, const Schema *schema)
{
    CachedSeries *cached = cache->first;

    while (cached && cached->schema != schema)
        cached = cached->next;
    if (!cached) {
        cached = calloc(1, sizeof(*cached));
        if (!cached)
            return NULL;
        cached->schema = schema_ref(schema);
        if (series_names_build(&cached->names, schema, &(Error){ "" }) < 0) {
            cached_series_free(cached);
            return NULL;
        }
        cached->next = cache->first;
        cache->first = cached;
    }
    cached->used = true;
    return &cached->names;
}

void series_cache_sweep(SeriesCache *cache)
{
    for (CachedSeries **link = &cache->first, *cached; (cached = *link);) {
        if (cached->used) {
            cached->used = false;
            link = &cached->next;
        } else {
            *link = cached->next;
            cached_series_free(cached);
        }
    }
}

void series_cache_clear(SeriesCache *cache)
{
    while (cache->first)
        series_cache_sweep(cache);
}

static size_t count_event_places(const Plan *plan, const PlannedEvent *event, ScopeMask scopes)
{
    const Bank *bank = &plan->banks.items[plan->counters.items[event->counter].bank];
    size_t n = 0;

    FOR_EACH_SCOPE(scope, scopes & bank->scopes) {
        CpuSet firsts = { 0 };
        FOR_EACH(site, bank->sites)
            cpu_set_add(&firsts,
                        plan->layout.places.items[plan->layout.place_of[site->cpu][scope]].first_cpu);
        n += cpu_set_count(&firsts);
    }
    return n;
}

static size_t count_metric_series(const Plan *plan, const Metric *metric, ScopeMask scopes)
{
    size_t n = 0;

    for (size_t place = 0; place < plan->layout.places.n; place++)
        n += metric->applies[place] && (scopes & SCOPE_BIT(plan->layout.places.items[place].scope));
    n *= metric->threshold_formula ? 2 : 1;
    if (fleet_obstacle(metric))
        return n;
    for (size_t i = 0; i < metric->recipe.program.n_operands; i++)
        n += metric->recipe.operands[i].kind == OPERAND_CENSUS;
    return n + 1;
}

size_t series_count(const Plan *plan, ScopeMask scopes)
{
    size_t n = 1; /* the host's */

    FOR_EACH(event, plan->events)
        n += event->availability.reason == REASON_OK ? 2 + 2 * count_event_places(plan, event, scopes) : 1;

    FOR_EACH_METRIC_NAME(first, plan) {
        bool available = false;
        for (const Metric *metric = first; metric < first + metrics_count_variants(&plan->metrics, first);
             metric++) {
            if (metric->availability.reason != REASON_OK)
                continue;
            available = true;
            n += count_metric_series(plan, metric, scopes);
        }
        n += 1 + available;
    }
    return n;
}

size_t series_count_per_workload(const Plan *plan)
{
    size_t n = 2; /* its CPU time and its coverage */

    FOR_EACH(event, plan->events)
        n += event->availability.reason == REASON_OK ? 2 : 0;
    FOR_EACH(metric, plan->metrics)
        n += metric->availability.reason == REASON_OK;
    return n;
}

static int check_limit(const Plan *plan, ScopeMask scopes, size_t n_cgroups, Error *error)
{
    size_t host = series_count(plan, scopes),
           each = plan->cgroups ? series_count_per_workload(plan->cgroups) : 0;

    if (host + n_cgroups * each <= SERIES_LIMIT)
        return 0;
    error_format(error, "the settings need more than %d series: %zu for the host", SERIES_LIMIT, host);
    if (each > 0)
        error_append(error, ", and %zu for each of up to %zu cgroups", each, n_cgroups);
    error_append(error, "; choose fewer metrics or scopes%s", each > 0 ? ", or lower cgroups.limit" : "");
    return -EINVAL;
}

int series_check_names(const Plan *plan, Error *error)
{
    CLEANUP(series_names_done) SeriesNames names = { 0 };

    int r = series_names_build(&names, plan->schema, error);
    return r >= 0 && plan->cgroups ? series_check_names(plan->cgroups, error) : r;
}

int series_check(const Plan *plan, ScopeMask scopes, size_t n_cgroups, Error *error)
{
    int r = plan->for_tasks ? 0 : check_limit(plan, scopes, n_cgroups, error);

    return r < 0 ? r : series_check_names(plan, error);
}
