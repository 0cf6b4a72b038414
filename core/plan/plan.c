#include "core/base/text.h"
#include "core/plan/planner.h"

enum { OPERATION_LIMIT = 1000000 };

static void planner_done(Planner *planner)
{
    tracepoints_done(&planner->tracepoints);
    arena_done(&planner->scratch);
}

int planner_note(Planner *planner, const char *text)
{
    Plan *plan = planner->plan;

    if (!text)
        return -ENOMEM;
    return strings_have(&plan->notes, text) ? 0 : strings_add(&plan->arena, &plan->notes, text);
}

int planner_spend(Planner *planner, size_t n_operations)
{
    planner->n_operations += n_operations;
    if (planner->n_operations <= OPERATION_LIMIT)
        return 0;
    return error_set(
        planner->error, -EINVAL,
        "together, and each with the metrics it refers to, the formulas have more than %d operations",
        OPERATION_LIMIT);
}

int planner_spend_on(Planner *planner, Expr *root)
{
    return planner_spend(planner, expr_count_nodes(root));
}

int planner_find_view(Planner *planner, const CpuSet *cpus, size_t *view)
{
    Plan *plan = planner->plan;

    for (*view = 0; *view < plan->views.n; ++*view)
        if (cpu_set_equal(&plan->views.items[*view].cpus, cpus))
            return 0;

    Census *census = layout_take_census(&plan->layout, &plan->arena, cpus);
    return census ? array_push(&plan->arena, &plan->views, (View){ *cpus, census }) : -ENOMEM;
}

static int note_cpus(Planner *planner, const CpuSet *cpus, const char *what)
{
    CLEANUP(buffer_done) Buffer note = { 0 };
    size_t n = cpu_set_count(cpus);

    if (n == 0)
        return 0;
    buffer_printf(&note, "CPU%s ", text_plural(n));
    cpu_set_print(cpus, &note);
    buffer_printf(&note, " %s %s", n == 1 ? "is" : "are", what);
    return planner_note(planner, buffer_text(&note));
}

static int lay_out(Planner *planner)
{
    Plan *plan = planner->plan;
    const Topology *topology = &planner->host->topology;
    const CpuSet *wanted = planner->selection->request->cpus;
    size_t view = 0;

    int r = layout_build(&plan->layout, &plan->arena, topology, wanted);
    if (r == 0)
        r = planner_find_view(planner, &plan->layout.selected, &view);
    if (r < 0)
        return r;
    planner->system = plan->views.items[view].census[SYSTEM_PLACE];

    CpuSet missing = wanted ? *wanted : topology->present;
    cpu_set_subtract(&missing, &topology->present);
    r = note_cpus(planner, &plan->layout.left_out,
                  wanted ? "left out by 'cpus'" : "isolated, and left out unless 'cpus' says otherwise");
    if (r == 0 && wanted && cpu_set_count(wanted) < CPU_LIMIT)
        r = note_cpus(planner, &missing, "named in 'cpus' but not present");
    return r;
}

static bool has_pmu_like(const Host *host, const char *pattern)
{
    FOR_EACH(pmu, host->pmus)
        if (pmu_matches(*pmu, pattern))
            return true;
    return false;
}

/* Says where a key of the user's definitions has less effect than they may think. */
static int note_definitions(Planner *planner)
{
    const char *last_unit = NULL;
    int r = 0;

    FOR_EACH(definition, planner->selection->request->defined) {
        const char *unit = text_after(definition->pmu ?: "", "uncore_");

        if (definition->standard && !library_find(&planner->library, definition->standard, ORIGIN_CATALOG))
            r = planner_note(
                planner,
                arena_printf(&planner->scratch, "%s: the catalog has no metric '%s' for this CPU, so %s",
                             definition->where, definition->standard,
                             definition->formula ? "nothing is taken from it" : "it is skipped"));
        if (r == 0 && unit && !text_equal(unit, last_unit) && !has_pmu_like(planner->host, definition->pmu))
            r = planner_note(planner, arena_printf(&planner->scratch,
                                                   "%s: Unit names a PMU, and this host has none like '%s'; "
                                                   "a unit of measure goes in ScaleUnit",
                                                   definition->where, unit));
        if (r < 0)
            return r;
        last_unit = unit ?: last_unit;
    }
    return 0;
}

static int note_guests(Planner *planner)
{
    const Pmus *core_pmus = &planner->host->core_pmus;

    if (core_pmus->n == 0 || !core_pmus->items[0]->lent_to_guests)
        return 0;
    return planner_note(planner, "KVM hands the PMU to its guests, so core events leave out what VMs run");
}

