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
#include "core/source/cpus/run.h"

/* What turns may cost a quiet CPU, with our own timer. */
enum { INTERRUPTS_PER_SECOND = 8 };
/* Below these, turns would wake a CPU nearly as often as the kernel does. */
#define SHORTEST_INTERVAL SECOND
#define SHORTEST_TURN (25 * MILLISECOND)

#define MEAN_TICK (40 * MILLISECOND)
enum { TICKS_ON_QUIET_CPUS = 9 }; /* in one stretch */

static void fill_decks(Run *run)
{
    for (size_t i = 0; i < run->plan->banks.n; i++)
        run->decks[i] = (Deck){ .turns = run->decks[i].turns, .n_dealt = 1 };

    /* The groups of a turn follow each other. */
    FOR_EACH(group, run->plan->groups) {
        Deck *deck = &run->decks[group->bank];

        if (!run->awake[group->stage] || group->turn == EVERY_TURN ||
            (deck->n > 0 && deck->turns[deck->n - 1] == group->turn))
            continue;
        assert(deck->n < run->plan->banks.items[group->bank].n_turns);
        deck->turns[deck->n++] = group->turn;
    }
    for (size_t i = 0; i < run->plan->banks.n; i++)
        run->decks[i].n = MAX(run->decks[i].n, 1U);
}

int turns_prepare(Run *run)
{
    run->awake = arena_new(&run->arena, bool, STAGE_BELOW(run->plan->metrics.n));
    run->measured = arena_new(&run->arena, bool, STAGE_BELOW(run->plan->metrics.n));
    run->decks = arena_new(&run->arena, Deck, run->plan->banks.n);
    if (!run->awake || !run->measured || !run->decks)
        return -ENOMEM;
    for (size_t i = 0; i < run->plan->banks.n; i++)
        if (!(run->decks[i].turns = arena_new(&run->arena, unsigned, run->plan->banks.items[i].n_turns)))
            return -ENOMEM;

    run->awake[BASE_STAGE] = run->measured[BASE_STAGE] = true;
    fill_decks(run);
    return 0;
}

void engine_follow_path(Engine *engine, const Indices *nodes)
{
    Run *run = engine->run;

    for (size_t node = 0; node < run->plan->metrics.n; node++) {
        run->awake[STAGE_BELOW(node)] = indices_find(nodes, node) != NO_INDEX;
        run->measured[STAGE_BELOW(node)] &= run->awake[STAGE_BELOW(node)];
    }
    fill_decks(run);
    turns_end_round(run);
    turns_apply(engine);
}

static bool spares_quiet_cpus(const Engine *engine, const Bank *bank)
{
    uint64_t interval = engine->run->options.interval;

    return engine->spares_idle_cpus && bank->n_turns > 1 && interval >= SHORTEST_INTERVAL &&
           interval / bank->n_turns >= SHORTEST_TURN;
}

static bool takes_turns(const Engine *engine, const Bank *bank)
{
    return (bank->keeps_budget && bank->n_turns > 1) || spares_quiet_cpus(engine, bank);
}

unsigned engine_turns(const Engine *engine)
{
    const Plan *plan = engine->run->plan;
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

    double affordable = (double)engine->run->options.interval / SECOND * INTERRUPTS_PER_SECOND / interrupts;
    return in_round == 1 ? 1 : in_round * MAX((unsigned)(affordable / in_round), 1U);
}

static bool all_are_quiet(const Engine *engine, const CpuSet *cpus)
{
    CpuSet busy = *cpus;

    cpu_set_intersect(&busy, &engine->run->plan->layout.selected);
    cpu_set_subtract(&busy, &engine->activity.quiet);
    return cpu_set_count(&busy) == 0;
}

static bool leaves_room(const Room *room, bool is_quiet)
{
    if (!room->is_wanted || room->n_changes == 0)
        return false;
    return (room->n_changes - 1) / (is_quiet ? TICKS_ON_QUIET_CPUS : 1) % 2 == 0;
}

/* Enables the group where it has its turn, or else disables it where it has not. */
static void switch_group(Engine *engine, size_t index, bool enables)
{
    const Run *run = engine->run;
    const Group *group = &run->plan->groups.items[index];
    const Bank *bank = &run->plan->banks.items[group->bank];
    const Deck *deck = &run->decks[group->bank];
    bool is_dealt = group->turn == deck->turns[deck->n_dealt - 1], spares = spares_quiet_cpus(engine, bank);

    /* An uncore PMU counts the work of many CPUs. */
    bool uncore_is_quiet = bank->kind == PMU_UNCORE && all_are_quiet(engine, &bank->cpus);

    for (CounterGroup *open = run->sites[index]; open < run->sites[index] + bank->sites.n; open++) {
        bool is_quiet =
            bank->kind == PMU_UNCORE ? uncore_is_quiet : cpu_set_has(&engine->activity.quiet, open->cpu);
        bool waits = !is_dealt && (bank->keeps_budget || (spares && is_quiet));

        waits |= bank->kind == PMU_CORE && leaves_room(&engine->room, is_quiet);
        waits &= group->turn != EVERY_TURN;
        open->is_dormant = !run->awake[group->stage];
        waits |= open->is_dormant;
        if (waits != enables)
            counter_group_give_turn(open, engine->kernel, enables);
    }
}

