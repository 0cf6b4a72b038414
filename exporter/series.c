#include "exporter/series.h"

#include <ctype.h>

#include "core/base/text.h"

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
static const char *spell(Buffer *name, const Metric *metric, unsigned number)
{
    static const char *const reserved[] = { "total", "count", "sum", "bucket" };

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
    return buffer_text(name);
}

static int name_metric(SeriesNames *names, Map *owners, const Metric *metric, const char **out, Error *error)
{
    CLEANUP(buffer_done) Buffer name = { 0 };

    for (unsigned number = 1; spell(&name, metric, number); number++) {
        const Metric *owner = map_get(owners, name.data);

        if (!owner || text_equal_nocase(owner->name, metric->name)) {
            *out = arena_strdup(&names->arena, name.data);
            return *out ? map_put(&names->arena, owners, *out, (void *)metric) : -ENOMEM;
        }
        if (metric->origin != ORIGIN_CATALOG)
            return error_set(
                error, -EINVAL,
                "%s: metrics '%s' and '%s' would both be the series perfstat_SCOPE_%s; rename one",
                metric->where ?: owner->where, owner->name, metric->name, name.data);
    }
    return -ENOMEM;
}

int series_names_build(SeriesNames *names, const Plan *plan, Error *error)
{
    Map owners = { 0 };

    names->by_metric = arena_new(&names->arena, const char *, plan->metrics.n);
    names->formulas = arena_new(&names->arena, FleetFormula, plan->metrics.n);
    if (!names->by_metric || !names->formulas)
        return -ENOMEM;
    names->fit_openmetrics = true;

    for (Origin origin = 0; origin < N_ORIGINS; origin++)
        for (size_t i = 0; i < plan->metrics.n; i++) {
            const Metric *metric = &plan->metrics.items[i];
            if (metric->origin != origin || !metric->formula)
                continue;
            int r = name_metric(names, &owners, metric, &names->by_metric[i], error);
            if (r < 0)
                return r;
            if (metric->availability.reason == REASON_OK && metric->applies) /* a survey compiles nothing */
                names->formulas[i] = fleet_formula(plan, metric, names->by_metric[i]);
            if (text_list_has("events events_created observed_seconds observed_seconds_created", ' ',
                              names->by_metric[i]))
                names->fit_openmetrics = false;
        }
    return 0;
}

void series_names_done(SeriesNames *names)
{
    arena_done(&names->arena);
    names->by_metric = NULL;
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
    if (fleet_formula(plan, metric, "").obstacle)
        return n;
    for (size_t i = 0; i < metric->recipe.program.n_slots; i++)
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
        for (const Metric *metric = first; metric < first + plan_count_variants(plan, first); metric++) {
            if (metric->availability.reason != REASON_OK)
                continue;
            available = true;
            n += count_metric_series(plan, metric, scopes);
        }
        n += 1 + available;
    }
    return n;
}
