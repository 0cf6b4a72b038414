/*
 * What the engine does between two changes of turn. Ticks come from a second, faster timer, which runs only
 * while it is needed: to share the counters with those who count tasks, and to keep Intel's top-down register
 * precise.
 */
#include "core/source/cpus/internal.h"

uint64_t engine_random_tick(Engine *engine)
{
    return MEAN_TICK / 2 + (uint64_t)(erand48(engine->random) * (double)MEAN_TICK);
}

/*
 * Intel's top-down register has 8-bit shares of all the slots since it was last read. The kernel saves and
 * restores those at each rotation, so once there are many slots, what one turn adds is rounded away.
 */
static bool needs_frequent_reads(const Engine *engine, const Group *group)
{
    const ActivePlan *active = engine->active;
    const Plan *plan = active->plan;

    if (!group->is_read_whole || !active->awake[group->stage])
        return false;

    /* Sharing takes it off the counters as often as a rotation does. */
    if (engine->sharing.is_wanted)
        return true;

    /* The events of cgroups join the rotation. */
    if (plan->cgroups && !plan_cgroups_use_bpf(plan) && plan_uses_core_pmu(plan->cgroups))
        return true;
    return active->turn_orders[group->bank].n > 1 && !plan->banks.items[group->bank].keeps_budget;
}

static uint64_t topdown_reads_due(const Engine *engine)
{
    FOR_EACH(group, engine->active->plan->groups)
        if (needs_frequent_reads(engine, group))
            return turns_all_are_quiet(engine) ? UINT64_MAX : engine->topdown_reads_due;
    return UINT64_MAX;
}

/* A read resets the register if the group is on the counters just then, and costs no interrupt otherwise. */
static void reset_topdown_registers(Engine *engine)
{
    const ActivePlan *active = engine->active;
    uint64_t began = engine->kernel->now(engine->kernel);
    GroupReading unused;

    for (size_t i = 0; i < active->plan->groups.n; i++) {
        if (!needs_frequent_reads(engine, &active->plan->groups.items[i]))
            continue;
        for (size_t site = 0; site < active_plan_bank(active, i)->sites.n; site++) {
            const CounterGroup *open = &active->sites[i][site];

            if (open->state == GROUP_ENABLED && !cpu_set_has(&engine->activity.quiet, open->cpu))
                engine->kernel->read(engine->kernel, open->fds[0], &unused, sizeof(unused));
        }
    }

    /* On a large host that takes a while, so the next round is put off to bound their cost. */
    uint64_t ended = engine->kernel->now(engine->kernel);
    engine->topdown_reads_due =
        ended + MAX(engine_random_tick(engine), pace_next(&engine->topdown_pace, ended - began));
}

uint64_t engine_tick_due(const Engine *engine)
{
    if (engine->paused)
        return UINT64_MAX;
    return MIN(topdown_reads_due(engine), sharing_due(&engine->sharing));
}

void engine_tick(Engine *engine)
{
    if (topdown_reads_due(engine) <= engine->kernel->now(engine->kernel))
        reset_topdown_registers(engine);
    sharing_tick(engine);
}
