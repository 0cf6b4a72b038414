/*
 * Finds counters that run but count far too little, as some hypervisors' do. An idle CPU rightly counts next
 * to nothing, so cycles and instructions are held against the time for which the scheduler saw it busy.
 */
#pragma once

#include "core/source/cpus/engine.h"

typedef enum CheckedEvent { CHECKED_CYCLES, CHECKED_INSTRUCTIONS, N_CHECKED_EVENTS } CheckedEvent;

/* One of the engine's counters, and what it has done in this period. */
typedef struct CheckedCounter {
    const CounterGroup *group;
    size_t position;
    CheckedEvent kind;
    uint64_t count, running;
    uint64_t busy_before;
} CheckedCounter;

/* A zeroed one watches nothing. */
typedef struct PlausibilityCheck {
    Arena arena;
    ARRAY(CheckedCounter) counters;
    CpuTimes times;
    uint64_t period, began_at;
    bool knows_busy_before;
    CpuSet implausible[N_CHECKED_EVENTS]; /* a CPU stays in until it is seen to count properly */
} PlausibilityCheck;

/* Borrows the groups of the engine's present plan. Earlier verdicts stand for counters that it still has. */
int plausibility_watch(PlausibilityCheck *plausibility, const Engine *engine, uint64_t period, uint64_t now);
void plausibility_done(PlausibilityCheck *plausibility);

/* Due after each of the engine's samples. True if a period has ended, and verdicts may have changed. */
bool plausibility_sample(PlausibilityCheck *plausibility, const char *stat_path, uint64_t now);
