/*
 * What the stages of planning share. In order:
 *
 *   counters.c  takes the listed events, and keeps the banks and counters that all stages add to
 *   bind.c      gives each name in a formula its meaning on this host
 *   select.c    decides which metrics there are, for which core types, and what they need counted
 *   schedule.c  packs the counters into groups
 *   assemble.c  compiles the metrics against those groups
 */
#pragma once

#include "core/event/resolve.h"
#include "core/plan/library.h"
#include "core/plan/pack.h"

/* What a leaf of a bound formula stands for. */
typedef struct Meaning {
    enum { MEANS_EVENTS, MEANS_DURATION, MEANS_CENSUS, MEANS_TROUBLE } kind;
    const char *id;
    Literal literal;
    Events events; /* summed */
    bool probed, malformed;
    Availability availability;
    Indices counters; /* one for each event, once they are counted */
} Meaning;

/* A definition on this host, for one core type. */
typedef struct Bound {
    const Definition *definition; /* NULL for an event that a threshold names */
    unsigned instance;
    Expr *root;          /* with other metrics expanded, and a Meaning in each leaf */
    const char *formula; /* folded, with other metrics by name */
    const char *summary; /* "name = formula" in the plan's memory, once it is needed there */
    ARRAY(struct Bound *) references;
    struct Bound *caller; /* while it is being bound */
    bool in_progress;

    /* From bound_judge(). */
    bool judged;
    bool uses_core, uses_cpus; /* it has core events; it has per-CPU events of any kind */
    Exprs leaves;
    Availability availability;
    CpuSet *cpus;
} Bound;

/* Formulas are bound once for each core type, and once for all of them together. */
typedef struct Context {
    const Pmu *core_type;
    Map leaves;
    Bound **bounds; /* by LibraryEntry.index */
} Context;

/* Goes with the Metric of the same index. */
typedef struct MetricDraft {
    Bound *bound;
    Context *context;
    Expr *threshold; /* the meaning of its ids is a Bound */
} MetricDraft;

/* Goes with the Counter of the same index. */
typedef struct CounterDraft {
    EventCode identity;
    size_t slots; /* the counter that has to lead its group, or NO_INDEX */
    bool is_slots;
} CounterDraft;

/* Counters to be opened together: all of one bank, except in a group that the user wrote. */
typedef struct Wish {
    Indices counters;
    enum { WISH_TOGETHER, WISH_AS_WRITTEN, WISH_APART } kind;
} Wish;

typedef struct Planner {
    Plan *plan;
    const PlanRequest *request;
    const Host *host;
    Prober *prober;
    Error *error;

    Arena scratch;
    Tracepoints tracepoints;
    Resolver resolver;
    Library library;
    Census system;
    ARRAY(Context) contexts; /* the first is for all core types together */
    Bound *binding;          /* the innermost one in progress */
    bool blamed;             /* the error already names the metric at fault */
    ARRAY(Pmus) bank_pmus;
    ARRAY(CounterDraft) counters;
    ARRAY(MetricDraft) metrics;
    ARRAY(Wish) wishes;
} Planner;

/* plan.c */
int planner_note(Planner *planner, const char *text);
int planner_find_view(Planner *planner, const CpuSet *cpus, size_t *view);

/* counters.c */
int planner_find_bank(Planner *planner, const Event *event, size_t *bank);
int planner_probe(Planner *planner, const Event *event, Availability *availability);
size_t planner_find_counter(const Planner *planner, size_t bank, const Event *event);
int planner_count(Planner *planner, const Event *event, size_t *counter);
int planner_add_listed_events(Planner *planner);

/* bind.c */
int planner_make_contexts(Planner *planner);
bool definition_is_for(const Definition *definition, const Context *context);
/* *out is NULL if no definition from `entry` on is for this core type. */
int bind_metric(Planner *planner, Context *context, const LibraryEntry *entry, unsigned instance,
                Bound **out);
int bind_threshold(Planner *planner, Context *context, const Bound *metric, Expr **out);
int bound_judge(Planner *planner, Context *context, Bound *bound);

/* select.c */
int planner_select_metrics(Planner *planner);
size_t planner_find_metric(const Planner *planner, const Bound *bound);

/* schedule.c, assemble.c */
int planner_schedule(Planner *planner);
int planner_assemble(Planner *planner);
