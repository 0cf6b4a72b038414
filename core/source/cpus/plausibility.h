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
    bool has_waited; /* for one of our turns */
} CheckedCounter;

/* A zeroed one watches nothing. */
typedef struct PlausibilityCheck {
    Source source;
    const Engine *engine;
    size_t n_implausible; /* as the note has it */
    Arena arena;
    ARRAY(CheckedCounter) counters;
    CpuTimes times;
    uint64_t period, began_at;
    bool knows_busy_before;
    CpuSet implausible[N_CHECKED_EVENTS]; /* a CPU stays in until it is seen to count properly */
} PlausibilityCheck;

/* Borrows the groups of the engine's present plan. Earlier verdicts stand for counters that it still has. */
int plausibility_watch(PlausibilityCheck *check, const Engine *engine, uint64_t period, uint64_t now);
void plausibility_done(PlausibilityCheck *check);

/* Due after each of the engine's samples. True if a period has ended, and verdicts may have changed. */
bool plausibility_sample(PlausibilityCheck *check, const char *stat_path, uint64_t now);

/* The check as a source, which has to be read after the engine. NULL if memory ran out. */
Source *plausibility_source_new(const Engine *engine);
