/* The simulated host's files, and the real way from settings to a plan. */
#pragma once

#include "core/source/cpus/engine.h"
#include "tests/simulation/world.h"

/* Each event has a metric of its rate, which is named after it with this suffix. */
#define RATE_SUFFIX "_rate"

/* If both their events are measured, so is their ratio. */
enum { NUMERATOR, DENOMINATOR };

typedef struct Choices {
    uint64_t interval, window;
    unsigned budget;
    Mask cpus, events;
    Mask groups[3]; /* of those events, in braces */
} Choices;

void machine_create(void);
void machine_remove(void);
Plan *machine_plan(const Choices *choices, Prober *prober);

/* Two sockets of two cores of two threads. */
Mask machine_cpus_at(const Place *place);
