/* The groups of one stage on one bank, while schedule.c makes them and multiplexing.c gives them turns. */
#pragma once

#include "core/plan/planner.h"

typedef struct Grouping {
    Planner *planner;
    size_t index; /* of the bank */
    Bank *bank;
    unsigned budget; /* of general-purpose counters; 0 if none binds */
    Indices pinned;  /* the counters of the bank's groups that never leave the PMU */
    size_t stage;
    size_t first_group; /* the stage's groups are the plan's from here on */
    unsigned n_turns;   /* of this stage */
    EventSets together; /* for the packer */
    EventSets apart;    /* each to be a group of its own, unless another group has it */
} Grouping;

/* schedule.c. Whether the counters can all be on the PMU at one time. */
bool grouping_fits(const Grouping *grouping, const size_t *counters, size_t n);
/* A group that fits only without our pinned ones would never run. */
bool grouping_fits_beside_pinned(const Grouping *grouping, const size_t *counters, size_t n);
int grouping_add_group(Grouping *grouping, const size_t *counters, size_t n);

/* multiplexing.c. Gives the essentials their share, and each group its turn and its expected coverage. */
int grouping_multiplex(Grouping *grouping);
/* After that: whether exactly one of the groups that take turns is on the counters at any time. */
bool grouping_has_single_turns(const Grouping *grouping);

/* references.c. Makes `cycles` the bank's work reference, if that can be done. */
int grouping_refer_to_cycles(Grouping *grouping);
