/*
 * Bounds the answers that wait for a client which does not read them.
 *
 * The bus holds those against us: from some size on, it reads nothing more that we send, for any client.
 * Nothing says whether an answer has been read. But a client that has called again before it could have the
 * last answer is not waiting for its answers, so those are added up.
 */
#pragma once

#include <systemd/sd-bus.h>

#include "core/base/macro.h"

/* A zeroed one is empty. */
typedef struct Backlog {
    char sender[64]; /* who got the last large answer */
    bool had_more;   /* some call was waiting when that was sent, and none has been taken since */
    size_t last_size;
    char hasty[64]; /* the last client that did not wait */
    size_t unread;  /* what that one has been sent without waiting for it */
    size_t queued;  /* what the bus has not taken from us yet, at the most */
} Backlog;

/* For every message that arrives. */
void backlog_note_message(Backlog *backlog, sd_bus_message *message);

/* Whether the call may have an answer that can be large. */
bool backlog_admits(Backlog *backlog, sd_bus_message *call);

/* Just before such an answer is sent. */
void backlog_note_answer(Backlog *backlog, sd_bus_message *call, size_t size);
