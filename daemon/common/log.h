#pragma once

#include "core/base/error.h"
#include "core/base/log.h"

enum { EXIT_USAGE = 2 };

/*
 * From now on, write to the journal if that is where stderr goes, and limit the rate of each message. A
 * warning or an error that repeats is logged once, and then counted.
 */
void log_as_daemon(void);

/*
 * Takes the level that a flag names or, if that is NULL, the one in $SYSTEMD_LOG_LEVEL. The default is info.
 */
int log_set_level(const char *name, Error *error);
bool log_is_wanted(int priority);

/* For a child process: from now on, each line on stderr begins with its priority, as in "<4>". */
void log_for_relay(void);

/* Logs such lines, and cuts the text up. They are not trusted: none is worse than an error, or has a control
 * character. */
void log_relay(char *text, const char *event);

/* Logs the counts so far, and makes every message news again. */
void log_flush_repeats(void);

/* `event`, unless NULL, becomes the journal field PERFSTATD_EVENT, for filtering. */
void log_write(int priority, const char *event, const char *function, const char *format, ...) PRINTF(4, 5);

/* The exit status for a result, which is logged if it is a failure. */
int log_exit_status(int result, const Error *error);
