#include <fnmatch.h>

#include "core/base/text.h"
#include "core/catalog/topdown.h"
#include "core/plan/planner.h"

static int add_metric(Planner *planner, Metric metric, MetricDraft draft)
{
    Arena *arena = &planner->plan->arena;
    const Definition *definition = draft.bound ? draft.bound->definition : NULL;
    const char *scale_unit = NULL;

    if (planner->selection->metrics.n >= METRIC_LIMIT && !planner->selection->request->survey)
        return error_set(planner->error, -EINVAL, "the settings need more than %d metrics", METRIC_LIMIT);
    if (draft.bound && !draft.bound->is_planned) {
        draft.bound->is_planned = true;
        draft.bound->metric = planner->selection->metrics.n;
    }
    if (definition && !metric.hidden) {
        metric.description = definition->description;
        metric.groups = definition->groups;
        metric.origin = definition->origin;
        metric.where = definition->where;
        metric.level = definition->level;
        metric.is_level_1 =
            definition->origin != ORIGIN_USER && topdown_share_of(definition->name) != NO_INDEX;
        metric.formula = draft.bound->formula;
        scale_unit = definition->scale_unit;
    }
    const char **texts[] = {
        &metric.name,  &metric.description, &metric.groups, &metric.pmu,
        &metric.where, &metric.formula,     &scale_unit,    &metric.availability.detail,
        &metric.level,
    };
    for (size_t i = 0; i < ELEMENTS(texts); i++)
        if (arena_adopt(arena, texts[i]) < 0)
            return -ENOMEM;
    unit_parse(&metric.unit, scale_unit);

    draft.is_deferred = planner->defers;
    int r = array_push(arena, &planner->selection->plan->metrics, metric);
    return r < 0 ? r : array_push(&planner->scratch, &planner->selection->metrics, draft);
}

static bool must_not_group(Planner *planner, const Bound *bound, const Bank *bank)
{
    switch (bound->definition ? bound->definition->constraint : CONSTRAINT_NONE) {
    case CONSTRAINT_ALWAYS:
        return true;
    case CONSTRAINT_SMT:
        return planner->host->topology.smt_on;
    case CONSTRAINT_THRESHOLD_AND_NMI:
    case CONSTRAINT_NMI: {
        Capacity capacity = prober_capacity(planner->prober, &bank->probe_site);
        bool watchdog = planner->host->nmi_watchdog || capacity.cycles_held || capacity.held > 0;
        return watchdog &&
               (bound->definition->constraint == CONSTRAINT_NMI || planner->selection->request->thresholds);
    }
    default:
        return false;
    }
}

/* Counts the metric's events, and asks for those of each bank to be in one group. */
int planner_require_events(Planner *planner, const Bound *bound, size_t stage)
{
    const Plan *plan = planner->plan;
    bool is_essential =
        bound->definition && text_list_has("ipc effective_frequency", ' ', bound->definition->name);
    Indices all = { 0 };

    FOR_EACH(leaf, bound->leaves) {
        Meaning *meaning = (*leaf)->meaning;
        meaning->counters.n = 0;
        FOR_EACH(event, meaning->events) {
            size_t counter;
            int r = planner_count(planner, event, &counter);
            if (r < 0)
                return r;
            if (array_push(&planner->scratch, &meaning->counters, counter) < 0 ||
                indices_add(&planner->scratch, &all, counter) < 0)
                return -ENOMEM;
        }
    }

    for (size_t bank = 0; bank < plan->banks.n; bank++) {
        GroupRequest wanted = { .kind = GROUP_TOGETHER, .stage = stage, .is_essential = is_essential };
        FOR_EACH(counter, all)
            if (plan->counters.items[*counter].bank == bank &&
                array_push(&planner->scratch, &wanted.counters, *counter) < 0)
                return -ENOMEM;
        if (wanted.counters.n == 0)
            continue;
        if (plan->banks.items[bank].kind != PMU_FREE &&
            must_not_group(planner, bound, &plan->banks.items[bank]))
            wanted.kind = GROUP_APART;
        if (array_push(&planner->scratch, &planner->group_requests, wanted) < 0)
            return -ENOMEM;
    }
    return 0;
}

static bool is_for_one_type(const Planner *planner, const Context *context)
{
    return context != planner->selection->contexts.items;
}

