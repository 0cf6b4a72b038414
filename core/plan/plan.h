/*
 * A plan says which groups to open where, and how to get from their counts to metrics. Every name has become
 * an index, and nothing refers back to the host, the catalog or the settings that it was made from. It never
 * changes, and is counted by reference. What outputs need of it is in its Schema.
 *
 *   Bank      PMUs that are programmed alike, and the sites (PMU and CPU) where that happens
 *   Counter   one thing to count on a bank
 *   Group     counters that are scheduled and read together, at each of their bank's sites
 *   Input     a sum of counters over a set of CPUs, which a formula uses
 *   Metric    a program over inputs
 *   Stage     for a drilldown: the children of one node of the top-down tree, and the groups that only they
 * need
 */
#pragma once

#include "core/catalog/catalog.h"
#include "core/catalog/correction.h"
#include "core/catalog/topdown.h"
#include "core/frame/schema.h"
#include "core/plan/probe.h"
#include "core/plan/reader.h"

enum { METRIC_LIMIT = 10000 };

typedef struct Site {
    int cpu;
    uint32_t instance;
} Site;

typedef struct Bank {
    const char *name;
    PmuKind kind;
    size_t n_instances;
    ARRAY(Site) sites;
    ProbeSite probe_site;
    ScopeMask scopes; /* where its counts mean something */
    Scope domain;     /* the narrowest of them */
    CpuSet cpus;      /* those that its counts stand for */
    CpuSet missed;    /* sites that are needed, but whose CPU must not be disturbed */
    Capacity capacity;
    unsigned n_turns; /* the most that share the counters; more than 1 if its groups do not all fit at once */
    bool keeps_budget;       /* so only one turn may ever be enabled */
    bool counts_whole_cores; /* with some event, which sees the work of a CPU's sibling too */
    size_t work_reference;   /* a counter, as references.c has it; or NO_INDEX */
} Bank;

typedef struct Membership {
    size_t group, position;
} Membership;

typedef struct Counter {
    const char *name;
    size_t bank;
    EventCode *codes;              /* one for each instance */
    ARRAY(Membership) memberships; /* where it is opened; nowhere if descriptors ran out */
} Counter;

/* The turn of a pinned group. */
#define EVERY_TURN UINT_MAX

typedef struct Group {
    size_t bank;
    Indices counters; /* the leader first */
    size_t stage;
    unsigned turn;
    bool is_read_whole;  /* Intel's slots leads it, and its members are fractions of one reading */
    size_t n_references; /* its last members, which take no counter and were not asked for */
    bool has_clock;      /* the very last counts the nanoseconds for which it runs */
    bool follows_work;   /* it takes turns with others, and counts nothing while its CPU is halted */
    double expected_coverage;
    size_t shared; /* in a plan for cgroups: the host's group that this is a part of */
} Group;

typedef struct InputTerm {
    size_t counter;
    const bool *uses; /* by its memberships: those that are merged; NULL for all */
} InputTerm;

typedef struct Input {
    size_t view;
    size_t stage; /* its metrics'. It covers only the time for which that has been awake */
    ARRAY(InputTerm) terms;
} Input;

/* A set of CPUs over which metrics are evaluated. */
typedef struct View {
    CpuSet cpus;
    Census *census; /* by place */
} View;

typedef ARRAY(Bank) Banks;
typedef ARRAY(View) Views;

typedef struct Plan {
    Arena arena;
    _Atomic unsigned references;
    struct Plan *owner; /* the host's plan, if this one lies in its arena */

    Schema *schema; /* once the plan is built, `layout`, `metrics` and `events` lie in this */

    ReaderChoice reader;
    unsigned counter_budget; /* 0 for none */
    Layout layout;
    Banks banks;
    ARRAY(Counter) counters;
    ARRAY(Group) groups;
    Views views;
    ARRAY(Input) inputs;
    Metrics metrics;
    PlannedEvents events;
    size_t n_descriptors;        /* that the groups take; with a drilldown, the most that any path does */
    size_t n_descriptors_wanted; /* more, if some groups had to be left out */
    Strings notes;               /* what an operator should know about how the request was met */

    bool drills_down;
    bool for_tasks;    /* its counts are those of tasks or cgroups, not of whole CPUs */
    bool mirrors_host; /* it is for cgroups, and they were not given metrics or events of their own */
    struct Plan
        *cgroups; /* or NULL. With BPF it draws on the counters of this plan, which is then its owner */

    CpuIdentity identity;
    const char *catalog_model;
    bool smt_on;
    uint64_t drivers; /* as in the Host */
} Plan;

