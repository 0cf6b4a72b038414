/*
 * References are members that nobody has asked for. They tell how much a group has seen while it was on the
 * counters.
 *
 * The work reference counts the cycles for which a CPU is not halted. Each group that takes turns has it, and
 * core/source/cpus/shares.c finds from it the share of the work that the group has seen. It is one of these:
 *
 *   - The plan's own `cycles`, if that fits in each group and the groups never overlap. The sum over the
 *     groups is then all of the work.
 *   - x86's APERF, which takes no counter. One more copy of it counts all the time.
 *
 * The clock counts the nanoseconds for which the group runs, where BPF may not ask the kernel for that. In a
 * cgroup's own group for Intel's top-down register, it also samples the group (core/source/cgroups/sinks.h).
 *
 * APERF and the clock come last in their group.
 */
#include <linux/perf_event.h>

#include "core/base/log.h"
#include "core/plan/grouping.h"

/* The counter is the bank's own, so that it is never merged with an event of the same name. */
static int add_counter(Planner *planner, size_t bank, const char *name, const EventCode *code, size_t *index)
{
    Plan *plan = planner->plan;
    size_t n_instances = plan->banks.items[bank].n_instances;
    CounterDraft draft = { .identity = *code, .slots = NO_INDEX, .first_group = NO_INDEX };

    EventCode *codes = arena_new(&plan->arena, EventCode, n_instances);
    if (!codes || array_push(&planner->scratch, &planner->counters, draft) < 0)
        return -ENOMEM;
    for (size_t i = 0; i < n_instances; i++)
        codes[i] = *code;

    *index = plan->counters.n;
    return array_push(&plan->arena, &plan->counters, (Counter){ .name = name, .bank = bank, .codes = codes });
}

static int add_to_group(Plan *plan, Group *group, size_t counter)
{
    group->n_references++;
    return array_push(&plan->arena, &group->counters, counter);
}

/* Notes which groups count nothing while their CPU is halted. */
static void classify_groups(Planner *planner, size_t bank)
{
    Plan *plan = planner->plan;

    FOR_EACH(group, plan->groups) {
        if (group->bank != bank)
            continue;

        group->follows_work = true;
        FOR_EACH(counter, group->counters) {
            bool counts_whole_core = planner->counters.items[*counter].counts_whole_core;

            /* A member from another PMU may be a clock. */
            if (counts_whole_core || plan->counters.items[*counter].bank != bank)
                group->follows_work = false;
            if (counts_whole_core)
                plan->banks.items[bank].counts_whole_cores = true;
        }
    }
}

static int resolve(Planner *planner, const char *id, const Pmu *core_type, Events *events, Error *why)
{
    EventSyntax syntax;

    int r = event_syntax_parse_id(&syntax, &planner->scratch, id, why);
    if (r < 0)
        return r;
    return event_resolve(&planner->resolver, &syntax, core_type, events, why);
}

/* A task or a cgroup works whenever its counters run, so its time tells as much. */
static bool needs_work_reference(const Plan *plan, const Bank *bank)
{
    return bank->kind == PMU_CORE && bank->n_turns > 1 && !plan->for_tasks;
}

static bool lacks(const Group *group, size_t bank, size_t counter)
{
    return group->bank == bank && group->turn != EVERY_TURN &&
           indices_find(&group->counters, counter) == NO_INDEX;
}

static bool has_room_for(const Grouping *grouping, const Group *group, size_t counter)
{
    size_t counters[GROUP_LIMIT + 1], n = group->counters.n;

    memcpy(counters, group->counters.items, n * sizeof(*counters));
    counters[n] = counter;
    return grouping_fits_beside_pinned(grouping, counters, n + 1);
}

int grouping_refer_to_cycles(Grouping *grouping)
{
    Planner *planner = grouping->planner;
    Plan *plan = planner->plan;
    Events events = { 0 };

    if (!needs_work_reference(plan, grouping->bank))
        return 0;
    int r = resolve(planner, "cycles", planner->bank_pmus.items[grouping->index].items[0], &events,
                    &(Error){ "" });
    if (r < 0)
        return r == -ENOMEM ? r : 0;

    size_t cycles = planner_find_counter(planner, grouping->index, &events.items[0]);
    if (cycles == NO_INDEX || !grouping_has_single_turns(grouping))
        return 0;
    FOR_EACH(group, plan->groups)
        if (lacks(group, grouping->index, cycles) && !has_room_for(grouping, group, cycles))
            return 0;

    FOR_EACH(group, plan->groups)
        if (lacks(group, grouping->index, cycles) && array_push(&plan->arena, &group->counters, cycles) < 0)
            return -ENOMEM;
    grouping->bank->work_reference = cycles;
    return 0;
}

