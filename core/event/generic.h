/* The events whose names mean the same on every machine. */
#pragma once

#include "core/event/code.h"

typedef struct GenericEvent {
    char name[32]; /* the one that it is exported under */
    EventCode code;
    const char *sysfs_names[2]; /* what x86 and Arm core PMUs call it, if anything */
} GenericEvent;

/* Knows every alias, in any letter case. */
bool generic_event_find(const char *name, GenericEvent *event);

/* Counts through all of them; false past the last. */
bool generic_event_at(size_t index, GenericEvent *event);
