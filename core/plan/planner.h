/*
 * What the stages of planning share. In order:
 *
 *   counters.c  takes the listed events, and keeps the banks and counters that all stages add to
 *   bind.c      expands formulas, with meaning.c for each name in them, and judge.c for the result
 *   select.c    decides which metrics there are, for which core types, and what they need counted
 *   schedule.c  packs the counters into groups, and multiplexing.c shares the PMU among those
 *               references.c then adds the members that tell how much each group has seen
 *   assemble.c  compiles the metrics against those groups
 *
 * attribute.c runs the first three and the last a second time, for cgroups.
 */
#pragma once

#include "core/event/resolve.h"
#include "core/plan/library.h"
#include "core/plan/pack.h"

#define NO_EVENTS_KNOWN "no events for it are known on this CPU"

/* The nearest valid name is costly to find, and nobody reads hundreds of them. */
enum { MOST_SUGGESTIONS = 100 };

/* Of the top-down tree. Deeper nodes get no stage. */
enum { MOST_LEVELS = 16 };

/* What a leaf of a bound formula stands for. */
typedef struct Meaning {
    enum { MEANS_EVENTS, MEANS_DURATION, MEANS_CENSUS, MEANS_TROUBLE } kind;
    const char *id;
    Literal literal;               /* what a census counts, unless it is `counted` */
    const struct Meaning *counted; /* the uncore event of an aggr_nr() */
    Events events;                 /* summed */
    bool probed, malformed;
    Availability availability;
    Indices counters; /* one for each event, once they are counted */
} Meaning;

/* A definition on this host, for one core type. */
typedef struct Bound {
    const Definition *definition; /* NULL for an event that a threshold names */
    unsigned instance;
    bool is_users;       /* their own metric, or an event in its threshold */
    Expr *root;          /* with other metrics expanded, and a Meaning in each leaf */
    const char *formula; /* folded, with other metrics by name */
    const char *summary; /* "name = formula" in the plan's memory, once it is needed there */
    ARRAY(struct Bound *) references;
    struct Bound *caller; /* while it is being bound */
    bool in_progress;
    bool needs_whole_cores; /* it shares out a count of both threads, so only their sum is right */
    unsigned height;        /* the longest chain of references from it */
    bool is_planned;
    size_t metric;            /* the first that it is planned as */
    const Metric *listed_for; /* the last one whose references have it */

    /* From bound_judge(). */
    bool judged;
    bool uses_core, uses_cpus; /* it has core events; it has per-CPU events of any kind */
    bool uses_uncore;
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
    Expr *threshold;  /* the meaning of its ids is a Bound */
    bool is_deferred; /* only a drilldown wants it, and its events are counted once its stage is known */
    bool is_compared; /* a threshold needs it at all times */
} MetricDraft;

/* Goes with the Counter of the same index. */
typedef struct CounterDraft {
    EventCode identity;
    size_t slots; /* the counter that has to lead its group, or NO_INDEX */
    bool is_slots;
    bool counts_whole_core;
    size_t first_group; /* of those that have it so far, or NO_INDEX */
} CounterDraft;

/* Counters to be opened together: all of one bank, except in a group that the user wrote. */
typedef struct GroupRequest {
    Indices counters;
    enum { GROUP_TOGETHER, GROUP_AS_WRITTEN, GROUP_APART } kind;
    size_t stage;
    bool is_essential; /* for IPC or frequency, which stay well covered whatever else is asked for */
} GroupRequest;

/* What is planned twice where cgroups share the host's counters: once for the host, and once for them. */
typedef struct Selection {
    const PlanRequest *request;
    Plan *plan;              /* gets the metrics, events and inputs */
    ARRAY(Context) contexts; /* the first is for all core types together */
    ARRAY(MetricDraft) metrics;
    Map first_events; /* from a name to the index of the plan's first event that has it */
} Selection;

