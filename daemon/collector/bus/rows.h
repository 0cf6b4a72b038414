#pragma once

#include "core/subject/fields.h"
#include "daemon/collector/bus/interface.h"

/* An answer of type aa{sv}. The first failure sticks, and is returned by rows_send(). */
typedef struct Rows {
    sd_bus_message *call, *reply;
    Backlog *backlog;
    size_t size; /* of the reply, or a little more */
    int result;
} Rows;

#define TRY(rows, call) ((rows)->result = (rows)->result < 0 ? (rows)->result : (call))
#define row_add(rows, key, type, value)       \
    (rows_count(rows, key, sizeof(uint64_t)), \
     TRY(rows, sd_bus_message_append((rows)->reply, "{sv}", key, type, value)))

/* A client that leaves too many answers unread gets the error Limit. */
Rows rows_begin(sd_bus_message *call, BusObject *object);
int rows_send(Rows *rows);

/*
 * A bus drops a peer whose message is too large, so an answer that would be is refused with the error Limit.
 */
void rows_count(Rows *rows, const char *text, size_t more);

void row_open(Rows *rows);

/* Opens a row, and says what it is about. `pmu` may be NULL. */
void row_begin(Rows *rows, const char *key, const char *name, const char *pmu);
void row_add_text(Rows *rows, const char *key, const char *text);
void row_add_subject(Rows *rows, const Subject *subject, FieldUse use);
void row_end(Rows *rows);

/* A key whose value is a list. `type` is that of an array. */
void row_begin_list(Rows *rows, const char *key, const char *type);
void row_end_list(Rows *rows);
