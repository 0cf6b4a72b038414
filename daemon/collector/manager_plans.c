/*
 * How the manager has plans made, and the sources take them up.
 *
 * Plans are made on the worker's thread, one job at a time, while sampling goes on with the old one. What is
 * asked for meanwhile waits, and any number of reloads become one.
 */
#include <inttypes.h>
#include <stdio.h>
#include <systemd/sd-daemon.h>

#include "core/base/duration.h"
#include "core/base/text.h"
#include "daemon/collector/manager.h"
#include "daemon/common/log.h"
#include "daemon/common/plan_log.h"

#define LONGEST_REPAIR_BACKOFF MINUTE

/* What went without memory or descriptors is tried again, ever more rarely while that does not help. */
static void schedule_repair(Manager *manager)
{
    manager->repair_backoff = MIN(MAX(2 * manager->repair_backoff, SECOND), LONGEST_REPAIR_BACKOFF);
    manager->repair_after = monotonic_now() + manager->repair_backoff;
}

static MeterOptions options_of(const Settings *settings)
{
    return (MeterOptions){ .interval = settings->interval, .window = settings->window };
}

void manager_start_sources(Manager *manager, bool cpus_have_been_away)
{
    const Settings *settings = manager->settings;
    SourceSetup setup = {
        .plan = engine_plan(manager->engine),
        .options = options_of(settings),
        .paused = manager->paused,
        .cpus_have_been_away = cpus_have_been_away,
        .descriptor_limit = raise_descriptor_limit(),
        .counter_budget = settings->counter_budget,
        .measures_waiting = settings->waiting,
        .cgroups = &settings->cgroups,
        .ibs = &settings->ibs,
    };

    setup.options.distrust = engine_distrust(manager->engine);
    wakeups_done(&manager->wakeups);
    int started = sources_start(&manager->sources, &setup);
    engine_retire(manager->engine);
    int polled = wakeups_poll(&manager->wakeups, manager->loop, &manager->sources);
    if (started < 0 || polled < 0)
        schedule_repair(manager);
}

/* A watch that cannot be planned again keeps its plan. */
static void give_watches_plans(Manager *manager, const Planning *planning)
{
    FOR_EACH(planned, planning->watches) {
        Watch *watch = watches_find(manager->watches, planned->pid);

        if (watch && planned->plan)
            watch_set_plan(watch, planned->plan);
        else if (watch)
            log_event(LOG_WARNING, "watch", "cannot plan again for process %d: %s", planned->pid,
                      planned->failure);
        if (is_shortage(planned->result))
            schedule_repair(manager);
    }
}

/* On failure the old plan carries on. On success, sampling has to be started again. */
static int apply_plan(Manager *manager, const Planning *planning, const Settings *settings)
{
    MeterOptions options = options_of(settings);
    uint64_t reopens = engine_statistics(manager->engine)->reopens;

    int r = engine_apply(manager->engine, planning->plan, &options, planning->kind == PLANNING_AGAIN);
    if (r < 0)
        return r;

    manager->cpus_have_been_away |= engine_statistics(manager->engine)->reopens != reopens;
    manager->plan_is_lacking = plan_is_lacking(planning->plan);
    manager->repair_after = 0;
    manager->looked_for_drivers_at = monotonic_now();
    give_watches_plans(manager, planning);
    series_cache_clear(&manager->series);
    manager_look_out_for_rivals(manager);
    hotplug_forget(&manager->hotplug);
    affinity_follow(&manager->affinity, &planning->plan->layout);
    web_share_affinity(manager->web);
    return 0;
}

/* Puts the settings in force whole or not at all. The old ones go back into the job, which frees them. */
static int apply_settings(Manager *manager, Planning *planning)
{
    if (planning->result < 0)
        return planning->result;

    /* A watch from the saved state has no plan to fall back on, so the start fails and leaves it to the next.
     */
    FOR_EACH(watch, planning->watches)
        if (!manager->settings && is_shortage(watch->result))
            return watch->result;

    int r = web_prepare(manager->web, &planning->new_settings->listen, &planning->error);
    if (r >= 0)
        r = apply_plan(manager, planning, planning->new_settings);
    if (r < 0) {
        web_cancel(manager->web);
        return r;
    }

    SWAP(manager->settings, planning->new_settings);
    SWAP(manager->machine, planning->new_machine);
    snprintf(manager->settings_hash, sizeof(manager->settings_hash), "%016" PRIx64, planning->settings_hash);
    manager_commit_files(manager, planning);
    plan_log(planning->plan);
    manager_start_sampling(manager);
    return 0;
}

