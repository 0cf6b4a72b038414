/* The folder for what lasts until the host, or the pod, is restarted. */
#pragma once

#include <stdio.h>

#include "core/base/macro.h"

#define USUAL_RUNTIME_DIRECTORY "/run/perfstatd"

/* Where perfstatctl finds a daemon that is on no bus. */
#define CONTROL_SOCKET "control"

/*
 * Sets the path of a file in it. False if that does not fit, or if there is no such folder and no fallback.
 */
static inline bool runtime_path(char *path, size_t size, const char *fallback, const char *name)
{
    const char *folders = getenv("RUNTIME_DIRECTORY") ?: fallback;

    return folders &&
           (size_t)snprintf(path, size, "%.*s/%s", (int)strcspn(folders, ":"), folders, name) < size;
}