static void look_at_activity(Engine *engine)
{
    activity_look(&engine->activity, engine->kernel, &engine->cpu_times, &engine->run->plan->layout.selected);
}

/* Those whose turn is over make way first, so that a budget holds at every moment. */
void turns_apply(Engine *engine)
{
    for (size_t i = 0; i < engine->run->plan->groups.n; i++)
        switch_group(engine, i, false);
    for (size_t i = 0; i < engine->run->plan->groups.n; i++)
        switch_group(engine, i, true);
}

void turns_end_round(Run *run)
{
    for (size_t i = 0; i < run->plan->banks.n; i++) {
        Deck *deck = &run->decks[i];

        SWAP(deck->turns[deck->n_dealt - 1], deck->turns[deck->n - 1]);
        deck->n_dealt = deck->n;
    }
}

static void deal(Engine *engine, Deck *deck)
{
    unsigned next = deck->n_dealt % deck->n,
             chosen = next + (unsigned)nrand48(engine->random) % (deck->n - next);

    SWAP(deck->turns[next], deck->turns[chosen]);
    deck->n_dealt = next + 1;
}

void engine_next_turn(Engine *engine)
{
    const Plan *plan = engine->run->plan;
    bool any = false;

    for (size_t i = 0; i < plan->banks.n && !engine->paused; i++) {
        if (!takes_turns(engine, &plan->banks.items[i]))
            continue;
        deal(engine, &engine->run->decks[i]);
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
    const Bank *bank = &engine->run->plan->banks.items[group->bank];
    bool is_rotated = engine->run->decks[group->bank].n > 1 && !bank->keeps_budget;

    return group->is_read_whole && engine->run->awake[group->stage] && (engine->room.is_wanted || is_rotated);
}

/* A read resets the register if the group is on the counters just then, and costs no interrupt otherwise. */
static void reset_topdown_registers(Engine *engine)
{
    const Run *run = engine->run;
    GroupReading unused;

    for (size_t i = 0; i < run->plan->groups.n; i++) {
        const Group *group = &run->plan->groups.items[i];
        size_t n_sites =
            needs_frequent_reads(engine, group) ? run->plan->banks.items[group->bank].sites.n : 0;

        for (const CounterGroup *open = run->sites[i]; open < run->sites[i] + n_sites; open++)
            if (open->enabled && !cpu_set_has(&engine->activity.quiet, open->cpu))
                engine->kernel->read(engine->kernel, open->fds[0], &unused, sizeof(unused));
    }
}

uint64_t engine_tick_due(const Engine *engine)
{
    const Plan *plan = engine->run->plan;

    if (engine->paused)
        return UINT64_MAX;
    if (engine->room.is_wanted)
        return engine->tick_due;
    FOR_EACH(group, plan->groups)
        if (needs_frequent_reads(engine, group) && !all_are_quiet(engine, &plan->layout.selected))
            return engine->tick_due;
    return UINT64_MAX;
}

void engine_tick(Engine *engine)
{
    Room *room = &engine->room;
    uint64_t began = engine->kernel->now(engine->kernel);
    uint64_t length = MEAN_TICK / 2 + (uint64_t)(erand48(engine->random) * (double)MEAN_TICK);

    reset_topdown_registers(engine);
    if (room->is_wanted) {
        look_at_activity(engine);
        room->n_changes++;

        /* With nothing to do until the quiet CPUs change, the timer would be the only thing awake. */
        if (room->n_changes > TICKS_ON_QUIET_CPUS &&
            all_are_quiet(engine, &engine->run->plan->layout.selected)) {
            room->n_changes = roundup(room->n_changes, TICKS_ON_QUIET_CPUS);
            length *= TICKS_ON_QUIET_CPUS;
        }
        turns_apply(engine);
    }

    uint64_t ended = engine->kernel->now(engine->kernel);
    engine->tick_due = ended + MAX(length, pace_next(&engine->tick_pace, ended - began));
}

void engine_leave_room(Engine *engine, bool is_wanted)
{
    Room *room = &engine->room;

    is_wanted = is_wanted && plan_uses_core_pmu(engine->run->plan);
    if (is_wanted == room->is_wanted)
        return;

    uint64_t now = engine->kernel->now(engine->kernel);
    if (is_wanted) {
        room->since = engine->tick_due = MAX(now, room->not_before);
        room->n_changes = 0;
    } else if (now > room->since) {
        room->not_before = now + MIN(now - room->since, MEAN_TICK);
    }
    room->is_wanted = is_wanted;
    if (!is_wanted && !engine->paused)
        turns_apply(engine);
}

bool engine_leaves_room(const Engine *engine)
{
    return engine->room.is_wanted;
}