static int add_variant(Planner *planner, Metric metric, Context *context, Bound *bound)
{
    CpuSet cpus = *bound->cpus;

    if (is_for_one_type(planner, context)) {
        metric.pmu = context->core_type->name;
        if (bound->uses_cpus || bound->leaves.n == 0)
            cpu_set_intersect(&cpus, &context->core_type->cpus);
    }
    metric.availability = bound->availability;

    /* Only the user's formulas are ever misspelt. In the others, the host just lacks the event. */
    Origin origin = bound->definition ? bound->definition->origin : ORIGIN_USER;
    if (origin != ORIGIN_USER && metric.availability.reason == REASON_UNKNOWN)
        metric.availability.reason = REASON_UNSUPPORTED;
    if (origin == ORIGIN_BUILT_IN && bound->availability.reason == REASON_UNKNOWN &&
        !bound->definition->follows)
        metric.availability.detail = NO_EVENTS_KNOWN;
    if (metric.availability.reason == REASON_OK && cpu_set_count(&cpus) == 0)
        metric.availability = (Availability){ REASON_UNSUPPORTED, "no measured CPU has all of its events" };

    int r = metric.availability.reason == REASON_OK ? planner_find_view(planner, &cpus, &metric.view) : 0;
    if (r == 0 && metric.availability.reason == REASON_OK && !planner->selection->request->survey &&
        !planner->defers && (!metric.hidden || planner->selection->request->thresholds))
        r = planner_require_events(planner, bound, BASE_STAGE);
    return r < 0 ? r : add_metric(planner, metric, (MetricDraft){ .bound = bound, .context = context });
}

static int bind_and_judge(Planner *planner, Context *context, const LibraryEntry *entry, unsigned instance,
                          Bound **out)
{
    int r = bind_metric(planner, context, entry, instance, out);
    return r < 0 || !*out ? r : bound_judge(planner, context, *out);
}

static bool has_measured_cpus(const Planner *planner, const Context *context)
{
    CpuSet cpus = context->core_type->cpus;

    cpu_set_intersect(&cpus, &planner->plan->layout.selected);
    return cpu_set_count(&cpus) > 0;
}

/*
 * On a hybrid CPU a metric is evaluated for each core type if it is defined for one, or uses core events.
 * The exception is a catalog metric of no core type, which perf sums over all of them. Returns how many
 * variants there were.
 */
static int add_per_core_type(Planner *planner, const LibraryEntry *entry, const char *name, unsigned instance)
{
    Bound **bounds = arena_new(&planner->scratch, Bound *, planner->selection->contexts.n);
    bool typed = false, any_works = false;
    int added = 0;

    if (!bounds)
        return -ENOMEM;
    for (size_t i = 1; i < planner->selection->contexts.n; i++) {
        Context *context = &planner->selection->contexts.items[i];
        int r = has_measured_cpus(planner, context)
                    ? bind_and_judge(planner, context, entry, instance, &bounds[i])
                    : 0;
        if (r < 0)
            return r;
        if (!bounds[i])
            continue;

        const Definition *definition = bounds[i]->definition;
        CpuSet cpus = *bounds[i]->cpus;
        cpu_set_intersect(&cpus, &context->core_type->cpus);
        bool has_type = !definition_is_for(definition, planner->selection->contexts.items);
        typed |= has_type || (definition->origin != ORIGIN_CATALOG && bounds[i]->uses_core);
        if (cpu_set_count(&cpus) == 0 && !has_type)
            bounds[i] = NULL; /* its formula names the other type's PMU */
        else
            any_works |= bounds[i]->availability.reason == REASON_OK;
    }

    for (size_t i = 1; i < planner->selection->contexts.n && typed; i++) {
        /* A user's formula over one type's own events is not expected to work on the other. */
        if (!bounds[i] || (any_works && bounds[i]->availability.reason != REASON_OK &&
                           bounds[i]->definition->origin == ORIGIN_USER && !bounds[i]->definition->pmu))
            continue;
        int r =
            add_variant(planner, (Metric){ .name = name }, &planner->selection->contexts.items[i], bounds[i]);
        if (r < 0)
            return r;
        added++;
    }
    return added;
}

static Availability lack_of_core_pmu(Planner *planner)
{
    Error why;

    host_explain_missing_pmu(planner->host, &why);
    return (Availability){ REASON_NO_PMU, arena_strdup(&planner->scratch, why.message) };
}

