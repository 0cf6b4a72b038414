/*
 * Finds what share of an interval each group's counts stand for, and leaves that in its delta as the share of
 * running time. The meter then scales all deltas alike.
 *
 * The share of the time is a poor guide where work comes in bursts: a group may have had a third of the time,
 * and none of the work or all of it. So it is the share of the work where that is known. Work is the cycles
 * for which a CPU is not halted, as counted by the bank's work reference (core/plan/references.c).
 *
 * Other groups go by time. On a CPU that has been quiet for a part of the interval and busy for the rest, the
 * two parts are then scaled apart. Nearly all work is in the second, and a group's share differs between
 * them.
 */
#include "core/source/cpus/internal.h"

/* Two times that differ by less than this part are taken for the same span. */
#define SAME_SPAN 0.02

/* Turns that have seen this many times less than their due say too little about the rest. */
enum { UNREPRESENTATIVE = 10 };

/* It only decides what counts as a short burst, so it need not be this CPU's. */
#define USUAL_CYCLES_PER_NANOSECOND 3.0

bool shares_go_by_time(const Plan *plan, const Group *group)
{
    return !group->follows_work || plan->banks.items[group->bank].work_reference == NO_INDEX;
}

/* All of an interval's work on one CPU. */
typedef struct Work {
    double cycles; /* NaN if it is not known */
    double time;
} Work;

static bool is_same_span(double a, double b)
{
    return fabs(a - b) <= SAME_SPAN * b;
}

/*
 * Where the groups have followed each other without a gap or an overlap, it is their sum. Otherwise it takes
 * a group that has seen all of it; and without one, the sum is scaled by time. The sum comes first, because
 * APERF goes on while the kernel stops the PMU to change groups. On a nearly idle CPU that can be a good part
 * of the cycles, and no event counts it.
 */
static Work find_whole_work(const Engine *engine, const Counter *counter, size_t site)
{
    Work unbroken = { .cycles = NAN };
    Merge turns = { 0 };

    FOR_EACH(member, counter->memberships) {
        const Reading *delta = &engine->active->sites[member->group][site].delta;
        if (delta->running == 0)
            continue;

        double cycles = count_from_change(delta->values[member->position]);
        if (delta->running == delta->enabled)
            unbroken = (Work){ cycles, (double)delta->enabled };
        else
            merge_add(&turns, cycles, (double)delta->enabled, (double)delta->running);
    }

    /* Even a brief gap may hold all the work, if it was left for a command that another tool counts. */
    bool has_gap = sharing_has_yielded_since(&engine->sharing, engine->sampled_at) ||
                   !is_same_span(turns.running, turns.enabled);
    if (has_gap && !isnan(unbroken.cycles))
        return unbroken;
    return (Work){ merge_scale(&turns), turns.enabled };
}

/* The rest of the interval counts as not observed. */
static void keep_only(CounterGroup *group, uint64_t time)
{
    assert(time <= group->delta.enabled);
    group->unobserved += group->delta.enabled - time;
    group->delta.enabled = time;
}

/* Returns the share of the work that the sample then stands for. */
static double top_up(CounterGroup *group, double share, double due_share, double cycles)
{
    Merge seen = { .enabled = cycles / USUAL_CYCLES_PER_NANOSECOND }, sample = { 0 };

    /* The members must stay one sample, or their ratios would suffer. */
    for (size_t i = 0; i < group->n; i++)
        if (isnan(count_from_change(group->delta.values[i])))
            return share;

    seen.running = share * seen.enabled;
    for (size_t i = 0; i < group->n; i++) {
        seen.count = (double)group->delta.values[i];
        sample = recent_rate_top_up(&group->recent[i], seen, due_share);
        if (sample.running > seen.running)
            group->delta.values[i] = (uint64_t)round(sample.count);
    }
    return sample.running / sample.enabled;
}

static void go_by_work(const Engine *engine, CounterGroup *group, size_t position, Work whole)
{
    Reading *delta = &group->delta;
    double enabled = (double)delta->enabled, seen = count_from_change(delta->values[position]);

    if (delta->running == 0 || delta->running == delta->enabled || isnan(seen) ||
        !is_same_span(enabled, whole.time))
        return;

    /* Groups are read one after another, so no two cover quite the same time. */
    double cycles = scale_count(whole.cycles, enabled, whole.time);
    double share_of_time = (double)delta->running / enabled, share = MIN(seen / cycles, 1.0);

    /* A command shows each interval as it was. A service's totals are meant to be summed over many. */
    if (engine->spares_idle_cpus)
        share = top_up(group, share, share_of_time, cycles);
    delta->running = MIN(MAX((uint64_t)(enabled * share), UINT64_C(1)), delta->enabled);
    group->split = SPLIT_NONE;

    /* Its counts then stand only for the little that it has seen. */
    if (share < share_of_time / UNREPRESENTATIVE)
        keep_only(group, delta->running);
}

static void weigh_by_work(const Engine *engine, const Counter *counter)
{
    const ActivePlan *active = engine->active;
    const Plan *plan = active->plan;

    for (size_t site = 0; site < plan->banks.items[counter->bank].sites.n; site++) {
        Work whole = find_whole_work(engine, counter, site);
        if (!(whole.cycles > 0))
            continue;

        FOR_EACH(member, counter->memberships)
            if (plan->groups.items[member->group].follows_work)
                go_by_work(engine, &active->sites[member->group][site], member->position, whole);
    }
}

/* Each value becomes what the group would have counted with the same share of both parts. */
static void weigh_parts(CounterGroup *group)
{
    Reading *whole = &group->delta;
    const Reading *busy = &group->while_busy;

    if (busy->running == 0 || busy->running > whole->running || busy->enabled >= whole->enabled)
        return;

    double share = (double)whole->running / (double)whole->enabled;
    double busy_share = (double)busy->running / (double)busy->enabled;
    double quiet_share = (double)(whole->running - busy->running) / (double)(whole->enabled - busy->enabled);

    /* It has had no turn while the CPU was quiet, or only the last moment of one. */
    if (quiet_share < busy_share / UNREPRESENTATIVE) {
        keep_only(group, MAX(busy->enabled, whole->running));
        return;
    }

    for (size_t i = 0; i < group->n; i++) {
        double in_all = count_from_change(whole->values[i]), in_busy = count_from_change(busy->values[i]);
        double weighed = (in_busy / busy_share + (in_all - in_busy) / quiet_share) * share;

        if (in_busy <= in_all && weighed < (double)INT64_MAX)
            whole->values[i] = (uint64_t)round(weighed);
    }
}

void shares_weigh(Engine *engine)
{
    ActivePlan *active = engine->active;
    const Plan *plan = active->plan;

    FOR_EACH(bank, plan->banks)
        if (bank->work_reference != NO_INDEX)
            weigh_by_work(engine, &plan->counters.items[bank->work_reference]);
    FOR_EACH(group, active->groups)
        if (group->split == SPLIT_ENDED)
            weigh_parts(group);
}
