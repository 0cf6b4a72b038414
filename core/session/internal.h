/* A session's insides, which only the files of this folder see. */
#pragma once

#include "core/kernel/rivals.h"
#include "core/session/cadence.h"
#include "core/session/session.h"

/* When it samples, and what that has taken. */
typedef struct Schedule {
    Cadence cadence; /* its interval is 0 while nothing is scheduled */
    uint64_t deadline;
    uint64_t sample_began_at, sampling_time;
} Schedule;

/* How a service notices other programs that count a task. */
typedef struct Lookout {
    Rivals *rivals;     /* NULL while it does not look out */
    Wakeup arrivals;    /* of rivals */
    bool is_impossible; /* on this host, so it is not tried again */
} Lookout;

struct Session {
    Kernel *kernel;
    SessionLoop *loop;
    bool is_service;

    /* The sources own the next four. There is either an engine or a tracker. */
    Sources sources;
    Engine *engine;
    Tracker *tracker;
    Source *cgroups;  /* with an engine */
    Watches *watches; /* of a service */

    SourceSetup setup; /* for the next start; the session holds a reference to its plan */
    Wakeup *wakeups;   /* of the sources */
    size_t n_wakeups;
    Schedule schedule;
    Lookout lookout;
};

/* sources.c */
int session_make_sources(Session *session, const SessionOptions *options, Error *error);

/* schedule.c. Call it whenever the engine has done something, which may have moved its next tick. */
void session_update_deadline(Session *session);

/* lookout.c */
void lookout_follow_plan(Lookout *lookout, Session *session, const Plan *plan);
void lookout_done(Lookout *lookout);
TaskDemand lookout_find_demand(Lookout *lookout);
/* While it is muted, a rival's arrival does not wake the loop. */
void lookout_set_muted(Lookout *lookout, bool is_muted);

/* wakeups.c. Adding and removing do nothing where that has been done already. */
int wakeup_add(Wakeup *wakeup);
void wakeup_remove(Wakeup *wakeup);
/* After the sources have started. If it fails, they still catch up with most things at each sample. */
int session_add_wakeups(Session *session);
/* Before they start again or stop, since that closes descriptors. */
void session_remove_wakeups(Session *session);
