#pragma once

#include "core/base/arena.h"

/* Which cgroups are counted, and what is counted for them. */
typedef struct CgroupSettings {
    Strings match, exclude;  /* globs that begin with "/"; nothing is counted while `match` is empty */
    Strings metrics, events; /* the host's if both are empty */
    const char
        *mount; /* where the host's cgroups are, or the folder above their mounts; NULL to look everywhere */
    size_t limit;
    uint64_t linger; /* how long a removed cgroup stays exported */

    const char *mountinfo; /* the list of mounts, where tests have their own; NULL for the process's */
} CgroupSettings;
