/*
 * Which groups are enabled when. group_should_wait() has the rules, and turns_apply() enforces them.
 *
 * Turns. The plan divides a bank's groups into turns, each of which fits on the counters. While enabled
 * groups do not all fit, the kernel rotates them with a timer on each CPU. That is accurate, and costs a busy
 * CPU nothing that it notices, but it never lets an idle one sleep. So on a quiet CPU only one turn is
 * enabled, and we change it two or three times a second. A counter budget needs that on every CPU. In a round
 * each turn comes once, in random order, so that no periodic load can fall in step with it.
 *
 * Sharing. The kernel gives tasks only the counters that CPUs leave over. While some task is counted, our
 * groups are therefore off for half of the time, in stretches of random length.
 *
 * Ticks. These come from a second, faster timer, which runs only while it is needed. They begin and end the
 * stretches of sharing, and keep Intel's top-down register precise.
 */
#include "core/base/duration.h"
#include "core/base/log.h"
#include "core/source/cpus/internal.h"

/* What turns may cost a quiet CPU, with our own timer. */
enum { INTERRUPTS_PER_SECOND = 8 };
/* With a shorter interval or turn, turns would wake a CPU nearly as often as the kernel does. */
#define SHORTEST_INTERVAL SECOND
#define SHORTEST_TURN (25 * MILLISECOND)

#define MEAN_TICK (40 * MILLISECOND)
enum { TICKS_ON_QUIET_CPUS = 9 }; /* they change over this many times less often, to stay asleep */

/* Lists the turns of the stages that are awake. The first of each bank has the counters. */
static void list_turns(ActivePlan *active)
{
    const Plan *plan = active->plan;

    for (size_t i = 0; i < plan->banks.n; i++) {
        active->turn_orders[i].n = 0;
        active->turn_orders[i].n_taken = 1;
    }
    FOR_EACH(group, plan->groups) {
        TurnOrder *order = &active->turn_orders[group->bank];

        if (!active->awake[group->stage] || group->turn == EVERY_TURN)
            continue;

        /* The groups of a turn follow each other. */
        if (order->n > 0 && order->turns[order->n - 1] == group->turn)
            continue;
        assert(order->n < plan->banks.items[group->bank].n_turns);
        order->turns[order->n++] = group->turn;
    }

    /* A bank with nothing to take turns has one empty turn. */
    for (size_t i = 0; i < plan->banks.n; i++)
        active->turn_orders[i].n = MAX(active->turn_orders[i].n, 1U);
}

static unsigned current_turn(const TurnOrder *order)
{
    assert(order->n_taken >= 1 && order->n_taken <= order->n);
    return order->turns[order->n_taken - 1];
}

/* Picks one of the turns that have not come in this round, or begins the next round. */
static void pick_next_turn(TurnOrder *order, unsigned short random[3])
{
    if (order->n_taken == order->n)
        order->n_taken = 0;

    unsigned picked = order->n_taken + (unsigned)nrand48(random) % (order->n - order->n_taken);
    SWAP(order->turns[order->n_taken], order->turns[picked]);
    order->n_taken++;
}

void turns_end_round(ActivePlan *active)
{
    for (size_t i = 0; i < active->plan->banks.n; i++) {
        TurnOrder *order = &active->turn_orders[i];

        /* The current turn goes on, as the last of its round. */
        SWAP(order->turns[order->n_taken - 1], order->turns[order->n - 1]);
        order->n_taken = order->n;
    }
}

int turns_prepare(ActivePlan *active)
{
    active->awake = arena_new(&active->arena, bool, STAGE_BELOW(active->plan->metrics.n));
    active->measured = arena_new(&active->arena, bool, STAGE_BELOW(active->plan->metrics.n));
    active->turn_orders = arena_new(&active->arena, TurnOrder, active->plan->banks.n);
    if (!active->awake || !active->measured || !active->turn_orders)
        return -ENOMEM;
    for (size_t i = 0; i < active->plan->banks.n; i++) {
        TurnOrder *order = &active->turn_orders[i];

        order->turns = arena_new(&active->arena, unsigned, active->plan->banks.items[i].n_turns);
        if (!order->turns)
            return -ENOMEM;
    }

    active->awake[BASE_STAGE] = active->measured[BASE_STAGE] = true;
    list_turns(active);
    return 0;
}