int plan_build(Plan **out, const PlanRequest *request, const Host *host, const Catalog *catalog,
               Prober *prober, Error *error)
{
    static int (*const stages[])(Planner *) = {
        lay_out,
        note_definitions,
        note_guests,
        planner_make_contexts,
        planner_add_listed_events,
        planner_select_metrics,
        planner_select_for_cgroups,
        planner_count_stages,
        planner_schedule,
        planner_assemble,
        planner_assemble_for_cgroups,
        planner_plan_cgroups_apart,
        planner_make_schemas,
    };
    CLEANUP(plan_unrefp) Plan *plan = calloc(1, sizeof(*plan));
    if (!plan)
        return -ENOMEM;
    plan->references = 1;
    plan->reader = request->reader;
    plan->counter_budget = request->counter_budget;
    plan->drills_down = request->drilldown;
    plan->for_tasks = request->for_tasks;
    plan->identity = host->identity;
    plan->smt_on = host->topology.smt_on;
    plan->drivers = host->drivers;
    plan->catalog_model = catalog->model;

    CLEANUP(planner_done)
    Planner planner = {
        .plan = plan,
        .main_selection = { .request = request, .plan = plan },
        .selection = &planner.main_selection,
        .host = host,
        .prober = prober,
        .error = error,
        .tracepoints = tracepoints_make(host->sysfs, request->tracepoint_table),
        .resolver = { .arena = &planner.scratch,
                      .host = host,
                      .catalog = catalog,
                      .tracepoints = &planner.tracepoints },
    };
    int r = arena_adopt(&plan->arena, &plan->catalog_model);
    if (r == 0)
        r = arena_adopt(&plan->arena, &plan->reader.cgroups_without_bpf);
    if (r == 0)
        r = library_build(&planner.library, &planner.scratch, request, host, catalog, error);
    for (size_t i = 0; i < ELEMENTS(stages) && r == 0; i++)
        r = stages[i](&planner);

    int shortage = prober_take_shortage(prober);
    if (shortage == 0)
        shortage = host->sysfs->shortage;
    if (shortage < 0)
        return error_set(error, shortage, "cannot find out what this host can count: %s",
                         strerror(-shortage));
    if (r < 0)
        return r;
    *out = STEAL(plan);
    return 0;
}

const Plan *plan_ref(const Plan *plan)
{
    Plan *counted = plan->owner ?: (Plan *)plan;

    counted->references++;
    return plan;
}

void plan_unref(const Plan *plan)
{
    if (!plan)
        return;
    Plan *counted = plan->owner ?: (Plan *)plan;

    assert(counted->references > 0);
    if (--counted->references > 0)
        return;
    if (counted->cgroups && !counted->cgroups->owner)
        plan_unref(counted->cgroups);
    else if (counted->cgroups)
        schema_unref(counted->cgroups->schema);
    schema_unref(counted->schema);
    arena_done(&counted->arena);
    free(counted);
}

void plan_group_codes(const Plan *plan, const Group *group, const Site *site, EventCode codes[GROUP_LIMIT])
{
    for (size_t i = 0; i < group->counters.n; i++)
        codes[i] = plan->counters.items[group->counters.items[i]].codes[site->instance];
}

int plan_list_groups(const Plan *plan, const Metric *metric, Arena *arena, Indices *groups)
{
    for (size_t i = 0; i < metric->recipe.program.n_operands; i++) {
        if (metric->recipe.operands[i].kind != OPERAND_INPUT)
            continue;
        FOR_EACH(term, plan->inputs.items[metric->recipe.operands[i].index].terms) {
            const Counter *counter = &plan->counters.items[term->counter];

            for (size_t membership = 0; membership < counter->memberships.n; membership++)
                if (input_term_uses(term, membership) &&
                    indices_add(arena, groups, counter->memberships.items[membership].group) < 0)
                    return -ENOMEM;
        }
    }
    return 0;
}

void plan_describe_group(Buffer *out, const Plan *plan, const Group *group)
{
    FOR_EACH(counter, group->counters)
        buffer_printf(out, "%s%s", counter == group->counters.items ? "" : ", ",
                      plan->counters.items[*counter].name);
}

double plan_expected_coverage(const Plan *plan, const Metric *metric)
{
    double lowest = 1;

    for (size_t i = 0; i < metric->recipe.program.n_operands; i++) {
        const Operand *operand = &metric->recipe.operands[i];
        if (operand->kind != OPERAND_INPUT)
            continue;
        FOR_EACH(term, plan->inputs.items[operand->index].terms) {
            const Counter *counter = &plan->counters.items[term->counter];
            double coverage = 0;

            for (size_t j = 0; j < counter->memberships.n; j++) {
                const Group *group = &plan->groups.items[counter->memberships.items[j].group];

                if (input_term_uses(term, j) && (group->stage == BASE_STAGE || group->stage == metric->stage))
                    coverage += group->expected_coverage;
            }
            lowest = MIN(lowest, coverage);
        }
    }
    return lowest;
}

const Bank *plan_find_unattributable(const Plan *plan, const Metric *metric)
{
    for (size_t i = 0; i < metric->recipe.program.n_operands; i++) {
        if (metric->recipe.operands[i].kind != OPERAND_INPUT)
            continue;
        FOR_EACH(term, plan->inputs.items[metric->recipe.operands[i].index].terms) {
            const Bank *bank = &plan->banks.items[plan->counters.items[term->counter].bank];
            if (!bank_is_attributable(bank))
                return bank;
        }
    }
    return NULL;
}

bool plan_uses_core_pmu(const Plan *plan)
{
    FOR_EACH(group, plan->groups)
        if (plan->banks.items[group->bank].kind == PMU_CORE)
            return true;
    return false;
}

bool plan_is_lacking(const Plan *plan)
{
    bool lacking = false;

    FOR_EACH(metric, plan->metrics)
        lacking |= !metric->hidden && reason_is_fixable(metric->availability.reason);
    FOR_EACH(event, plan->events)
        lacking |= reason_is_fixable(event->availability.reason);
    return lacking || (plan->cgroups && plan_is_lacking(plan->cgroups));
}
