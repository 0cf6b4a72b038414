/*
 * The collector: one event loop that samples on time and answers in between. The manager owns all of its
 * parts and connects them. Whatever could hold the loop up runs elsewhere: planning on the worker, D-Bus on
 * its own thread, and HTTP in the web process. Only manager*.c and main.c include this header.
 *
 * Each of the small structs below goes with one of those files, whose functions follow it.
 */
#pragma once

#include "daemon/collector/affinity.h"
#include "daemon/collector/bus/thread.h"
#include "daemon/collector/planning.h"
#include "daemon/collector/replanning.h"
#include "daemon/collector/session_loop.h"
#include "daemon/collector/store.h"
#include "daemon/collector/watchdog.h"
#include "daemon/collector/worker.h"
#include "exporter/series.h"

typedef struct Manager Manager;

/* manager_sampling.c: the session, and what follows each of its samples. */
typedef struct Sampling {
    EventSessionLoop loop;
    Watchdog watchdog;
    char pause_reason[128];        /* empty unless it is paused */
    uint64_t pause_ends_at;        /* 0 if that is not known */
    uint64_t looked_for_socket_at; /* the control socket, which somebody may have removed */
} Sampling;

int manager_make_session(Manager *manager, Error *error);
/* After a new plan, a reset, or the beginning or end of a pause. */
void manager_start_sampling(Manager *manager);
/* A NULL reason ends the pause. */
void manager_set_paused(Manager *manager, const char *reason, uint64_t ends_at);

/* manager_jobs.c: what the worker does, and what waits for it. */
typedef struct Jobs {
    Worker worker;
    Planning planning; /* the job in hand */
    STAILQ_HEAD(, BusRequest) requests, requests_in_hand;
    bool wants_reload; /* since SIGHUP */
    bool is_reloading; /* and systemd has been told so */
    bool is_stopping;  /* so no more are started */
} Jobs;

/* Does the first reload on the caller's thread. */
int manager_take_first_settings(Manager *manager, Error *error);
/* Call it whenever something has been asked for. */
void manager_start_next_job(Manager *manager);
/* Answers those that the job in hand was for. */
void manager_answer_requests(Manager *manager, int result, const Error *error);

/* manager_plans.c: puts what a job has made into force. */
int manager_apply_settings(Manager *manager, Planning *planning);
void manager_finish_reload(Manager *manager, Planning *planning);
void manager_finish_plan(Manager *manager, Planning *planning);
void manager_finish_watch(Manager *manager, Planning *planning);

/*
 * manager_files.c: the files of settings and secrets. A look is one poll of them for changes, on the worker.
 * A renewal puts changed secrets into force without a reload.
 */
typedef struct WatchedFiles {
    sd_event_source *timer;
    bool wants_look, wants_reload;
    bool retries_reload;  /* at each look: the last reload failed on a file outside the fingerprint */
    uint64_t fingerprint; /* of the settings that were last tried */
    KnownSecrets known;   /* as they were last read */
    Guard guard;          /* keeps an automatic change from weakening a protection */
    Error renewal_fault;  /* why the secrets on disk are not in force; or empty */
} WatchedFiles;

int manager_make_files_timer(Manager *manager);
void manager_forget_files(Manager *manager);
Renewal manager_prepare_renewal(Manager *manager, bool is_automatic);
/* The last step of a reload that succeeds. It takes the job's secrets. */
void manager_commit_files(Manager *manager, Planning *planning);
void manager_finish_look(Manager *manager, Planning *planning);

/* manager_status.c: what has gone wrong, and what systemd and the bus were last told. */
typedef struct Failures {
    Error last;
    bool reload_failed;          /* the last one has */
    uint64_t n_reloads, n_plans; /* that have failed */
    uint64_t n_noted_opens;      /* the session's failures to open a group that have been looked at */
} Failures;

typedef struct Announcement {
    bool is_ready;
    bool is_current; /* false if it has to be made again, even though the next two are the same */
    const char *state;
    bool is_starved, is_unsaved; /* two causes of "degraded"; a change in either is announced */
} Announcement;

const char *manager_state(const Manager *manager);
void manager_announce(Manager *manager);
void manager_note_sample(Manager *manager);
/* If it is a new one, it is announced with the next sample at the latest. */
void manager_note_error(Manager *manager, const char *event, const char *what, const char *why);

/* manager_frames.c: what is kept so that the next request costs less. */
typedef struct Caches {
    Frame *frame;       /* the last one of the host for the bus, until it is out of date */
    SeriesCache series; /* until the next plan */
} Caches;

/* These two are for the BusService and the WebHandlers. */
int manager_get_frame(void *context, const FrameRequest *request, Frame **out);
int manager_write_page(void *manager, PageKind *kind, Buffer *out);
/* Says that frames would now be different. */
void manager_invalidate(Manager *manager);

/* manager.c */
struct Manager {
    sd_event *loop;
    Mailbox mailbox;

    /* What is in force. */
    const SettingsSource *source;
    Settings *settings;
    char settings_hash[17];
    Machine machine; /* the worker's, while that is busy */
    bool plan_is_lacking;

    /* Parts that know nothing of the manager. */
    Session *session;
    Replanning replanning;
    Store *store;
    Web *web;
    BusThread *bus;
    Affinity affinity;

    Sampling sampling;
    Jobs jobs;
    WatchedFiles files;
    Failures failures;
    Announcement announcement;
    Caches caches;
};

/* Borrows the source. */
int manager_new(Manager **out, const SettingsSource *source, Error *error);
void manager_free(Manager *manager);
DEFINE_CLEANUP(Manager *, manager_free)

/* Runs until SIGTERM or SIGINT. */
int manager_run(Manager *manager);

/* After that: saves the state. False if a thread is still at work, so that the manager must not be freed. */
bool manager_stop(Manager *manager);
