/*
 * The collector: one event loop that samples on time and answers in between. The manager owns all of its
 * parts and connects them. Whatever could hold the loop up runs elsewhere: planning on the worker, D-Bus on
 * its own thread, and HTTP in the web process. Only the files manager*.c and main.c know it.
 */
#pragma once

#include "core/kernel/rivals.h"
#include "core/session/cadence.h"
#include "core/source/tasks/watches.h"
#include "daemon/collector/affinity.h"
#include "daemon/collector/bus/thread.h"
#include "daemon/collector/hotplug.h"
#include "daemon/collector/planning.h"
#include "daemon/collector/store.h"
#include "daemon/collector/wakeups.h"
#include "daemon/collector/worker.h"
#include "exporter/series.h"

/* What the manager knows of the files of settings and secrets. */
typedef struct WatchedFiles {
    sd_event_source *timer;
    bool wants_look, wants_reload;
    bool retries_reload;  /* at each look, since the last one failed on files that the fingerprint does not
                             cover */
    uint64_t fingerprint; /* of the settings that were last tried */
    KnownSecrets known;
    Guard guard;
} WatchedFiles;

typedef struct Manager {
    sd_event *loop;
    const SettingsSource *source;
    Settings *settings;
    Machine machine; /* the worker's, while that is busy */

    Mailbox mailbox;
    Worker worker;
    Planning planning;
    STAILQ_HEAD(, BusRequest) requests, requests_in_hand;
    bool wants_reload, wants_plan, is_reloading, is_stopping;
    char settings_hash[17];
    WatchedFiles files;
    Error renewal_fault;  /* why the secrets on disk are not in force; or empty */
    StarvedGroup starved; /* one that is to be looked into */

    Sources sources; /* owns the next two */
    Engine *engine;
    Watches *watches;
    Wakeups wakeups;
    bool paused;
    char pause_reason[128];
    uint64_t pause_ends_at;

    Frame *kept_frame; /* the last one of the host for the bus, until it is out of date */
    SeriesCache series;
    Web *web;
    Store *store;
    BusThread *bus;
    Affinity affinity;
    Hotplug hotplug;
    bool cpus_have_been_away; /* since the sources were last started */

    bool cannot_see_rivals;
    Rivals *rivals;
    sd_event_source *tick, *arrivals;

    sd_event_source *timer, *watchdog;
    Cadence cadence;
    uint64_t progressed_at;  /* when counters were last read, or would have been but for a pause */
    uint64_t diagnose_after; /* when a starved group may next be looked into */
    uint64_t diagnose_backoff;
    uint64_t looked_for_drivers_at, looked_for_socket_at;
    uint64_t repair_after; /* when to plan again because something ran short, or 0 */
    uint64_t repair_backoff;

    /* What is told about it. */
    bool ready, announced, reload_failed, plan_is_lacking;
    const char *announced_state;
    unsigned announced_troubles;
    Error last_error;
    uint64_t noted_open_errors;
    uint64_t sample_time, reload_errors, plan_errors;
} Manager;

/* Borrows the source. */
int manager_new(Manager **out, const SettingsSource *source, Error *error);
void manager_free(Manager *manager);
DEFINE_CLEANUP(Manager *, manager_free)

/* Runs until SIGTERM or SIGINT. */
int manager_run(Manager *manager);

/* After that: saves the state. False if some thread is still at work, so that the manager must not be freed.
 */
bool manager_stop(Manager *manager);

/* manager_plans.c */
int manager_take_first_settings(Manager *manager, Error *error);
/* Call it whenever something has been asked for. */
void manager_start_next_job(Manager *manager);
void manager_start_sources(Manager *manager, bool cpus_have_been_away);

/* manager_files.c */
int manager_make_files_timer(Manager *manager);
void manager_forget_files(Manager *manager);
Renewal manager_prepare_renewal(Manager *manager, bool is_automatic);
/* The last step of a reload that succeeds. It takes the job's secrets. */
void manager_commit_files(Manager *manager, Planning *planning);
void manager_finish_look(Manager *manager, Planning *planning);

/* manager_sampling.c */
int manager_make_timer(Manager *manager);
void manager_start_sampling(Manager *manager);
void manager_note_diagnosis(Manager *manager, const StarvedGroup *starved, bool is_split);

/* manager_sharing.c */
int manager_make_tick(Manager *manager);
/* For each new plan. */
void manager_look_out_for_rivals(Manager *manager);
void manager_forget_rivals(Manager *manager);
/* Call it whenever the engine has done something, or watches have changed. */
void manager_share_counters(Manager *manager);

/* manager_status.c: what systemd, the bus and /healthz are told. */
const char *manager_state(const Manager *manager);
void manager_note_progress(Manager *manager);
int manager_start_watchdog(Manager *manager);
void manager_announce(Manager *manager);
void manager_note_sample(Manager *manager);
/* If it is a new one, it is announced with the next sample at the latest. */
void manager_note_error(Manager *manager, const char *event, const char *what, const char *why);

/* manager_frames.c. The first two are for the BusService and the WebHandlers. */
int manager_get_frame(void *context, const FrameRequest *request, Frame **out);
int manager_write_page(void *manager, PageKind *kind, Buffer *out);
/* Says that frames would now be different. */
void manager_invalidate(Manager *manager);
