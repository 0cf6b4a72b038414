/*
 * Finds the host's counters that run but count far too little. An idle CPU rightly counts next to nothing, so
 * cycles and instructions are held against the time for which the scheduler saw it busy.
 */
#pragma once

#include "core/meter/plausible.h"
#include "core/source/cpus/group.h"

/* One counter of each kind speaks for its CPU. */
typedef struct Witness {
    const CounterGroup *group;
    size_t position;
    CheckedEvent kind;
    double expected_coverage;
    uint64_t busy_before;

    /* Since the last judgement. */
    struct WitnessSums {
        double count, running, elapsed, busy;
        bool has_waited; /* for one of our turns */
    } sums;
} Witness;

/* One plan's part of the check. Its findings outlast the plan, in the engine's Distrust. */
typedef struct PlausibilityCheck {
    CheckedCounters counters;
    ARRAY(Witness) witnesses;
    uint64_t looked_at; /* at the busy times */
    bool knows_busy_before;
} PlausibilityCheck;
