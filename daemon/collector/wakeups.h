/* Polls the descriptors that sources want attended to between two samples. */
#pragma once

#include <systemd/sd-event.h>

#include "core/source/source.h"

/* A zeroed one polls nothing. */
typedef struct Wakeups {
    Arena arena;
    ARRAY(sd_event_source *) polled;
} Wakeups;

/* After the sources have started. If it fails, they still catch up with most things at each sample. */
int wakeups_poll(Wakeups *wakeups, sd_event *loop, const Sources *sources);

/* Before they stop. */
void wakeups_done(Wakeups *wakeups);
