/*
 * Which groups are enabled when.
 *
 * While enabled groups do not all fit, the kernel rotates them with a timer on each CPU. That is accurate,
 * and costs a busy CPU nothing that it notices, but it never lets an idle one sleep. So on a quiet CPU only
 * one turn is enabled, and we change it two or three times a second. A counter budget needs that on every
 * CPU. The order is shuffled for each round, so that no periodic load can fall in step with it.
 *
 * The kernel gives tasks only the counters that CPUs leave over. While some task is counted, our groups are
 * therefore off for half of the time, in stretches of random length. These begin and end at ticks.
 */
#include "core/base/duration.h"
#include "core/source/cpus/internal.h"

/* What turns may cost a quiet CPU, with our own timer. */
enum { INTERRUPTS_PER_SECOND = 8 };
/* Below these, turns would wake a CPU nearly as often as the kernel does. */
#define SHORTEST_INTERVAL SECOND
#define SHORTEST_TURN (25 * MILLISECOND)

#define MEAN_TICK (40 * MILLISECOND)
enum { TICKS_ON_QUIET_CPUS = 9 }; /* in one stretch */

static void list_turns(ActivePlan *active)
{
    for (size_t i = 0; i < active->plan->banks.n; i++)
        active->turn_orders[i] = (TurnOrder){ .turns = active->turn_orders[i].turns, .n_taken = 1 };

    /* The groups of a turn follow each other. */
    FOR_EACH(group, active->plan->groups) {
        TurnOrder *order = &active->turn_orders[group->bank];

        if (!active->awake[group->stage] || group->turn == EVERY_TURN ||
            (order->n > 0 && order->turns[order->n - 1] == group->turn))
            continue;
        assert(order->n < active->plan->banks.items[group->bank].n_turns);
        order->turns[order->n++] = group->turn;
    }
    for (size_t i = 0; i < active->plan->banks.n; i++)
        active->turn_orders[i].n = MAX(active->turn_orders[i].n, 1U);
}

int turns_prepare(ActivePlan *active)
{
    active->awake = arena_new(&active->arena, bool, STAGE_BELOW(active->plan->metrics.n));
    active->measured = arena_new(&active->arena, bool, STAGE_BELOW(active->plan->metrics.n));
    active->turn_orders = arena_new(&active->arena, TurnOrder, active->plan->banks.n);
    if (!active->awake || !active->measured || !active->turn_orders)
        return -ENOMEM;
    for (size_t i = 0; i < active->plan->banks.n; i++)
        if (!(active->turn_orders[i].turns =
                  arena_new(&active->arena, unsigned, active->plan->banks.items[i].n_turns)))
            return -ENOMEM;

    active->awake[BASE_STAGE] = active->measured[BASE_STAGE] = true;
    list_turns(active);
    return 0;
}

void engine_follow_path(Engine *engine, const Indices *nodes)
{
    ActivePlan *active = engine->active;

    for (size_t node = 0; node < active->plan->metrics.n; node++) {
        active->awake[STAGE_BELOW(node)] = indices_find(nodes, node) != NO_INDEX;
        active->measured[STAGE_BELOW(node)] &= active->awake[STAGE_BELOW(node)];
    }
    list_turns(active);
    turns_end_round(active);
    turns_apply(engine);
}

static bool spares_quiet_cpus(const Engine *engine, const Bank *bank)
{
    uint64_t interval = engine->active->options.interval;

    return engine->spares_idle_cpus && bank->n_turns > 1 && interval >= SHORTEST_INTERVAL &&
           interval / bank->n_turns >= SHORTEST_TURN;
}

static bool takes_turns(const Engine *engine, const Bank *bank)
{
    return (bank->keeps_budget && bank->n_turns > 1) || spares_quiet_cpus(engine, bank);
}

