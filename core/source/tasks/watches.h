/* The source for the processes that the daemon has been told to count. Each has a plan of its own. */
#pragma once

#include "core/source/tasks/tracker.h"

enum { WATCH_LIMIT = 32, WATCH_THREAD_LIMIT = 1024 };

typedef struct Watch {
    LIST_ENTRY(Watch) link;
    Arena arena;
    Strings metrics; /* that its plan was made for; empty for the configured ones */
    const Plan *plan;
    Tracker *tracker;
    uint64_t ended_at; /* when its process was found to have exited; only its series are left then */
    Error hindrance;   /* why it goes on with an earlier plan */
    Error failure;     /* why it is not counted, though it should be */
} Watch;

typedef struct Watches {
    Source source;
    Kernel *kernel;
    SourceSetup setup;
    LIST_HEAD(, Watch) all; /* the newest first */
    DescriptorBudget for_totals, for_threads;
} Watches;

#define FOR_EACH_WATCH(watch, watches) \
    for (Watch *watch = LIST_FIRST(&(watches)->all); watch; (watch) = LIST_NEXT(watch, link))

/* NULL if memory ran out. */
Watches *watches_new(Kernel *kernel);

/*
 * Starts a watch, or gives one another plan. Beside the tracker's failures: -EMFILE at any limit, -ENOENT for
 * an unknown metric, and -ENODEV if nothing can be counted.
 */
int watches_add(Watches *watches, pid_t pid, const Plan *plan, const Strings *metrics, Error *error);

/* False if there is none. */
bool watches_remove(Watches *watches, pid_t pid);

Watch *watches_find(const Watches *watches, pid_t pid);

/* Whether one that is counting needs hardware counters. */
bool watches_use_core_pmu(const Watches *watches);

/* For the saved state. It has no plan, and is not counted, until the next start. */
int watches_add_saved(Watches *watches, pid_t pid, Watch **out);

/* Takes a reference. The watch takes the plan up at the next start. */
void watch_set_plan(Watch *watch, const Plan *plan);

/* watches_report.c */
int watches_report(Source *source, Frame *frame);

/* watches_state.c */
void watches_save(Source *source, Buffer *out);
int watches_restore(Source *source, WordReader *section);
