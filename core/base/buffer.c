#include "core/base/buffer.h"

#include <math.h>
#include <stdio.h>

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

char *buffer_reserve(Buffer *buffer, size_t length)
{
    if (buffer->failed)
        return NULL;
    if (!buffer->data || buffer->room - buffer->length <= length) {
        size_t room = MAX(buffer->length + length + 256, buffer->room + buffer->room / 2);
        char *data = realloc(buffer->data, room);
        if (!data) {
            buffer->failed = true;
            return NULL;
        }
        buffer->data = data;
        buffer->room = room;
    }
    return buffer->data + buffer->length;
}

void buffer_append(Buffer *buffer, const void *bytes, size_t length)
{
    char *end = buffer_reserve(buffer, length);
    if (!end || length == 0)
        return;
    memcpy(end, bytes, length);
    buffer->length += length;
}

void buffer_add(Buffer *buffer, const char *text)
{
    buffer_append(buffer, text, strlen(text));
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

static void add_integer(Buffer *buffer, uint64_t number)
{
    char digits[20], *first = digits + sizeof(digits);

    do
        *--first = (char)('0' + number % 10);
    while (number /= 10);
    buffer_append(buffer, first, (size_t)(digits + sizeof(digits) - first));
}

void buffer_add_number(Buffer *buffer, double number)
{
    char digits[32];

    if (!signbit(number) && number < 0x1p63 && number == floor(number)) {
        add_integer(buffer, (uint64_t)number);
        return;
    }
    snprintf(digits, sizeof(digits), "%.15g", number);
    if (strtod(digits, NULL) != number)
        snprintf(digits, sizeof(digits), "%.17g", number);
    buffer_add(buffer, digits);
}

const char *buffer_text(Buffer *buffer)
{
    char *end = buffer_reserve(buffer, 0);
    if (!end)
        return NULL;
    *end = '\0';
    return buffer->data;
}
