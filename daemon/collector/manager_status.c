#include <systemd/sd-daemon.h>

#include "core/base/duration.h"
#include "core/base/text.h"
#include "daemon/collector/manager.h"
#include "daemon/common/log.h"

/* How long readiness waits for a bus that neither answers nor fails. */
#define BUS_PATIENCE_SAMPLES 10

static bool a_source_is_lacking(const Manager *manager)
{
    for (size_t i = 0; i < manager->sources.n; i++)
        if (manager->sources.items[i]->lacking)
            return true;
    return false;
}

const char *manager_state(const Manager *manager)
{
    if (manager->paused)
        return "paused";
    if (manager->reload_failed || manager->plan_is_lacking || manager->repair_after != 0 ||
        a_source_is_lacking(manager) || engine_statistics(manager->engine)->failing_groups > 0 ||
        !web_is_running(manager->web) || *manager->renewal_fault.message ||
        secrets_are_out_of_date(web_secrets(manager->web)) || *store_fault(manager->store))
        return "degraded";
    return "running";
}

static uint64_t late_at(const Manager *manager)
{
    return manager->progressed_at + 2 * manager->settings->interval + SECOND;
}

void manager_note_progress(Manager *manager)
{
    manager->progressed_at = monotonic_now();
    web_set_late_at(manager->web, late_at(manager));
}

static int on_watchdog(sd_event_source *source, uint64_t time, void *context)
{
    uint64_t timeout_usec = 0;

    if (monotonic_now() < late_at(context))
        sd_notify(false, "WATCHDOG=1");
    sd_watchdog_enabled(false, &timeout_usec);
    sd_event_source_set_time_relative(source, timeout_usec / 3);
    return sd_event_source_set_enabled(source, SD_EVENT_ONESHOT);
}

int manager_start_watchdog(Manager *manager)
{
    uint64_t timeout_usec;

    if (sd_watchdog_enabled(false, &timeout_usec) <= 0)
        return 0;
    return sd_event_add_time(manager->loop, &manager->watchdog, CLOCK_MONOTONIC, 0, MAX(timeout_usec / 10, 1),
                             on_watchdog, manager);
}

static void describe_status(const Manager *manager, Error *status)
{
    const Plan *plan = engine_plan(manager->engine);
    size_t n_metrics = 0, n_available = 0, failing = engine_statistics(manager->engine)->failing_groups;
    size_t n_cpus = cpu_set_count(&plan->layout.selected);

    if (manager->paused) {
        error_format(status, "Paused: %s", manager->pause_reason);
        return;
    }
    FOR_EACH_METRIC_NAME(metric, plan) {
        n_metrics++;
        n_available += metric->availability.reason == REASON_OK;
    }
    error_format(status, "Counting %zu event%s on %zu CPU%s every %s; %zu of %zu metrics available",
                 plan->counters.n, text_plural(plan->counters.n), n_cpus, text_plural(n_cpus),
                 duration_text(manager->settings->interval).text, n_available, n_metrics);
    if (engine_statistics(manager->engine)->starved_groups > 0)
        error_append(status, "; the counters are starved");
    if (manager->plan_is_lacking || a_source_is_lacking(manager))
        error_append(status, "; 'perfstatctl status' says what to fix");
    if (failing > 0)
        error_append(status, "; some groups are not counting");
    if (*store_fault(manager->store))
        error_append(status, "; %s", store_fault(manager->store));
    if (manager->reload_failed)
        error_append(status, "; %s", manager->last_error.message);
}

/* Those that come and go with the samples. While one keeps the state degraded, another may begin. */
static unsigned passing_troubles(const Manager *manager)
{
    enum { STARVED = 1, UNSAVED = 2 };

    return (engine_statistics(manager->engine)->starved_groups > 0 ? STARVED : 0) |
           (*store_fault(manager->store) ? UNSAVED : 0);
}

static bool announcement_is_outdated(const Manager *manager)
{
    return !manager->announced || !text_equal(manager_state(manager), manager->announced_state) ||
           passing_troubles(manager) != manager->announced_troubles;
}

void manager_announce(Manager *manager)
{
    Error status;

    describe_status(manager, &status);
    status.message[strcspn(status.message, "\n")] = '\0';
    text_repair_utf8(status.message);
    manager->announced =
        sd_notifyf(false, "%sSTATUS=%s", manager->ready && !manager->is_reloading ? "READY=1\n" : "",
                   status.message) >= 0;

    manager->announced_state = manager_state(manager);
    manager->announced_troubles = passing_troubles(manager);
    manager_invalidate(manager);
    bus_thread_announce(manager->bus);
}

void manager_note_error(Manager *manager, const char *event, const char *what, const char *why)
{
    Error before = manager->last_error;

    error_format(&manager->last_error, "%s: %s", what, why);
    log_event(LOG_ERR, event, "%s", manager->last_error.message);
    manager->announced &= text_equal(before.message, manager->last_error.message);
}

void manager_note_sample(Manager *manager)
{
    const EngineStatistics *statistics = engine_statistics(manager->engine);

    /* ENODEV is a CPU going offline under our hands, which the next sample deals with. */
    if (statistics->open_errors != manager->noted_open_errors && statistics->last_open_error != -ENODEV) {
        Error what;
        error_format(&what, "cannot open a group on CPU %d, and will keep trying",
                     statistics->last_open_error_cpu);
        manager_note_error(manager, "open-failed", what.message, strerror(-statistics->last_open_error));
    }
    manager->noted_open_errors = statistics->open_errors;

    /* Once "systemctl start" returns, there are values to scrape and perfstatctl gets an answer. */
    bool becomes_ready = !manager->ready &&
                         (bus_thread_is_settled(manager->bus) || statistics->samples >= BUS_PATIENCE_SAMPLES);
    manager->ready |= becomes_ready;
    if (becomes_ready || announcement_is_outdated(manager))
        manager_announce(manager);
    else
        manager_invalidate(manager);
}
