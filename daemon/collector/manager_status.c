/* What systemd, the bus and the log are told of the collector's state. */
#include <systemd/sd-daemon.h>

#include "core/base/duration.h"
#include "core/base/text.h"
#include "daemon/collector/manager.h"
#include "daemon/common/log.h"

/* How long readiness waits for a bus that neither answers nor fails. */
#define BUS_PATIENCE_SAMPLES 10

static bool has_store_fault(const Manager *manager)
{
    return store_fault(manager->store)[0] != '\0';
}

static bool has_starved_groups(const Manager *manager)
{
    return session_statistics(manager->session)->starved_groups > 0;
}

/* Whether an operator could fix something, so that more is measured. */
static bool is_lacking(const Manager *manager)
{
    return manager->plan_is_lacking || session_is_lacking(manager->session);
}

static bool is_degraded(const Manager *manager)
{
    /* It measures less than it should. */
    if (is_lacking(manager) || replanning_awaits_repair(&manager->replanning) ||
        session_statistics(manager->session)->failing_groups > 0)
        return true;

    /* What is on disk is not in force. */
    if (manager->failures.reload_failed || manager->files.renewal_fault.message[0])
        return true;

    /* It cannot be scraped, or not with its totals. */
    return !web_is_running(manager->web) || secrets_are_out_of_date(web_secrets(manager->web)) ||
           has_store_fault(manager);
}

const char *manager_state(const Manager *manager)
{
    if (session_is_paused(manager->session))
        return "paused";
    return is_degraded(manager) ? "degraded" : "running";
}

static void describe_status(const Manager *manager, Error *status)
{
    const Plan *plan = session_plan(manager->session);
    size_t n_metrics = 0, n_available = 0, failing = session_statistics(manager->session)->failing_groups;
    size_t n_cpus = cpu_set_count(&plan->layout.selected);

    if (session_is_paused(manager->session)) {
        error_format(status, "Paused: %s", manager->sampling.pause_reason);
        return;
    }
    FOR_EACH_METRIC_NAME(metric, plan) {
        n_metrics++;
        n_available += metric->availability.reason == REASON_OK;
    }
    error_format(status, "Counting %zu event%s on %zu CPU%s every %s; %zu of %zu metrics available",
                 plan->counters.n, text_plural(plan->counters.n), n_cpus, text_plural(n_cpus),
                 duration_text(manager->settings->interval).text, n_available, n_metrics);
    if (has_starved_groups(manager))
        error_append(status, "; the counters are starved");
    if (is_lacking(manager))
        error_append(status, "; 'perfstatctl status' says what to fix");
    if (failing > 0)
        error_append(status, "; some groups are not counting");
    if (has_store_fault(manager))
        error_append(status, "; %s", store_fault(manager->store));
    if (manager->failures.reload_failed)
        error_append(status, "; %s", manager->failures.last.message);
}

static bool announcement_is_outdated(const Manager *manager)
{
    const Announcement *last = &manager->announcement;

    return !last->is_current || !text_equal(last->state, manager_state(manager)) ||
           last->is_starved != has_starved_groups(manager) || last->is_unsaved != has_store_fault(manager);
}

void manager_announce(Manager *manager)
{
    Announcement *announcement = &manager->announcement;
    bool says_ready = announcement->is_ready && !manager->jobs.is_reloading;
    Error status;

    describe_status(manager, &status);
    status.message[strcspn(status.message, "\n")] = '\0';
    text_repair_utf8(status.message);
    announcement->is_current =
        sd_notifyf(false, "%sSTATUS=%s", says_ready ? "READY=1\n" : "", status.message) >= 0;
    announcement->state = manager_state(manager);
    announcement->is_starved = has_starved_groups(manager);
    announcement->is_unsaved = has_store_fault(manager);

    manager_invalidate(manager);
    bus_thread_announce(manager->bus);
}

void manager_note_error(Manager *manager, const char *event, const char *what, const char *why)
{
    Error before = manager->failures.last;

    error_format(&manager->failures.last, "%s: %s", what, why);
    log_event(LOG_ERR, event, "%s", manager->failures.last.message);
    if (!text_equal(before.message, manager->failures.last.message))
        manager->announcement.is_current = false;
}

static void note_open_errors(Manager *manager)
{
    const EngineStatistics *statistics = session_statistics(manager->session);
    Error what;

    if (statistics->open_errors == manager->failures.n_noted_opens)
        return;
    manager->failures.n_noted_opens = statistics->open_errors;

    /* A CPU has gone offline under our hands, which the next sample deals with. */
    if (statistics->last_open_error == -ENODEV)
        return;
    error_format(&what, "cannot open a group on CPU %d, and will keep trying",
                 statistics->last_open_error_cpu);
    manager_note_error(manager, "open-failed", what.message, strerror(-statistics->last_open_error));
}

/* Once "systemctl start" returns, there are values to scrape and perfstatctl gets an answer. */
static bool may_become_ready(const Manager *manager)
{
    return bus_thread_is_settled(manager->bus) ||
           session_statistics(manager->session)->samples >= BUS_PATIENCE_SAMPLES;
}

void manager_note_sample(Manager *manager)
{
    Announcement *announcement = &manager->announcement;

    note_open_errors(manager);
    if (!announcement->is_ready && may_become_ready(manager)) {
        announcement->is_ready = true;
        announcement->is_current = false;
    }
    if (announcement_is_outdated(manager))
        manager_announce(manager);
    else
        manager_invalidate(manager);
}
