#include "core/base/log.h"
#include "core/source/cpus/internal.h"

/* Busy time is sampled at the tick, so a little of it proves nothing. */
#define LEAST_BUSY_SHARE 0.05

/* The busy times take a while to read on a large host. This is just under the daemon's first sample. */
#define SHORTEST_PERIOD (450 * MILLISECOND)

static int add_witnesses(ActivePlan *active, const CheckedCounter *checked, CpuSet *watched)
{
    const Counter *counter = &active->plan->counters.items[checked->counter];
    Membership member = counter->memberships.items[0];
    size_t n_sites = active->plan->banks.items[counter->bank].sites.n;

    for (size_t site = 0; site < n_sites; site++) {
        Witness witness = {
            .group = &active->sites[member.group][site],
            .position = member.position,
            .kind = checked->kind,
            .expected_coverage = active->plan->groups.items[member.group].expected_coverage,
        };

        if (cpu_set_has(watched, witness.group->cpu))
            continue;
        cpu_set_add(watched, witness.group->cpu);
        if (array_push(&active->arena, &active->check.witnesses, witness) < 0)
            return -ENOMEM;
    }
    return 0;
}

int plausibility_prepare(ActivePlan *active)
{
    CpuSet watched[N_CHECKED_EVENTS] = { 0 };

    if (checked_counters_list(&active->check.counters, &active->arena, active->plan) < 0)
        return -ENOMEM;
    FOR_EACH(checked, active->check.counters)
        if (checked->counts_all && add_witnesses(active, checked, &watched[checked->kind]) < 0)
            return -ENOMEM;
    return 0;
}

/* Adds the time since the last look to each witness, and the part of it for which its CPU was busy. */
static void look_at_busy_times(Engine *engine, uint64_t now)
{
    PlausibilityCheck *check = &engine->active->check;
    Kernel *kernel = engine->kernel;
    bool knows_busy = check->witnesses.n > 0 && kernel->read_cpu_times &&
                      kernel->read_cpu_times(kernel, &engine->cpu_times) == 0;

    FOR_EACH(witness, check->witnesses) {
        uint64_t busy = knows_busy ? engine->cpu_times.by_cpu[witness->group->cpu].busy : 0;

        if (check->knows_busy_before && busy > witness->busy_before)
            witness->sums.busy += (double)(busy - witness->busy_before);
        witness->sums.elapsed += (double)(now - check->looked_at);
        witness->busy_before = busy;
    }
    check->knows_busy_before = knows_busy;
    check->looked_at = now;
}

void plausibility_begin(Engine *engine)
{
    Distrust kept = { 0 };

    look_at_busy_times(engine, engine->sampled_at);
    FOR_EACH(witness, engine->active->check.witnesses) {
        witness->sums = (struct WitnessSums){ 0 };
        if (cpu_set_has(&engine->distrust.cpus[witness->kind], witness->group->cpu))
            cpu_set_add(&kept.cpus[witness->kind], witness->group->cpu);
    }
    engine->distrust = kept;
}

/*
 * The least work that the counter must have seen. The kernel rotates our groups too fast for work to hide in
 * between. But our own turns are long, and another program may hold the counters just while its task works.
 * So the time off the counters that rotation does not explain, `unseen`, is taken to have been all work.
 */
static double busy_while_running(const Witness *witness)
{
    const struct WitnessSums *sums = &witness->sums;
    double share = MIN(sums->running / sums->elapsed, 1);
    double rotated_share = sums->has_waited ? 1 : MAX(witness->expected_coverage, share);
    double unseen = sums->elapsed * (1 - share / rotated_share);

    return (MIN(sums->busy, sums->elapsed) - unseen) * rotated_share;
}

/* False if the CPU has been busy, but not yet for long enough to tell. */
static bool judge(const Witness *witness, CpuSet *distrusted)
{
    const struct WitnessSums *sums = &witness->sums;

    if (sums->running == 0)
        return true;

    /* Counts that would do for a CPU that never rests need no second opinion. */
    if (!counts_too_little(witness->kind, sums->count, sums->running)) {
        cpu_set_remove(distrusted, witness->group->cpu);
        return true;
    }

    double busy = busy_while_running(witness);
    if (busy < sums->running * LEAST_BUSY_SHARE)
        return true;
    if (busy < (double)LEAST_BUSY_TIME)
        return false;
    if (!counts_too_little(witness->kind, sums->count, busy)) {
        cpu_set_remove(distrusted, witness->group->cpu);
    } else if (!cpu_set_has(distrusted, witness->group->cpu)) {
        log_debug("distrusting a counter on CPU %d: it counted %.0f in %.0f ms of work", witness->group->cpu,
                  sums->count, busy / MILLISECOND);
        cpu_set_add(distrusted, witness->group->cpu);
    }
    return true;
}

static void refute_changes(const ActivePlan *active, const CheckedCounter *checked, const CpuSet *distrusted)
{
    const Counter *counter = &active->plan->counters.items[checked->counter];
    size_t n_sites = active->plan->banks.items[counter->bank].sites.n;

    FOR_EACH(member, counter->memberships)
        for (size_t site = 0; site < n_sites; site++) {
            CounterGroup *group = &active->sites[member->group][site];

            if (cpu_set_has(distrusted, group->cpu))
                group->delta.values[member->position] = REFUTED_CHANGE;
        }
}

void plausibility_sample(Engine *engine, uint64_t now)
{
    PlausibilityCheck *check = &engine->active->check;

    FOR_EACH(witness, check->witnesses) {
        const Reading *delta = &witness->group->delta;

        if (delta->running > 0)
            witness->sums.count += (double)delta->values[witness->position];
        witness->sums.running += (double)delta->running;
        witness->sums.has_waited |= witness->group->delta_has_wait;
    }
    if (now - check->looked_at >= SHORTEST_PERIOD) {
        look_at_busy_times(engine, now);
        FOR_EACH(witness, check->witnesses)
            if (judge(witness, &engine->distrust.cpus[witness->kind]))
                witness->sums = (struct WitnessSums){ 0 };
    }
    FOR_EACH(checked, check->counters)
        refute_changes(engine->active, checked, &engine->distrust.cpus[checked->kind]);
}

const Distrust *engine_distrust(const Engine *engine)
{
    return &engine->distrust;
}
