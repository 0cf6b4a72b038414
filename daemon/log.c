#include "daemon/log.h"

#include <stdarg.h>
#include <stdio.h>

void log_message(int priority, const char *format, ...)
{
    char message[2048];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);
    fprintf(stderr, "%s: %s%s\n", program_invocation_short_name, priority == LOG_WARNING ? "warning: " : "",
            message);
}

int log_exit_status(int result, const Error *error)
{
    if (result >= 0)
        return result;
    log_error("%s", error_message(error, result));
    return result == -EINVAL ? EXIT_USAGE : EXIT_FAILURE;
}
