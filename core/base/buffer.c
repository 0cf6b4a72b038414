#include "core/base/buffer.h"

#include <stdio.h>

#include "core/base/number.h"

void buffer_done(Buffer *buffer)
{
    free(buffer->data);
    *buffer = (Buffer){ 0 };
}

void buffer_clear(Buffer *buffer)
{
    buffer->length = 0;
    buffer->failed = false;
}

char *buffer_grow(Buffer *buffer, size_t length)
{
    size_t room = MAX(buffer->length + length + 256, buffer->room + buffer->room / 2);
    char *data = buffer->failed ? NULL : realloc(buffer->data, room);

    if (!data) {
        buffer->failed = true;
        return NULL;
    }
    buffer->data = data;
    buffer->room = room;
    return data + buffer->length;
}

void buffer_vprintf(Buffer *buffer, const char *format, va_list given)
{
    for (size_t guess = 128; buffer_reserve(buffer, guess);) {
        size_t room = buffer->room - buffer->length;
        va_list arguments;

        va_copy(arguments, given);
        int length = vsnprintf(buffer->data + buffer->length, room, format, arguments);
        va_end(arguments);
        if (length < 0) {
            buffer->failed = true;
        } else if ((size_t)length < room) {
            buffer->length += (size_t)length;
            return;
        }
        guess = (size_t)length;
    }
}

void buffer_printf(Buffer *buffer, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    buffer_vprintf(buffer, format, arguments);
    va_end(arguments);
}

void buffer_add_number(Buffer *buffer, double number)
{
    char *end = buffer_reserve(buffer, NUMBER_ROOM);

    if (end)
        buffer->length += (size_t)(number_format(end, number) - end);
}

const char *buffer_text(Buffer *buffer)
{
    char *end = buffer_reserve(buffer, 0);
    if (!end)
        return NULL;
    *end = '\0';
    return buffer->data;
}
