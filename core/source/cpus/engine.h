/*
 * Carries out a plan: keeps its groups open, samples them when told to, and keeps the totals.
 *
 * A sample only reads, scales and adds. Sums over scopes and metrics are worked out when a snapshot is asked
 * for, and at most once for each sample.
 */
#pragma once

#include "core/meter/snapshot.h"
#include "core/plan/reader.h"
#include "core/source/cpus/group.h"

typedef struct Engine Engine;

typedef struct EngineOptions {
    uint64_t interval, window;
    Reader reader;
    bool unscaled;      /* take counts as they are, for comparison with scaled ones */
    bool keeps_summary; /* for engine_summary() */
    bool keeps_series;  /* go on showing the totals of events that the old plan had and this one has not */
} EngineOptions;

typedef struct EngineStatistics {
    uint64_t samples, read_errors, open_errors, reopens;
    uint64_t descriptor_changes; /* grows whenever a descriptor is opened or closed */
    int last_open_error, last_open_error_cpu;
    size_t failing_groups; /* not open, or not run for a whole window, at the last sample */
} EngineStatistics;

Engine *engine_new(Kernel *kernel);
void engine_free(Engine *engine);
DEFINE_CLEANUP(Engine *, engine_free)

/*
 * Switches to a plan, which it takes. Groups that are in both plans stay open; the others give their last
 * counts first. If this fails, the old plan carries on. All other calls need a plan.
 */
int engine_apply(Engine *engine, Plan *plan, const EngineOptions *options);
const Plan *engine_plan(const Engine *engine);

/* Also reopens groups that have died or could not be opened. */
void engine_sample(Engine *engine);

/* Under a counter budget an interval has several turns, and engine_next_turn() is due at the end of each. */
unsigned engine_turns(const Engine *engine);
void engine_next_turn(Engine *engine);

/* The only way for a total to fall: clears totals and windows, and takes a fresh baseline everywhere. */
void engine_reset(Engine *engine);

/* A pause closes every counter and keeps the totals. */
void engine_set_paused(Engine *engine, bool paused);
bool engine_is_paused(const Engine *engine);

const Snapshot *engine_snapshot(Engine *engine, ScopeMask scopes);

/* Like a snapshot, but over only the last `length` of the window; see window_extent(). */
const Snapshot *engine_snapshot_over(Engine *engine, ScopeMask scopes, uint64_t length);

/* Like a snapshot, but over all the time since the plan was applied rather than the window. */
const Snapshot *engine_summary(Engine *engine, ScopeMask scopes);

/* Whether any group is read by BPF. Where that was wanted and refused, the refusal says why; else it is NULL.
 */
bool engine_reads_with_bpf(const Engine *engine);
const char *engine_bpf_refusal(const Engine *engine);

/* See bpf_reader_set_tail_call(). It holds until groups are next opened or closed. */
void engine_set_tail_call(const Engine *engine, int program);

const EngineStatistics *engine_statistics(const Engine *engine);

/* The open group at each site of one of the plan's groups. */
const CounterGroup *engine_sites(const Engine *engine, size_t group);

/* A group of several hardware events that has not run for so long, and where to probe for it; or NULL. */
const CounterGroup *engine_find_starved(const Engine *engine, uint64_t patience, ProbeSite *where);
