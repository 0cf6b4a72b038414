/* The events of a recording, and which of them a sample belongs to. */
#pragma once

#include "core/base/arena.h"
#include "core/base/error.h"
#include "core/record/format.h"

typedef struct EventId {
    uint64_t id;
    size_t event;
} EventId;

/* A zeroed one is empty. */
typedef struct RecordedEvents {
    Arena arena;
    ARRAY(struct perf_event_attr) attrs;
    ARRAY(EventId) ids;
    bool ids_sorted;
    size_t id_word; /* of a sample, or NO_INDEX if the events do not agree on one */
    bool all_alike; /* in PMU and layout, so that it does not matter whose a sample is */
} RecordedEvents;

void recorded_events_done(RecordedEvents *events);

/* The attr may be of an older or a newer kernel. The ids that are added next are this event's. */
int recorded_events_add(RecordedEvents *events, const void *attr, size_t size, Error *error);
int recorded_events_add_id(RecordedEvents *events, uint64_t id, Error *error);

/* *attr is valid until an event is added. */
int recorded_events_find(RecordedEvents *events, const RecordHeader *sample,
                         const struct perf_event_attr **attr, Error *error);
