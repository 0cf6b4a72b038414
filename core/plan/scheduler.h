/* The scheduling of one bank: schedule.c makes its groups, and sharing.c shares the counters among them. */
#pragma once

#include "core/plan/planner.h"

typedef struct Scheduler {
    Planner *planner;
    size_t index;
    Bank *bank;
    unsigned budget;
    size_t first_group;
    EventSets together; /* for the packer */
    EventSets apart;    /* each to be a group of its own, unless another group has it */
} Scheduler;

/* schedule.c. Whether the counters can all be on the PMU at one time. */
bool scheduler_fits(const Scheduler *scheduler, const size_t *counters, size_t n);
int scheduler_add_group(Scheduler *scheduler, const size_t *counters, size_t n);

/* sharing.c. Gives the essentials their share, and each group its turn and its expected coverage. */
int scheduler_share_counters(Scheduler *scheduler);
