/*
 * A session runs the sources: it starts them, has them read on time, changes the counters' turns in between,
 * and makes frames. The daemon, `stat`, `diff` and `why` each run one. It has no thread and no loop of its
 * own.
 *
 *     session_new()
 *     session_apply()       the counters take up a plan        } again for each
 *     session_start()       all sources take up the setup      } new plan
 *     session_schedule()    when to sample
 *     for (;;) {
 *         session_poll()    or the owner's own loop, as a SessionLoop
 *         if (session_dispatch().has_sampled)
 *             session_report()
 *     }
 */
#pragma once

#include "core/source/cpus/engine.h"
#include "core/source/tasks/watches.h"

typedef struct Session Session;

/* A descriptor that needs session_attend() whenever it is readable. */
typedef struct Wakeup {
    int fd;
    bool waits_for_idle; /* it may be readable all the time, so anything else comes first */
    void *handle;        /* the loop's own */

    /* The rest is the session's. */
    Session *session;
    Source *source; /* NULL for the wakeup that tells of rivals */
    bool is_polled;
} Wakeup;

/*
 * How a session uses its owner's event loop. The descriptors are not gathered into one for epoll, because
 * asking whether a perf ring is readable uses up the answer.
 */
typedef struct SessionLoop SessionLoop;
struct SessionLoop {
    int (*add_wakeup)(SessionLoop *loop, Wakeup *wakeup);
    void (*remove_wakeup)(SessionLoop *loop, Wakeup *wakeup);

    /* Asks for one call of session_dispatch() at that time, in place of any other. */
    void (*set_deadline)(SessionLoop *loop, uint64_t deadline);
};

#define NO_DEADLINE UINT64_MAX

/* The kernel and the loop are borrowed for as long as the session lasts. */
typedef struct SessionOptions {
    Kernel *kernel;
    SessionLoop *loop; /* NULL if the owner calls session_poll() */

    /*
     * It runs unattended for good. So it lets idle CPUs sleep, leaves counters to other programs, has
     * watches, and logs what its sources have to say.
     */
    bool is_service;

    /* If not NULL, this process is counted in place of the CPUs and the cgroups. */
    const TrackerOptions *tracking;
    pid_t tracked_pid;
} SessionOptions;

int session_new(Session **out, const SessionOptions *options, Error *error);
void session_free(Session *session);
DEFINE_CLEANUP(Session *, session_free)

/*
 * Has the counters take up the setup's plan, and keeps a copy of the setup for session_start(), which must
 * follow. The session itself fills in `paused`, `cpus_have_been_away` and `options.distrust`, and `ibs` may
 * be NULL for none. With `keeps_series`, the totals of events and places that the new plan lacks stay in
 * view.
 *
 * If this fails, the CPUs go on with the old plan. A tracked process is then not counted at all.
 */
int session_apply(Session *session, const SourceSetup *setup, bool keeps_series, Error *error);

/* Starts all sources, or starts them again. A failure means that some went without memory or descriptors. */
int session_start(Session *session);

/* Each of these two takes effect with the session_start() that must follow. */
void session_set_paused(Session *session, bool paused);
void session_reset(Session *session); /* sets all totals to zero */

/* A frame of what the samples so far have found. Its owner may add to its health before sharing it. */
int session_report(Session *session, const FrameRequest *request, Frame **out);

/* NULL until one has been applied. */
const Plan *session_plan(const Session *session);
bool session_is_paused(const Session *session);

/* Whether a source lacks something that an operator could fix. */
bool session_is_lacking(const Session *session);

/* What the source for cgroups has to say, such as why it cannot count. */
const char *session_cgroups_note(const Session *session);

/* NULL unless it tracks a process. */
Tracker *session_tracker(const Session *session);

/* These three are for a service. */
Watches *session_watches(const Session *session);
const EngineStatistics *session_statistics(const Session *session);

/* A group of several hardware events that does not get its counters. */
typedef struct StarvedGroup {
    ProbeSite site;
    EventCode codes[GROUP_LIMIT];
    size_t n; /* 0 for none */
} StarvedGroup;

/* False unless one has waited for that long. */
bool session_find_starved(const Session *session, uint64_t patience, StarvedGroup *starved);

/* schedule.c */

/* For an owner that wants only a total. Turns are still changed, and samples taken as often as they need. */
#define ANY_INTERVAL 0

/* Samples at each interval from `start` on, which may lie in the past. Call it again after each start. */
void session_schedule(Session *session, uint64_t start, uint64_t interval);

/*
 * Samples at the setup's interval, and once within `first` from now. One that is due earlier is not put off.
 */
void session_schedule_soon(Session *session, uint64_t first);

/* What session_dispatch() has done. */
typedef struct Progress {
    bool has_sampled;
    bool has_idled;           /* a sample was due, but the session is paused */
    bool cpus_have_been_away; /* the sample has found dead counters, and replaced them */
    bool has_run_short;       /* the sources had to start again, and that has failed */
} Progress;

/* Does what is due, if anything: a sample, a change of turn, or a tick of the engine. */
Progress session_dispatch(Session *session);

/*
 * Optional: says that the owner has done its own work on a sample. If both together took most of an interval,
 * samples are skipped, so that the loop has time for other things.
 */
void session_finish_sample(Session *session);

/* Takes a last sample, outside the schedule. */
void session_sample_now(Session *session);

/* Call it when a watch has been added, which may need room on the counters. */
void session_note_watches(Session *session);

/* wakeups.c */

/* With `has_hung_up`, it is also taken off the loop, where it would be ready for ever. */
void session_attend(Wakeup *wakeup, bool has_hung_up);

/*
 * For an owner without a loop. Sleeps until the deadline, until session_dispatch() is due, or until one of
 * the owner's descriptors or a wakeup is readable. It attends to the wakeups. It may be called before any
 * plan.
 */
int session_poll(Session *session, uint64_t deadline, const int *fds, size_t n_fds);

/* handover.c: a service's totals and open counters can go to the next process, so that nothing stops. */

/* Replaces the buffer's content with a whole state. */
int session_save(Session *session, uint64_t sequence, Buffer *state);

/* Before the first plan. A damaged section costs only its own source's totals, and gives -EBADMSG. */
int session_restore(Session *session, const Buffer *state, Error *error);

/* Whether a crash would lose counts that are neither in the last state nor in the open counters. */
bool session_is_volatile(const Session *session);

/* Appends the counters' descriptors, as ints. They change with the statistics' `descriptor_changes`. */
void session_list_counters(const Session *session, Buffer *fds);

/* Whether the next process will get them. If not, their last readings are not worth saving. */
void session_set_hands_over(Session *session, bool hands_over);

/* After a restore: takes the descriptors that belong to saved groups, sets those to -1, and counts them. */
int session_claim_counters(Session *session, int *fds, size_t n);

/* How many of its groups are open on one CPU: the plan's, or before that the claimed ones. */
size_t session_count_groups(const Session *session);
