/*
 * The worker's jobs. They run one at a time, while sampling goes on with the old plan. What is asked for
 * meanwhile waits, and any number of reloads become one.
 */
#include <inttypes.h>
#include <systemd/sd-daemon.h>

#include "core/base/duration.h"
#include "daemon/collector/manager.h"
#include "daemon/common/log.h"

static void take_request(Jobs *jobs)
{
    BusRequest *request = STAILQ_FIRST(&jobs->requests);

    STAILQ_REMOVE_HEAD(&jobs->requests, link);
    STAILQ_INSERT_TAIL(&jobs->requests_in_hand, request, link);
}

static bool next_request_is_reload(const Jobs *jobs)
{
    return !STAILQ_EMPTY(&jobs->requests) && STAILQ_FIRST(&jobs->requests)->kind == REQUEST_RELOAD;
}

void manager_answer_requests(Manager *manager, int result, const Error *error)
{
    Jobs *jobs = &manager->jobs;

    for (BusRequest *request; (request = STAILQ_FIRST(&jobs->requests_in_hand));) {
        STAILQ_REMOVE_HEAD(&jobs->requests_in_hand, link);
        bus_request_finish(request, result, error);
    }
}

static int prepare_job(Manager *manager, PlanningKind kind, bool is_automatic)
{
    Planning *planning = &manager->jobs.planning;
    const BusRequest *request = STAILQ_FIRST(&manager->jobs.requests_in_hand);

    *planning = (Planning){
        .kind = kind,
        .source = manager->source,
        .settings = manager->settings,
        .machine = &manager->machine,
        .n_rivals = session_count_groups(manager->session),
        .is_automatic = is_automatic,
        .renewal = manager_prepare_renewal(manager, is_automatic),
    };
    if (kind == PLANNING_WATCH)
        return planning_add_watch(planning, request->pid, &request->metrics);
    FOR_EACH_WATCH(watch, session_watches(manager->session))
        if (watch->ended_at == 0 &&
            planning_add_watch(planning, watch->tracker->process.pid, &watch->metrics) < 0)
            return -ENOMEM;
    return 0;
}

static int prepare_look(Manager *manager)
{
    manager->files.wants_look = false;
    return prepare_job(manager, PLANNING_LOOK_AT_FILES, true);
}

static int prepare_watch(Manager *manager)
{
    take_request(&manager->jobs);
    return prepare_job(manager, PLANNING_WATCH, false);
}

static int prepare_reload(Manager *manager)
{
    Jobs *jobs = &manager->jobs;

    while (next_request_is_reload(jobs))
        take_request(jobs);
    jobs->wants_reload = false;
    jobs->is_reloading = true;
    if (manager->announcement.is_ready)
        sd_notifyf(false, "RELOADING=1\nMONOTONIC_USEC=%" PRIu64, monotonic_now() / MICROSECOND);
    log_flush_repeats(); /* whoever asks for a reload wants to hear all that is wrong */
    return prepare_job(manager, PLANNING_RELOAD, false);
}

static int prepare_replanning(Manager *manager)
{
    int r = prepare_job(manager, PLANNING_AGAIN, true);

    manager->jobs.planning.starved = replanning_take(&manager->replanning);
    return r;
}

/* systemd is not told of it, since it may be tried at each look. */
static int prepare_automatic_reload(Manager *manager)
{
    manager->files.wants_reload = false;
    if (!manager->files.retries_reload)
        log_flush_repeats();
    return prepare_job(manager, PLANNING_RELOAD, true);
}

typedef int PrepareJob(Manager *manager);

/* NULL if nothing is wanted. */
static PrepareJob *choose_job(const Manager *manager)
{
    const Jobs *jobs = &manager->jobs;

    /* A look is short and rare, and may end a token. */
    if (manager->files.wants_look)
        return prepare_look;

    /* No stream of signals or hotplug keeps a client waiting. */
    if (!STAILQ_EMPTY(&jobs->requests))
        return next_request_is_reload(jobs) ? prepare_reload : prepare_watch;

    /* Nor do signals keep the plan from following the hardware. */
    if (jobs->wants_reload && !manager->replanning.wants_plan)
        return prepare_reload;
    if (replanning_is_due(&manager->replanning))
        return prepare_replanning;
    if (manager->files.wants_reload)
        return prepare_automatic_reload;
    return NULL;
}

static void on_work(void *context)
{
    Manager *manager = context;

    planning_run(&manager->jobs.planning);
}

static void on_done(void *context)
{
    Manager *manager = context;
    Planning *planning = &manager->jobs.planning;

    manager->jobs.is_reloading = false;
    switch (planning->kind) {
    case PLANNING_RELOAD:
        manager_finish_reload(manager, planning);
        break;
    case PLANNING_AGAIN:
        manager_finish_plan(manager, planning);
        break;
    case PLANNING_WATCH:
        manager_finish_watch(manager, planning);
        break;
    case PLANNING_LOOK_AT_FILES:
        manager_finish_look(manager, planning);
        break;
    }
    planning_done(planning);
    manager_start_next_job(manager);
}

void manager_start_next_job(Manager *manager)
{
    Jobs *jobs = &manager->jobs;

    if (jobs->worker.is_busy || jobs->is_stopping)
        return;
    PrepareJob *prepare = choose_job(manager);
    if (!prepare)
        return;

    jobs->worker =
        (Worker){ .mailbox = &manager->mailbox, .work = on_work, .done = on_done, .context = manager };
    int r = prepare(manager);
    if (r >= 0)
        r = worker_start(&jobs->worker);
    if (r < 0) {
        jobs->planning.result = r;
        on_done(manager);
    }
}

int manager_take_first_settings(Manager *manager, Error *error)
{
    Planning *planning = &manager->jobs.planning;

    int r = prepare_job(manager, PLANNING_RELOAD, false);
    if (r >= 0) {
        planning_run(planning);
        r = manager_apply_settings(manager, planning);
    }
    *error = planning->error;
    planning_done(planning);
    if (r >= 0)
        bus_thread_select(manager->bus, manager->settings->bus);
    return r;
}
