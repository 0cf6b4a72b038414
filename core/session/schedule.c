/*
 * What a session does at which time. Two clocks share one deadline:
 *
 * - The cadence divides each interval into the engine's turns. The last turn ends with a sample.
 * - The engine asks for ticks while it shares the counters with those who count tasks, or while a register
 *   has to be read often. An idle host has none.
 */
#include <inttypes.h>

#include "core/base/duration.h"
#include "core/base/log.h"
#include "core/session/internal.h"

/* With ANY_INTERVAL. Turns are short, so that each group sees a part of even a brief run. */
#define TURN_OF_ANY_INTERVAL (20 * MILLISECOND)

static uint64_t now_of(const Session *session)
{
    return session->kernel->now(session->kernel);
}

static unsigned count_turns(const Session *session)
{
    if (!session->engine || session->setup.paused)
        return 1;
    return engine_turns(session->engine);
}

static uint64_t end_of_turn(const Session *session)
{
    const Cadence *cadence = &session->schedule.cadence;

    return cadence->interval > 0 ? cadence_deadline(cadence) : NO_DEADLINE;
}

/* The kernel gives tasks only the counters that CPUs leave over. */
static void leave_room_for_tasks(Session *session)
{
    TaskDemand demand = lookout_find_demand(&session->lookout);

    if (demand == TASKS_NOT_COUNTED && watches_use_core_pmu(session->watches))
        demand = TASKS_COUNTED;
    engine_leave_room(session->engine, demand);

    /* The ticks look for rivals anyway, so a program that opens events without end cannot keep us awake. */
    lookout_set_muted(&session->lookout, !engine_awaits_newcomers(session->engine));
}

/* Returns when the next one is due. */
static uint64_t tick_if_due(Session *session)
{
    if (!session->engine || !session->setup.plan)
        return NO_DEADLINE;
    if (session->is_service)
        leave_room_for_tasks(session);

    uint64_t due = engine_tick_due(session->engine);
    if (due == NO_DEADLINE || due > now_of(session))
        return due;
    engine_tick(session->engine);
    if (session->is_service)
        leave_room_for_tasks(session);
    return engine_tick_due(session->engine);
}

void session_update_deadline(Session *session)
{
    uint64_t next_tick = tick_if_due(session);

    session->schedule.deadline = MIN(next_tick, end_of_turn(session));
    if (session->loop)
        session->loop->set_deadline(session->loop, session->schedule.deadline);
}

void session_note_watches(Session *session)
{
    session_update_deadline(session);
}

void session_schedule(Session *session, uint64_t start, uint64_t interval)
{
    unsigned n_turns = count_turns(session);

    if (interval == ANY_INTERVAL)
        interval = n_turns > 1 ? n_turns * TURN_OF_ANY_INTERVAL : HOUR;
    cadence_start(&session->schedule.cadence, start, interval, interval, n_turns);
    session_update_deadline(session);
}

void session_schedule_soon(Session *session, uint64_t first)
{
    Cadence *cadence = &session->schedule.cadence;
    uint64_t interval = session->setup.options.interval;
    unsigned n_turns = count_turns(session);

    first = MIN(first, interval);
    if (session->setup.paused || cadence->interval == 0)
        cadence_start(cadence, now_of(session), first, interval, n_turns);
    else
        cadence_restart(cadence, now_of(session), first, interval, n_turns);
    log_debug("sampling every %s; turns in each interval: %u", duration_text(interval).text, n_turns);
    session_update_deadline(session);
}

static void sample_with_engine(Session *session, Progress *progress)
{
    const EngineStatistics *statistics = engine_statistics(session->engine);
    uint64_t reopens = statistics->reopens, opens = statistics->opens;

    sources_read(&session->sources);
    engine_next_turn(session->engine);
    if (statistics->reopens == reopens && statistics->opens == opens)
        return;

    /* If groups have died, a CPU has been away, and whatever else was open on it is dead too. */
    log_debug("starting the sources again; groups that have died: %" PRIu64
              ", and that were opened: %" PRIu64,
              statistics->reopens - reopens, statistics->opens - opens);
    progress->cpus_have_been_away = statistics->reopens != reopens;
    session->setup.cpus_have_been_away = true;
    progress->has_run_short = session_start(session) < 0;
}

static Progress end_turn(Session *session, uint64_t now)
{
    Cadence *cadence = &session->schedule.cadence;

    /* The cadence goes on during a pause, so that an owner which hangs then is noticed too. */
    if (session->setup.paused) {
        cadence_start(cadence, now, cadence->interval, cadence->interval, 1);
        return (Progress){ .has_idled = true };
    }

    if (!cadence_advance(cadence, now)) {
        engine_next_turn(session->engine);
        return (Progress){ 0 };
    }

    Progress progress = { .has_sampled = true };
    session->schedule.sample_began_at = now;
    if (session->engine)
        sample_with_engine(session, &progress);
    else
        sources_read(&session->sources);
    return progress;
}

Progress session_dispatch(Session *session)
{
    uint64_t now = now_of(session);
    Progress progress = { 0 };

    if (now >= end_of_turn(session))
        progress = end_turn(session, now);
    session_update_deadline(session);
    return progress;
}

void session_finish_sample(Session *session)
{
    Schedule *schedule = &session->schedule;
    uint64_t now = now_of(session), missed = schedule->cadence.missed;

    schedule->sampling_time += now - schedule->sample_began_at;
    cadence_leave_room(&schedule->cadence, schedule->sample_began_at, now);
    if (schedule->cadence.missed == missed)
        return;

    log_debug("a sample has taken %s; samples that are skipped: %" PRIu64,
              duration_text(now - schedule->sample_began_at).text, schedule->cadence.missed - missed);
    session_update_deadline(session);
}

void session_sample_now(Session *session)
{
    assert(session->setup.plan);
    sources_read(&session->sources);
}
