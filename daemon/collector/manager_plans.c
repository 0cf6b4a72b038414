/* Puts what the worker has made into force: new settings, a new plan, or a watch. */
#include <inttypes.h>
#include <stdio.h>

#include "core/base/text.h"
#include "daemon/collector/manager.h"
#include "daemon/common/log.h"
#include "daemon/common/plan_log.h"

/* A watch that cannot be planned again keeps its plan. */
static void give_watches_plans(Manager *manager, const Planning *planning)
{
    FOR_EACH(planned, planning->watches) {
        Watch *watch = watches_find(session_watches(manager->session), planned->pid);

        if (watch && planned->plan)
            watch_set_plan(watch, planned->plan);
        else if (watch)
            log_event(LOG_WARNING, "watch", "cannot plan again for process %d: %s", planned->pid,
                      planned->failure);
        if (is_shortage(planned->result))
            replanning_note_shortage(&manager->replanning);
    }
}

/* On failure the old plan carries on. On success, sampling has to be started again. */
static int apply_plan(Manager *manager, Planning *planning, const Settings *settings)
{
    SourceSetup setup = {
        .plan = planning->plan,
        .options = { .interval = settings->interval, .window = settings->window },
        .descriptor_limit = raise_descriptor_limit(),
        .counter_budget = settings->counter_budget,
        .measures_waiting = settings->waiting,
        .insists_on_waiting = settings->waiting_is_set,
        .cgroups = &settings->cgroups,
        .ibs = &settings->ibs,
    };

    int r = session_apply(manager->session, &setup, planning->kind == PLANNING_AGAIN, &planning->error);
    if (r < 0)
        return r;

    manager->plan_is_lacking = plan_is_lacking(planning->plan);
    replanning_note_plan(&manager->replanning);
    give_watches_plans(manager, planning);
    series_cache_clear(&manager->caches.series);
    affinity_follow(&manager->affinity, &planning->plan->layout);
    web_share_affinity(manager->web);
    return 0;
}

/* Puts the settings in force whole or not at all. The old ones go back into the job, which frees them. */
int manager_apply_settings(Manager *manager, Planning *planning)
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

void manager_finish_reload(Manager *manager, Planning *planning)
{
    WatchedFiles *files = &manager->files;
    bool is_retry = planning->is_automatic && planning->fingerprint == files->fingerprint;

    int r = manager_apply_settings(manager, planning);
    if (!is_shortage(r))
        files->fingerprint = planning->fingerprint;
    files->retries_reload = planning->secrets_are_refused;
    if (r < 0)
        tell_of_old_credentials(manager, planning);

    /* A retry that fails as before is neither logged nor counted again. */
    if (r < 0 && is_retry &&
        text_ends_with(manager->failures.last.message, error_message(&planning->error, r)))
        return;

    manager->failures.reload_failed = r < 0;
    if (r < 0) {
        manager->failures.n_reloads++;
        manager_note_error(manager, "reload-failed", "reload failed, and the old settings stay",
                           error_message(&planning->error, r));
    } else {
        log_event(LOG_INFO, "reload", "reloaded the settings; their hash is %s", manager->settings_hash);
        manager->failures.last.message[0] = '\0';
    }
    manager_announce(manager);

    /* The answers go out before we may leave the bus. */
    manager_answer_requests(manager, r, &planning->error);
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

void manager_finish_plan(Manager *manager, Planning *planning)
{
    const Plan *old = plan_ref(session_plan(manager->session));
    int r = planning->result;

    if (planning->starved.n > 0)
        replanning_note_diagnosis(&manager->replanning, old, &planning->starved, planning->plan != NULL);
    if (planning->plan)
        r = apply_plan(manager, planning, manager->settings);

    if (r < 0) {
        manager->failures.n_plans++;
        replanning_note_failure(&manager->replanning, r);
        manager_note_error(manager, "plan-failed", "cannot plan again", error_message(&planning->error, r));
    } else if (planning->plan) {
        manager_start_sampling(manager);
        replanning_note_restart(&manager->replanning);
        log_changes(old, planning->plan);
        manager_announce(manager);
    }
    plan_unref(old);
}

void manager_finish_watch(Manager *manager, Planning *planning)
{
    const WatchPlanning *watch = planning->watches.items;
    int r = planning->result;

    if (r >= 0 && !watch->plan)
        r = error_set(&planning->error, watch->result, "%s", watch->failure);
    if (r >= 0)
        r = watches_add(session_watches(manager->session), watch->pid, watch->plan, &watch->metrics,
                        &planning->error);
    if (r >= 0)
        store_save(manager->store);
    session_note_watches(manager->session);
    manager_invalidate(manager);
    manager_answer_requests(manager, r, &planning->error);
}
