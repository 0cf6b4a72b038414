/*
 * The source for the host. It carries out a plan: keeps its groups open on each CPU, reads them when told to,
 * and keeps the totals.
 *
 * A sample only reads, scales and adds. Sums over scopes, and metrics, are worked out when a frame is asked
 * for.
 */
#pragma once

#include "core/kernel/bpf/activity.h"
#include "core/source/cpus/group.h"
#include "core/source/source.h"

typedef struct Engine Engine;

typedef struct EngineStatistics {
    uint64_t samples, read_errors, open_errors, reopens;
    uint64_t opens;              /* of groups that other sources may draw on, which a drilldown's are not */
    uint64_t descriptor_changes; /* grows whenever a descriptor is opened or closed */
    int last_open_error, last_open_error_cpu;
    size_t failing_groups, starved_groups; /* at the last sample: not open; and open, but without counters */
} EngineStatistics;

Engine *engine_new(Kernel *kernel);
void engine_free(Engine *engine);
DEFINE_CLEANUP(Engine *, engine_free)

/* Passes NULL on. */
Source *engine_source(Engine *engine);

/*
 * plan_change.c. Switches to a plan, and takes a reference to it. Groups that are in both plans stay open;
 * the others give their last counts first. If this fails, the old plan carries on. Nearly all other calls
 * need a plan.
 *
 * With `keeps_series`, the totals of events and places that the new plan lacks stay in view.
 */
int engine_apply(Engine *engine, const Plan *plan, const MeterOptions *options, bool keeps_series);

/*
 * From now on, new groups are opened before the old ones give their last counts, and those stay open until
 * engine_retire(). So no event goes uncounted, and a source that shares the counters has time to change over.
 */
void engine_allow_overlap(Engine *engine);
void engine_retire(Engine *engine);

const Plan *engine_plan(const Engine *engine);

/* Also reopens groups that have died or could not be opened. */
void engine_sample(Engine *engine);

/* As a request's length, this asks for the last interval alone. Only the engine knows it. */
#define LAST_SAMPLE (WHOLE_WINDOW - 1)

/* Adds the host's table, the readings and the engine's part of the health, as far as they are asked for. */
int engine_report(Engine *engine, Frame *frame);

/* turns.c. An interval has this many turns of equal length. engine_next_turn() is due at the end of each. */
unsigned engine_turns(const Engine *engine);
void engine_next_turn(Engine *engine);

/* From now on, groups that do not fit take turns on quiet CPUs, where the kernel would rotate them. */
void engine_spare_idle_cpus(Engine *engine);

/* Whether it would gain from learning at once when a quiet CPU gets work. */
bool engine_needs_activity(const Engine *engine);

/*
 * Has it learn that from these signals, or with NULL, slowly from /proc/stat. Call it again for each plan.
 * engine_take_signals() is due whenever one of them has changed.
 */
void engine_follow_signals(Engine *engine, volatile CpuSignal *signals);
void engine_take_signals(Engine *engine);

/* Opens the stages below these metrics, which are paths down the top-down tree. All others are closed. */
void engine_follow_path(Engine *engine, const Indices *nodes);

typedef enum TaskDemand {
    TASKS_NOT_COUNTED,
    TASKS_COUNTED,
    TASKS_NEWLY_COUNTED, /* some of their events have been opened since the last call */
} TaskDemand;

/* sharing.c. While tasks are counted, they have the core PMUs half of the time. Due before each tick. */
void engine_leave_room(Engine *engine, TaskDemand demand);
/* Whether it has to be told of a newcomer at once. Otherwise the next tick is soon enough. */
bool engine_awaits_newcomers(const Engine *engine);

/* ticks.c. When engine_tick() is due, or UINT64_MAX. Any other call may change that. */
uint64_t engine_tick_due(const Engine *engine);
void engine_tick(Engine *engine);

/* Clears totals and windows, and takes a fresh baseline everywhere. */
void engine_reset(Engine *engine);

/* A pause closes every counter and keeps the totals. */
void engine_set_paused(Engine *engine, bool paused);
bool engine_is_paused(const Engine *engine);

/* See bpf_reader_set_tail_call(). The program has to stay open until another is set. */
void engine_set_tail_call(Engine *engine, int program);

const EngineStatistics *engine_statistics(const Engine *engine);

/* The counters that count far too little. It lasts as long as the engine, and changes with its samples. */
const Distrust *engine_distrust(const Engine *engine);

/* The open group at each site of one of the plan's groups. */
const CounterGroup *engine_sites(const Engine *engine, size_t group);

/* A group of several hardware events that has waited so long for counters, or NULL; and where to probe. */
const CounterGroup *engine_find_starved(const Engine *engine, uint64_t patience, ProbeSite *where);

/* handover.c: open counters can go to the next process along with the saved state, so that none stops. */

/* Appends the descriptors, as ints. */
void engine_list_descriptors(const Engine *engine, Buffer *fds);

/* Whether the next process will get them. If not, their last readings are not worth saving. */
void engine_set_hands_over(Engine *engine, bool hands_over);

/* After a restore: takes the descriptors that belong to saved groups, sets those to -1, and counts them. */
int engine_claim_descriptors(Engine *engine, int *fds, size_t n);

/* How many claimed groups one CPU has. */
size_t engine_count_inherited(const Engine *engine);
