/*
 * Decides when to plan again, though the settings are the same. There are four causes:
 *
 * - CPUs have come or gone.
 * - The kernel's PMUs have changed, as when a driver loads late.
 * - Something went without memory or descriptors, and is due for a repair.
 * - A group does not get its counters, so that a diagnosis may split it.
 */
#pragma once

#include "core/session/session.h"
#include "daemon/collector/hotplug.h"

/* For what is tried ever more rarely while it does not help. */
typedef struct Backoff {
    uint64_t due_at, delay;
} Backoff;

typedef struct Replanning {
    bool wants_plan;      /* for one of the first three causes */
    StarvedGroup starved; /* one that awaits its diagnosis */

    Hotplug hotplug;
    uint64_t looked_for_drivers_at;
    Backoff repair; /* `due_at` is 0 if nothing needs one */
    Backoff diagnosis;
} Replanning;

Replanning replanning_make(void);
void replanning_done(Replanning *replanning);

/* After a sample: looks for all four causes. */
void replanning_look(Replanning *replanning, const Session *session);

/* Counters have died, since a CPU has been away. */
void replanning_note_absence(Replanning *replanning, const Plan *plan);
void replanning_note_shortage(Replanning *replanning);

bool replanning_is_due(const Replanning *replanning);
bool replanning_awaits_repair(const Replanning *replanning);

/* For the job that is starting. Returns the group to diagnose, which is empty if there is another cause. */
StarvedGroup replanning_take(Replanning *replanning);

/* What has come of a job. A new plan, for whatever reason it was made, takes care of all causes so far. */
void replanning_note_plan(Replanning *replanning);
void replanning_note_failure(Replanning *replanning, int result);
void replanning_note_diagnosis(Replanning *replanning, const Plan *plan, const StarvedGroup *starved,
                               bool is_split);

/* The sources have started on a plan that was made again. If none ran short, the next repair comes soon. */
void replanning_note_restart(Replanning *replanning);
