#include "daemon/collector/manager.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <systemd/sd-daemon.h>

#include "core/base/duration.h"
#include "core/base/hash.h"
#include "core/source/cgroups/cgroups.h"
#include "core/source/cpus/plausibility.h"
#include "core/source/ibs/sampler.h"
#include "daemon/collector/privileges.h"
#include "daemon/common/debug_kernel.h"
#include "daemon/common/log.h"
#include "daemon/common/plan_log.h"

/* A reload is how an operator says that the catalog or the machine has changed, so both are read anew. */
static int read_machine(const Manager *manager, Machine *machine, const Settings *settings, Error *error)
{
    int r = machine_read(machine, debug_kernel(), settings, error);
    if (r < 0)
        return r;

    if (manager->machine.prober)
        return prober_inherit(machine->prober, manager->machine.prober);
    prober_expect_rivals(machine->prober, engine_count_inherited(manager->engine));
    return 0;
}

/* Reads the settings, and puts them in force whole or not at all. */
static int take_settings(Manager *manager, Error *error)
{
    CLEANUP(settings_freep) Settings *settings = NULL;
    CLEANUP(machine_done) Machine machine = { 0 };
    CLEANUP(plan_unrefp) Plan *plan = NULL;

    int r = settings_load(&settings, manager->source, error);
    if (r < 0)
        return r;
    CLEANUP(freep) char *text = settings_print(settings);
    r = text ? read_machine(manager, &machine, settings, error) : -ENOMEM;
    if (r >= 0)
        r = manager_make_plan(&machine, settings, NULL, &plan, error);
    if (r >= 0)
        r = web_prepare(manager->web, settings, error);
    if (r >= 0)
        r = manager_apply_plan(manager, &machine, settings, plan);
    if (r < 0) {
        web_cancel(manager->web);
        return r;
    }

    SWAP(manager->settings, settings);
    SWAP(manager->machine, machine);
    snprintf(manager->settings_hash, sizeof(manager->settings_hash), "%016" PRIx64, hash_bytes(text, strlen(text)));
    web_commit(manager->web);
    plan_log(plan);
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

static int on_reload(void *manager, Error *error)
{
    return manager_reload(manager, error);
}

static void on_reset(void *context)
{
    Manager *manager = context;

    log_event(LOG_NOTICE, "reset", "setting all totals to zero");
    manager_stop_sources(manager);
    sources_reset(&manager->sources);
    store_save(manager->store);
    manager_start_sampling(manager);
    manager_announce(manager);
}

static void on_pause(void *context, const char *reason)
{
    Manager *manager = context;
    bool paused = reason != NULL;

    snprintf(manager->pause_reason, sizeof(manager->pause_reason), "%s", reason ?: "");
    if (paused != manager->paused) {
        if (paused)
            log_event(LOG_INFO, "pause", "paused: %s", reason);
        else
            log_event(LOG_INFO, "resume", "counting again");
        manager_stop_sources(manager);
        manager->paused = paused;
        manager_start_sampling(manager);
    }
    manager_announce(manager);
}

static int on_watch(void *context, pid_t pid, const Strings *metrics, Error *error)
{
    CLEANUP(plan_unrefp) Plan *plan = NULL;
    Manager *manager = context;

    int r = manager_make_plan(&manager->machine, manager->settings, metrics, &plan, error);
    if (r >= 0)
        r = watches_add(manager->watches, pid, plan, metrics, error);
    manager_invalidate(manager);
    return r;
}

static bool on_unwatch(void *context, pid_t pid)
{
    Manager *manager = context;

    manager_invalidate(manager);
    return watches_remove(manager->watches, pid);
}

static void on_web_failed(void *manager, const char *why)
{
    manager_note_error(manager, "web", "the web process has stopped, and is started again", why);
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
    for (size_t i = 0; r >= 0 && i < ELEMENTS(signals); i++)
        r = sd_event_add_signal(manager->loop, NULL, signals[i], on_signal, manager);
    return r < 0 ? r : manager_make_timer(manager);
}

/* The engine comes first, since the next two read its counters. */
static int make_sources(Manager *manager)
{
    Sources *sources = &manager->sources;
    Kernel *kernel = debug_kernel();
    Cgroups *cgroups;

    manager->engine = engine_new(kernel);
    if (sources_add(sources, engine_source(manager->engine)) < 0 || sources_add(sources, plausibility_source_new(manager->engine)) < 0)
        return -ENOMEM;

    int r = cgroups_new(&cgroups, kernel, manager->engine);
    if (r < 0)
        return r;
    sources_add(sources, &cgroups->source);

    manager->watches = watches_new(kernel);
    if (sources_add(sources, (Source *)manager->watches) < 0 || sources_add(sources, ibs_source_new()) < 0)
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
        .reload = on_reload,
        .reset = on_reset,
        .set_paused = on_pause,
        .watch = on_watch,
        .unwatch = on_unwatch,
        .context = manager,
        .series = &manager->series,
    };

    int r = make_loop(manager);
    if (r >= 0)
        r = make_sources(manager);
    if (r >= 0)
        r = web_new(&manager->web, manager->loop, &handlers, error);
    if (r >= 0)
        r = bus_new(&manager->bus, manager->loop, &service);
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

    /* -EINVAL would blame the settings, and keep systemd from trying again. */
    int r = make_parts(manager, &why);
    if (r < 0)
        return error_set(error, -EIO, "cannot start: %s", error_message(&why, r));
    r = take_settings(manager, error);
    if (r < 0)
        return r;
    r = privileges_drop(manager->settings, engine_plan(manager->engine));
    if (r < 0)
        return error_set(error, -EPERM, "cannot drop capabilities: %s", strerror(-r));
    r = web_start(manager->web, error);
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
    bus_free(manager->bus);
    web_free(manager->web);
    frame_unref(manager->kept_frame);
    series_cache_clear(&manager->series);
    manager_stop_sources(manager);
    sources_done(&manager->sources);
    sd_event_source_disable_unref(manager->watchdog);
    sd_event_source_disable_unref(manager->timer);
    sd_event_unref(manager->loop);
    hotplug_close(&manager->hotplug);
    machine_done(&manager->machine);
    settings_free(manager->settings);
    free(manager);
}

int manager_run(Manager *manager)
{
    int r = sd_event_loop(manager->loop);

    /* Where the counters themselves cannot be handed over, the next process gets all that they have counted. */
    if (store_is_active(manager->store)) {
        manager_stop_sources(manager);
        engine_sample(manager->engine);
        store_sync(manager->store);
        store_save(manager->store);
    }
    log_flush_repeats();
    sd_notify(false, "STOPPING=1");
    return r;
}