unsigned engine_turns(const Engine *engine)
{
    const Plan *plan = engine->active->plan;
    unsigned in_round = 1;
    double interrupts = 1; /* for one change of turn */

    FOR_EACH(bank, plan->banks) {
        size_t n_groups = 0;
        unsigned n_turns = 1;

        if (!takes_turns(engine, bank))
            continue;
        FOR_EACH(group, plan->groups)
            if (&plan->banks.items[group->bank] == bank && group->turn != EVERY_TURN) {
                n_groups++;
                n_turns = MAX(n_turns, group->turn + 1);
            }
        in_round = MAX(in_round, bank->n_turns);
        interrupts += 2.0 * (double)(n_groups * bank->n_instances) / n_turns;
    }

    double affordable =
        (double)engine->active->options.interval / SECOND * INTERRUPTS_PER_SECOND / interrupts;
    return in_round == 1 ? 1 : in_round * MAX((unsigned)(affordable / in_round), 1U);
}

static bool all_are_quiet(const Engine *engine, const CpuSet *cpus)
{
    CpuSet busy = *cpus;

    cpu_set_intersect(&busy, &engine->active->plan->layout.selected);
    cpu_set_subtract(&busy, &engine->activity.quiet);
    return cpu_set_count(&busy) == 0;
}

static bool leaves_room(const CounterSharing *sharing, bool is_quiet)
{
    if (!sharing->is_wanted || sharing->n_changes == 0)
        return false;
    return (sharing->n_changes - 1) / (is_quiet ? TICKS_ON_QUIET_CPUS : 1) % 2 == 0;
}

/* Enables the group where it has its turn, or else disables it where it has not. */
static void switch_group(Engine *engine, size_t index, bool enables)
{
    const ActivePlan *active = engine->active;
    const Group *group = &active->plan->groups.items[index];
    const Bank *bank = &active->plan->banks.items[group->bank];
    const TurnOrder *order = &active->turn_orders[group->bank];
    bool is_dealt = group->turn == order->turns[order->n_taken - 1], spares = spares_quiet_cpus(engine, bank);

    /* An uncore PMU counts the work of many CPUs. */
    bool uncore_is_quiet = bank->kind == PMU_UNCORE && all_are_quiet(engine, &bank->cpus);

    for (CounterGroup *open = active->sites[index]; open < active->sites[index] + bank->sites.n; open++) {
        bool is_quiet =
            bank->kind == PMU_UNCORE ? uncore_is_quiet : cpu_set_has(&engine->activity.quiet, open->cpu);
        bool waits = !is_dealt && (bank->keeps_budget || (spares && is_quiet));

        waits |= bank->kind == PMU_CORE && leaves_room(&engine->sharing, is_quiet);
        waits &= group->turn != EVERY_TURN;
        open->is_dormant = !active->awake[group->stage];
        waits |= open->is_dormant;
        if (waits != enables)
            counter_group_give_turn(open, engine->kernel, enables);
    }
}

static void look_at_activity(Engine *engine)
{
    activity_look(&engine->activity, engine->kernel, &engine->cpu_times,
                  &engine->active->plan->layout.selected);
}

/* Those whose turn is over make way first, so that a budget holds at every moment. */
void turns_apply(Engine *engine)
{
    for (size_t i = 0; i < engine->active->plan->groups.n; i++)
        switch_group(engine, i, false);
    for (size_t i = 0; i < engine->active->plan->groups.n; i++)
        switch_group(engine, i, true);
}

void turns_end_round(ActivePlan *active)
{
    for (size_t i = 0; i < active->plan->banks.n; i++) {
        TurnOrder *order = &active->turn_orders[i];

        SWAP(order->turns[order->n_taken - 1], order->turns[order->n - 1]);
        order->n_taken = order->n;
    }
}

static void deal(Engine *engine, TurnOrder *order)
{
    unsigned next = order->n_taken % order->n,
             chosen = next + (unsigned)nrand48(engine->random) % (order->n - next);

    SWAP(order->turns[next], order->turns[chosen]);
    order->n_taken = next + 1;
}