/* For a metric whose definitions are all for other CPUs or core types. The detail is NULL without memory. */
static Availability why_no_definition(Planner *planner, const Definition *first)
{
    if (first->origin == ORIGIN_BUILT_IN && planner->host->core_pmus.n == 0)
        return lack_of_core_pmu(planner);
    if (first->origin == ORIGIN_BUILT_IN || !first->pmu)
        return (Availability){ REASON_UNSUPPORTED, NO_EVENTS_KNOWN };
    if (host_find_pmu(planner->host, first->pmu))
        return (Availability){ REASON_LIMIT, arena_printf(&planner->scratch,
                                                          "the CPUs of PMU %s are left out", first->pmu) };
    return (Availability){ REASON_NO_PMU,
                           arena_printf(&planner->scratch, "this host has no PMU %s", first->pmu) };
}

static int add_instance(Planner *planner, const LibraryEntry *entry, const char *name, unsigned instance)
{
    Context *whole = planner->selection->contexts.items;
    Bound *bound;

    int r = add_per_core_type(planner, entry, name, instance);
    if (r != 0)
        return MIN(r, 0);
    r = bind_and_judge(planner, whole, entry, instance, &bound);
    if (r < 0 || bound)
        return r < 0 ? r : add_variant(planner, (Metric){ .name = name }, whole, bound);

    const Definition *definition = entry->definition;
    Availability availability = why_no_definition(planner, definition);
    bound = arena_copy(&planner->scratch,
                       &(Bound){ definition, .formula = definition->formula ?: definition->follows }, 1,
                       sizeof(Bound));
    if (!availability.detail || !bound)
        return -ENOMEM;
    return add_metric(planner, (Metric){ .name = name, .availability = availability },
                      (MetricDraft){ .bound = bound, .context = whole });
}

/* POWER's hypervisor counts per chip and per core, and says how many of each there are. */
static unsigned count_repetitions(const Planner *planner, Repetition repetition)
{
    const char *file = repetition == REPEAT_PER_CHIP ? "sockets" : "coresperchip";
    unsigned packages = MAX(planner->system.packages, 1);
    unsigned seen = repetition == REPEAT_PER_CHIP ? packages : planner->system.cores / packages;

    int64_t n = sysfs_read_number(planner->host->sysfs, seen, PMU_DIRECTORY "/hv_24x7/interface/%s", file);
    return (unsigned)MAX(MIN(n, CPU_LIMIT), 1);
}

int planner_add_metric(Planner *planner, const char *name)
{
    const LibraryEntry *entry = library_find(&planner->library, name, ORIGIN_USER);
    const Definition *definition = entry->definition;

    if (definition->repetition == REPEAT_NEVER)
        return add_instance(planner, entry, definition->name, 0);

    for (unsigned i = 0, n = count_repetitions(planner, definition->repetition); i < n; i++) {
        const char *numbered = arena_printf(&planner->scratch, "%s_%s%u", definition->name,
                                            definition->repetition == REPEAT_PER_CHIP ? "chip" : "core", i);
        int r = numbered ? add_instance(planner, entry, numbered, i) : -ENOMEM;
        if (r < 0)
            return r;
    }
    return 0;
}

static bool is_counted(Planner *planner, const Bound *bound)
{
    FOR_EACH(leaf, bound->leaves) {
        Meaning *meaning = (*leaf)->meaning;
        Indices counters = { 0 };

        FOR_EACH(event, meaning->events) {
            size_t bank, counter = planner_find_bank(planner, event, &bank) < 0
                                       ? NO_INDEX
                                       : planner_find_counter(planner, bank, event);
            if (counter == NO_INDEX || array_push(&planner->scratch, &counters, counter) < 0)
                return false;
        }
        meaning->counters = counters;
    }
    return true;
}

/* What a threshold compares is evaluated as a metric of its own, hidden unless it was asked for anyway. */
static int add_threshold(Planner *planner, size_t index)
{
    MetricDraft draft = planner->selection->metrics.items[index];
    Exprs leaves;

    int r = bind_threshold(planner, draft.context, draft.bound, &draft.threshold);
    if (r < 0 || !draft.threshold)
        return r;
    planner->selection->metrics.items[index].threshold = draft.threshold;
    r = expr_list_leaves(draft.threshold, &planner->scratch, &leaves);

    for (size_t i = 0; r == 0 && i < leaves.n; i++) {
        Bound *needed = leaves.items[i]->meaning;

        if (needed->is_planned) {
            /* With `thresholds`, what a threshold compares is always measured. */
            planner->selection->metrics.items[needed->metric].is_compared =
                planner->selection->request->thresholds;
            continue;
        }
        r = bound_judge(planner, draft.context, needed);
        if (r == 0 && draft.bound->is_users && needed->availability.reason == REASON_UNKNOWN) {
            const char **fault = &planner->selection->plan->metrics.items[index].threshold_fault;

            *fault = needed->availability.detail;
            r = arena_adopt(&planner->plan->arena, fault);
        }
        if (r == 0 && needed->availability.reason == REASON_OK &&
            (planner->selection->request->thresholds || is_counted(planner, needed)))
            r = add_variant(planner, (Metric){ .name = leaves.items[i]->name, .hidden = true }, draft.context,
                            needed);
    }
    return r;
}

