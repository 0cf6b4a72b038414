#include "core/base/error.h"

#include <stdarg.h>
#include <stdio.h>

enum { CONTEXT_BEFORE = 60, CONTEXT_AFTER = 30 };

static void append(Error *error, const char *format, va_list arguments)
{
    size_t used = strlen(error->message);
    vsnprintf(error->message + used, sizeof(error->message) - used, format, arguments);
}

void error_format(Error *error, const char *format, ...)
{
    va_list arguments;

    error->message[0] = '\0';
    va_start(arguments, format);
    append(error, format, arguments);
    va_end(arguments);
}

void error_append(Error *error, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    append(error, format, arguments);
    va_end(arguments);
}

void error_add_prefix(Error *error, const char *format, ...)
{
    Error cause = *error;
    va_list arguments;

    if (!cause.message[0])
        return;
    error->message[0] = '\0';
    va_start(arguments, format);
    append(error, format, arguments);
    va_end(arguments);
    error_append(error, ": %s", cause.message);
}

static bool is_continuation(char c)
{
    return (c & 0xc0) == 0x80;
}

static int count_characters(const char *from, const char *to)
{
    int n = 0;
    for (; from < to; from++)
        n += !is_continuation(*from);
    return n;
}

void error_format_at(Error *error, const char *text, size_t offset, const char *format, ...)
{
    const char *at = text + offset, *line = at;
    va_list arguments;

    while (line > text && line[-1] != '\n')
        line--;
    error_format(error, "column %d: ", count_characters(line, at) + 1);
    va_start(arguments, format);
    append(error, format, arguments);
    va_end(arguments);

    const char *from = at - line > CONTEXT_BEFORE ? at - CONTEXT_BEFORE : line;
    const char *to = at + MIN(strcspn(at, "\r\n"), CONTEXT_AFTER);
    while (from > line && is_continuation(*from))
        from--;
    while (is_continuation(*to))
        to++;

    error_append(error, "\n  ");
    for (const char *c = from; c < to; c++)
        error_append(error, "%c", (unsigned char)*c < ' ' ? ' ' : *c);
    error_append(error, "\n  %*s^", count_characters(from, at), "");
}

const char *error_message(const Error *error, int code)
{
    return error->message[0] && code != -ENOMEM ? error->message : strerror(-code);
}
