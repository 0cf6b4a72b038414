#include "daemon/collector/manager.h"

#include <signal.h>
#include <systemd/sd-daemon.h>

#include "daemon/collector/privileges.h"
#include "daemon/common/log.h"

static void on_reset(void *context)
{
    Manager *manager = context;

    log_event(LOG_NOTICE, "reset", "setting all totals to zero");
    session_reset(manager->session);
    store_save(manager->store);
    manager_start_sampling(manager);
    manager_announce(manager);
}

static void on_pause(void *manager, const char *reason, uint64_t ends_at)
{
    manager_set_paused(manager, reason, ends_at);
}

static void on_request(void *context, BusRequest *request)
{
    Manager *manager = context;

    STAILQ_INSERT_TAIL(&manager->jobs.requests, request, link);
    manager_start_next_job(manager);
}

static bool on_unwatch(void *context, pid_t pid)
{
    Manager *manager = context;
    bool was_watched = watches_remove(session_watches(manager->session), pid);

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
    manager->jobs.wants_reload = true;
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
    if (r < 0)
        return r;
    for (size_t i = 0; i < ELEMENTS(signals); i++) {
        r = sd_event_add_signal(manager->loop, NULL, signals[i], on_signal, manager);
        if (r < 0)
            return r;
    }
    r = mailbox_init(&manager->mailbox, manager->loop);
    if (r < 0)
        return r;
    return manager_make_files_timer(manager);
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
    if (r < 0)
        return r;
    r = manager_make_session(manager, error);
    if (r < 0)
        return r;
    r = web_new(&manager->web, manager->loop, &handlers, error);
    if (r < 0)
        return r;
    r = bus_thread_new(&manager->bus, &manager->mailbox, &service);
    if (r < 0)
        return r;
    return store_new(&manager->store, manager->session, manager->web);
}

int manager_new(Manager **out, const SettingsSource *source, Error *error)
{
    CLEANUP(manager_freep) Manager *manager = calloc(1, sizeof(*manager));
    Error why = { "" };

    if (!manager)
        return -ENOMEM;
    raise_descriptor_limit();
    manager->replanning = replanning_make();
    manager->source = source;
    STAILQ_INIT(&manager->jobs.requests);
    STAILQ_INIT(&manager->jobs.requests_in_hand);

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
    r = privileges_drop(manager->settings, session_plan(manager->session));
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
    frame_unref(manager->caches.frame);
    series_cache_clear(&manager->caches.series);
    session_free(manager->session);
    session_loop_done(&manager->sampling.loop);
    watchdog_done(&manager->sampling.watchdog);
    manager_forget_files(manager);
    mailbox_done(&manager->mailbox);
    sd_event_unref(manager->loop);
    replanning_done(&manager->replanning);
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
    manager->jobs.is_stopping = true;
    bool bus_has_stopped = bus_thread_stop(manager->bus);

    /* Where the counters themselves cannot be handed over, the next process gets all that they have counted.
     */
    if (store_is_active(manager->store)) {
        session_sample_now(manager->session);
        store_sync(manager->store);
        store_save(manager->store);
    }
    log_flush_repeats();
    sd_notify(false, "STOPPING=1");

    if (bus_has_stopped && !manager->jobs.worker.is_busy)
        return true;
    web_free(STEAL(manager->web)); /* so that the port is free when we have exited */
    return false;
}
