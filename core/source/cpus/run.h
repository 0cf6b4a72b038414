/* The engine's insides, which engine.c shares with evaluate.c and state.c. */
#pragma once

#include "core/source/cpus/bpf_reader.h"
#include "core/source/cpus/engine.h"

/* Counted, but not yet entered in the ledger. */
typedef struct Tally {
    double count, observed;
} Tally;

/* One plan being carried out. All its memory is allocated before it starts. */
typedef struct Run {
    Arena arena;
    Plan *plan;
    EngineOptions options;
    Window window;
    CounterGroups groups;   /* each of the plan's groups at each of its sites */
    CounterGroup **sites;   /* by the plan's group: where its own begin */
    CounterGroup **by_cpu;  /* all the groups, in the order in which they are read */
    Tally **tallies;        /* by counter and site */
    size_t *ledger_places;  /* by the plan's place */
    uint32_t **site_counts; /* by bank and the plan's place */
    Account **accounts;     /* by event */
    Estimate **estimates;   /* by input and place */
    Lanes *registers;       /* enough for any of the plan's programs */
    bool uses_cpu_times;
    unsigned n_turns, turn;
    Snapshot snapshot;
    uint64_t snapshot_length; /* the part of the window that it was asked for */
} Run;

/* Besides a row for each bucket, a group has these two. */
#define SUM_ROW(run) ((run)->window.n_buckets)
#define SUMMARY_ROW(run) ((run)->window.n_buckets + 1)

struct Engine {
    Kernel *kernel;
    Ledger ledger;
    CpuTimes cpu_times;
    BpfReader collector;
    bool bpf_reader_is_filled; /* with the groups that are open now */
    Error bpf_refusal;         /* it is asked once for each plan */
    Run *run;
    bool paused;
    uint64_t started_at, sampled_at, pass_ended_at;
    uint64_t generation;
    EngineStatistics statistics;

    /* Groups that an earlier process left open, until the first plan takes or closes them. */
    Arena inherited_memory;
    CounterGroups inherited;
};

/* run.c. On failure the plan stays the caller's. The accounts of `earlier`, if not NULL, stay in view. */
int run_new(Run **out, Plan *plan, const EngineOptions *options, Ledger *ledger, const Run *earlier);
void run_free(Run *run);
void run_tally(Run *run);
void run_post_tallies(Run *run);

/* evaluate.c. Fills the snapshot from the groups' rows of that index. */
void run_sum_window(Run *run, uint64_t length, uint64_t *duration);
void run_evaluate(Run *run, size_t row, bool paused);
