#include "daemon/manager.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <systemd/sd-daemon.h>
#include <time.h>

#include "core/base/duration.h"
#include "core/base/hash.h"
#include "core/count/state.h"
#include "daemon/bus_interface.h"
#include "daemon/log.h"
#include "daemon/privileges.h"

#define FIRST_SAMPLE (500 * MILLISECOND)
#define SHORTEST_STARVATION (500 * MILLISECOND)
#define LONGEST_DIAGNOSE_BACKOFF MINUTE

static void arm_timer(Manager *manager)
{
    sd_event_source_set_time(manager->timer,
                             howmany(cadence_deadline(&manager->cadence, manager->engine), MICROSECOND));
    sd_event_source_set_enabled(manager->timer,
                                engine_is_paused(manager->engine) ? SD_EVENT_OFF : SD_EVENT_ONESHOT);
}

/* The first sample comes early, so that gauges are not missing for long. */
static void start_sampling(Manager *manager)
{
    uint64_t interval = manager->settings->interval;

    store_sync(manager->store, manager->engine);
    manager->progressed_at = monotonic_now();
    cadence_start(&manager->cadence, manager->progressed_at, MIN(interval, FIRST_SAMPLE), interval);
    arm_timer(manager);
}

/* On failure the old plan carries on. */
static int apply_setup(Manager *manager, Setup *setup, const Settings *settings, bool keeps_series)
{
    EngineOptions options = { .interval = settings->interval,
                              .window = settings->window,
                              .keeps_series = keeps_series };

    int r = engine_apply(manager->engine, STEAL(setup->plan), &options);
    if (r < 0)
        return r;

    const Plan *plan = engine_plan(manager->engine);
    SeriesNames old = manager->series;
    manager->series = setup->series;
    setup->series = old;
    manager->plan_is_lacking = plan_is_lacking(plan);
    prober_expect_rivals(manager->prober, plan->groups.n);
    hotplug_forget(&manager->hotplug);
    return 0;
}

/* The same settings, on the machine as it is now. */
static bool replan(Manager *manager)
{
    CLEANUP(setup_done) Setup setup = { 0 };
    Error error = { "" };

    int r = setup_build(&setup, manager->settings, manager->prober, false, &error);
    if (r == 0)
        r = apply_setup(manager, &setup, manager->settings, true);
    if (r < 0) {
        manager->plan_errors++;
        manager_note_error(manager, "plan-failed", "cannot plan again", error_message(&error, r));
        return false;
    }
    start_sampling(manager);
    manager_announce(manager);
    return true;
}

/* Reads the settings, and puts them in force whole or not at all. */
static int take_settings(Manager *manager, Error *error)
{
    CLEANUP(settings_freep) Settings *settings = NULL;
    CLEANUP(setup_done) Setup setup = { 0 };
    CLEANUP(guard_unrefp) Guard *guard = NULL;

    int r = settings_load(&settings, manager->source, error);
    if (r >= 0)
        r = guard_new(&guard, &settings->guard, error);
    if (r < 0)
        return r;
    CLEANUP(freep) char *text = settings_print(settings);
    prober_forget(manager->prober);
    r = text ? setup_build(&setup, settings, manager->prober, false, error) : -ENOMEM;
    if (r < 0)
        return r;

    r = web_listen(manager->web, &settings->listen, error);
    if (r == 0)
        r = apply_setup(manager, &setup, settings, false);
    if (r < 0) {
        if (manager->settings)
            web_listen(manager->web, &manager->settings->listen, &(Error){ "" });
        return r;
    }

    web_set_guard(manager->web, guard);
    settings_free(manager->settings);
    manager->settings = STEAL(settings);
    snprintf(manager->settings_hash, sizeof(manager->settings_hash), "%016" PRIx64,
             hash_bytes(text, strlen(text)));
    setup_report(engine_plan(manager->engine));
    bus_select(manager->bus, manager->settings->bus);
    start_sampling(manager);
    return 0;
}

