/* What keeps a daemon that runs for years from filling the log. */
#pragma once

#include "core/base/duration.h"
#include "core/base/macro.h"

enum { LOG_BURST = 50, LOG_SITES = 64, LOG_REPEATS = 64 };
#define LOG_BURST_PERIOD MINUTE
#define LOG_REPEAT_PERIOD (60 * MINUTE)

/* How often one place in the code has logged lately. */
typedef struct LogSite {
    const char *function, *format;
    uint64_t since, wanted;
} LogSite;

/* A message that has been logged, and how often it has come again since. */
typedef struct LogRepeat {
    uint64_t hash, logged_at, seen_at, count;
    int priority;
    char start[160];
} LogRepeat;

typedef struct LogLimit {
    LogSite sites[LOG_SITES];
    LogRepeat repeats[LOG_REPEATS];
} LogLimit;

/* Each returns -1 if the message is to be dropped, or else how many like it were. */

/* Lets a burst from each place in the code through in each period. */
int64_t log_limit_rate(LogLimit *limit, const char *function, const char *format, uint64_t now);

/* Lets the same text through once in each period. */
int64_t log_limit_repeat(LogLimit *limit, int priority, const char *message, uint64_t now);