static void answer_requests(Manager *manager, int result, const Error *error)
{
    for (BusRequest *request; (request = STAILQ_FIRST(&manager->requests_in_hand));) {
        STAILQ_REMOVE_HEAD(&manager->requests_in_hand, link);
        bus_request_finish(request, result, error);
    }
}

static bool names_other_credentials(const AccessSettings *old, const AccessSettings *access)
{
    return !text_equal(old->client_ca, access->client_ca) ||
           !text_equal(old->token_file, access->token_file) || !text_equal(old->user, access->user) ||
           !text_equal(old->password_file, access->password_file) ||
           !text_equal(old->web_config_file, access->web_config_file);
}

/* Settings come into force whole or not at all, so those that fail revoke nothing. */
static void tell_of_old_credentials(const Manager *manager, Planning *planning)
{
    const AccessSettings *old = &manager->settings->access;

    if (*planning->error.message && planning->new_settings && secrets_are_wanted(old) &&
        names_other_credentials(old, &planning->new_settings->access))
        error_append(&planning->error, "; the credentials that the old settings name are not revoked");
}

static void finish_reload(Manager *manager, Planning *planning)
{
    WatchedFiles *files = &manager->files;
    bool is_retry = planning->is_automatic && planning->fingerprint == files->fingerprint;

    int r = apply_settings(manager, planning);
    manager->is_reloading = false;
    if (!is_shortage(r))
        files->fingerprint = planning->fingerprint;
    files->retries_reload = planning->secrets_are_refused;
    if (r < 0)
        tell_of_old_credentials(manager, planning);

    /* A retry that fails as before is neither logged nor counted again. */
    if (r < 0 && is_retry && text_ends_with(manager->last_error.message, error_message(&planning->error, r)))
        return;

    manager->reload_failed = r < 0;
    manager->reload_errors += r < 0;
    if (r < 0) {
        manager_note_error(manager, "reload-failed", "reload failed, and the old settings stay",
                           error_message(&planning->error, r));
    } else {
        log_event(LOG_INFO, "reload", "reloaded the settings; their hash is %s", manager->settings_hash);
        manager->last_error.message[0] = '\0';
    }
    manager_announce(manager);

    /* The answers go out before we may leave the bus. */
    answer_requests(manager, r, &planning->error);
    bus_thread_select(manager->bus, manager->settings->bus);
}

static void log_changes(const Plan *old, const Plan *plan)
{
    CLEANUP(buffer_done) Buffer cpus = { 0 };

    if (!cpu_set_equal(&old->layout.online, &plan->layout.online)) {
        cpu_set_print(&plan->layout.online, &cpus);
        log_event(LOG_INFO, "hotplug", "the online CPUs are now %s", buffer_text(&cpus) ?: "different");
    }
    if (old->drivers != plan->drivers)
        log_event(LOG_INFO, "hotplug", "the kernel's PMUs have changed, and the plan with them");
}

static void finish_plan(Manager *manager, Planning *planning)
{
    const Plan *old = plan_ref(engine_plan(manager->engine));
    int r = planning->result;

    if (planning->starved.n > 0)
        manager_note_diagnosis(manager, &planning->starved, planning->plan != NULL);
    if (planning->plan)
        r = apply_plan(manager, planning, manager->settings);

    if (r < 0) {
        manager->plan_errors++;
        manager->repair_after = 0;
        if (is_shortage(r))
            schedule_repair(manager);
        manager_note_error(manager, "plan-failed", "cannot plan again", error_message(&planning->error, r));
    } else if (planning->plan) {
        manager_start_sampling(manager);
        if (manager->repair_after == 0)
            manager->repair_backoff = 0;
        log_changes(old, planning->plan);
        manager_announce(manager);
    }
    plan_unref(old);
}

static void finish_watch(Manager *manager, Planning *planning)
{
    const WatchPlanning *watch = planning->watches.items;
    int r = planning->result;

    if (r >= 0 && !watch->plan)
        r = error_set(&planning->error, watch->result, "%s", watch->failure);
    if (r >= 0)
        r = watches_add(manager->watches, watch->pid, watch->plan, &watch->metrics, &planning->error);
    if (r >= 0)
        store_save(manager->store);
    manager_share_counters(manager);
    manager_invalidate(manager);
    answer_requests(manager, r, &planning->error);
}