int manager_reload(Manager *manager, Error *error)
{
    if (manager->ready)
        sd_notifyf(false, "RELOADING=1\nMONOTONIC_USEC=%" PRIu64, monotonic_now() / MICROSECOND);

    int r = take_settings(manager, error);
    manager->reload_failed = r < 0;
    manager->reload_errors += r < 0;
    if (r < 0) {
        manager_note_error(manager, "reload-failed", "reload failed, and the old settings stay",
                           error_message(error, r));
        return r;
    }
    log_event(LOG_INFO, "reload", "reloaded the settings; their hash is %s", manager->settings_hash);
    manager->last_error.message[0] = '\0';
    manager_announce(manager);
    return 0;
}

void manager_reset(Manager *manager)
{
    log_event(LOG_NOTICE, "reset", "setting all totals to zero");
    engine_reset(manager->engine);
    store_save(manager->store, manager->engine);
    start_sampling(manager);
    manager_announce(manager);
}

static void on_leases_changed(void *context)
{
    Manager *manager = context;
    const Lease *lease = manager->leases.first;

    if ((lease != NULL) != engine_is_paused(manager->engine)) {
        log_event(LOG_INFO, lease ? "pause" : "resume", "%s%s", lease ? "paused: " : "counting again",
                  lease ? lease->reason : "");
        engine_set_paused(manager->engine, lease);
        start_sampling(manager);
    }
    manager_announce(manager);
}

/* Probing holds up the loop for some milliseconds, so it is done ever more rarely while it does not help. */
static void split_starved_groups(Manager *manager)
{
    uint64_t patience = SHORTEST_STARVATION + 10 * MILLISECOND * engine_plan(manager->engine)->groups.n;
    ProbeSite site;

    if (manager->progressed_at < manager->diagnose_after)
        return;
    const CounterGroup *group = engine_find_starved(manager->engine, patience, &site);
    if (!group) {
        manager->diagnose_backoff = 0;
    } else if (prober_learn(manager->prober, &site, group->codes, group->n)) {
        log_event(LOG_WARNING, "split",
                  "a group of %zu events does not get its counters on CPU %d; splitting it", group->n,
                  group->cpu);
        manager->diagnose_backoff = 0;
        replan(manager);
    } else {
        manager->diagnose_backoff = MIN(2 * manager->diagnose_backoff + patience, LONGEST_DIAGNOSE_BACKOFF);
    }
    manager->diagnose_after = manager->progressed_at + MAX(manager->diagnose_backoff, patience);
}

static bool follow_hotplug(Manager *manager)
{
    CLEANUP(buffer_done) Buffer cpus = { 0 };

    if (!hotplug_differs(&manager->hotplug, &engine_plan(manager->engine)->layout.online) || !replan(manager))
        return false;
    cpu_set_print(&engine_plan(manager->engine)->layout.online, &cpus);
    log_event(LOG_INFO, "hotplug", "the online CPUs are now %s", buffer_text(&cpus) ?: "different");
    return true;
}

static bool uses_uncore(const Plan *plan)
{
    FOR_EACH(group, plan->groups)
        if (plan->banks.items[group->bank].kind == PMU_UNCORE)
            return true;
    return false;
}

static int on_timer(sd_event_source *source, uint64_t time, void *context)
{
    Manager *manager = context;
    const EngineStatistics *statistics = engine_statistics(manager->engine);
    uint64_t now = monotonic_now(), reopens = statistics->reopens;

    /* A new plan takes the place of this sample. If CPUs keep changing, the one after it is not put off
     * again. */
    manager->follows_hotplug = !manager->follows_hotplug && follow_hotplug(manager);
    if (manager->follows_hotplug)
        return 0;

    bool sampled = cadence_act(&manager->cadence, manager->engine, now);
    arm_timer(manager);
    if (!sampled)
        return 0;
    manager->progressed_at = monotonic_now();
    manager->sample_time += manager->progressed_at - now;
    store_sync(manager->store, manager->engine);
    manager_note_sample(manager);

    /* Groups died, so a CPU has been away, and the CPU through which an uncore PMU is reached may have
     * changed. */
    if (statistics->reopens != reopens && uses_uncore(engine_plan(manager->engine)))
        replan(manager);
    split_starved_groups(manager);
    return 0;
}

