#pragma once

#include <stdarg.h>

#include "core/base/macro.h"

/* Growing text. A failure to grow is remembered, so a writer checks once, at the end. */
typedef struct Buffer {
    char *data;
    size_t length, room;
    bool failed;
} Buffer;

void buffer_done(Buffer *buffer);

/* Empties the buffer and keeps its memory. */
void buffer_clear(Buffer *buffer);

/* The rare half of buffer_reserve(). The rest is inline, because a page is made of very many short pieces. */
char *buffer_grow(Buffer *buffer, size_t length);

/* Room for that many more bytes at the end, which the caller fills and adds to the length; or NULL. */
static inline char *buffer_reserve(Buffer *buffer, size_t length)
{
    if (buffer->failed || !buffer->data || buffer->room - buffer->length <= length)
        return buffer_grow(buffer, length);
    return buffer->data + buffer->length;
}

static inline void buffer_append(Buffer *buffer, const void *bytes, size_t length)
{
    char *end = buffer_reserve(buffer, length);
    if (!end || length == 0)
        return;
    memcpy(end, bytes, length);
    buffer->length += length;
}

static inline void buffer_add(Buffer *buffer, const char *text)
{
    buffer_append(buffer, text, strlen(text));
}

void buffer_printf(Buffer *buffer, const char *format, ...) PRINTF(2, 3);
void buffer_vprintf(Buffer *buffer, const char *format, va_list given) PRINTF(2, 0);

/* Digits that read back as exactly this finite number. */
void buffer_add_number(Buffer *buffer, double number);

/* The text so far, valid until the next change; NULL if memory ran out. */
const char *buffer_text(Buffer *buffer);
