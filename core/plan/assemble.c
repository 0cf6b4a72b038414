#include "core/base/duration.h"
#include "core/plan/planner.h"

static const Availability out_of_descriptors = { REASON_LIMIT,
                                                 "the limit on open files leaves no room for it" };

static bool are_same_input(const Plan *plan, const Input *a, const Input *b)
{
    if (a->view != b->view || a->stage != b->stage || a->terms.n != b->terms.n)
        return false;
    for (size_t i = 0; i < a->terms.n; i++) {
        const InputTerm *first = &a->terms.items[i], *second = &b->terms.items[i];

        if (first->counter != second->counter)
            return false;
        for (size_t j = 0; j < plan->counters.items[first->counter].memberships.n; j++)
            if (input_term_uses(first, j) != input_term_uses(second, j))
                return false;
    }
    return true;
}

static int find_input(Planner *planner, const Input *wanted, size_t *index)
{
    Arena *arena = &planner->plan->arena;
    Plan *plan = planner->selection->plan;
    size_t size = wanted->terms.n * sizeof(InputTerm);

    for (*index = 0; *index < plan->inputs.n; ++*index)
        if (are_same_input(planner->plan, &plan->inputs.items[*index], wanted))
            return 0;

    Input input = *wanted;
    input.terms.items = arena_copy(arena, wanted->terms.items, 1, size);
    return input.terms.items ? array_push(arena, &plan->inputs, input) : -ENOMEM;
}

/* Whether the group has all the metric's counters that belong to this bank. */
static bool holds_all(const Plan *plan, const Group *group, const Indices *counters, size_t bank)
{
    FOR_EACH(counter, *counters)
        if (plan->counters.items[*counter].bank == bank &&
            indices_find(&group->counters, *counter) == NO_INDEX)
            return false;
    return true;
}

/*
 * Operands that were counted over the same stretches of time give a truer ratio than better estimates from
 * different ones. So only the groups that have all the operands are merged, if there are any.
 */
static int choose_memberships(Planner *planner, const Metric *metric, InputTerm *term,
                              const Indices *counters)
{
    const Plan *plan = planner->plan;
    const Counter *counter = &plan->counters.items[term->counter];
    size_t n = counter->memberships.n;
    bool has_all = false; /* some group that runs whenever the metric is wanted */

    if (n == 1)
        return 0;
    bool *uses = arena_new(&planner->plan->arena, bool, n);
    if (!uses)
        return -ENOMEM;
    for (size_t i = 0; i < n; i++) {
        const Group *group = &plan->groups.items[counter->memberships.items[i].group];

        uses[i] = holds_all(plan, group, counters, counter->bank);
        has_all |= uses[i] && (group->stage == BASE_STAGE || group->stage == metric->stage);
    }
    term->uses = has_all ? uses : NULL;
    return 0;
}

static int count_counters(Planner *planner, const Meaning *counted, uint32_t *by_place)
{
    const Plan *plan = planner->plan;

    FOR_EACH(event, counted->events) {
        size_t bank;

        if (planner_find_bank(planner, event, &bank) < 0)
            return -ENOMEM;
        FOR_EACH(site, plan->banks.items[bank].sites)
            FOR_EACH_SCOPE(scope, ALL_SCOPES)
                by_place[plan->layout.place_of[site->cpu][scope]]++;
    }
    return 0;
}

static int make_census_operand(Planner *planner, const Metric *metric, const Meaning *meaning,
                               Operand *operand)
{
    Plan *plan = planner->plan;
    uint32_t *by_place = arena_new(&plan->arena, uint32_t, plan->layout.places.n);

    *operand = (Operand){ .kind = OPERAND_CENSUS,
                          .index = NO_INDEX,
                          .factor = 1,
                          .name = arena_strdup(&plan->arena, meaning->id + 1),
                          .census = by_place };
    if (!by_place || !operand->name)
        return -ENOMEM;
    if (meaning->counted)
        return count_counters(planner, meaning->counted, by_place);
    for (size_t place = 0; place < plan->layout.places.n; place++)
        by_place[place] = census_value(&plan->views.items[metric->view].census[place], meaning->literal);
    return 0;
}

