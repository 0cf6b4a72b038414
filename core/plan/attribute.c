/*
 * The plan for cgroups. Its formulas may fold differently from the host's, so they are bound and compiled
 * apart. With BPF they draw on the same counters, and are scheduled with them. Without it each cgroup opens
 * groups of its own, and the host must not give up counters for their events.
 */
#include "core/plan/planner.h"

static bool mirrors_host(const PlanRequest *host)
{
    return host->cgroups.metrics.n + host->cgroups.events.n == 0;
}

static PlanRequest request_for_cgroups(const PlanRequest *host)
{
    PlanRequest request = *host;

    request.for_tasks = request.for_cgroups = true;
    request.drilldown = false;
    request.cgroups.wanted = false;
    if (!mirrors_host(host)) {
        request.metrics = host->cgroups.metrics;
        request.events = host->cgroups.events;
        request.only_named = true;
    }
    return request;
}

int planner_plan_cgroups_apart(Planner *planner)
{
    const PlanRequest *host = planner->selection->request;
    PlanRequest request = request_for_cgroups(host);
    Plan *plan = planner->plan;

    if (!host->cgroups.wanted || host->survey || !host->reader.cgroups_without_bpf)
        return 0;
    int r = plan_build(&plan->cgroups, &request, planner->host, planner->resolver.catalog, planner->prober,
                       planner->error);
    if (r < 0)
        return r == -EINVAL ? error_prefix(planner->error, r, "cgroups") : r;

    plan->cgroups->schema->mirrors_host = mirrors_host(host);
    FOR_EACH(note, plan->cgroups->notes)
        if (planner_note(planner, *note) < 0)
            return -ENOMEM;
    plan->cgroups->notes.n = 0;
    return 0;
}

int planner_select_for_cgroups(Planner *planner)
{
    const PlanRequest *host = planner->selection->request;
    Plan *plan = planner->plan;

    if (!host->cgroups.wanted || host->survey || host->reader.cgroups_without_bpf)
        return 0;
    PlanRequest *request = arena_new(&planner->scratch, PlanRequest, 1);
    plan->cgroups = arena_new(&plan->arena, Plan, 1);
    if (!plan->cgroups)
        return -ENOMEM;
    plan->cgroups->owner = plan;
    if (!request)
        return -ENOMEM;

    *request = request_for_cgroups(host);
    plan->cgroups->mirrors_host = mirrors_host(host);
    planner->cgroup_selection = (Selection){ .request = request, .plan = plan->cgroups };
    planner->selection = &planner->cgroup_selection;
    int r = planner_make_contexts(planner);
    if (r == 0)
        r = planner_add_listed_events(planner);
    if (r == 0)
        r = planner_select_metrics(planner);
    planner->selection = &planner->main_selection;
    return r == -EINVAL ? error_prefix(planner->error, r, "cgroups") : r;
}

/* Adds those of the host's group's counters that are needed, and are clocks or are not. */
static int take_members(Plan *plan, Group *group, const Group *whole, const bool *needed, bool takes_clocks)
{
    Plan *narrow = plan->cgroups;

    FOR_EACH(index, whole->counters) {
        Counter *counter = &narrow->counters.items[*index];
        Membership member = { narrow->groups.n, group->counters.n };

        if (!needed[*index] || event_code_is_clock(&counter->codes[0]) != takes_clocks)
            continue;
        if (array_push(&plan->arena, &counter->memberships, member) < 0 ||
            array_push(&plan->arena, &group->counters, *index) < 0)
            return -ENOMEM;
    }
    return 0;
}

/*
 * Each of the host's groups, less the counters that no cgroup needs. Counters keep their order, but clocks go
 * last: BPF does not have to read those, once another member has told it the group's running time.
 */
static int narrow_groups(Plan *plan, Plan *narrow, const bool *needed)
{
    narrow->counters.items =
        arena_copy(&plan->arena, plan->counters.items, plan->counters.n, sizeof(Counter));
    if (!narrow->counters.items)
        return -ENOMEM;
    narrow->counters.n = narrow->counters.room = plan->counters.n;
    FOR_EACH(counter, narrow->counters)
        memset(&counter->memberships, 0, sizeof(counter->memberships));

    FOR_EACH(whole, plan->groups) {
        Group group = *whole;

        /* A counter's groups of the base stage come first, so its other memberships can be cut off. */
        if (whole->stage != BASE_STAGE)
            continue;
        group.counters = (Indices){ 0 };
        group.n_references = 0;
        group.shared = (size_t)(whole - plan->groups.items);
        if (take_members(plan, &group, whole, needed, false) < 0 ||
            take_members(plan, &group, whole, needed, true) < 0)
            return -ENOMEM;
        if (group.counters.n > 0 && array_push(&plan->arena, &narrow->groups, group) < 0)
            return -ENOMEM;
    }
    return 0;
}

int planner_assemble_for_cgroups(Planner *planner)
{
    Plan *plan = planner->plan, *cgroups = plan->cgroups;

    if (!cgroups)
        return 0;
    planner->selection = &planner->cgroup_selection;
    int r = planner_assemble(planner);
    planner->selection = &planner->main_selection;

    bool *needed = arena_new(&planner->scratch, bool, plan->counters.n);
    if (r < 0 || !needed)
        return r < 0 ? r : -ENOMEM;
    FOR_EACH(event, cgroups->events) {
        if (event->availability.reason != REASON_OK)
            continue;
        size_t slots = planner->counters.items[event->counter].slots;
        needed[event->counter] = needed[slots == NO_INDEX ? event->counter : slots] = true;
    }

    cgroups->for_tasks = true;
    cgroups->layout = plan->layout;
    cgroups->banks = plan->banks;
    cgroups->views = plan->views;
    cgroups->identity = plan->identity;
    cgroups->catalog_model = plan->catalog_model;
    cgroups->smt_on = plan->smt_on;
    return narrow_groups(plan, cgroups, needed);
}
