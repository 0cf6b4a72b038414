/* Puts a session on sd-event: its wakeups, and a timer for its deadline. */
#pragma once

#include <systemd/sd-event.h>

#include "core/session/session.h"

typedef struct EventSessionLoop {
    SessionLoop loop; /* for the session */
    sd_event_source *timer;
} EventSessionLoop;

/* `on_deadline` has to call session_dispatch(). */
int session_loop_init(EventSessionLoop *loop, sd_event *event, sd_event_time_handler_t on_deadline,
                      void *context);

/* After the session has been freed. */
void session_loop_done(EventSessionLoop *loop);
