/*
 * Counts one process.
 *
 * Its totals come from counters on the threads that it has at the start, which the kernel hands down to every
 * thread that they start. Those miss nothing, however brief, but cannot tell whose the counts are. The
 * breakdown therefore has further counters on each thread that a look in procfs finds.
 */
#pragma once

#include "core/source/source.h"
#include "core/source/tasks/latecomers.h"
#include "core/source/tasks/threads.h"

typedef struct TrackerOptions {
    Kernel *kernel;
    DescriptorBudget *for_totals, *for_threads; /* without the second there is no breakdown */
    size_t most_threads;                        /* in the breakdown at once */
    bool threads_by_cpu;
    ScopeMask
        scopes; /* narrower than the system, by which its counts are broken down too; only with one plan */
    bool with_children;    /* those that it starts from now on */
    bool with_descendants; /* those that it has already */
    const Indices *named;  /* if not NULL, these processes or threads are counted as one in its place */
    bool names_threads;
    bool at_exec;   /* it is about to exec, and is counted from then; its children join the breakdown */
    bool user_only; /* the kernel leaves out its own share, which reports have to say */
} TrackerOptions;

typedef struct Root {
    pid_t tid;
    TaskCounters counters;
} Root;

typedef struct Roots {
    Root *items;
    size_t n, n_descriptors;
    Latecomers latecomers;
} Roots;

/* As a Source of its own, it reports the process and then its threads. */
typedef struct Tracker {
    Source source;
    TrackerOptions options;
    Process process;
    uint64_t born; /* as in the ThreadFacts */
    char comm[16];
    UsageSet usages;
    Usage *usage;
    Usage **by_place; /* NULL for those outside the options' scopes */
    size_t n_places;
    bool is_attached;
    bool is_paused;
    Roots roots;
    Threads threads;
    uint64_t interval_began_at, interval_ended_at; /* of the last one, with the search for threads */
} Tracker;

int tracker_new(Tracker **out, pid_t pid, const TrackerOptions *options, Error *error);
void tracker_free(Tracker *tracker);
DEFINE_CLEANUP(Tracker *, tracker_free)

/* Detaches, and takes a reference to the plan. Totals go on; windows and the breakdown begin anew. */
int tracker_set_plan(Tracker *tracker, const Plan *plan, const MeterOptions *options);

/* Opens the counters. -EMFILE if the budget is too small, and -ESRCH if the process has exited. */
int tracker_attach(Tracker *tracker, Error *error);

/*
 * For one that is attached: goes over to another plan without a gap. With `reopens`, counters that are bound
 * to CPUs are replaced even if the plan counts alike. If new ones cannot be opened, the old plan carries on.
 */
int tracker_change_plan(Tracker *tracker, const Plan *plan, const MeterOptions *options, bool reopens,
                        Error *error);

/*
 * For one that is attached. The counters are only disabled: new ones would take descriptors for every thread.
 */
int tracker_set_paused(Tracker *tracker, bool paused);

/* Sets the totals to zero, and empties the windows. */
int tracker_reset(Tracker *tracker);

/* Closes them, without reading them first. */
void tracker_detach(Tracker *tracker);

/* After the process has exited and been sampled: closes all, but keeps what the threads have counted. */
void tracker_end(Tracker *tracker);

/* Brings `comm` up to date, as after an exec. */
int tracker_take_name(Tracker *tracker);

/* Looks for threads that have come or gone. A sample does so too. */
void tracker_find_threads(Tracker *tracker);

void tracker_sample(Tracker *tracker);

/* Borrows its name. */
Subject tracker_subject(const Tracker *tracker);

/* Whether a thread in the breakdown is allowed on a CPU that the plan leaves out. */
bool tracker_may_stray(const Tracker *tracker);
