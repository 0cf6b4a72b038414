/* Which sources a session has. They are read in this order, so one may draw on those before it. */
#include "core/base/log.h"
#include "core/session/internal.h"
#include "core/source/cgroups/source.h"
#include "core/source/cpus/alarm.h"
#include "core/source/cpus/drilldown.h"
#include "core/source/cpus/warnings.h"
#include "core/source/list.h"

static int add_tracker(Session *session, const SessionOptions *options, Error *error)
{
    int r = tracker_new(&session->tracker, options->tracked_pid, options->tracking, error);
    if (r < 0)
        return r;
    return sources_add(&session->sources, &session->tracker->source);
}

/* The engine, and those that draw on its counters. */
static int add_engine(Session *session)
{
    Sources *sources = &session->sources;

    session->engine = engine_new(session->kernel);
    if (sources_add(sources, engine_source(session->engine)) < 0)
        return -ENOMEM;
    engine_source(session->engine)->log = log_writer;
    engine_allow_overlap(session->engine);

    if (session->is_service) {
        engine_spare_idle_cpus(session->engine);
        if (sources_add(sources, alarm_source_new(session->engine)) < 0 ||
            sources_add(sources, implausibility_warning_new(session->engine)) < 0 ||
            sources_add(sources, starvation_warning_new(session->engine)) < 0)
            return -ENOMEM;
    }

    session->cgroups = cgroups_source_new(session->kernel, session->engine);
    return sources_add(sources, session->cgroups);
}

static int add_watches(Session *session)
{
    session->watches = watches_new(session->kernel);
    if (!session->watches)
        return -ENOMEM;
    return sources_add(&session->sources, &session->watches->source);
}

static int add_listed_sources(Session *session)
{
#define CONSTRUCTOR(name) name##_source_new,
    static Source *(*const constructors[])(void) = { FOR_EACH_LISTED_SOURCE(CONSTRUCTOR) };

    for (size_t i = 0; i < ELEMENTS(constructors); i++) {
        Source *source = constructors[i]();

        int r = sources_add(&session->sources, source);
        if (r < 0)
            return r;
        log_debug("the session has the source '%s'", source->kind->topic);
    }
    return 0;
}

int session_make_sources(Session *session, const SessionOptions *options, Error *error)
{
    int r = options->tracking ? add_tracker(session, options, error) : add_engine(session);
    if (r < 0)
        return r;

    if (session->is_service) {
        r = add_watches(session);
        if (r < 0)
            return r;
    }

    r = add_listed_sources(session);
    if (r < 0)
        return r;

    /* It switches groups, so it comes when all others have read them. */
    if (session->engine) {
        r = sources_add(&session->sources, drilldown_source_new(session->engine));
        if (r < 0)
            return r;
    }

    /* A command says in its own output what it could not measure. */
    for (size_t i = 0; session->is_service && i < session->sources.n; i++)
        session->sources.items[i]->log = log_writer;
    return 0;
}
