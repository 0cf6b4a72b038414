#include "daemon/collector/manager.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <systemd/sd-daemon.h>
#include <time.h>

#include "core/base/duration.h"
#include "core/base/hash.h"
#include "core/base/shortage.h"
#include "core/meter/state.h"
#include "daemon/collector/bus/interface.h"
#include "daemon/collector/privileges.h"
#include "daemon/common/log.h"

/* Reads the settings, and puts them in force whole or not at all. */
static int take_settings(Manager *manager, Error *error)
{
    CLEANUP(settings_freep) Settings *settings = NULL;
    CLEANUP(setup_done) Setup setup = { 0 };
    CLEANUP(access_unrefp) Access *access = NULL;

    /* -EINVAL would blame the settings, and at the start keep systemd from trying again. */
    shortage_take();
    int r = settings_load(&settings, manager->source, error);
    if (r >= 0)
        r = access_new(&access, &settings->access, error);
    if (r < 0)
        return shortage_take() ?: r;
    CLEANUP(freep) char *text = settings_print(settings);
    prober_forget(manager->prober);
    r = text ? setup_build(&setup, settings, manager->prober, false, error) : -ENOMEM;
    if (r < 0)
        return r;

    r = web_listen(manager->web, &settings->listen, error);
    if (r == 0)
        r = manager_apply_setup(manager, &setup, settings, false);
    if (r < 0) {
        web_cancel(manager->web);
        return r;
    }

    web_commit(manager->web, access);
    settings_free(manager->settings);
    manager->settings = STEAL(settings);
    snprintf(manager->settings_hash, sizeof(manager->settings_hash), "%016" PRIx64,
             hash_bytes(text, strlen(text)));
    setup_report(engine_plan(manager->engine));
    if (manager_reader_fault(manager))
        log_event(LOG_WARNING, "reader", READER_FAULT "%s", manager_reader_fault(manager));
    bus_select(manager->bus, manager->settings->bus);
    manager_start_sampling(manager);
    return 0;
}

int manager_reload(Manager *manager, Error *error)
{
    if (manager->ready)
        sd_notifyf(false, "RELOADING=1\nMONOTONIC_USEC=%" PRIu64, monotonic_now() / MICROSECOND);

    log_flush_repeats(); /* whoever asks for a reload wants to hear all that is wrong */
    int r = take_settings(manager, error);
    manager->reload_failed = r < 0;
    manager->reload_errors += r < 0;
    if (r < 0) {
        manager_note_error(manager, "reload-failed", "reload failed, and the old settings stay",
                           error_message(error, r));
    } else {
        log_event(LOG_INFO, "reload", "reloaded the settings; their hash is %s", manager->settings_hash);
        manager->last_error.message[0] = '\0';
    }
    manager_announce(manager);
    return r;
}

void manager_reset(Manager *manager)
{
    log_event(LOG_NOTICE, "reset", "setting all totals to zero");
    companions_stop(manager);
    companions_zero(manager);
    engine_reset(manager->engine);
    store_save(manager->store, manager->engine);
    manager_start_sampling(manager);
    manager_announce(manager);
}

static void on_leases_changed(void *context)
{
    Manager *manager = context;
    const Lease *lease = manager->leases.first;

    if ((lease != NULL) != engine_is_paused(manager->engine)) {
        log_event(LOG_INFO, lease ? "pause" : "resume", "%s%s", lease ? "paused: " : "counting again",
                  lease ? lease->reason : "");
        companions_stop(manager);
        engine_set_paused(manager->engine, lease);
        manager_start_sampling(manager);
    }
    manager_announce(manager);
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
        r = manager_make_timer(manager);
    if (r >= 0)
        r = web_new(
            &manager->web, manager->loop,
            &(HttpHandlers){ manager_write_metrics, manager_write_status_page, on_health_request, manager });
    if (r >= 0)
        r = bus_new(&manager->bus, manager->loop, &(BusHandlers){ bus_interface, on_bus_lost, manager });
    if (r >= 0)
        r = companions_create(manager);
    if (r >= 0)
        r = store_new(&manager->store, manager->engine, manager->companions, manager->web);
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
        return error_set(error, -EIO, "cannot start: %s", strerror(-r));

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
    companions_free(manager);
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
        companions_stop(manager);
        engine_sample(manager->engine);
        store_sync(manager->store, manager->engine);
        store_save(manager->store, manager->engine);
    }
    log_flush_repeats();
    sd_notify(false, "STOPPING=1");
    return r;
}