typedef struct Planner {
    Plan *plan; /* gets the banks, counters, groups and views, and has the memory for both selections */
    Selection main_selection;
    Selection cgroup_selection;
    Selection *selection; /* the one that is being worked on */
    const Host *host;
    Prober *prober;
    Error *error;

    Arena scratch;
    Tracepoints tracepoints;
    Resolver resolver;
    Library library;
    Census system;
    Bound *binding; /* the innermost one in progress */
    bool defers;    /* the metrics that are added now */
    bool blamed;    /* the error already names the metric at fault */
    size_t n_operations, n_suggestions;
    ARRAY(Pmus) bank_pmus;
    ARRAY(CounterDraft) counters;
    ARRAY(GroupRequest) group_requests;
} Planner;

/* plan.c */
int planner_note(Planner *planner, const char *text);
int planner_find_view(Planner *planner, const CpuSet *cpus, size_t *view);

/* Counts operations towards the limit on the size of all formulas together. */
int planner_spend(Planner *planner, size_t n_operations);
int planner_spend_on(Planner *planner, Expr *root);

/* counters.c */
int planner_find_bank(Planner *planner, const Event *event, size_t *bank);
int planner_probe(Planner *planner, const Event *event, Availability *availability);
size_t planner_find_counter(const Planner *planner, size_t bank, const Event *event);
int planner_count(Planner *planner, const Event *event, size_t *counter);
int planner_add_listed_events(Planner *planner);

/*
 * hyphens.c. Gives the user's formula with the hyphens in its events' names escaped; NULL if memory ran out.
 */
const char *planner_escape_hyphens(Planner *planner, const Context *context, const char *formula);

/* meaning.c. Leaves are NULL if memory ran out. */
Expr *leaf_for_trouble(Planner *planner, const char *id, Reason reason, const char *detail);
Expr *leaf_for_event(Planner *planner, const Context *context, const char *id);
double planner_literal(const Planner *planner, const Context *context, Literal literal);
int bind_literal(Planner *planner, Context *context, const Expr *leaf, Expr **out);
/* Like leaf_for_event(), but gives the same leaf each time. */
int bind_event(Planner *planner, Context *context, const char *id, Expr **out);
int bind_query(Planner *planner, Context *context, const Expr *query, Expr **out);
/* Asks the kernel, once, whether its events open. */
int meaning_probe(Planner *planner, Meaning *meaning);

/* bind.c */
int planner_make_contexts(Planner *planner);
bool definition_is_for(const Definition *definition, const Context *context);
/* *out is NULL if no definition from `entry` on is for this core type. */
int bind_metric(Planner *planner, Context *context, const LibraryEntry *entry, unsigned instance,
                Bound **out);
int bind_threshold(Planner *planner, Context *context, const Bound *metric, Expr **out);

/* judge.c */
int bound_judge(Planner *planner, Context *context, Bound *bound);

/* select.c */
int planner_select_metrics(Planner *planner);
int planner_add_metric(Planner *planner, const char *name);
int planner_require_events(Planner *planner, const Bound *bound, size_t stage);

/* drilldown.c */
/* Adds the nodes of this host's top-down tree that are not among the names already. */
int planner_select_tree(Planner *planner, Map *taken);
int planner_count_stages(Planner *planner);

/* attribute.c */
int planner_select_for_cgroups(Planner *planner);
int planner_assemble_for_cgroups(Planner *planner);
int planner_plan_cgroups_apart(Planner *planner);

/* tree.c. Sets each metric's parent and node. */
int planner_link_tree(Planner *planner);

/* references.c. For the bank of that index, whose groups are complete. */
int planner_add_references(Planner *planner, size_t index);

/* descriptors.c. What the groups so far would take. */
size_t plan_descriptors_wanted(const Plan *plan);
/* Leaves out the groups that exceed the limit, and gives counters their memberships. */
int planner_keep_within_descriptors(Planner *planner);

/* schedule.c, assemble.c */
int planner_schedule(Planner *planner);
int planner_assemble(Planner *planner);

/* copy_schema.c. The last stage. */
int planner_make_schemas(Planner *planner);
