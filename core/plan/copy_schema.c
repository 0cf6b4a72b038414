/* Copies what outputs need of a finished plan into its Schema, and adds what they need to know of the
 * counting. */
#include "core/base/text.h"
#include "core/plan/planner.h"

typedef struct Copier {
    const Plan *plan;
    Arena *arena; /* the schema's */
    bool failed;  /* for lack of memory */
} Copier;

/* NULL stays NULL. */
static void *copy_items(Copier *copier, const void *items, size_t n, size_t size)
{
    if (!items)
        return NULL;

    void *copy = arena_copy(copier->arena, items, n, size);
    copier->failed |= !copy;
    return copy;
}

#define COPY(copier, pointer, n) ((pointer) = copy_items(copier, pointer, n, sizeof(*(pointer))))

static void copy_text(Copier *copier, const char **text)
{
    copier->failed |= arena_adopt(copier->arena, text) < 0;
}

static void copy_texts(Copier *copier, Strings *texts)
{
    Strings copies = { 0 };

    copier->failed |= strings_add_all(copier->arena, &copies, texts) < 0;
    *texts = copies;
}

static const Bank *bank_of(const Plan *plan, size_t counter)
{
    return &plan->banks.items[plan->counters.items[counter].bank];
}

static void copy_recipe(Copier *copier, Recipe *recipe)
{
    const Plan *plan = copier->plan;
    Program *program = &recipe->program;

    COPY(copier, program->registers, program_n_registers(program));
    COPY(copier, program->instructions, program->n_instructions);
    COPY(copier, recipe->operands, program->n_operands);
    for (size_t i = 0; recipe->operands && i < program->n_operands; i++) {
        Operand *operand = &recipe->operands[i];

        copy_text(copier, &operand->name);
        COPY(copier, operand->census, plan->layout.places.n);
        if (operand->kind == OPERAND_INPUT)
            operand->pmu_kind = bank_of(plan, plan->inputs.items[operand->index].terms.items->counter)->kind;
    }
}

static void describe_banks(const Plan *plan, Metric *metric)
{
    const Bank *core = NULL;
    bool has_several = false;

    for (size_t i = 0; i < metric->recipe.program.n_operands; i++) {
        if (metric->recipe.operands[i].kind != OPERAND_INPUT)
            continue;
        FOR_EACH(term, plan->inputs.items[metric->recipe.operands[i].index].terms) {
            const Bank *bank = bank_of(plan, term->counter);
            CpuSet beyond = bank->cpus;

            cpu_set_subtract(&beyond, &plan->views.items[metric->view].cpus);
            if (bank->kind != PMU_UNCORE && cpu_set_count(&beyond) > 0)
                metric->counts_beyond_view = true;
            if (bank->kind == PMU_CORE) {
                has_several |= core && core != bank;
                core = bank;
            }
        }
    }
    metric->core_pmu = core && !has_several ? core->name : NULL;
}

static void describe_groups(Copier *copier, Metric *metric)
{
    CLEANUP(arena_done) Arena scratch = { 0 };
    CLEANUP(buffer_done) Buffer text = { 0 };
    const Plan *plan = copier->plan;
    Indices groups = { 0 };

    copier->failed |= plan_list_groups(plan, metric, &scratch, &groups) < 0;
    FOR_EACH(index, groups) {
        const Group *group = &plan->groups.items[*index];

        buffer_clear(&text);
        buffer_printf(&text, "%s {", plan->banks.items[group->bank].name);
        plan_describe_group(&text, plan, group);
        buffer_printf(&text, "}, expected to run %.0f%% of the time", 100 * group->expected_coverage);
        if (!buffer_text(&text) || strings_add(copier->arena, &metric->counted_in, text.data) < 0)
            copier->failed = true;
    }
}

static void describe_for_cgroups(Copier *copier, Metric *metric)
{
    const Plan *cgroups = copier->plan->cgroups;
    const Bank *bank = plan_find_unattributable(copier->plan, metric);

    if (bank) {
        metric->for_cgroups = arena_printf(
            copier->arena, "no: it cannot be attributed to a cgroup or a task, since %s counts for %s",
            bank->name, bank->kind == PMU_UNCORE ? "several CPUs together (uncore)" : "whole CPUs");
        copier->failed |= !metric->for_cgroups;
        return;
    }
    for (size_t i = 0; cgroups && i < cgroups->metrics.n; i++) {
        const Metric *twin = &cgroups->metrics.items[i];

        if (text_equal(twin->name, metric->name) && text_equal(twin->pmu, metric->pmu)) {
            metric->for_cgroups = twin->availability.detail ? twin->availability.detail : twin->formula;
            copy_text(copier, &metric->for_cgroups);
            return;
        }
    }
}