static int make_operand(Planner *planner, const Metric *metric, const Meaning *meaning,
                        const Indices *counters, Operand *operand)
{
    const Plan *plan = planner->plan;
    Input input = { .view = metric->view, .stage = metric->stage };

    if (meaning->kind == MEANS_CENSUS)
        return make_census_operand(planner, metric, meaning, operand);
    if (meaning->kind == MEANS_DURATION) {
        *operand = (Operand){ .kind = OPERAND_DURATION, .factor = 1, .name = "" };
        return 0;
    }
    *operand = (Operand){ .kind = OPERAND_INPUT, .factor = 1, .name = meaning->events.items[0].name };
    if (arena_adopt(&planner->plan->arena, &operand->name) < 0)
        return -ENOMEM;
    FOR_EACH(index, meaning->counters) {
        const Counter *counter = &plan->counters.items[*index];
        InputTerm term = { .counter = *index };

        if (counter->codes[0].type == EVENT_TYPE_CPU_TIME)
            operand->factor = 1.0 / SECOND;
        if (choose_memberships(planner, metric, &term, counters) < 0 ||
            array_push(&planner->scratch, &input.terms, term) < 0)
            return -ENOMEM;
    }
    return find_input(planner, &input, &operand->index);
}

static void exclude_places(const Layout *layout, bool *applies, const CpuSet *cpus)
{
    FOR_EACH_CPU(cpu, cpus)
        FOR_EACH_SCOPE(scope, ALL_SCOPES)
            applies[layout->place_of[cpu][scope]] = false;
}

/* A metric has a value where it has CPUs, all its events mean something, and none of them is cut short. */
static int find_places(Planner *planner, Metric *metric, const Bound *bound, const Indices *counters)
{
    Plan *plan = planner->plan;
    const Layout *layout = &plan->layout;
    ScopeMask scopes = ALL_SCOPES;

    metric->applies = arena_new(&plan->arena, bool, layout->places.n);
    if (!metric->applies)
        return -ENOMEM;
    for (size_t place = 0; place < layout->places.n; place++)
        metric->applies[place] = plan->views.items[metric->view].census[place].online > 0;
    if (bound->needs_whole_cores && plan->smt_on)
        scopes &= ~SCOPE_BIT(SCOPE_CPU);

    FOR_EACH(counter, *counters) {
        const Bank *bank = &plan->banks.items[plan->counters.items[*counter].bank];
        CpuSet left_out = bank->cpus;

        scopes &= bank->scopes;
        exclude_places(layout, metric->applies, &bank->missed);
        cpu_set_subtract(&left_out, &layout->selected);
        if (bound->uses_cpus)
            exclude_places(layout, metric->applies, &left_out);
    }

    for (size_t place = 0; place < layout->places.n; place++) {
        ScopeMask scope = SCOPE_BIT(layout->places.items[place].scope);
        metric->applies[place] &= (scopes & scope) != 0;
        metric->scopes |= metric->applies[place] ? scope : 0;
    }
    if (metric->scopes == 0)
        metric->availability =
            (Availability){ REASON_LIMIT, "it has events that count for CPUs which are left out" };
    return 0;
}

static int make_recipe(Plan *plan, Expr *root, Recipe *recipe)
{
    int r = program_compile(&recipe->program, &plan->arena, root);
    if (r < 0)
        return r;
    recipe->operands = arena_new(&plan->arena, Operand, recipe->program.n_operands);
    return recipe->operands ? 0 : -ENOMEM;
}

static int compile_metric(Planner *planner, Metric *metric, const Bound *bound)
{
    Indices counters = { 0 };

    FOR_EACH(leaf, bound->leaves)
        FOR_EACH(counter, ((const Meaning *)(*leaf)->meaning)->counters) {
            if (planner->plan->counters.items[*counter].memberships.n == 0) {
                metric->availability = out_of_descriptors;
                return 0;
            }
            if (indices_add(&planner->scratch, &counters, *counter) < 0)
                return -ENOMEM;
        }

    int r = find_places(planner, metric, bound, &counters);
    if (r < 0 || metric->availability.reason != REASON_OK)
        return r;
    r = make_recipe(planner->plan, bound->root, &metric->recipe);
    for (size_t i = 0; r == 0 && i < bound->leaves.n; i++)
        r = make_operand(planner, metric, bound->leaves.items[i]->meaning, &counters,
                         &metric->recipe.operands[i]);
    return r;
}

