#include "core/source/cpus/plausibility.h"

#include "core/base/duration.h"
#include "core/base/text.h"

/* Busy time is sampled at the tick, so a little of it proves nothing. */
#define LEAST_BUSY_TIME (200 * MILLISECOND)
#define LEAST_BUSY_SHARE 0.05

/* The rates are for a busy second, and far below those of a throttled CPU that waits for a device. */
static const struct {
    const char *names;
    double least_rate;
} checked_events[N_CHECKED_EVENTS] = {
    [CHECKED_CYCLES] = { "cycles,cpu_cycles,cpu_clk_unhalted.thread,cpu_clk_unhalted.core,ls_not_halted_"
                         "cyc",
                         1e7 },
    [CHECKED_INSTRUCTIONS] = { "instructions,inst_retired,inst_retired.any,ex_ret_instr", 1e5 },
};

static int add_counters(PlausibilityCheck *plausibility, const Engine *engine, const Counter *counter,
                        CheckedEvent kind, CpuSet *watched)
{
    const Bank *bank = &engine_plan(engine)->banks.items[counter->bank];

    for (size_t i = 0; bank->kind == PMU_CORE && counter->memberships.n > 0 && i < bank->sites.n; i++) {
        Membership membership = counter->memberships.items[0];
        CheckedCounter checked = { &engine_sites(engine, membership.group)[i], membership.position,
                                   .kind = kind };

        /* A CPU that runs a guest is busy, and rightly counts little for the host. */
        if (cpu_set_has(watched, checked.group->cpu) || (counter->codes[0].flags & EVENT_EXCLUDE_GUEST))
            continue;
        cpu_set_add(watched, checked.group->cpu);
        if (array_push(&plausibility->arena, &plausibility->counters, checked) < 0)
            return -ENOMEM;
    }
    return 0;
}

int plausibility_watch(PlausibilityCheck *plausibility, const Engine *engine, uint64_t period, uint64_t now)
{
    const Plan *plan = engine_plan(engine);

    arena_done(&plausibility->arena);
    memset(&plausibility->counters, 0, sizeof(plausibility->counters));
    plausibility->period = period;
    plausibility->began_at = now;
    plausibility->knows_busy_before = false;

    for (CheckedEvent kind = 0; kind < N_CHECKED_EVENTS; kind++) {
        CpuSet watched = { 0 };

        /* An event with a modifier, which may leave out all that the CPU does, has another name. */
        FOR_EACH(event, plan->events)
            if (event->availability.reason == REASON_OK &&
                text_list_has(checked_events[kind].names, ',', event->name) &&
                add_counters(plausibility, engine, &plan->counters.items[event->counter], kind, &watched) < 0)
                return -ENOMEM;
        cpu_set_intersect(&plausibility->implausible[kind], &watched);
    }
    return 0;
}

void plausibility_done(PlausibilityCheck *plausibility)
{
    arena_done(&plausibility->arena);
    cpu_times_done(&plausibility->times);
}

static bool is_too_few(const CheckedCounter *checked, double busy)
{
    return (double)checked->count < checked_events[checked->kind].least_rate * busy / SECOND;
}

/* The kernel rotates groups too fast for work to hide in between, but our own turns are long. */
static double busy_while_running(const CheckedCounter *checked, double busy, double elapsed)
{
    double running = MIN((double)checked->running, elapsed);

    busy = MIN(busy, elapsed);
    return checked->group->takes_turns ? busy - (elapsed - running) : busy * running / elapsed;
}

static void judge(PlausibilityCheck *plausibility, const CheckedCounter *checked, double busy)
{
    CpuSet *implausible = &plausibility->implausible[checked->kind], cpu = { 0 };
    double running = (double)checked->running;
    bool was_busy = busy >= MAX((double)LEAST_BUSY_TIME, running * LEAST_BUSY_SHARE);

    cpu_set_add(&cpu, checked->group->cpu);
    if (was_busy && is_too_few(checked, busy))
        cpu_set_unite(implausible, &cpu);
    else if (was_busy || (running > 0 && !is_too_few(checked, running)))
        cpu_set_subtract(implausible, &cpu);
}

static void end_period(PlausibilityCheck *plausibility, const char *stat_path, uint64_t elapsed)
{
    bool doubtful = false;

    /* Counts that would do for a CPU that never rests need no second opinion. */
    FOR_EACH(checked, plausibility->counters)
        doubtful |= is_too_few(checked, (double)checked->running);
    bool knows_busy = doubtful && cpu_times_refresh(&plausibility->times, stat_path) == 0;

    FOR_EACH(checked, plausibility->counters) {
        const uint64_t *times = knows_busy ? plausibility->times.by_cpu[checked->group->cpu] : NULL;
        uint64_t total = times ? times[CPU_TIME_USER] + times[CPU_TIME_SYSTEM] : 0;
        uint64_t busy = plausibility->knows_busy_before ? total - MIN(total, checked->busy_before) : 0;

        judge(plausibility, checked, busy_while_running(checked, (double)busy, (double)elapsed));
        checked->busy_before = total;
        checked->count = checked->running = 0;
    }
    plausibility->knows_busy_before = knows_busy;
}

bool plausibility_sample(PlausibilityCheck *plausibility, const char *stat_path, uint64_t now)
{
    FOR_EACH(checked, plausibility->counters) {
        const Reading *delta = &checked->group->delta;

        checked->count += delta->running > 0 ? delta->values[checked->position] : 0;
        checked->running += delta->running;
    }
    if (now - plausibility->began_at < plausibility->period)
        return false;
    end_period(plausibility, stat_path, now - plausibility->began_at);
    plausibility->began_at = now;
    return true;
}
