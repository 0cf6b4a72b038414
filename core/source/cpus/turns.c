/*
 * Which groups are enabled when. group_should_wait() has the rules, and turns_apply() enforces them.
 *
 * The plan divides a bank's groups into turns, each of which fits on the counters. While enabled groups do
 * not all fit, the kernel rotates them with a timer on each CPU. That is accurate, and costs a busy CPU
 * nothing that it notices, but it never lets an idle one sleep. So on a quiet CPU only one turn is enabled,
 * and we change it once or twice a second. As soon as the CPU has work, the kernel gets all groups again.
 *
 * A counter budget needs our turns on every CPU. In a round each turn comes once, in random order, so that no
 * periodic load can fall in step with it.
 */
#include "core/base/duration.h"
#include "core/source/cpus/internal.h"

/* What turns may cost a quiet CPU, with our own timer. With signals, the rest is left for its bursts. */
enum { INTERRUPTS_PER_SECOND = 8, INTERRUPTS_WITH_SIGNALS = 4 };
/* With a shorter interval or turn, turns would wake a CPU nearly as often as the kernel does. */
#define SHORTEST_INTERVAL SECOND
#define SHORTEST_TURN (25 * MILLISECOND)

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
    active->measured_for = arena_new(&active->arena, uint64_t, STAGE_BELOW(active->plan->metrics.n));
    active->turn_orders = arena_new(&active->arena, TurnOrder, active->plan->banks.n);
    if (!active->awake || !active->measured_for || !active->turn_orders)
        return -ENOMEM;
    for (size_t i = 0; i < active->plan->groups.n; i++) {
        TurnOrder *order = &active->turn_orders[active->plan->groups.items[i].bank];

        if (array_push(&active->arena, &order->groups, i) < 0)
            return -ENOMEM;
    }
    for (size_t i = 0; i < active->plan->banks.n; i++) {
        TurnOrder *order = &active->turn_orders[i];

        order->turns = arena_new(&active->arena, unsigned, active->plan->banks.items[i].n_turns);
        if (!order->turns)
            return -ENOMEM;
    }

    active->awake[BASE_STAGE] = true;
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
            active->measured_for[stage] = 0;
    }
    list_turns(active);
    turns_end_round(active);
    engine_open_awake_stages(engine);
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
    double affordable = engine->activity.signals ? INTERRUPTS_WITH_SIGNALS : INTERRUPTS_PER_SECOND;
    unsigned n_rounds = (unsigned)(seconds * affordable / interrupts / turns_in_round);
    return turns_in_round * MAX(n_rounds, 1U);
}

bool engine_needs_activity(const Engine *engine)
{
    FOR_EACH(bank, engine_plan(engine)->banks)
        if (spares_quiet_cpus(engine, bank) && !bank->keeps_budget)
            return true;
    return false;
}

static CpuSet find_busy_cpus(const Engine *engine)
{
    CpuSet busy = engine->active->plan->layout.selected;

    cpu_set_subtract(&busy, &engine->activity.quiet);
    return busy;
}

bool turns_all_are_quiet(const Engine *engine)
{
    CpuSet busy = find_busy_cpus(engine);

    return cpu_set_next(&busy, 0) < 0;
}

void turns_look_at_activity(Engine *engine)
{
    activity_look(&engine->activity, engine->kernel, &engine->cpu_times,
                  &engine->active->plan->layout.selected);
}

/* The CPUs of the bank's sites that count as busy: those whose counters can see some busy CPU's work. */
static CpuSet find_busy_sites(const Engine *engine, const Bank *bank)
{
    const Layout *layout = &engine->active->plan->layout;
    CpuSet busy = find_busy_cpus(engine);

    if (bank->kind == PMU_UNCORE)
        return layout_widen(layout, &busy, SCOPE_SYSTEM);
    if (bank->counts_whole_cores)
        busy = layout_widen(layout, &busy, SCOPE_CORE);
    cpu_set_subtract(&busy, &engine->activity.resting);
    return busy;
}

