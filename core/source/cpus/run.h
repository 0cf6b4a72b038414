/* The engine's insides, which only the files of this folder see. */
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
    const Plan *plan;
    MeterOptions options;
    Window window;
    CounterGroups groups;        /* each of the plan's groups at each of its sites */
    CounterGroup **sites;        /* by the plan's group: where its own begin */
    CounterGroup **by_cpu;       /* all the groups, in the order in which they are read */
    Tally **tallies;             /* by counter and site */
    uint32_t **site_counts;      /* by bank and the plan's place */
    size_t *accounts;            /* by event, or NO_INDEX */
    LedgerRow **ledger_rows;     /* by the plan's place; NULL if none of its CPUs is measured */
    ARRAY(LedgerRow *) departed; /* places that are not measured any more, but stay in view */
    bool is_posted;              /* the ledger has all of the tallies */
    bool uses_cpu_times;
    unsigned n_turns, turn;
} Run;

/* Besides Counts for each bucket of the window, a group has these two. */
#define SUM_INDEX(run) ((run)->window.n_buckets)
#define SUMMARY_INDEX(run) ((run)->window.n_buckets + 1)

struct Engine {
    Source source;
    Kernel *kernel;
    Ledger ledger;
    CpuTimes cpu_times;
    BpfReader reader;
    bool bpf_reader_is_filled; /* with the groups that are open now */
    Error bpf_refusal;         /* it is asked once for each plan */
    int bpf_result;
    Run *run;
    Run *retiring; /* the last one, until engine_retire() */
    bool overlaps;
    bool paused;
    uint64_t started_at, sampled_at, pass_ended_at;
    EngineStatistics statistics;

    /* Groups that an earlier process left open, until the first plan takes or closes them. */
    Arena inherited_memory;
    CounterGroups inherited;
    bool keeps_descriptors; /* the next process will not get them */
};

/* run.c. Opens the plan's accounts and rows in the ledger, but shows them only when run_begin() is called. */
int run_new(Run **out, const Plan *plan, const MeterOptions *options, Ledger *ledger, bool keeps_series);
void run_begin(const Run *run, Ledger *ledger, bool keeps_series);
void run_free(Run *run);

/* Adds the groups' last deltas to the tallies. */
void run_tally(Run *run);
void run_post_tallies(Run *run);

/* handover.c */
void engine_save(Source *source, Buffer *out);
int engine_restore(Source *source, WordReader *section);
