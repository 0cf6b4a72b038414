#pragma once

#include <syslog.h>

#include "core/base/error.h"

enum { EXIT_USAGE = 2 };

void log_message(int priority, const char *format, ...) PRINTF(2, 3);

#define log_error(...) log_message(LOG_ERR, __VA_ARGS__)
#define log_warning(...) log_message(LOG_WARNING, __VA_ARGS__)
#define log_info(...) log_message(LOG_INFO, __VA_ARGS__)

/* The exit status for a result, which is logged if it is a failure. */
int log_exit_status(int result, const Error *error);
