/* A session's life: its plans, the starts of its sources, and its frames. */
#include "core/base/log.h"
#include "core/session/internal.h"

int session_new(Session **out, const SessionOptions *options, Error *error)
{
    assert(!options->is_service || (options->loop && !options->tracking));

    CLEANUP(session_freep) Session *session = calloc(1, sizeof(*session));
    if (!session)
        return -ENOMEM;

    session->kernel = options->kernel;
    session->sources.kernel = options->kernel;
    session->loop = options->loop;
    session->is_service = options->is_service;
    session->schedule.deadline = NO_DEADLINE;

    int r = session_make_sources(session, options, error);
    if (r < 0)
        return r;
    *out = STEAL(session);
    return 0;
}

void session_free(Session *session)
{
    if (!session)
        return;
    session_remove_wakeups(session);
    sources_done(&session->sources);
    lookout_done(&session->lookout);
    plan_unref(session->setup.plan);
    free(session);
}

static int apply_to_engine(Session *session, const SourceSetup *setup, bool keeps_series)
{
    const EngineStatistics *statistics = engine_statistics(session->engine);
    uint64_t reopens = statistics->reopens;

    int r = engine_apply(session->engine, setup->plan, &setup->options, keeps_series);
    if (r < 0)
        return r;

    /* The old groups' last reading may have found them dead. */
    if (statistics->reopens != reopens)
        session->setup.cpus_have_been_away = true;
    return 0;
}

static int apply_to_tracker(Session *session, const SourceSetup *setup, Error *error)
{
    int r = tracker_set_plan(session->tracker, setup->plan, &setup->options);
    if (r < 0)
        return r;
    return tracker_attach(session->tracker, error);
}

static void keep_setup(Session *session, const SourceSetup *setup)
{
    static const IbsSettings no_ibs;
    SourceSetup kept = *setup;

    if (!kept.ibs)
        kept.ibs = &no_ibs;
    kept.plan = plan_ref(setup->plan);
    kept.paused = session->setup.paused;
    kept.cpus_have_been_away = session->setup.cpus_have_been_away;
    if (session->engine)
        kept.options.distrust = engine_distrust(session->engine);
    plan_unref(session->setup.plan);
    session->setup = kept;
}

int session_apply(Session *session, const SourceSetup *setup, bool keeps_series, Error *error)
{
    int r = session->engine ? apply_to_engine(session, setup, keeps_series)
                            : apply_to_tracker(session, setup, error);
    if (r < 0) {
        log_debug("the counters cannot take up the plan: %s", error_message(error, r));
        return r;
    }

    log_debug("the counters have taken up a plan; groups: %zu", setup->plan->groups.n);
    keep_setup(session, setup);
    if (session->is_service)
        lookout_follow_plan(&session->lookout, session, setup->plan);
    return 0;
}

int session_start(Session *session)
{
    assert(session->setup.plan);

    session_remove_wakeups(session);
    int started = sources_start(&session->sources, &session->setup);
    session->setup.cpus_have_been_away = false;

    /* Those that share the old plan's counters have changed over now. */
    if (session->engine)
        engine_retire(session->engine);

    int added = session_add_wakeups(session);
    if (started < 0) {
        log_debug("a source has started only in part: %s", strerror(-started));
        return started;
    }
    if (added < 0)
        log_debug("cannot poll all descriptors of the sources: %s", strerror(-added));
    return added;
}

void session_set_paused(Session *session, bool paused)
{
    if (paused == session->setup.paused)
        return;
    session->setup.paused = paused;
    session->schedule.cadence.interval = 0; /* no sample is owed for a pause */
}

void session_reset(Session *session)
{
    session_remove_wakeups(session);
    sources_reset(&session->sources);
}

int session_report(Session *session, const FrameRequest *request, Frame **out)
{
    assert(session->setup.plan);

    CLEANUP(frame_unrefp) Frame *frame = frame_new(request);
    if (!frame)
        return -ENOMEM;

    int r = sources_report(&session->sources, frame);
    if (r < 0)
        return r;
    frame->health.missed_samples = session->schedule.cadence.missed;
    frame->health.sampling_time = session->schedule.sampling_time;
    *out = STEAL(frame);
    return 0;
}

const Plan *session_plan(const Session *session)
{
    return session->setup.plan;
}

bool session_is_paused(const Session *session)
{
    return session->setup.paused;
}

bool session_is_lacking(const Session *session)
{
    for (size_t i = 0; i < session->sources.n; i++)
        if (session->sources.items[i]->lacking)
            return true;
    return false;
}

const char *session_cgroups_note(const Session *session)
{
    assert(session->cgroups);
    return session->cgroups->note.message;
}

Tracker *session_tracker(const Session *session)
{
    return session->tracker;
}

Watches *session_watches(const Session *session)
{
    assert(session->is_service);
    return session->watches;
}

const EngineStatistics *session_statistics(const Session *session)
{
    assert(session->is_service);
    return engine_statistics(session->engine);
}

bool session_find_starved(const Session *session, uint64_t patience, StarvedGroup *starved)
{
    assert(session->is_service);

    const CounterGroup *group = engine_find_starved(session->engine, patience, &starved->site);
    if (!group)
        return false;
    starved->n = group->n - group->n_references;
    memcpy(starved->codes, group->codes, starved->n * sizeof(*group->codes));
    return true;
}
