/* The daemon: one event loop that samples on time and answers in between. */
#pragma once

#include "daemon/cadence.h"
#include "daemon/setup.h"
#include "daemon/web.h"

typedef struct Manager {
    sd_event *loop;
    const SettingsSource *source;
    Settings *settings;
    Prober *prober;
    Engine *engine;
    SeriesNames series;
    Web *web;

    sd_event_source *timer;
    Cadence cadence;
    uint64_t progressed_at;  /* when counters were last read */
    uint64_t sample_time;    /* spent sampling, in all */
    uint64_t diagnose_after; /* when a starved group may next be looked into */
    uint64_t diagnose_backoff;
    int logged_open_error;
    double start_time_seconds;
} Manager;

/* Borrows the source. */
int manager_new(Manager **out, const SettingsSource *source, Error *error);
void manager_free(Manager *manager);
DEFINE_CLEANUP(Manager *, manager_free)

/* Runs until SIGTERM or SIGINT. */
int manager_run(Manager *manager);

bool manager_is_on_time(const Manager *manager);

/* manager_metrics.c */
void manager_write_metrics(Manager *manager, Buffer *out);
