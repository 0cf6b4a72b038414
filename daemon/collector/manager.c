#include "daemon/collector/manager.h"

#include <signal.h>
#include <stdio.h>
#include <systemd/sd-daemon.h>

#include "core/source/cgroups/cgroups.h"
#include "core/source/cpus/drilldown.h"
#include "core/source/cpus/warnings.h"
#include "core/source/ibs/sampler.h"
#include "core/source/scheduler/scheduler.h"
#include "daemon/collector/closer.h"
#include "daemon/collector/privileges.h"
#include "daemon/common/debug_kernel.h"
#include "daemon/common/log.h"

static void on_reset(void *context)
{
    Manager *manager = context;

    log_event(LOG_NOTICE, "reset", "setting all totals to zero");
    sources_reset(&manager->sources);
    store_save(manager->store);
    manager_start_sampling(manager);
    manager_announce(manager);
}

static void on_pause(void *context, const char *reason, uint64_t ends_at)
{
    Manager *manager = context;
    bool paused = reason != NULL;

    snprintf(manager->pause_reason, sizeof(manager->pause_reason), "%s", reason ?: "");
    manager->pause_ends_at = ends_at;
    if (paused != manager->paused) {
        if (paused)
            log_event(LOG_INFO, "pause", "paused: %s", reason);
        else
            log_event(LOG_INFO, "resume", "counting again");
        manager->paused = paused;
        manager->cadence.interval = 0; /* no sample is owed for a pause */
        manager_start_sampling(manager);
        store_save(manager->store);
    }
    manager_announce(manager);
}

static void on_request(void *context, BusRequest *request)
{
    Manager *manager = context;

    STAILQ_INSERT_TAIL(&manager->requests, request, link);
    manager_start_next_job(manager);
}

static bool on_unwatch(void *context, pid_t pid)
{
    Manager *manager = context;
    bool was_watched = watches_remove(manager->watches, pid);

    manager_invalidate(manager);
    store_save(manager->store);
    return was_watched;
}

static void on_web_failed(void *manager, const char *why)
{
    manager_note_error(manager, "web", "the web process has stopped, and is started again", why);
}

static int on_signal(sd_event_source *source, const struct signalfd_siginfo *info, void *context)
{
    Manager *manager = context;

    if (info->ssi_signo != SIGHUP)
        return sd_event_exit(sd_event_source_get_event(source), 0);
    manager->wants_reload = true;
    manager_start_next_job(manager);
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
    for (size_t i = 0; r >= 0 && i < ELEMENTS(signals); i++)
        r = sd_event_add_signal(manager->loop, NULL, signals[i], on_signal, manager);
    if (r >= 0)
        r = mailbox_init(&manager->mailbox, manager->loop);
    if (r >= 0)
        r = manager_make_tick(manager);
    if (r >= 0)
        r = manager_make_files_timer(manager);
    return r < 0 ? r : manager_make_timer(manager);
}

/* The engine comes first, since the others draw on its counters. */
static int make_sources(Manager *manager)
{
    Sources *sources = &manager->sources;
    Kernel *kernel = closer_wrap_kernel(debug_kernel());
    Cgroups *cgroups;

    manager->engine = engine_new(kernel);
    if (sources_add(sources, engine_source(manager->engine)) < 0 ||
        sources_add(sources, implausibility_warning_new(manager->engine)) < 0 ||
        sources_add(sources, starvation_warning_new(manager->engine)) < 0)
        return -ENOMEM;

    engine_allow_overlap(manager->engine);
    engine_spare_idle_cpus(manager->engine);
    int r = cgroups_new(&cgroups, kernel, manager->engine);
    if (r < 0)
        return r;
    sources_add(sources, &cgroups->source);

    manager->watches = watches_new(kernel);
    if (sources_add(sources, (Source *)manager->watches) < 0 || sources_add(sources, ibs_source_new()) < 0 ||
        sources_add(sources, (Source *)scheduler_new()) < 0 ||
        sources_add(sources, drilldown_source_new(manager->engine)) < 0)
        return -ENOMEM;
    for (size_t i = 0; i < sources->n; i++)
        sources->items[i]->log = log_write;
    return 0;
}

static int make_parts(Manager *manager, Error *error)
{
    const WebHandlers handlers = { manager_write_page, on_web_failed, manager };
    const BusService service = {
        .get_frame = manager_get_frame,
        .reset = on_reset,
        .set_paused = on_pause,
        .submit = on_request,
        .unwatch = on_unwatch,
        .context = manager,
    };

    int r = make_loop(manager);
    if (r >= 0)
        r = make_sources(manager);
    if (r >= 0)
        r = web_new(&manager->web, manager->loop, &handlers, error);
    if (r >= 0)
        r = bus_thread_new(&manager->bus, &manager->mailbox, &service);
    if (r >= 0)
        r = store_new(&manager->store, &manager->sources, manager->engine, manager->web);
    return r < 0 ? r : manager_start_watchdog(manager);
}

int manager_new(Manager **out, const SettingsSource *source, Error *error)
{
    CLEANUP(manager_freep) Manager *manager = calloc(1, sizeof(*manager));
    Error why = { "" };

    if (!manager)
        return -ENOMEM;
    raise_descriptor_limit();
    manager->hotplug = hotplug_open();
    manager->source = source;
    STAILQ_INIT(&manager->requests);
    STAILQ_INIT(&manager->requests_in_hand);

    /* -EINVAL would blame the settings, and keep systemd from trying again. */
    int r = make_parts(manager, &why);
    if (r < 0)
        return error_set(error, -EIO, "cannot start: %s", error_message(&why, r));
    r = manager_take_first_settings(manager, error);
    if (r < 0) {
        store_leave_behind(manager->store);
        return r;
    }

    /* Each thread has capabilities of its own, so none is started before this. */
    r = privileges_drop(manager->settings, engine_plan(manager->engine));
    if (r < 0)
        return error_set(error, -EPERM, "cannot drop capabilities: %s", strerror(-r));
    r = web_start(manager->web, error);
    if (r < 0)
        return r;
    r = bus_thread_start(manager->bus);
    if (r < 0)
        return r;
    *out = STEAL(manager);
    return 0;
}

void manager_free(Manager *manager)
{
    if (!manager)
        return;
    store_free(manager->store);
    bus_thread_free(manager->bus);
    web_free(manager->web);
    frame_unref(manager->kept_frame);
    series_cache_clear(&manager->series);
    wakeups_done(&manager->wakeups);
    sources_done(&manager->sources);
    manager_forget_rivals(manager);
    manager_forget_files(manager);
    sd_event_source_disable_unref(manager->tick);
    sd_event_source_disable_unref(manager->watchdog);
    sd_event_source_disable_unref(manager->timer);
    mailbox_done(&manager->mailbox);
    sd_event_unref(manager->loop);
    hotplug_close(&manager->hotplug);
    machine_done(&manager->machine);
    settings_free(manager->settings);
    free(manager);
}

int manager_run(Manager *manager)
{
    return sd_event_loop(manager->loop);
}

bool manager_stop(Manager *manager)
{
    manager->is_stopping = true;
    bool bus_has_stopped = bus_thread_stop(manager->bus);

    /* Where the counters themselves cannot be handed over, the next process gets all that they have counted.
     */
    if (store_is_active(manager->store)) {
        sources_read(&manager->sources);
        store_sync(manager->store);
        store_save(manager->store);
    }
    log_flush_repeats();
    sd_notify(false, "STOPPING=1");

    if (bus_has_stopped && !manager->worker.is_busy)
        return true;
    web_free(STEAL(manager->web)); /* so that the port is free when we have exited */
    return false;
}
