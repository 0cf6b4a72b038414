/*
 * Packs events into as few groups as a PMU can schedule, such that each set of events that a metric wants
 * counted together lies inside one group. Groups take turns on the PMU, so fewer groups mean more coverage.
 */
#pragma once

#include "core/base/arena.h"
#include "core/event/code.h"

/* Events, by number, in ascending order. A zeroed set is empty. */
typedef struct EventSet {
    uint16_t n, items[GROUP_LIMIT];
    uint64_t signature; /* a bit for each event, modulo 64, which settles most comparisons at once */
} EventSet;

typedef ARRAY(EventSet) EventSets;

/* False if the set is full. */
bool event_set_add(EventSet *set, size_t event);
bool event_set_has(const EventSet *set, size_t event);
bool event_set_contains(const EventSet *set, const EventSet *part);

typedef struct PackRules {
    /* Asks the kernel, which is slow. Whatever fits has only parts that fit. */
    bool (*fits)(void *context, const EventSet *set);
    void *context;

    /* A quick bound: no group has more than `room` events for which takes_room[event] holds. */
    const bool *takes_room;
    size_t room;
} PackRules;

/* Every wanted set must fit on its own. The result depends on nothing but the arguments. */
int pack(Arena *arena, const EventSets *wanted, const PackRules *rules, EventSets *groups);