static void copy_metric(Copier *copier, Metric *metric)
{
    const char **texts[] = {
        &metric->name,
        &metric->description,
        &metric->groups,
        &metric->pmu,
        &metric->level,
        &metric->where,
        &metric->unit.text,
        &metric->availability.detail,
        &metric->node.title,
        &metric->node.meaning,
        &metric->node.sample_with,
        &metric->formula,
        &metric->threshold_formula,
        &metric->threshold_fault,
        &metric->core_pmu,
    };

    if (metric->availability.reason == REASON_OK) {
        describe_banks(copier->plan, metric);
        describe_groups(copier, metric);
        describe_for_cgroups(copier, metric);
    }
    for (size_t i = 0; i < ELEMENTS(texts); i++)
        copy_text(copier, texts[i]);
    copy_texts(copier, &metric->references);
    copy_texts(copier, &metric->event_names);
    copy_texts(copier, &metric->originals);
    copy_texts(copier, &metric->corrections);
    copy_recipe(copier, &metric->recipe);
    copy_recipe(copier, &metric->threshold);
    COPY(copier, metric->applies, copier->plan->layout.places.n);
}

static void copy_event(Copier *copier, PlannedEvent *event)
{
    const char **texts[] = { &event->name, &event->pmu, &event->availability.detail, &event->written,
                             &event->scaling.unit };
    const Plan *plan = copier->plan;

    for (size_t i = 0; i < ELEMENTS(texts); i++)
        copy_text(copier, texts[i]);
    if (event->availability.reason != REASON_OK || event->counter >= plan->counters.n)
        return;

    event->n_instances = (unsigned)bank_of(plan, event->counter)->n_instances;
    FOR_EACH(member, plan->counters.items[event->counter].memberships)
        copier->failed |=
            indices_add(copier->arena, &event->stages, plan->groups.items[member->group].stage) < 0;
}

static void copy_layout(Copier *copier, Layout *layout)
{
    size_t n_numbers = 1;

    FOR_EACH_CPU(cpu, &layout->online)
        n_numbers = (size_t)cpu + 1;
    COPY(copier, layout->places.items, layout->places.n);
    COPY(copier, layout->place_of, n_numbers);
}

static int make_schema(Plan *plan)
{
    Schema *schema = plan->schema = malloc(sizeof(*schema));
    if (!schema)
        return -ENOMEM;

    *schema = (Schema){
        .references = 1,
        .layout = plan->layout,
        .metrics = plan->metrics,
        .events = plan->events,
        .n_inputs = plan->inputs.n,
        .drills_down = plan->drills_down,
        .for_tasks = plan->for_tasks,
        .mirrors_host = plan->mirrors_host,
        .identity = plan->identity,
        .catalog_model = plan->catalog_model,
        .smt_on = plan->smt_on,
    };
    Copier copier = { .plan = plan, .arena = &schema->arena };

    copy_text(&copier, &schema->catalog_model);
    copy_layout(&copier, &schema->layout);
    COPY(&copier, schema->metrics.items, schema->metrics.n);
    COPY(&copier, schema->events.items, schema->events.n);
    FOR_EACH(metric, schema->metrics)
        copy_metric(&copier, metric);
    FOR_EACH(event, schema->events)
        copy_event(&copier, event);
    if (copier.failed)
        return -ENOMEM;

    /* From now on there is one of each, so a Metric of the plan is also one of the tables that it fills. */
    plan->layout = schema->layout;
    plan->metrics = schema->metrics;
    plan->events = schema->events;
    return 0;
}

int planner_make_schemas(Planner *planner)
{
    Plan *plan = planner->plan;

    int r = make_schema(plan);
    if (r < 0)
        return r;

    /* A plan for cgroups that was built apart has its schema already. */
    return plan->cgroups && plan->cgroups->owner ? make_schema(plan->cgroups) : 0;
}