typedef struct PlanRequest {
    Strings metrics, events;
    Definitions defined, built_in;
    Corrections corrections;
    NodeNotes node_notes;
    bool drilldown;     /* add the whole top-down tree, in stages */
    const CpuSet *cpus; /* NULL for all that are not isolated */
    unsigned counter_budget;
    bool thresholds;
    bool judges_tasks; /* a plan for tasks gives verdicts on thresholds too */
    ReaderChoice reader;
    size_t descriptor_limit;
    const char *tracepoint_table;
    bool survey;      /* judge every known metric, and plan no counting */
    bool for_tasks;   /* as in the Plan */
    bool for_cgroups; /* those are the tasks of cgroups */
    bool only_named;  /* leave out the user's metrics, unless `metrics` has them */
    struct {
        bool wanted;
        Strings metrics, events; /* if both are empty, the host's */
    } cgroups;
} PlanRequest;

/*
 * What the host cannot measure is only marked as unavailable. -EINVAL means that no host could. It fails if
 * memory or descriptors ran short on the way, since that would pass for something that the host lacks.
 */
int plan_build(Plan **out, const PlanRequest *request, const Host *host, const Catalog *catalog,
               Prober *prober, Error *error);
const Plan *plan_ref(const Plan *plan);
void plan_unref(const Plan *plan);
DEFINE_CLEANUP(Plan *, plan_unref)

/* How many descriptors a group of that many counters takes on the bank. */
static inline size_t bank_descriptors(const Bank *bank, size_t n_counters)
{
    return bank->probe_site.pmu_type == EVENT_TYPE_CPU_TIME ? 0 : n_counters * bank->sites.n;
}

/* Whether its counts can be told apart by the task that ran. */
static inline bool bank_is_attributable(const Bank *bank)
{
    return bank->kind != PMU_UNCORE && bank->probe_site.pmu_type != EVENT_TYPE_CPU_TIME;
}

static inline bool plan_cgroups_use_bpf(const Plan *plan)
{
    return plan->cgroups && !plan->reader.cgroups_without_bpf;
}

static inline bool input_term_uses(const InputTerm *term, size_t membership)
{
    return !term->uses || term->uses[membership];
}

/* The most descriptors that one of the bank's sites has open at a time. */
size_t plan_descriptors_per_site(const Plan *plan, size_t bank);

/* The codes of a group's members at one of its sites. */
void plan_group_codes(const Plan *plan, const Group *group, const Site *site, EventCode codes[GROUP_LIMIT]);

/* Adds the groups that the metric's counts come from. */
int plan_list_groups(const Plan *plan, const Metric *metric, Arena *arena, Indices *groups);

/* The names of its counters, with commas between them. */
void plan_describe_group(Buffer *out, const Plan *plan, const Group *group);

/* The lowest share of the time for which the metric's events are expected to be counted. */
double plan_expected_coverage(const Plan *plan, const Metric *metric);

/* A bank that keeps an available metric from being measured for a cgroup or a task, or NULL. */
const Bank *plan_find_unattributable(const Plan *plan, const Metric *metric);

bool plan_uses_core_pmu(const Plan *plan);

/* Whether a metric or event is unavailable for a reason that an operator could fix. */
bool plan_is_lacking(const Plan *plan);

/* Whether two plans for tasks open the same counters and keep the same totals, whatever their metrics. */
bool plan_counts_alike(const Plan *a, const Plan *b);
