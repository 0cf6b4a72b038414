#include "core/count/plausibility.h"

#include "core/base/duration.h"
#include "core/base/text.h"

/* Busy time is sampled at the tick, so a little of it proves nothing. */
#define LEAST_BUSY_TIME (200 * MILLISECOND)
#define LEAST_BUSY_SHARE 0.05

/* The rates are for a busy second, and far below those of a throttled CPU that waits for a device. */
static const struct {
    const char *names;
    double least_rate;
} yardsticks[N_YARDSTICKS] = {
    [YARDSTICK_CYCLES] = { "cycles,cpu_cycles,cpu_clk_unhalted.thread,cpu_clk_unhalted.core,ls_not_halted_"
                           "cyc",
                           1e7 },
    [YARDSTICK_INSTRUCTIONS] = { "instructions,inst_retired,inst_retired.any,ex_ret_instr", 1e5 },
};

static int add_witnesses(Plausibility *plausibility, const Engine *engine, const Counter *counter,
                         Yardstick yardstick, CpuSet *watched)
{
    const Bank *bank = &engine_plan(engine)->banks.items[counter->bank];

    for (size_t i = 0; bank->kind == PMU_CORE && counter->slots.n > 0 && i < bank->sites.n; i++) {
        Slot slot = counter->slots.items[0];
        Witness witness = { &engine_sites(engine, slot.group)[i], slot.position, .yardstick = yardstick };

        /* A CPU that runs a guest is busy, and rightly counts little for the host. */
        if (cpu_set_has(watched, witness.group->cpu) || (counter->codes[0].flags & EVENT_EXCLUDE_GUEST))
            continue;
        cpu_set_add(watched, witness.group->cpu);
        if (array_push(&plausibility->arena, &plausibility->witnesses, witness) < 0)
            return -ENOMEM;
    }
    return 0;
}

int plausibility_watch(Plausibility *plausibility, const Engine *engine, uint64_t period, uint64_t now)
{
    const Plan *plan = engine_plan(engine);

    arena_done(&plausibility->arena);
    memset(&plausibility->witnesses, 0, sizeof(plausibility->witnesses));
    plausibility->period = period;
    plausibility->began_at = now;
    plausibility->knows_busy_before = false;

    for (Yardstick yardstick = 0; yardstick < N_YARDSTICKS; yardstick++) {
        CpuSet watched = { 0 };

        /* An event with a modifier, which may leave out all that the CPU does, has another name. */
        FOR_EACH(event, plan->events)
            if (event->availability.reason == REASON_OK &&
                text_list_has(yardsticks[yardstick].names, ',', event->name) &&
                add_witnesses(plausibility, engine, &plan->counters.items[event->counter], yardstick,
                              &watched) < 0)
                return -ENOMEM;
        cpu_set_intersect(&plausibility->implausible[yardstick], &watched);
    }
    return 0;
}

void plausibility_done(Plausibility *plausibility)
{
    arena_done(&plausibility->arena);
    cpu_times_done(&plausibility->times);
}

static bool is_too_few(const Witness *witness, double busy)
{
    return (double)witness->count < yardsticks[witness->yardstick].least_rate * busy / SECOND;
}

/* The kernel rotates groups too fast for work to hide in between, but our own turns are long. */
static double busy_while_running(const Witness *witness, double busy, double elapsed)
{
    double running = MIN((double)witness->running, elapsed);

    busy = MIN(busy, elapsed);
    return witness->group->takes_turns ? busy - (elapsed - running) : busy * running / elapsed;
}

static void judge(Plausibility *plausibility, const Witness *witness, double busy)
{
    CpuSet *implausible = &plausibility->implausible[witness->yardstick], cpu = { 0 };
    double running = (double)witness->running;
    bool was_busy = busy >= MAX((double)LEAST_BUSY_TIME, running * LEAST_BUSY_SHARE);

    cpu_set_add(&cpu, witness->group->cpu);
    if (was_busy && is_too_few(witness, busy))
        cpu_set_unite(implausible, &cpu);
    else if (was_busy || (running > 0 && !is_too_few(witness, running)))
        cpu_set_subtract(implausible, &cpu);
}

static void end_period(Plausibility *plausibility, const char *stat_path, uint64_t elapsed)
{
    bool doubtful = false;

    /* Counts that would do for a CPU that never rests need no second opinion. */
    FOR_EACH(witness, plausibility->witnesses)
        doubtful |= is_too_few(witness, (double)witness->running);
    bool knows_busy = doubtful && cpu_times_refresh(&plausibility->times, stat_path) == 0;

    FOR_EACH(witness, plausibility->witnesses) {
        const uint64_t *times = knows_busy ? plausibility->times.by_cpu[witness->group->cpu] : NULL;
        uint64_t total = times ? times[CPU_TIME_USER] + times[CPU_TIME_SYSTEM] : 0;
        uint64_t busy = plausibility->knows_busy_before ? total - MIN(total, witness->busy_before) : 0;

        judge(plausibility, witness, busy_while_running(witness, (double)busy, (double)elapsed));
        witness->busy_before = total;
        witness->count = witness->running = 0;
    }
    plausibility->knows_busy_before = knows_busy;
}

bool plausibility_sample(Plausibility *plausibility, const char *stat_path, uint64_t now)
{
    FOR_EACH(witness, plausibility->witnesses) {
        const Reading *delta = &witness->group->delta;

        witness->count += delta->running > 0 ? delta->values[witness->position] : 0;
        witness->running += delta->running;
    }
    if (now - plausibility->began_at < plausibility->period)
        return false;
    end_period(plausibility, stat_path, now - plausibility->began_at);
    plausibility->began_at = now;
    return true;
}
