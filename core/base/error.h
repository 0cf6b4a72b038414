#pragma once

#include "core/base/macro.h"

/*
 * Functions return a negative errno value when they fail. Those that can say more take an Error, which
 * travels up to whoever can print it. -EINVAL always means that the user's input is at fault.
 */
typedef struct Error {
    char message[1024];
} Error;

void error_format(Error *error, const char *format, ...) PRINTF(2, 3);
void error_add_prefix(Error *error, const char *format, ...) PRINTF(2, 3);
void error_append(Error *error, const char *format, ...) PRINTF(2, 3);

/* Sets the message, and adds the line of text that holds the offset with a caret under it. */
void error_format_at(Error *error, const char *text, size_t offset, const char *format, ...) PRINTF(4, 5);

/* These yield their code, so that a failure is described and returned in one statement. */
#define error_set(error, code, ...) (error_format(error, __VA_ARGS__), (code))
#define error_prefix(error, code, ...) (error_add_prefix(error, __VA_ARGS__), (code))
#define error_at(error, text, offset, ...) (error_format_at(error, text, offset, __VA_ARGS__), -EINVAL)

/* The message, or the meaning of the code for a failure that needed none. */
const char *error_message(const Error *error, int code);

/*
 * Whether a failure is for want of memory or descriptors. The same call may then succeed a moment later, so
 * the failure says nothing about the host or the input, and must not pass for an answer.
 */
static inline bool is_shortage(int result)
{
    return result == -ENOMEM || result == -ENOBUFS || result == -ENFILE || result == -EMFILE;
}