static int prepare_job(Manager *manager, PlanningKind kind, bool is_automatic)
{
    Planning *planning = &manager->planning;
    const BusRequest *request = STAILQ_FIRST(&manager->requests_in_hand);

    *planning = (Planning){
        .kind = kind,
        .source = manager->source,
        .settings = manager->settings,
        .machine = &manager->machine,
        .n_rivals = manager->settings ? engine_plan(manager->engine)->groups.n
                                      : engine_count_inherited(manager->engine),
        .is_automatic = is_automatic,
        .renewal = manager_prepare_renewal(manager, is_automatic),
    };
    if (kind == PLANNING_WATCH)
        return planning_add_watch(planning, request->pid, &request->metrics);
    FOR_EACH_WATCH(watch, manager->watches)
        if (watch->ended_at == 0 &&
            planning_add_watch(planning, watch->tracker->process.pid, &watch->metrics) < 0)
            return -ENOMEM;
    return 0;
}

static void take_request(Manager *manager)
{
    BusRequest *request = STAILQ_FIRST(&manager->requests);

    STAILQ_REMOVE_HEAD(&manager->requests, link);
    STAILQ_INSERT_TAIL(&manager->requests_in_hand, request, link);
}

static bool next_request_is_reload(const Manager *manager)
{
    return !STAILQ_EMPTY(&manager->requests) && STAILQ_FIRST(&manager->requests)->kind == REQUEST_RELOAD;
}

static int prepare_reload(Manager *manager)
{
    while (next_request_is_reload(manager))
        take_request(manager);
    manager->wants_reload = false;
    manager->is_reloading = true;
    if (manager->ready)
        sd_notifyf(false, "RELOADING=1\nMONOTONIC_USEC=%" PRIu64, monotonic_now() / MICROSECOND);
    log_flush_repeats(); /* whoever asks for a reload wants to hear all that is wrong */
    return prepare_job(manager, PLANNING_RELOAD, false);
}

/* systemd is not told of it, since it may be tried at each look. */
static int prepare_automatic_reload(Manager *manager)
{
    manager->files.wants_reload = false;
    if (!manager->files.retries_reload)
        log_flush_repeats();
    return prepare_job(manager, PLANNING_RELOAD, true);
}

static void on_work(void *manager)
{
    planning_run(&((Manager *)manager)->planning);
}

static void on_done(void *context)
{
    Manager *manager = context;
    Planning *planning = &manager->planning;

    if (planning->kind == PLANNING_RELOAD)
        finish_reload(manager, planning);
    else if (planning->kind == PLANNING_AGAIN)
        finish_plan(manager, planning);
    else if (planning->kind == PLANNING_LOOK_AT_FILES)
        manager_finish_look(manager, planning);
    else
        finish_watch(manager, planning);
    planning_done(planning);
    manager_start_next_job(manager);
}

/* A look is short and rare, and may end a token, so it comes first. Requests are next, so that no stream of
 * signals or hotplug keeps a client waiting. */
void manager_start_next_job(Manager *manager)
{
    int r;

    if (manager->worker.is_busy || manager->is_stopping)
        return;
    if (manager->files.wants_look) {
        manager->files.wants_look = false;
        r = prepare_job(manager, PLANNING_LOOK_AT_FILES, true);
    } else if (!STAILQ_EMPTY(&manager->requests) && !next_request_is_reload(manager)) {
        take_request(manager);
        r = prepare_job(manager, PLANNING_WATCH, false);
    } else if (next_request_is_reload(manager) || (manager->wants_reload && !manager->wants_plan)) {
        r = prepare_reload(manager);
    } else if (manager->wants_plan || manager->starved.n > 0) {
        r = prepare_job(manager, PLANNING_AGAIN, true);
        if (!manager->wants_plan)
            manager->planning.starved = manager->starved;
        manager->wants_plan = false;
        manager->starved.n = 0;
    } else if (manager->files.wants_reload) {
        r = prepare_automatic_reload(manager);
    } else {
        return;
    }

    manager->worker =
        (Worker){ .mailbox = &manager->mailbox, .work = on_work, .done = on_done, .context = manager };
    if (r >= 0)
        r = worker_start(&manager->worker);
    if (r < 0) {
        manager->planning.result = r;
        on_done(manager);
    }
}

int manager_take_first_settings(Manager *manager, Error *error)
{
    Planning *planning = &manager->planning;

    int r = prepare_job(manager, PLANNING_RELOAD, false);
    if (r >= 0) {
        planning_run(planning);
        r = apply_settings(manager, planning);
    }
    *error = planning->error;
    planning_done(planning);
    if (r >= 0)
        bus_thread_select(manager->bus, manager->settings->bus);
    return r;
}