void engine_next_turn(Engine *engine)
{
    const Plan *plan = engine->active->plan;
    bool any = false;

    for (size_t i = 0; i < plan->banks.n && !engine->paused; i++) {
        if (!takes_turns(engine, &plan->banks.items[i]))
            continue;
        deal(engine, &engine->active->turn_orders[i]);
        any = true;
    }
    if (!any)
        return;
    look_at_activity(engine);
    turns_apply(engine);
}

void engine_spare_idle_cpus(Engine *engine)
{
    engine->spares_idle_cpus = true;
}

/*
 * Intel's top-down register has 8-bit shares of all the slots since it was last read. The kernel saves and
 * restores those at each rotation, so once there are many slots, what one turn adds is rounded away.
 */
static bool needs_frequent_reads(const Engine *engine, const Group *group)
{
    const Bank *bank = &engine->active->plan->banks.items[group->bank];
    bool is_rotated = engine->active->turn_orders[group->bank].n > 1 && !bank->keeps_budget;

    return group->is_read_whole && engine->active->awake[group->stage] &&
           (engine->sharing.is_wanted || is_rotated);
}

/* A read resets the register if the group is on the counters just then, and costs no interrupt otherwise. */
static void reset_topdown_registers(Engine *engine)
{
    const ActivePlan *active = engine->active;
    GroupReading unused;

    for (size_t i = 0; i < active->plan->groups.n; i++) {
        const Group *group = &active->plan->groups.items[i];
        size_t n_sites =
            needs_frequent_reads(engine, group) ? active->plan->banks.items[group->bank].sites.n : 0;

        for (const CounterGroup *open = active->sites[i]; open < active->sites[i] + n_sites; open++)
            if (open->enabled && !cpu_set_has(&engine->activity.quiet, open->cpu))
                engine->kernel->read(engine->kernel, open->fds[0], &unused, sizeof(unused));
    }
}

uint64_t engine_tick_due(const Engine *engine)
{
    const Plan *plan = engine->active->plan;

    if (engine->paused)
        return UINT64_MAX;
    if (engine->sharing.is_wanted)
        return engine->tick_due;
    FOR_EACH(group, plan->groups)
        if (needs_frequent_reads(engine, group) && !all_are_quiet(engine, &plan->layout.selected))
            return engine->tick_due;
    return UINT64_MAX;
}

void engine_tick(Engine *engine)
{
    CounterSharing *sharing = &engine->sharing;
    uint64_t began = engine->kernel->now(engine->kernel);
    uint64_t length = MEAN_TICK / 2 + (uint64_t)(erand48(engine->random) * (double)MEAN_TICK);

    reset_topdown_registers(engine);
    if (sharing->is_wanted) {
        look_at_activity(engine);
        sharing->n_changes++;

        /* With nothing to do until the quiet CPUs change, the timer would be the only thing awake. */
        if (sharing->n_changes > TICKS_ON_QUIET_CPUS &&
            all_are_quiet(engine, &engine->active->plan->layout.selected)) {
            sharing->n_changes = roundup(sharing->n_changes, TICKS_ON_QUIET_CPUS);
            length *= TICKS_ON_QUIET_CPUS;
        }
        turns_apply(engine);
    }

    uint64_t ended = engine->kernel->now(engine->kernel);
    engine->tick_due = ended + MAX(length, pace_next(&engine->tick_pace, ended - began));
}

void engine_leave_room(Engine *engine, bool is_wanted)
{
    CounterSharing *sharing = &engine->sharing;

    is_wanted = is_wanted && plan_uses_core_pmu(engine->active->plan);
    if (is_wanted == sharing->is_wanted)
        return;

    uint64_t now = engine->kernel->now(engine->kernel);
    if (is_wanted) {
        sharing->since = engine->tick_due = MAX(now, sharing->not_before);
        sharing->n_changes = 0;
    } else if (now > sharing->since) {
        sharing->not_before = now + MIN(now - sharing->since, MEAN_TICK);
    }
    sharing->is_wanted = is_wanted;
    if (!is_wanted && !engine->paused)
        turns_apply(engine);
}

bool engine_leaves_room(const Engine *engine)
{
    return engine->sharing.is_wanted;
}
