/* Messages for the operator. core/ prints nothing itself: the program that uses it says where they go. */
#pragma once

#include <syslog.h>

#include "core/base/macro.h"

/* `event`, unless NULL, is a word by which such messages can be filtered. */
typedef void LogWriter(int priority, const char *event, const char *function, const char *format, ...)
    PRINTF(4, 5);

/* Discards all messages until it is set. */
extern LogWriter *log_writer;

#define log_event(priority, event, ...) log_writer(priority, event, __func__, __VA_ARGS__)
#define log_error(...) log_event(LOG_ERR, NULL, __VA_ARGS__)
#define log_warning(...) log_event(LOG_WARNING, NULL, __VA_ARGS__)
#define log_info(...) log_event(LOG_INFO, NULL, __VA_ARGS__)

/* Says what was tried, and why it was turned down. Not for what happens in every sample. */
#define log_debug(...) log_event(LOG_DEBUG, NULL, __VA_ARGS__)