void engine_follow_path(Engine *engine, const Indices *nodes)
{
    ActivePlan *active = engine->active;

    for (size_t node = 0; node < active->plan->metrics.n; node++) {
        size_t stage = STAGE_BELOW(node);

        active->awake[stage] = indices_find(nodes, node) != NO_INDEX;
        if (!active->awake[stage])
            active->measured[stage] = false;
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

/* Whether we change the bank's turns on any CPU. If not, that is all left to the kernel. */
static bool takes_turns(const Engine *engine, const Bank *bank)
{
    return (bank->keeps_budget && bank->n_turns > 1) || spares_quiet_cpus(engine, bank);
}

/* A change of turn interrupts a CPU once for each group that is disabled, and for each that is enabled. */
static double mean_interrupts_of_change(const Plan *plan, size_t bank)
{
    size_t n_groups = 0;
    unsigned n_turns = 1;

    FOR_EACH(group, plan->groups) {
        if (group->bank != bank || group->turn == EVERY_TURN)
            continue;
        n_groups += plan->banks.items[bank].n_instances;
        n_turns = MAX(n_turns, group->turn + 1);
    }
    return 2.0 * (double)n_groups / n_turns;
}

/* As many whole rounds as a quiet CPU can afford, and at least one. */
unsigned engine_turns(const Engine *engine)
{
    const Plan *plan = engine_plan(engine);
    unsigned turns_in_round = 1;
    double interrupts = 1; /* for one change of turn, beginning with our timer's */

    for (size_t i = 0; i < plan->banks.n; i++) {
        if (!takes_turns(engine, &plan->banks.items[i]))
            continue;
        turns_in_round = MAX(turns_in_round, plan->banks.items[i].n_turns);
        interrupts += mean_interrupts_of_change(plan, i);
    }
    if (turns_in_round == 1)
        return 1;

    double seconds = (double)engine->active->options.interval / SECOND;
    unsigned n_rounds = (unsigned)(seconds * INTERRUPTS_PER_SECOND / interrupts / turns_in_round);
    return turns_in_round * MAX(n_rounds, 1U);
}

static bool all_are_quiet(const Engine *engine, const CpuSet *cpus)
{
    CpuSet busy = *cpus;

    cpu_set_intersect(&busy, &engine->active->plan->layout.selected);
    cpu_set_subtract(&busy, &engine->activity.quiet);
    return cpu_set_count(&busy) == 0;
}

static void look_at_activity(Engine *engine)
{
    activity_look(&engine->activity, engine->kernel, &engine->cpu_times,
                  &engine->active->plan->layout.selected);
}

/* The first tick begins a stretch for the tasks. From then on, theirs and ours alternate. */
static bool tasks_have_counters(const CounterSharing *sharing, bool is_quiet)
{
    if (!sharing->is_wanted || sharing->n_ticks == 0)
        return false;

    unsigned ticks_in_stretch = is_quiet ? TICKS_ON_QUIET_CPUS : 1;
    unsigned stretch = (sharing->n_ticks - 1) / ticks_in_stretch;
    return stretch % 2 == 0;
}

/* For a group whose stage is awake, at a site that is quiet or busy. */
static bool group_should_wait(const Engine *engine, const Group *group, bool is_quiet)
{
    const Bank *bank = &engine->active->plan->banks.items[group->bank];

    /* A pinned group gives way to nobody. */
    if (group->turn == EVERY_TURN)
        return false;

    /* Those who count tasks need the core PMU to themselves. */
    if (bank->kind == PMU_CORE && tasks_have_counters(&engine->sharing, is_quiet))
        return true;

    /* It is this group's turn. */
    if (group->turn == current_turn(&engine->active->turn_orders[group->bank]))
        return false;

    /* A second turn would take more counters than the budget allows. */
    if (bank->keeps_budget)
        return true;

    /* A second turn would start the kernel's rotation, which only a quiet CPU minds. */
    return is_quiet && spares_quiet_cpus(engine, bank);
}

static GroupTurn choose_turn(const Engine *engine, const Group *group, bool is_quiet)
{
    if (!engine->active->awake[group->stage])
        return GROUP_DORMANT;
    return group_should_wait(engine, group, is_quiet) ? GROUP_WAITING : GROUP_HAS_TURN;
}

/* Either enables the group at the sites where it has its turn, or disables it at the others. */
static void switch_group(Engine *engine, size_t index, bool enables)
{
    const ActivePlan *active = engine->active;
    const Group *group = &active->plan->groups.items[index];
    const Bank *bank = active_plan_bank(active, index);
    GroupTurn if_quiet = choose_turn(engine, group, true), if_busy = choose_turn(engine, group, false);

    /* An uncore PMU counts the work of many CPUs. */
    bool uncore_is_quiet = bank->kind == PMU_UNCORE && all_are_quiet(engine, &bank->cpus);

    for (size_t site = 0; site < bank->sites.n; site++) {
        CounterGroup *open = &active->sites[index][site];
        bool is_quiet =
            bank->kind == PMU_UNCORE ? uncore_is_quiet : cpu_set_has(&engine->activity.quiet, open->cpu);
        GroupTurn turn = is_quiet ? if_quiet : if_busy;
        bool has_turn = turn == GROUP_HAS_TURN;

        if (has_turn == enables)
            counter_group_set_turn(open, engine->kernel, turn);
    }
}

/* Those whose turn is over make way first, so that a budget holds at every moment. */
void turns_apply(Engine *engine)
{
    for (size_t i = 0; i < engine->active->plan->groups.n; i++)
        switch_group(engine, i, false);
    for (size_t i = 0; i < engine->active->plan->groups.n; i++)
        switch_group(engine, i, true);
}

void engine_next_turn(Engine *engine)
{
    const Plan *plan = engine_plan(engine);
    bool has_changed = false;

    if (engine->paused)
        return;
    for (size_t i = 0; i < plan->banks.n; i++) {
        if (!takes_turns(engine, &plan->banks.items[i]))
            continue;
        pick_next_turn(&engine->active->turn_orders[i], engine->random);
        has_changed = true;
    }
    if (!has_changed)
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
    const ActivePlan *active = engine->active;

    if (!group->is_read_whole || !active->awake[group->stage])
        return false;

    /* Sharing takes it off the counters as often as a rotation does. */
    if (engine->sharing.is_wanted)
        return true;
    return active->turn_orders[group->bank].n > 1 && !active->plan->banks.items[group->bank].keeps_budget;
}

/* A read resets the register if the group is on the counters just then, and costs no interrupt otherwise. */
static void reset_topdown_registers(Engine *engine)
{
    const ActivePlan *active = engine->active;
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
        sharing->n_ticks++;

        /* With nothing to do until the quiet CPUs change, the timer would be the only thing awake. */
        if (sharing->n_ticks > TICKS_ON_QUIET_CPUS &&
            all_are_quiet(engine, &engine->active->plan->layout.selected)) {
            sharing->n_ticks = roundup(sharing->n_ticks, TICKS_ON_QUIET_CPUS);
            length *= TICKS_ON_QUIET_CPUS;
        }
        turns_apply(engine);
    }

    /* On a large host a tick takes a while, so the next one is put off to bound their cost. */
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
    sharing->is_wanted = is_wanted;
    if (is_wanted) {
        log_debug("tasks are being counted, so the host leaves them the core counters half of the time");
        sharing->since = engine->tick_due = MAX(now, sharing->not_before);
        sharing->n_ticks = 0;
        return;
    }

    /* Each request to share begins with a stretch for the tasks. Many short ones in a row must not starve the
     * host. */
    log_debug("the host has the core counters to itself again");
    if (now > sharing->since)
        sharing->not_before = now + MIN(now - sharing->since, MEAN_TICK);
    if (!engine->paused)
        turns_apply(engine);
}

bool engine_leaves_room(const Engine *engine)
{
    return engine->sharing.is_wanted;
}