static bool takes_aperf(const Group *group, size_t bank)
{
    /* One place is kept for the clock. */
    return group->bank == bank && group->turn != EVERY_TURN && group->counters.n + 2 <= GROUP_LIMIT;
}

/* -ENOENT if this host has none, as on Arm and in most virtual machines. */
static int find_aperf(Planner *planner, const Bank *bank, const Group *sample, EventCode *aperf)
{
    Events events = { 0 };
    Error why = { "" };

    int r = resolve(planner, "msr@aperf@", NULL, &events, &why);
    if (r >= 0) {
        const Counter *leader = &planner->plan->counters.items[sample->counters.items[0]];

        *aperf = events.items[0].codes.items[0];
        r = prober_open(planner->prober, &bank->probe_site, (EventCode[]){ leader->codes[0], *aperf }, 2);
    }
    if (r >= 0 || r == -ENOMEM)
        return r;

    log_debug("PMU %s: APERF cannot join its groups: %s", bank->name, error_message(&why, r));
    return -ENOENT;
}

static void remove_aperf(Plan *plan, size_t bank)
{
    plan->groups.n--;
    FOR_EACH(group, plan->groups) {
        if (group->bank == bank && group->n_references > 0) {
            group->n_references--;
            group->counters.n--;
        }
    }
    plan->banks.items[bank].work_reference = NO_INDEX;
}

static int add_aperf(Planner *planner, size_t index)
{
    Plan *plan = planner->plan;
    Bank *bank = &plan->banks.items[index];
    const Group *sample = NULL;
    EventCode aperf;

    FOR_EACH(group, plan->groups)
        if (takes_aperf(group, index))
            sample = group;
    if (!sample)
        return 0;

    int r = find_aperf(planner, bank, sample, &aperf);
    if (r < 0)
        return r == -ENOENT ? 0 : r;
    r = add_counter(planner, index, "msr/aperf/", &aperf, &bank->work_reference);
    if (r < 0)
        return r;

    FOR_EACH(group, plan->groups)
        if (takes_aperf(group, index) && add_to_group(plan, group, bank->work_reference) < 0)
            return -ENOMEM;

    Group alone = { .bank = index, .stage = BASE_STAGE, .turn = EVERY_TURN, .expected_coverage = 1 };
    if (add_to_group(plan, &alone, bank->work_reference) < 0 ||
        array_push(&plan->arena, &plan->groups, alone) < 0)
        return -ENOMEM;

    /* What has been asked for comes first. */
    if (plan_descriptors_wanted(plan) > planner->selection->request->descriptor_limit) {
        log_debug("PMU %s: there are no descriptors for APERF, so its groups are scaled by time", bank->name);
        remove_aperf(plan, index);
    }
    return 0;
}

/* BPF reads the groups that cgroups may draw on. */
static bool is_lent_to_cgroups(const Group *group)
{
    return group->stage == BASE_STAGE && group->counters.n > group->n_references;
}

static bool is_topdown_group(const Group *group)
{
    return group->is_read_whole;
}

static int add_clocks(Planner *planner, size_t bank, bool (*needs_one)(const Group *), uint32_t flags)
{
    const EventCode code = { .type = PERF_TYPE_SOFTWARE,
                             .flags = flags,
                             .config = { PERF_COUNT_SW_CPU_CLOCK } };
    Plan *plan = planner->plan;
    size_t clock = NO_INDEX;

    FOR_EACH(group, plan->groups) {
        if (group->bank != bank || !needs_one(group) || group->counters.n == GROUP_LIMIT)
            continue;
        if (clock == NO_INDEX && add_counter(planner, bank, "cpu-clock", &code, &clock) < 0)
            return -ENOMEM;
        if (add_to_group(plan, group, clock) < 0)
            return -ENOMEM;
        group->has_clock = true;
    }
    return 0;
}

int planner_add_references(Planner *planner, size_t index)
{
    const Plan *plan = planner->plan;
    const Bank *bank = &plan->banks.items[index];

    if (needs_work_reference(plan, bank)) {
        classify_groups(planner, index);

        int r = bank->work_reference == NO_INDEX ? add_aperf(planner, index) : 0;
        if (r < 0)
            return r;
    }
    if (plan->cgroups && plan->reader.bpf_lacks_times && bank_is_attributable(bank))
        return add_clocks(planner, index, is_lent_to_cgroups, 0);
    if (planner->selection->request->for_cgroups)
        return add_clocks(planner, index, is_topdown_group, EVENT_SAMPLES_GROUP);
    return 0;
}
