/*
 * What a working counter counts at the least. Some hypervisors offer counters that run but count next to
 * nothing. That can be told for cycles and instructions, since no busy CPU does without them.
 *
 * A change that cannot be true is replaced with REFUTED_CHANGE before it is recorded. The meter takes that as
 * it takes a step back: totals leave its time out, and no window that has it gives a value.
 */
#pragma once

#include "core/base/duration.h"
#include "core/plan/plan.h"

#define REFUTED_CHANGE UINT64_MAX

/* Less work than this is too little to judge a rate by. */
#define LEAST_BUSY_TIME (200 * MILLISECOND)

typedef enum CheckedEvent { CHECKED_CYCLES, CHECKED_INSTRUCTIONS, N_CHECKED_EVENTS } CheckedEvent;

/* The CPUs on which each event counts too little. A CPU stays in until it is seen to count properly. */
typedef struct Distrust {
    CpuSet cpus[N_CHECKED_EVENTS];
} Distrust;

typedef struct CheckedCounter {
    size_t counter; /* the plan's */
    CheckedEvent kind;
    bool counts_all; /* it has no modifier, which could leave out all that the CPU does */
} CheckedCounter;

typedef ARRAY(CheckedCounter) CheckedCounters;

/* Appends the plan's counters of cycles and instructions. */
int checked_counters_list(CheckedCounters *list, Arena *arena, const Plan *plan);

/* `busy` is the time for which work was done while it counted. */
bool counts_too_little(CheckedEvent kind, double count, double busy);

/* For an event whose count has become NaN. */
Flaw flaw_of_event(const char *name);
