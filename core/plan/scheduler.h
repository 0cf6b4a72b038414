/* The scheduling of one stage on one bank: schedule.c makes its groups, and sharing.c shares the counters
 * among them. */
#pragma once

#include "core/plan/planner.h"

typedef struct StageScheduler {
    Planner *planner;
    size_t index;
    Bank *bank;
    unsigned budget;
    size_t stage, first_group;
    unsigned n_turns;   /* of this stage */
    EventSets together; /* for the packer */
    EventSets apart;    /* each to be a group of its own, unless another group has it */
} StageScheduler;

/* schedule.c. Whether the counters can all be on the PMU at one time. */
bool scheduler_fits(const StageScheduler *scheduler, const size_t *counters, size_t n);
int scheduler_add_group(StageScheduler *scheduler, const size_t *counters, size_t n);

/* sharing.c. Gives the essentials their share, and each group its turn and its expected coverage. */
int scheduler_share_counters(StageScheduler *scheduler);