static bool on_health_request(void *manager)
{
    return manager_is_healthy(manager);
}

static void on_bus_lost(void *manager)
{
    leases_release_untimed(&((Manager *)manager)->leases);
}

static int on_signal(sd_event_source *source, const struct signalfd_siginfo *info, void *manager)
{
    if (info->ssi_signo != SIGHUP)
        return sd_event_exit(sd_event_source_get_event(source), 0);
    manager_reload(manager, &(Error){ "" });
    return 0;
}

static int make_loop(Manager *manager)
{
    static const int signals[] = { SIGTERM, SIGINT, SIGHUP };
    sigset_t blocked;

    sigemptyset(&blocked);
    for (size_t i = 0; i < ELEMENTS(signals); i++)
        sigaddset(&blocked, signals[i]);
    sigprocmask(SIG_BLOCK, &blocked, NULL);
    signal(SIGPIPE, SIG_IGN);

    int r = sd_event_new(&manager->loop);
    manager->leases = (Leases){ manager->loop, on_leases_changed, manager, NULL };
    for (size_t i = 0; r >= 0 && i < ELEMENTS(signals); i++)
        r = sd_event_add_signal(manager->loop, NULL, signals[i], on_signal, manager);
    if (r >= 0)
        r = sd_event_add_time(manager->loop, &manager->timer, CLOCK_MONOTONIC, UINT64_MAX, 1, on_timer,
                              manager);
    if (r >= 0)
        r = sd_event_source_set_priority(manager->timer, SD_EVENT_PRIORITY_IMPORTANT);
    if (r >= 0)
        r = web_new(
            &manager->web, manager->loop,
            &(HttpHandlers){ manager_write_metrics, manager_write_status_page, on_health_request, manager });
    if (r >= 0)
        r = bus_new(&manager->bus, manager->loop, &(BusHandlers){ bus_interface, on_bus_lost, manager });
    if (r >= 0)
        r = store_new(&manager->store, manager->engine, manager->web);
    return r < 0 ? r : manager_start_watchdog(manager);
}

int manager_new(Manager **out, const SettingsSource *source, Error *error)
{
    CLEANUP(manager_freep) Manager *manager = calloc(1, sizeof(*manager));
    if (!manager)
        return -ENOMEM;

    setup_raise_descriptor_limit();
    manager->hotplug = hotplug_open();
    manager->source = source;
    manager->start_time_seconds = (double)time(NULL);
    manager->prober = prober_new(&linux_kernel);
    manager->engine = engine_new(&linux_kernel);
    int r = manager->prober && manager->engine ? make_loop(manager) : -ENOMEM;
    if (r < 0)
        return error_set(error, -EIO, "cannot set up the event loop: %s", strerror(-r));

    prober_expect_rivals(manager->prober, engine_count_inherited(manager->engine));
    r = take_settings(manager, error);
    if (r < 0)
        return r;
    r = privileges_drop(manager->settings,
                        MAX(cpu_set_next(&engine_plan(manager->engine)->layout.selected, 0), 0));
    if (r < 0)
        return error_set(error, -EPERM, "cannot drop capabilities: %s", strerror(-r));
    *out = STEAL(manager);
    return 0;
}

void manager_free(Manager *manager)
{
    if (!manager)
        return;
    leases_done(&manager->leases);
    store_free(manager->store);
    bus_free(manager->bus);
    web_free(manager->web);
    sd_event_source_disable_unref(manager->watchdog);
    sd_event_source_disable_unref(manager->timer);
    sd_event_unref(manager->loop);
    hotplug_close(&manager->hotplug);
    series_names_done(&manager->series);
    engine_free(manager->engine);
    prober_free(manager->prober);
    settings_free(manager->settings);
    free(manager);
}

int manager_run(Manager *manager)
{
    int r = sd_event_loop(manager->loop);

    /* Where the counters themselves cannot be handed over, the next process gets all that they have counted.
     */
    if (store_is_active(manager->store)) {
        engine_sample(manager->engine);
        store_sync(manager->store, manager->engine);
        store_save(manager->store, manager->engine);
    }
    sd_notify(false, "STOPPING=1");
    return r;
}
