/*
 * How the manager follows its files without being asked: certificates, passwords and the web configuration
 * always, the settings with `auto_reload`, and an empty main file until it has content. A timer of its own
 * has the worker look at them.
 */
#include "core/base/duration.h"
#include "core/base/text.h"
#include "daemon/collector/manager.h"
#include "daemon/common/log.h"

/* Between these bounds, the files are looked at as often as the counters. */
#define SHORTEST_PERIOD (200 * MILLISECOND)
#define LONGEST_PERIOD (3 * SECOND)

static int on_timer(sd_event_source *source, uint64_t time, void *context)
{
    Manager *manager = context;

    manager->files.wants_look = true;
    manager_start_next_job(manager);
    return 0;
}

int manager_make_files_timer(Manager *manager)
{
    int r = sd_event_add_time(manager->loop, &manager->files.timer, CLOCK_MONOTONIC, UINT64_MAX, 1, on_timer,
                              manager);

    return r < 0 ? r : sd_event_source_set_enabled(manager->files.timer, SD_EVENT_OFF);
}

void manager_forget_files(Manager *manager)
{
    sd_event_source_disable_unref(manager->files.timer);
    guard_done(&manager->files.guard);
}

static void schedule_look(Manager *manager)
{
    const Settings *settings = manager->settings;
    bool is_wanted =
        settings->auto_reload || settings->empty_main_file || secrets_are_wanted(&settings->access);
    uint64_t period = MIN(MAX(settings->interval, SHORTEST_PERIOD), LONGEST_PERIOD);

    sd_event_source_set_time_relative(manager->files.timer, period / MICROSECOND);
    sd_event_source_set_enabled(manager->files.timer, is_wanted ? SD_EVENT_ONESHOT : SD_EVENT_OFF);
}

Renewal manager_prepare_renewal(Manager *manager, bool is_automatic)
{
    const Secrets *in_force = web_secrets(manager->web);

    return (Renewal){
        .web_program = web_program(manager->web),
        .guard = is_automatic ? &manager->files.guard : NULL,
        .file = in_force->file,
        .hash = in_force->hash,
        .lifetimes = in_force->lifetimes,
        .known = manager->files.known,
        .secrets = NO_SECRETS,
    };
}

static void log_what_is_given_up(const Manager *manager, const Protections *wanted)
{
    const Protections *in_force = &manager->files.guard.in_force;
    Error weakenings = protections_list_weakenings(in_force, wanted);

    if (manager->settings->empty_main_file)
        log_event(LOG_NOTICE, "reload", "%s is empty, and will be read again once it has content",
                  manager->settings->empty_main_file);
    if (in_force->is_known && *weakenings.message)
        log_event(LOG_WARNING, "reload", "the new settings %s", weakenings.message);
}

void manager_commit_files(Manager *manager, Planning *planning)
{
    Secrets *secrets = &planning->renewal.secrets;

    manager->files.fingerprint = planning->fingerprint;
    manager->files.known = planning->renewal.known;
    manager->files.wants_reload = false;
    manager->files.renewal_fault.message[0] = '\0';
    log_what_is_given_up(manager, &secrets->protections);
    guard_advance(&manager->files.guard, &secrets->protections, planning->is_automatic);
    web_commit(manager->web, secrets);
    schedule_look(manager);
}

static void take_secrets(Manager *manager, Secrets *secrets, bool are_whole)
{
    if (secrets->protections.is_known)
        guard_advance(&manager->files.guard, &secrets->protections, true);
    if (secrets->hash == web_secrets(manager->web)->hash)
        return;
    log_event(LOG_INFO, "web", "%s files for TLS or authentication have changed, and are now in force",
              are_whole ? "the" : "some");
    web_renew(manager->web, secrets);
    manager_announce(manager);
}

/* A certificate and its key are not replaced at one moment, so a fault may be gone at the next look. */
static void note_fault(Manager *manager, const Planning *planning)
{
    Error fault = { "" };

    if (planning->result < 0)
        error_format(&fault, "the files for TLS or authentication have changed, but the old ones stay: %s",
                     error_message(&planning->error, planning->result));
    if (text_equal(fault.message, manager->files.renewal_fault.message))
        return;

    manager->files.renewal_fault = fault;
    if (planning->result < 0)
        log_event(LOG_WARNING, "web", "%s", fault.message);
    else
        log_event(LOG_INFO, "web", "the files for TLS or authentication are sound again");
    manager_announce(manager);
}

void manager_finish_look(Manager *manager, Planning *planning)
{
    WatchedFiles *files = &manager->files;
    Renewal *renewal = &planning->renewal;

    schedule_look(manager);
    if (is_shortage(planning->result))
        return;
    if (planning->follows_settings && (planning->fingerprint != files->fingerprint || files->retries_reload))
        files->wants_reload = true;
    if (renewal->is_unchanged)
        return;

    files->known = renewal->known;
    if (renewal->secrets.file >= 0)
        take_secrets(manager, &renewal->secrets, planning->result == 0);
    note_fault(manager, planning);

    /* The settings of a refused reload are still not in force, but the cause that is told may be gone. */
    if (planning->result == 0 && files->retries_reload && !planning->follows_settings) {
        files->retries_reload = false;
        error_append(&manager->failures.last, "; the files have changed since, so reload again");
        manager_announce(manager);
    }
}