/* At a site that is quiet or busy. */
static bool group_should_wait(const Engine *engine, const Group *group, bool is_quiet)
{
    const Bank *bank = &engine->active->plan->banks.items[group->bank];

    /* It is about to be closed. */
    if (!engine->active->awake[group->stage])
        return true;

    /* A pinned group gives way to nobody. */
    if (group->turn == EVERY_TURN)
        return false;

    /* Those who count tasks need the core PMU to themselves. */
    if (bank->kind == PMU_CORE && sharing_yields(&engine->sharing, is_quiet))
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

/* Whether the kernel rotates the bank's groups on busy CPUs, and we change turns on the others. */
static bool has_two_ways(const Engine *engine, size_t index)
{
    const Bank *bank = &engine->active->plan->banks.items[index];

    return engine->active->turn_orders[index].n > 1 && !bank->keeps_budget && spares_quiet_cpus(engine, bank);
}

static void switch_site(Engine *engine, size_t bank, size_t site, CpuPhase phase)
{
    const ActivePlan *active = engine->active;
    const Indices *groups = &active->turn_orders[bank].groups;
    bool is_two_way = has_two_ways(engine, bank), is_quiet = phase != CPU_BUSY;

    /* Those whose turn is over make way first, so that a budget holds at every moment. */
    FOR_EACH(index, *groups) {
        const Group *group = &active->plan->groups.items[*index];
        CounterGroup *open = &active->sites[*index][site];
        bool takes_part = is_two_way && group->turn != EVERY_TURN;
        bool stops_rotating = takes_part && open->phase == CPU_BUSY && phase != CPU_BUSY;
        bool wakes_or_sleeps = takes_part && (open->phase == CPU_QUIET) != (phase == CPU_QUIET);

        /*
         * When the rotation stops, the group that stays may be off the counters. The kernel would leave them
         * empty until the next tick, but fills them at once when a group is enabled.
         */
        if (group_should_wait(engine, group, is_quiet) || stops_rotating)
            counter_group_set_turn(open, engine->kernel, GROUP_WAITING);
        if (wakes_or_sleeps && shares_go_by_time(active->plan, group))
            counter_group_split(open, engine->kernel);
        open->phase = phase;
    }
    FOR_EACH(index, *groups)
        if (!group_should_wait(engine, &active->plan->groups.items[*index], is_quiet))
            counter_group_set_turn(&active->sites[*index][site], engine->kernel, GROUP_HAS_TURN);
}

typedef enum SiteChoice { ALL_SITES, SITES_WITH_NEW_ACTIVITY } SiteChoice;

static void switch_bank(Engine *engine, size_t index, SiteChoice choice)
{
    const Bank *bank = &engine->active->plan->banks.items[index];
    TurnOrder *order = &engine->active->turn_orders[index];
    CpuSet busy = find_busy_sites(engine, bank);

    for (size_t site = 0; site < bank->sites.n; site++) {
        int cpu = bank->sites.items[site].cpu;
        bool is_busy = cpu_set_has(&busy, cpu);

        if (choice == SITES_WITH_NEW_ACTIVITY && is_busy == cpu_set_has(&order->busy, cpu))
            continue;
        if (is_busy)
            switch_site(engine, index, site, CPU_BUSY);
        else
            switch_site(engine, index, site,
                        cpu_set_has(&engine->activity.resting, cpu) ? CPU_RESTING : CPU_QUIET);
    }
    order->busy = busy;
}

void turns_apply(Engine *engine)
{
    for (size_t i = 0; i < engine->active->plan->banks.n; i++)
        switch_bank(engine, i, ALL_SITES);
}

void engine_follow_signals(Engine *engine, volatile CpuSignal *signals)
{
    activity_follow(&engine->activity, signals, &engine_plan(engine)->layout.selected);
    if (signals)
        engine_take_signals(engine);
}

void engine_take_signals(Engine *engine)
{
    const Plan *plan = engine_plan(engine);

    turns_look_at_activity(engine);
    for (size_t i = 0; !engine->paused && i < plan->banks.n; i++)
        if (plan->banks.items[i].kind == PMU_CORE || plan->banks.items[i].n_turns > 1)
            switch_bank(engine, i, SITES_WITH_NEW_ACTIVITY);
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
    turns_look_at_activity(engine);
    turns_apply(engine);
}

void engine_spare_idle_cpus(Engine *engine)
{
    engine->spares_idle_cpus = true;
}
