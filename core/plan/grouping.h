/* The scheduling of one stage on one bank: schedule.c makes its groups, and multiplexing.c shares the
 * counters among them. */
#pragma once

#include "core/plan/planner.h"

typedef struct Grouping {
    Planner *planner;
    size_t index;
    Bank *bank;
    unsigned budget;
    size_t stage, first_group;
    unsigned n_turns;   /* of this stage */
    EventSets together; /* for the packer */
    EventSets apart;    /* each to be a group of its own, unless another group has it */
} Grouping;

/* schedule.c. Whether the counters can all be on the PMU at one time. */
bool grouping_fits(const Grouping *grouping, const size_t *counters, size_t n);
int grouping_add_group(Grouping *grouping, const size_t *counters, size_t n);

/* multiplexing.c. Gives the essentials their share, and each group its turn and its expected coverage. */
int grouping_multiplex(Grouping *grouping);
