/*
 * Finds counters that run but count far too little, as some hypervisors' do. An idle CPU rightly counts next
 * to nothing, so cycles and instructions are held against the time for which the scheduler saw it busy.
 */
#pragma once

#include "core/count/engine.h"

typedef enum Yardstick { YARDSTICK_CYCLES, YARDSTICK_INSTRUCTIONS, N_YARDSTICKS } Yardstick;

/* One of the engine's counters, and what it has done in this period. */
typedef struct Witness {
    const CounterGroup *group;
    size_t position;
    Yardstick yardstick;
    uint64_t count, running;
    uint64_t busy_before;
} Witness;

/* A zeroed one watches nothing. */
typedef struct Plausibility {
    Arena arena;
    ARRAY(Witness) witnesses;
    CpuTimes times;
    uint64_t period, began_at;
    bool knows_busy_before;
    CpuSet implausible[N_YARDSTICKS]; /* a CPU stays in until it is seen to count properly */
} Plausibility;

/* Borrows the groups of the engine's present plan. Earlier verdicts stand for counters that it still has. */
int plausibility_watch(Plausibility *plausibility, const Engine *engine, uint64_t period, uint64_t now);
void plausibility_done(Plausibility *plausibility);

/* Due after each of the engine's samples. True if a period has ended, and verdicts may have changed. */
bool plausibility_sample(Plausibility *plausibility, const char *stat_path, uint64_t now);
