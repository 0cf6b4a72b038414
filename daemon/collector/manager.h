/* The daemon: one event loop that samples on time and answers in between. */
#pragma once

#include "daemon/collector/affinity.h"
#include "daemon/collector/bus/bus.h"
#include "daemon/collector/bus/leases.h"
#include "daemon/collector/companion.h"
#include "daemon/collector/hotplug.h"
#include "daemon/collector/store.h"
#include "daemon/common/cadence.h"
#include "daemon/common/setup.h"

typedef struct Manager {
    sd_event *loop;
    const SettingsSource *source;
    Settings *settings;
    char settings_hash[17];
    Prober *prober;
    Engine *engine;
    SeriesNames series;
    Companion *companions;
    bool companions_started;
    Web *web;
    Store *store;
    Bus *bus;
    Leases leases;
    Affinity affinity;
    Hotplug hotplug;
    bool follows_hotplug; /* the last sample gave way to a new plan */

    sd_event_source *timer, *watchdog;
    Cadence cadence;
    uint64_t progressed_at;  /* when counters were last read */
    uint64_t diagnose_after; /* when a starved group may next be looked into */
    uint64_t diagnose_backoff;
    uint64_t look_for_drivers_after;
    uint64_t repair_after; /* when to plan again because something ran short, or 0 */
    uint64_t repair_backoff;

    /* What is told about it. */
    bool ready, announced, reload_failed, plan_is_lacking;
    const char *announced_state;
    Error last_error;
    uint64_t noted_open_errors;
    uint64_t sample_time, reload_errors, plan_errors;
    double start_time_seconds;
} Manager;

/* Borrows the source. */
int manager_new(Manager **out, const SettingsSource *source, Error *error);
void manager_free(Manager *manager);
DEFINE_CLEANUP(Manager *, manager_free)

/* Runs until SIGTERM or SIGINT. */
int manager_run(Manager *manager);

/* On failure the old settings stay in force. */
int manager_reload(Manager *manager, Error *error);
void manager_reset(Manager *manager);

/* manager_sampling.c */
int manager_make_timer(Manager *manager);
/* On failure the old plan carries on. On success, sampling has to be started again. */
int manager_apply_setup(Manager *manager, Setup *setup, const Settings *settings, bool keeps_series);
void manager_start_sampling(Manager *manager);

/* manager_status.c: what systemd, the bus and /healthz are told. */
const char *manager_state(const Manager *manager);
bool manager_is_healthy(const Manager *manager);
int manager_start_watchdog(Manager *manager);
void manager_announce(Manager *manager);
/* Why BPF is not used although the settings force it, or NULL. */
const char *manager_reader_fault(const Manager *manager);
void manager_note_sample(Manager *manager);
/* If it is a new one, it is announced with the next sample at the latest. */
void manager_note_error(Manager *manager, const char *event, const char *what, const char *why);

/* manager_metrics.c; the context is the Manager. */
Format manager_write_metrics(void *context, Format format, Buffer *out);
void manager_write_status_page(void *context, Buffer *out);
