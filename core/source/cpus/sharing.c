/*
 * Leaves room on the core PMUs for those who count tasks, since the kernel gives them only what CPUs leave
 * over. While some task is counted, our groups are off for half of the time, in stretches of random length.
 *
 * A newcomer may be a command of a few milliseconds. So it gets a long stretch at once, and we look often to
 * see whether it has gone. The host keeps an account of what it gives, so that newcomers without end cannot
 * starve it.
 */
#include "core/base/duration.h"
#include "core/base/log.h"
#include "core/source/cpus/internal.h"

#define STRETCH_FOR_A_NEWCOMER (250 * MILLISECOND)
#define SHORTEST_LOOK_FOR_IT (4 * MILLISECOND)

/* Newcomers come first until the host is owed this much. In the long run it keeps a quarter of the time. */
#define MOST_OWED (10 * SECOND)
enum { REPAYMENT_RATE = 3 };

enum { STRETCHES_ON_QUIET_CPUS = 9 }; /* they change over this many times less often, to stay asleep */

/* The first stretch is the tasks'. From then on, theirs and ours alternate. */
bool sharing_yields(const CounterSharing *sharing, bool is_quiet)
{
    if (!sharing->is_wanted || sharing->stretch == 0)
        return false;
    return (sharing->stretch - 1) / (is_quiet ? STRETCHES_ON_QUIET_CPUS : 1) % 2 == 0;
}

bool sharing_has_yielded_since(const CounterSharing *sharing, uint64_t time)
{
    return sharing->is_wanted || sharing->ended_at > time;
}

static bool yields_everywhere(const CounterSharing *sharing)
{
    return sharing_yields(sharing, true) && sharing_yields(sharing, false);
}

/* Due before each change. */
static void settle_account(CounterSharing *sharing, uint64_t now)
{
    uint64_t elapsed = now - sharing->settled_at;

    if (sharing_yields(sharing, false))
        sharing->owed = MIN(sharing->owed + elapsed, MOST_OWED + STRETCH_FOR_A_NEWCOMER);
    else
        sharing->owed -= MIN(REPAYMENT_RATE * elapsed, sharing->owed);
    sharing->settled_at = now;
}

static void make_way_for_newcomer(Engine *engine, uint64_t now)
{
    CounterSharing *sharing = &engine->sharing;
    bool has_made_way = yields_everywhere(sharing);

    sharing->stretch = 1;
    sharing->newcomer_came_at = now;
    sharing->stretch_ends_at = now + STRETCH_FOR_A_NEWCOMER;
    if (has_made_way)
        return;

    /* On a large host this takes a while, so the counters are not taken back too soon. */
    turns_apply(engine);
    uint64_t ended = engine->kernel->now(engine->kernel);
    sharing->keeps_off_until = ended + pace_next(&sharing->pace, ended - now);
}

void engine_leave_room(Engine *engine, TaskDemand demand)
{
    CounterSharing *sharing = &engine->sharing;

    if (engine->paused || !plan_uses_core_pmu(engine->active->plan))
        demand = TASKS_NOT_COUNTED;
    if (demand == TASKS_NOT_COUNTED && !sharing->is_wanted)
        return;

    uint64_t now = engine->kernel->now(engine->kernel);
    settle_account(sharing, now);

    if (demand == TASKS_NOT_COUNTED) {
        if (now < sharing->keeps_off_until)
            return;
        log_debug("the host has the core counters to itself again");
        sharing->is_wanted = false;
        sharing->ended_at = now;
        if (!engine->paused)
            turns_apply(engine);
        return;
    }

    if (!sharing->is_wanted) {
        log_debug("tasks are being counted, so the host leaves them the core counters half of the time");
        sharing->is_wanted = true;
        sharing->stretch = 0;
        sharing->stretch_ends_at = now + MEAN_TICK;
        demand = TASKS_NEWLY_COUNTED;
    }
    if (demand == TASKS_NEWLY_COUNTED && sharing->owed < MOST_OWED)
        make_way_for_newcomer(engine, now);
}

bool engine_awaits_newcomers(const Engine *engine)
{
    const CounterSharing *sharing = &engine->sharing;

    if (engine->paused)
        return false;
    return !sharing->is_wanted || (!yields_everywhere(sharing) && sharing->owed < MOST_OWED);
}

uint64_t sharing_due(const CounterSharing *sharing)
{
    if (!sharing->is_wanted)
        return UINT64_MAX;
    if (sharing->stretch != 1)
        return sharing->stretch_ends_at;

    /* The longer a newcomer has stayed, the less likely it is to go within the next millisecond. */
    uint64_t age = sharing->settled_at - MIN(sharing->newcomer_came_at, sharing->settled_at);
    return MIN(sharing->stretch_ends_at, sharing->settled_at + MAX(age / 4, SHORTEST_LOOK_FOR_IT));
}

void sharing_tick(Engine *engine)
{
    CounterSharing *sharing = &engine->sharing;
    uint64_t began = engine->kernel->now(engine->kernel);

    settle_account(sharing, began);
    if (!sharing->is_wanted || began < sharing->stretch_ends_at)
        return;

    uint64_t length = engine_random_tick(engine);
    turns_look_at_activity(engine);
    sharing->stretch++;

    /* With nothing to do until the quiet CPUs change, the timer would be the only thing awake. */
    if (sharing->stretch > STRETCHES_ON_QUIET_CPUS && turns_all_are_quiet(engine)) {
        sharing->stretch = roundup(sharing->stretch, STRETCHES_ON_QUIET_CPUS);
        length *= STRETCHES_ON_QUIET_CPUS;
    }
    turns_apply(engine);

    uint64_t ended = engine->kernel->now(engine->kernel);
    sharing->stretch_ends_at = ended + MAX(length, pace_next(&sharing->pace, ended - began));
}
