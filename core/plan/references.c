/*
 * References are members that nobody has asked for. They take no counter, come last in their group, and tell
 * how much the group has seen while it was on the counters.
 *
 *   The work reference is x86's APERF, which counts the cycles for which a CPU is not halted. Where groups
 *   take turns, each has a copy, and one more copy counts all the time. From those, core/source/cpus/shares.c
 *   finds the share of the work that each group has seen.
 *
 *   The clock counts the nanoseconds for which the group runs, where BPF may not ask the kernel for that. In a
 *   cgroup's own group for Intel's top-down register, it also samples the group (core/source/cgroups/sinks.h).
 */
#include <linux/perf_event.h>

#include "core/base/log.h"
#include "core/plan/planner.h"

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

static bool wants_work_reference(const Group *group, size_t bank)
{
    /* One place is kept for the clock. */
    return group->bank == bank && group->turn != EVERY_TURN && group->counters.n + 2 <= GROUP_LIMIT;
}

/* -ENOENT if this host has none, as on Arm and in most virtual machines. */
static int find_aperf(Planner *planner, const Bank *bank, const Group *sample, EventCode *aperf)
{
    EventSyntax syntax;
    Events events = { 0 };
    Error why = { "" };

    int r = event_syntax_parse_id(&syntax, &planner->scratch, "msr@aperf@", &why);
    if (r >= 0)
        r = event_resolve(&planner->resolver, &syntax, NULL, &events, &why);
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

static int add_work_references(Planner *planner, size_t index)
{
    Plan *plan = planner->plan;
    Bank *bank = &plan->banks.items[index];
    const Group *sample = NULL;
    size_t n_copies = 1;
    EventCode aperf;

    FOR_EACH(group, plan->groups) {
        if (!wants_work_reference(group, index))
            continue;
        sample = group;
        n_copies++;
    }

    /* What has been asked for comes first. */
    size_t n_descriptors = plan_descriptors_wanted(plan) + bank_descriptors(bank, n_copies);
    if (!sample || n_descriptors > planner->selection->request->descriptor_limit)
        return 0;

    int r = find_aperf(planner, bank, sample, &aperf);
    if (r < 0)
        return r == -ENOENT ? 0 : r;
    r = add_counter(planner, index, "msr/aperf/", &aperf, &bank->work_reference);
    if (r < 0)
        return r;

    FOR_EACH(group, plan->groups)
        if (wants_work_reference(group, index) && add_to_group(plan, group, bank->work_reference) < 0)
            return -ENOMEM;

    Group alone = { .bank = index, .stage = BASE_STAGE, .turn = EVERY_TURN, .expected_coverage = 1 };
    r = add_to_group(plan, &alone, bank->work_reference);
    if (r < 0)
        return r;
    return array_push(&plan->arena, &plan->groups, alone);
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
    const EventCode code = { .type = PERF_TYPE_SOFTWARE, .flags = flags, .config = { PERF_COUNT_SW_CPU_CLOCK } };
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

    /* A task or a cgroup works whenever its counters run, so its time tells as much. */
    if (bank->kind == PMU_CORE && !plan->for_tasks && bank->n_turns > 1) {
        classify_groups(planner, index);

        int r = add_work_references(planner, index);
        if (r < 0)
            return r;
    }
    if (plan->cgroups && plan->reader.bpf_lacks_times && bank_is_attributable(bank))
        return add_clocks(planner, index, is_lent_to_cgroups, 0);
    if (planner->selection->request->for_cgroups)
        return add_clocks(planner, index, is_topdown_group, EVENT_SAMPLES_GROUP);
    return 0;
}
