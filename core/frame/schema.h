/*
 * What a table's numbers mean: its metrics, its events and the host's places. A plan makes one, with copies
 * of all that it needs, so a schema does not depend on how anything is counted, and outlives its plan. It
 * never changes, and is counted by reference.
 */
#pragma once

#include "core/catalog/definition.h"
#include "core/catalog/topdown.h"
#include "core/catalog/unit.h"
#include "core/expr/program.h"
#include "core/frame/reason.h"
#include "core/host/identity.h"
#include "core/host/layout.h"
#include "core/host/pmu.h"

/* A stage has the index of the node above it, plus 1. What is always measured is in the base stage. */
#define BASE_STAGE ((size_t)0)
#define STAGE_BELOW(node) ((node) + 1)
#define NODE_ABOVE(stage) ((stage)-1)

typedef struct Operand {
    enum { OPERAND_INPUT, OPERAND_DURATION, OPERAND_CENSUS, OPERAND_METRIC, OPERAND_UNKNOWN } kind;
    size_t index; /* of the input or the metric */
    double factor;
    const char *name;       /* the event's label, or the literal's name; otherwise empty */
    PmuKind pmu_kind;       /* of an input */
    const uint32_t *census; /* by place: how many CPUs, cores, dies, sockets or counters it has */
} Operand;

/* A program, and what goes into each of its operands. */
typedef struct Recipe {
    Program program;
    Operand *operands;
} Recipe;

/* A metric's part in the top-down tree that a diagnosis follows. */
typedef struct Node {
    unsigned level;                    /* from 1 at the roots; 0 for a metric that is no node */
    double threshold;                  /* as a share */
    bool lifts_parent;                 /* when it crosses its threshold, so does the node above it */
    bool overlaps;                     /* as in the NodeNote */
    const char *title;                 /* such as "DRAM bound" */
    const char *meaning, *sample_with; /* a sentence and an event for perf record; either may be NULL */
} Node;

/* On a hybrid CPU one name may have a Metric for each core type; they are next to each other. */
typedef struct Metric {
    const char *name, *description, *groups;
    const char *pmu;   /* the core type, or NULL */
    const char *level; /* which cache it is about, or NULL */
    Origin origin;
    const char *where;
    Unit unit;
    Availability availability;
    size_t parent; /* the metric above it in the top-down tree, or NO_INDEX */
    Node node;
    size_t stage;
    bool hidden;     /* only a threshold needs it */
    bool is_level_1; /* one of the four top-down shares of level 1 */

    const char *formula, *threshold_formula; /* folded; NULL if there is none */
    Strings references;                      /* "name = formula" of each metric that it builds on */
    Strings event_names;
    Strings originals;   /* "name = formula" of each of the catalog's that it has, or builds on, corrected */
    Strings corrections; /* what is wrong with each of those */
    const char *threshold_fault; /* where the user's threshold has a name that is unknown; or NULL */

    /* The rest is set only if it is available. */
    Recipe recipe, threshold;
    size_t view;
    bool *applies; /* by place */
    ScopeMask scopes;

    /* How it is counted. These are set last, as the schema is made. */
    const char *core_pmu;    /* the one core PMU whose events it uses, or NULL */
    bool counts_beyond_view; /* some of its counters cover more CPUs than it is about */
    Strings counted_in;      /* a sentence for each group */
    const char *for_cgroups; /* its formula for them, or why they have none; or NULL */
} Metric;

/* How its driver says that a count is to be shown. The unit is NULL for a plain number. */
typedef struct Scaling {
    double factor;
    const char *unit;
} Scaling;

/* A name under which a counter is exported. */
typedef struct PlannedEvent {
    const char *name, *pmu;
    Availability availability;
    size_t counter, input;
    const char *written; /* as the user has spelt it; NULL if only a metric needs it */
    Scaling scaling;

    /* Likewise set last, if it is available. */
    Indices stages;       /* those in which it is counted */
    unsigned n_instances; /* of its PMU at each site */
} PlannedEvent;

typedef ARRAY(Metric) Metrics;
typedef ARRAY(PlannedEvent) PlannedEvents;

typedef struct Schema {
    Arena arena;
    _Atomic unsigned references;

    Layout layout;
    Metrics metrics; /* hidden ones come after all others */
    PlannedEvents events;
    size_t n_inputs; /* sums of counters, which operands and events refer to */

    bool drills_down;
    bool for_tasks;    /* its counts are those of tasks or cgroups, not of whole CPUs */
    bool mirrors_host; /* it is for cgroups, and they were not given metrics or events of their own */

    CpuIdentity identity;
    const char *catalog_model; /* or NULL */
    bool smt_on;
} Schema;

const Schema *schema_ref(const Schema *schema);
void schema_unref(const Schema *schema);
DEFINE_CLEANUP(Schema *, schema_unref)

/* How many Metrics from this one on share its name. */
size_t metrics_count_variants(const Metrics *metrics, const Metric *first);

/* Visits the first variant of each metric that is not hidden, in a schema or a plan. */
#define FOR_EACH_METRIC_NAME(metric, owner)                                                       \
    for (const Metric *metric = (owner)->metrics.items;                                           \
         (metric) && (metric) < (owner)->metrics.items + (owner)->metrics.n && !(metric)->hidden; \
         (metric) += metrics_count_variants(&(owner)->metrics, metric))
