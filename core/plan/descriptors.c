/*
 * How many descriptors a plan takes. A drilldown opens a stage only while its path is there, and a path has
 * one node on each level. So each level needs as many as its largest stage.
 */
#include "core/base/log.h"
#include "core/plan/planner.h"

/* Of one site of a bank, over the groups so far. */
typedef struct Demand {
    size_t total;
    size_t stage, in_stage; /* the last group's, if that was not the base. A stage's groups are neighbours */
    size_t by_level[MOST_LEVELS];
} Demand;

/* Returns by how much the total grows. */
static size_t demand_add(Demand *demand, const Plan *plan, const Group *group)
{
    size_t more = group->counters.n;

    if (group->stage != BASE_STAGE) {
        size_t *largest = &demand->by_level[plan->metrics.items[NODE_ABOVE(group->stage)].node.level];

        if (demand->stage != group->stage)
            demand->in_stage = 0;
        demand->stage = group->stage;
        demand->in_stage += group->counters.n;
        more = demand->in_stage - MIN(*largest, demand->in_stage);
        *largest += more;
    }
    demand->total += more;
    return more;
}

size_t plan_descriptors_per_site(const Plan *plan, size_t bank)
{
    Demand demand = { .total = 0 };

    FOR_EACH(group, plan->groups)
        if (group->bank == bank)
            demand_add(&demand, plan, group);
    return demand.total;
}

size_t plan_descriptors_wanted(const Plan *plan)
{
    size_t n = 0;

    for (size_t i = 0; i < plan->banks.n; i++)
        n += bank_descriptors(&plan->banks.items[i], plan_descriptors_per_site(plan, i));
    return n;
}

static int keep_group(Plan *plan, const Group *group, size_t index)
{
    for (size_t i = 0; i < group->counters.n; i++) {
        Counter *counter = &plan->counters.items[group->counters.items[i]];

        if (array_push(&plan->arena, &counter->memberships, (Membership){ index, i }) < 0)
            return -ENOMEM;
    }
    plan->groups.items[index] = *group;
    return 0;
}

/* Returns whether there is room for it. */
static bool take_descriptors(Planner *planner, const Group *group, Demand *demand)
{
    Plan *plan = planner->plan;
    const Bank *bank = &plan->banks.items[group->bank];
    Demand with_it = *demand;
    size_t needed = bank_descriptors(bank, demand_add(&with_it, plan, group));

    if (plan->n_descriptors + needed > planner->selection->request->descriptor_limit) {
        log_debug("PMU %s: the group of %s is left out, because its %zu descriptors are too many", bank->name,
                  plan->counters.items[group->counters.items[0]].name, needed);
        return false;
    }
    *demand = with_it;
    plan->n_descriptors += needed;
    return true;
}

/* A group is opened at all of its sites or at none, so that sums always cover the same CPUs. */
int planner_keep_within_descriptors(Planner *planner)
{
    Plan *plan = planner->plan;
    const Group *groups = plan->groups.items;
    size_t n_kept = 0;

    Demand *demands = arena_new(&planner->scratch, Demand, plan->banks.n);
    bool *has_room = arena_new(&planner->scratch, bool, plan->groups.n);
    if (!demands || !has_room)
        return -ENOMEM;
    plan->n_descriptors_wanted = plan_descriptors_wanted(plan);

    /* A drilldown's stages get what the other metrics leave. */
    for (size_t i = 0; i < plan->groups.n; i++)
        if (groups[i].stage == BASE_STAGE)
            has_room[i] = take_descriptors(planner, &groups[i], &demands[groups[i].bank]);
    for (size_t i = 0; i < plan->groups.n; i++)
        if (groups[i].stage != BASE_STAGE)
            has_room[i] = take_descriptors(planner, &groups[i], &demands[groups[i].bank]);

    for (size_t i = 0; i < plan->groups.n; i++)
        if (has_room[i] && keep_group(plan, &groups[i], n_kept++) < 0)
            return -ENOMEM;
    plan->groups.n = n_kept;
    return 0;
}
