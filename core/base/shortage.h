/*
 * Much of what the host is asked may rightly fail: a file in sysfs is absent, an event does not open. A
 * failure for want of memory or descriptors says nothing about the host, though, and must not pass for an
 * answer. Such failures are noted where they happen, and whoever draws conclusions looks before keeping them.
 */
#pragma once

#include <stdbool.h>

/* Whether a negative errno is one that the same call may well not give a moment later. */
bool is_shortage(int result);

/* Returns the result, whichever it is. */
int shortage_note(int result);

/* Whether shortage_take() would find one. */
bool shortage_is_noted(void);

/* The first shortage noted since the last call, or 0. */
int shortage_take(void);
