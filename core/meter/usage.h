/*
 * What cgroups, processes and threads have counted. Each has a Usage with a window of its own, in a UsageSet
 * that knows the plan and keeps the time. There may be thousands, so a sample touches only those that ran in
 * it.
 *
 * Counts arrive as a delta: one CPU's unscaled changes for one Usage, as `set->width` words. The first is the
 * time on that CPU. At `set->offsets[group]` follow each group's enabled time, running time and values.
 */
#pragma once

#include "core/meter/evaluate.h"
#include "core/meter/ledger.h"
#include "core/meter/plausible.h"
#include "core/meter/recent_rate.h"
#include "core/meter/window.h"

enum { DELTA_TIME, DELTA_GROUPS };
enum { DELTA_ENABLED, DELTA_RUNNING, DELTA_VALUES };

/* Counted, but not yet posted to the ledger. */
typedef struct UsageTally {
    double count;
    uint64_t missed;            /* wall time that counts as not observed */
    uint64_t enabled, observed; /* on a CPU, in the last interval in which it ran */
    uint64_t unserved;          /* time on a CPU since it last had a counter */
    Merge pending;              /* work of which too little has been seen to scale it yet */
    uint64_t pending_missed;    /* the wall time that this has stood for */
    uint64_t regained;          /* such wall time that has been made up for */
    RecentRate recent;
} UsageTally;

typedef struct Usage {
    LIST_ENTRY(Usage) in_all, in_starved;
    bool starved;        /* in the interval that is open, it has run without some counter */
    uint64_t interval;   /* the serial number of the last one in which it ran */
    uint64_t since;      /* when its window began */
    WindowRing ring;     /* see usage_window.c */
    LedgerRow *totals;   /* NULL for a thread, which has none */
    UsageTally *tallies; /* by the plan's event; NULL without totals */
    uint64_t cpu_time;   /* not yet posted */
    uint64_t posted_at;
} Usage;

/* CPUs that are in the same banks and views, so that their counts can be added up as they arrive. */
typedef struct CpuClass {
    bool *has_bank, *in_view;
} CpuClass;

typedef struct UsageEvidence UsageEvidence;

#define STARVED_ADVICE \
    "some events get no hardware counter; see whether another program has pinned them, or measure less"

/* A zeroed UsageSet has no plan, and counts nothing. It must not move once it has a Usage. */
typedef struct UsageSet {
    Ledger ledger;
    LIST_HEAD(, Usage) all, starved;
    uint64_t interval; /* the serial number of the one that is open */
    uint64_t sampled_at;
    bool is_starved; /* in the last interval, some subject had been without a counter for STARVATION_TIME */

    /* The rest belongs to the plan. */
    Arena arena;
    const Plan *plan;
    MeterOptions options;
    Window window;
    size_t width, *offsets;
    size_t *accounts; /* by the plan's event, or NO_INDEX */
    ARRAY(CpuClass) classes;
    uint16_t *class_of;    /* by CPU number */
    uint64_t *spare_delta; /* for callers to fill */

    /* See usage_check.c. */
    CheckedCounters checked;
    UsageEvidence *evidence;
    uint64_t *checked_delta;
} UsageSet;

/*
 * Takes a reference to a plan for tasks, and empties all windows. Totals go on, and the time since the last
 * sample counts as not observed: call it to pause and to resume, too. On failure the set has no plan.
 */
int usage_set_start(UsageSet *set, const Plan *plan, const MeterOptions *options, uint64_t now);

/* Changes to a plan that counts alike, and keeps the windows. False if they would need another length. */
bool usage_set_go_on(UsageSet *set, const Plan *plan, const MeterOptions *options);

/* Posts all tallies, and lets go of the plan. */
void usage_set_stop(UsageSet *set);

/* Ends an interval, after all of its deltas have been added. */
void usage_set_sample(UsageSet *set, uint64_t now);

/* Brings the ledger up to the last sample. Time in which a subject did not run is observed: it counted 0. */
void usage_set_post(UsageSet *set);

/* Sets all totals to zero. Follow it with usage_set_start(). */
void usage_set_zero(UsageSet *set);

/* Its Usages must have been freed. */
void usage_set_done(UsageSet *set);

/* `totals` is a row of the set's ledger, or NULL. The row outlives the Usage. */
Usage *usage_new(UsageSet *set, LedgerRow *totals, uint64_t now);
void usage_free(Usage *usage);

/* As usage_set_post(), for one. */
void usage_post(Usage *usage, const UsageSet *set);

/* Scales a delta and adds it. `cpu` is one of the plan's, or -1 if the counters follow a task anywhere. */
void usage_add(Usage *usage, UsageSet *set, int cpu, const uint64_t *delta);

/* Adds time on a CPU of which no counter has seen anything. */
void usage_add_unobserved(Usage *usage, UsageSet *set, int cpu, uint64_t time);

/* Starts to fetch what usage_add() will write to. Usages are many, and cold after a sleep. */
void usage_prefetch(const Usage *usage, const UsageSet *set);

/* usage_check.c. The second gives the delta, or a copy in which what cannot be true is refuted. */
int usage_set_prepare_check(UsageSet *set);
const uint64_t *usage_check(const Usage *usage, UsageSet *set, int cpu, const uint64_t *delta);

/* usage_window.c */
int usage_make_ring(Usage *usage, const UsageSet *set);
void usage_record(Usage *usage, const UsageSet *set, size_t class, const uint64_t *delta);

/* A subject to report. */
typedef struct UsageRow {
    Subject subject;
    const Usage *usage; /* NULL if it has counted nothing */
    size_t place;       /* as in the TableRow */
} UsageRow;

/*
 * Adds a table for the subjects to the frame, and evaluates it. NULL if memory ran out. The set has a plan.
 */
Table *usage_set_report(UsageSet *set, Frame *frame, SubjectKind kind, const UsageRow *rows, size_t n,
                        Availability obstacle);
