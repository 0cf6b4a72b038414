/* The manager's session: starting and pausing it, and what follows each of its samples. */
#include <stdio.h>

#include "core/base/duration.h"
#include "daemon/collector/closer.h"
#include "daemon/collector/manager.h"
#include "daemon/common/debug_kernel.h"
#include "daemon/common/log.h"
#include "daemon/common/runtime.h"

/* It comes early, so that gauges are not missing for long. */
#define FIRST_SAMPLE (500 * MILLISECOND)

/* The counters have been read, or would have been but for a pause. The watchdog and /healthz go by this. */
static void note_progress(Manager *manager)
{
    uint64_t late_at = monotonic_now() + 2 * manager->settings->interval + SECOND;

    manager->sampling.watchdog.late_at = late_at;
    web_set_late_at(manager->web, late_at);
}

void manager_start_sampling(Manager *manager)
{
    if (session_start(manager->session) < 0)
        replanning_note_shortage(&manager->replanning);
    store_sync(manager->store);
    note_progress(manager);
    session_schedule_soon(manager->session, FIRST_SAMPLE);
}

void manager_set_paused(Manager *manager, const char *reason, uint64_t ends_at)
{
    Sampling *sampling = &manager->sampling;
    bool paused = reason != NULL;

    snprintf(sampling->pause_reason, sizeof(sampling->pause_reason), "%s", paused ? reason : "");
    sampling->pause_ends_at = ends_at;
    if (paused != session_is_paused(manager->session)) {
        if (paused)
            log_event(LOG_INFO, "pause", "paused: %s", reason);
        else
            log_event(LOG_INFO, "resume", "counting again");
        session_set_paused(manager->session, paused);
        manager_start_sampling(manager);
        store_save(manager->store);
    }
    manager_announce(manager);
}

static void follow_sample(Manager *manager, const Progress *progress)
{
    Replanning *replanning = &manager->replanning;

    if (progress->has_run_short)
        replanning_note_shortage(replanning);
    if (progress->cpus_have_been_away)
        replanning_note_absence(replanning, session_plan(manager->session));

    store_sync(manager->store);
    store_save_after_sample(manager->store);
    note_progress(manager);
    session_finish_sample(manager->session);
    manager_note_sample(manager);

    /* If the job that is running does not take care of a cause, a later sample finds that. */
    if (!manager->jobs.worker.is_busy)
        replanning_look(replanning, manager->session);
    manager_start_next_job(manager);
}

/* Selecting the bus makes the socket again. Its thread is woken only if there is a need. */
static void look_for_control_socket(Manager *manager)
{
    uint64_t now = monotonic_now();
    char path[PATH_MAX];

    if (now < manager->sampling.looked_for_socket_at + SECOND)
        return;
    manager->sampling.looked_for_socket_at = now;
    if (runtime_path(path, sizeof(path), NULL, CONTROL_SOCKET) && access(path, F_OK) < 0)
        bus_thread_select(manager->bus, manager->settings->bus);
}

static int on_deadline(sd_event_source *timer, uint64_t time, void *context)
{
    Manager *manager = context;

    look_for_control_socket(manager);

    Progress progress = session_dispatch(manager->session);
    if (progress.has_sampled)
        follow_sample(manager, &progress);
    if (progress.has_idled) {
        note_progress(manager);
        manager_invalidate(manager);
    }
    return 0;
}

int manager_make_session(Manager *manager, Error *error)
{
    Sampling *sampling = &manager->sampling;
    SessionOptions options = {
        .kernel = closer_wrap_kernel(debug_kernel()),
        .loop = &sampling->loop.loop,
        .is_service = true,
    };

    int r = session_loop_init(&sampling->loop, manager->loop, on_deadline, manager);
    if (r < 0)
        return r;
    r = watchdog_start(&sampling->watchdog, manager->loop);
    if (r < 0)
        return r;
    return session_new(&manager->session, &options, error);
}
