/*
 * The engine's insides, which only the files of this folder see. What belongs to one plan is in the
 * ActivePlan. What outlasts plans, as the totals do, is in the Engine.
 */
#pragma once

#include "core/base/pace.h"
#include "core/source/cpus/activity.h"
#include "core/source/cpus/bpf_reader.h"
#include "core/source/cpus/engine.h"
#include "core/source/cpus/plausibility.h"

/* One counter at one site. */
typedef struct Tally {
    double count, observed; /* not yet entered in the ledger */
    double rate, rate_time; /* its recent rate, and the time that this rests on: 0 if it has none */
} Tally;

/* The sum of a counter's tallies over the sites of one place. */
typedef struct PlaceTally {
    unsigned n_sites, n_rates;
    double count, observed, rate;
    double weighted;          /* each site's observed time, times its rate */
    double shortest, longest; /* of the observed times */
} PlaceTally;

/* A bank's turns, each of which comes once in a round. Those that have come are first, in that order. */
typedef struct TurnOrder {
    unsigned *turns;
    unsigned n;       /* those of the stages that are awake */
    unsigned n_taken; /* the last of them has the counters now */
    Indices groups;   /* all of the bank's */
    CpuSet busy;      /* the sites that were taken for busy when their groups were last switched */
} TurnOrder;

/* One plan being carried out. All its memory is allocated before it starts. */
typedef struct ActivePlan {
    Arena arena;
    const Plan *plan;
    MeterOptions options;
    Window window;
    CounterGroups groups;        /* each of the plan's groups at each of its sites */
    CounterGroup **sites;        /* by the plan's group: where its own begin */
    CounterGroup **by_cpu;       /* all the groups, in the order in which they are read */
    Tally **tallies;             /* by counter and site */
    PlaceTally *place_tallies;   /* by the plan's place; all 0 between two uses */
    size_t *accounts;            /* by event, or NO_INDEX */
    LedgerRow **ledger_rows;     /* by the plan's place; NULL if none of its CPUs is measured */
    ARRAY(LedgerRow *) departed; /* places that are not measured any more, but stay in view */
    bool is_posted;              /* the ledger has all of the tallies */
    bool uses_cpu_times;
    TurnOrder *turn_orders; /* by bank */
    bool *awake;            /* by stage: its groups are open */
    uint64_t *measured_for; /* by stage: the samples' time since it has been awake */
    uint64_t *rotations;    /* by bank: how long the kernel takes to give each of our groups a turn */
    PlausibilityCheck check;
} ActivePlan;

/* The sharing of the core PMUs with those who count tasks. */
typedef struct CounterSharing {
    bool is_wanted;
    unsigned stretch; /* from 1, since the last newcomer; 0 while a first one is kept waiting */
    uint64_t stretch_ends_at;
    uint64_t newcomer_came_at, ended_at;
    uint64_t keeps_off_until;  /* even if nobody wants the counters any more */
    uint64_t owed, settled_at; /* the host's account */
    Pace pace;
} CounterSharing;

/* Besides Counts for each bucket of the window, a group has these two. */
#define SUM_INDEX(active) ((active)->window.n_buckets)
#define SUMMARY_INDEX(active) ((active)->window.n_buckets + 1)

struct Engine {
    Source source;
    Kernel *kernel;
    Ledger ledger;
    CpuTimes cpu_times;
    BpfReader reader;
    bool bpf_reader_is_filled; /* with the groups that are open now */
    int tail_call;             /* for the reader, which forgets it when it is loaded anew */
    Error bpf_refusal;         /* it is asked once for each plan */
    int bpf_result;
    ActivePlan *active;
    ActivePlan *retiring; /* the last one, until engine_retire() */
    bool overlaps;        /* see engine_allow_overlap() */
    bool paused;
    uint64_t started_at, sampled_at, pass_ended_at;
    EngineStatistics statistics;
    Distrust distrust;

    bool spares_idle_cpus;
    Activity activity;
    CounterSharing sharing;
    uint64_t topdown_reads_due;
    Pace topdown_pace;
    unsigned short random[3];

    /* Groups that an earlier process left open, until the first plan takes or closes them. */
    Arena inherited_memory;
    CounterGroups inherited;
    bool keeps_descriptors; /* the next process will not get them */
};

/* The bank of one of the plan's groups. */
static inline const Bank *active_plan_bank(const ActivePlan *active, size_t group)
{
    return &active->plan->banks.items[active->plan->groups.items[group].bank];
}

/* engine.c */
void engine_open_group(Engine *engine, CounterGroup *group);
void engine_stop_group(Engine *engine, CounterGroup *group);
/* Reads the groups that have no baseline. */
void engine_take_baselines(Engine *engine);
/* Opens and enables what the active plan lacks, unless counting is paused. The first interval begins now. */
void engine_begin_counting(Engine *engine);
/* Closes the groups of dormant stages, and starts those of the others. Due right after a sample. */
void engine_open_awake_stages(Engine *engine);
/* Reads all groups, and enters what they have counted in the ledger. */
void engine_take_last_counts(Engine *engine);

/* active_plan.c. Opens the plan's accounts and rows in the ledger. They show after active_plan_begin(). */
int active_plan_new(ActivePlan **out, const Plan *plan, const MeterOptions *options, Ledger *ledger,
                    bool keeps_series);
void active_plan_begin(const ActivePlan *active, Ledger *ledger, bool keeps_series);
void active_plan_free(ActivePlan *active);

/* tally.c */
int tallies_prepare(ActivePlan *active);
/* Adds the groups' last deltas. */
void tallies_add_sample(ActivePlan *active);
/* Moves what they have into the ledger. */
void tallies_post(ActivePlan *active);

/* turns.c */
int turns_prepare(ActivePlan *active);
/* Enables the groups whose turn it is, and disables the others. */
void turns_apply(Engine *engine);
/* The next turn begins a round. */
void turns_end_round(ActivePlan *active);
void turns_look_at_activity(Engine *engine);
bool turns_all_are_quiet(const Engine *engine);

/* shares.c. Due when the groups have been read and checked, and before their deltas are recorded. */
void shares_weigh(Engine *engine);
/* Whether that may need to know what the group has counted while its CPU was busy. */
bool shares_go_by_time(const Plan *plan, const Group *group);

/* sharing.c. Whether those who count tasks have the counters just now, on a CPU that is quiet or busy. */
bool sharing_yields(const CounterSharing *sharing, bool is_quiet);
bool sharing_has_yielded_since(const CounterSharing *sharing, uint64_t time);
uint64_t sharing_due(const CounterSharing *sharing);
void sharing_tick(Engine *engine);

/* ticks.c. A time of MEAN_TICK on average. It varies, so that nothing can fall in step with it. */
#define MEAN_TICK (40 * MILLISECOND)
uint64_t engine_random_tick(Engine *engine);

/* plausibility.c */
int plausibility_prepare(ActivePlan *active);
/* Due when the groups have their baselines. Distrust stays for the counters that the plan still has. */
void plausibility_begin(Engine *engine);
/* Due when the groups have been read. Refutes the changes of the counters that are distrusted. */
void plausibility_sample(Engine *engine, uint64_t now);

/* handover.c */
void engine_save(Source *source, Buffer *out);
int engine_restore(Source *source, WordReader *section);