/* Whether it is a name of perf's top-down tree that other hosts of a fleet may have, and so is no typo. */
static bool is_topdown_elsewhere(const Planner *planner, const char *name)
{
    static const char *const levels[] = { "TopdownL[1-6]", "Topdown_L[12]", "PipelineL[12]", "TmaL[1-6]" };
    bool has_intels_names = library_find(&planner->library, "tma_retiring", ORIGIN_CATALOG);

    for (size_t i = 0; i < ELEMENTS(levels); i++)
        if (fnmatch(levels[i], name, FNM_CASEFOLD) == 0)
            return true;
    return !has_intels_names && fnmatch("tma_*", name, FNM_CASEFOLD) == 0;
}

static bool is_defined_elsewhere(const Planner *planner, const char *name)
{
    FOR_EACH(definition, planner->selection->request->defined)
        if (definition->cpu_id &&
            (text_equal_nocase(definition->name, name) || text_list_has(definition->groups, ';', name)))
            return true;
    return false;
}

static int add_unknown(Planner *planner, const char *name, Error *why)
{
    Metric metric = { .name = name, .availability = { REASON_UNKNOWN, why->message } };

    if (is_defined_elsewhere(planner, name)) {
        metric.availability =
            (Availability){ REASON_UNSUPPORTED, "by its CpuId, it is defined only for other CPUs" };
    } else if (!is_topdown_elsewhere(planner, name)) {
        if (planner->n_suggestions++ < MOST_SUGGESTIONS && library_suggest(&planner->library, name, why) < 0)
            return -ENOMEM;
    } else if (planner->host->core_pmus.n == 0) {
        metric.availability = lack_of_core_pmu(planner);
    } else if (planner->plan->catalog_model) {
        metric.availability =
            (Availability){ REASON_UNSUPPORTED, "the catalog does not have it for this CPU" };
    } else {
        metric.availability.detail = "it comes from perf's catalog, and there is none for this CPU";
    }
    return metric.availability.detail ? add_metric(planner, metric, (MetricDraft){ 0 }) : -ENOMEM;
}

static int list_wanted(Planner *planner, Strings *names)
{
    const PlanRequest *request = planner->selection->request;
    Map seen = { 0 };

    FOR_EACH(name, request->metrics) {
        Error why = { "" };

        if (request->survey || map_get(&seen, *name))
            continue;
        int r = map_put(&planner->scratch, &seen, *name, name)
                    ?: library_expand(&planner->library, *name, names, &why);
        if (r == -ENOENT)
            r = add_unknown(planner, *name, &why);
        if (r < 0)
            return r;
    }
    FOR_EACH(entry, planner->library.entries)
        if (!request->only_named &&
            (request->survey ||
             ((*entry)->definition->origin == ORIGIN_USER && !(*entry)->definition->is_offered)) &&
            array_push(&planner->scratch, names, (*entry)->definition->name) < 0)
            return -ENOMEM;
    return 0;
}

int planner_select_metrics(Planner *planner)
{
    Strings names = { 0 };
    Map taken = { 0 };

    int r = list_wanted(planner, &names);
    for (size_t i = 0; r == 0 && i < names.n; i++) {
        if (map_get(&taken, names.items[i]))
            continue;
        r = map_put(&planner->scratch, &taken, names.items[i], &names);
        if (r == 0)
            r = planner_add_metric(planner, names.items[i]);
    }
    if (r == 0 && planner->selection->request->drilldown)
        r = planner_select_tree(planner, &taken);

    bool gives_verdicts = !planner->selection->request->survey && (!planner->selection->request->for_tasks ||
                                                                   planner->selection->request->judges_tasks);
    for (size_t i = 0, n = planner->selection->metrics.n; r == 0 && i < n && gives_verdicts; i++)
        if (planner->selection->plan->metrics.items[i].availability.reason == REASON_OK &&
            planner->selection->metrics.items[i].bound->definition->threshold &&
            !planner->selection->metrics.items[i].is_deferred)
            r = add_threshold(planner, i);
    return r < 0 ? r : planner_link_tree(planner);
}