static int compile_threshold(Planner *planner, Metric *metric, Expr *root)
{
    CLEANUP(buffer_done) Buffer text = { 0 };
    Plan *plan = planner->plan;
    Exprs leaves;

    expr_print(root, &text);
    metric->threshold_formula = buffer_text(&text);
    if (!metric->threshold_formula || arena_adopt(&plan->arena, &metric->threshold_formula) < 0 ||
        expr_list_leaves(root, &planner->scratch, &leaves) < 0 ||
        make_recipe(plan, root, &metric->threshold) < 0)
        return -ENOMEM;

    for (size_t i = 0; i < leaves.n; i++) {
        const Bound *named = leaves.items[i]->meaning;
        metric->threshold.operands[i] =
            named->is_planned
                ? (Operand){ .kind = OPERAND_METRIC, .index = named->metric, .factor = 1, .name = "" }
                : (Operand){ .kind = OPERAND_UNKNOWN, .index = NO_INDEX, .factor = 1, .name = "" };
    }
    return 0;
}

static int list_correction(Plan *plan, Metric *metric, const Definition *definition)
{
    if (!definition->original)
        return 0;

    const char *original = arena_printf(&plan->arena, "%s = %s", definition->name, definition->original);
    if (!original || array_push(&plan->arena, &metric->originals, original) < 0)
        return -ENOMEM;
    return strings_add(&plan->arena, &metric->corrections, definition->why_corrected);
}

static int list_references(Planner *planner, Metric *metric, const Bound *bound)
{
    Arena *arena = &planner->plan->arena;

    FOR_EACH(item, bound->references) {
        Bound *reference = *item;

        if (reference->listed_for == metric)
            continue;
        reference->listed_for = metric;
        if (!reference->summary)
            reference->summary =
                arena_printf(arena, "%s = %s", reference->definition->name, reference->formula);
        if (!reference->summary || array_push(arena, &metric->references, reference->summary) < 0 ||
            list_correction(planner->plan, metric, reference->definition) < 0)
            return -ENOMEM;
        int r = planner_spend(planner, 1) ?: list_references(planner, metric, reference);
        if (r < 0)
            return r;
    }
    return 0;
}

static int describe_metric(Plan *plan, Metric *metric, const Bound *bound)
{
    FOR_EACH(leaf, bound->leaves) {
        const Meaning *meaning = (*leaf)->meaning;

        if (meaning->kind == MEANS_TROUBLE && meaning->id[0] != '#' &&
            strings_add(&plan->arena, &metric->event_names, meaning->id) < 0)
            return -ENOMEM;
        FOR_EACH(event, meaning->events)
            if (!strings_have(&metric->event_names, event->name) &&
                strings_add(&plan->arena, &metric->event_names, event->name) < 0)
                return -ENOMEM;
    }
    return list_correction(plan, metric, bound->definition);
}

static int connect_event(Planner *planner, PlannedEvent *event)
{
    if (event->availability.reason != REASON_OK)
        return 0;
    if (planner->plan->counters.items[event->counter].memberships.n == 0) {
        event->availability = out_of_descriptors;
        return 0;
    }
    Input input = { .view = 0, .terms = { &(InputTerm){ event->counter, NULL }, 1, 1 } };
    return find_input(planner, &input, &event->input);
}

int planner_assemble(Planner *planner)
{
    Plan *plan = planner->selection->plan;
    int r = 0;

    for (size_t i = 0; r == 0 && i < plan->events.n; i++)
        r = connect_event(planner, &plan->events.items[i]);

    for (size_t i = 0; r == 0 && i < plan->metrics.n; i++) {
        Metric *metric = &plan->metrics.items[i];
        const MetricDraft *draft = &planner->selection->metrics.items[i];

        if (draft->bound && !metric->hidden)
            r = describe_metric(planner->plan, metric, draft->bound)
                    ?: list_references(planner, metric, draft->bound);
        if (r == 0 && draft->bound && metric->availability.reason == REASON_OK &&
            !planner->selection->request->survey)
            r = compile_metric(planner, metric, draft->bound);
        if (r == 0 && draft->threshold && metric->availability.reason == REASON_OK)
            r = compile_threshold(planner, metric, draft->threshold);
    }
    return r;
}
