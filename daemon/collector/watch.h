/* The processes that the daemon has been told to count. */
#pragma once

#include "core/source/tasks/tracker.h"
#include "daemon/collector/companion.h"
#include "daemon/common/setup.h"

enum { WATCH_LIMIT = 32, WATCH_THREAD_LIMIT = 1024, WATCH_METRIC_LIMIT = 256 };

typedef struct Watch {
    LIST_ENTRY(Watch) link;
    Arena arena;
    Strings metrics; /* empty for the configured ones */
    Setup setup;
    Tracker *tracker;
    Buffer labels;
    uint64_t ended_at; /* when its process was found to have exited; only its series are left then */
    Error failure;     /* why it is not counted, though it should be */
} Watch;

typedef struct Watches {
    Companion companion;
    LIST_HEAD(, Watch) all;
    DescriptorBudget for_totals, for_threads;
    const Plan *host_plan; /* only to notice that it has been replaced */
} Watches;

#define FOR_EACH_WATCH(watch, watches) \
    for (Watch *watch = LIST_FIRST(&(watches)->all); watch; (watch) = LIST_NEXT(watch, link))

extern const CompanionKind watches_companion;

Watches *watches_of(const struct Manager *manager);

/*
 * Starts a watch, or gives one other metrics. Beside the tracker's failures: -EMFILE at any limit, -ENOENT
 * for an unknown metric, and -ENODEV if nothing can be counted.
 */
int watches_add(Watches *watches, pid_t pid, const Strings *metrics, Error *error);

/* False if there is none. */
bool watches_remove(Watches *watches, pid_t pid);

Watch *watches_find(const Watches *watches, pid_t pid);

/* watch_metrics.c */
void watches_write_metrics(Companion *companion, Writer *writer);
