/* Whether a cgroup has reached one of its limits. Each function takes the cgroups of its own controller. */
#pragma once

#include "core/source/scheduler/controller_cgroups.h"

/* quotas.c. Finds it by its path and reads its `quota`, or returns NULL. The first reading is a baseline. */
const ControllerCgroup *quota_read(ControllerCgroups *cgroups, const char *path);

/*
 * limits.c. Returns the cgroup itself or the nearest above it that is at a limit, which its `reached` then
 * tells; or NULL, as for a cgroup of NULL. The limit is a rate, and so shows only from the second look on.
 */
const ControllerCgroup *io_limit_find(ControllerCgroups *cgroups, const ControllerCgroup *cgroup);

/* Why a cgroup lacks memory. All zero if that is not known, as for a cgroup of NULL. */
typedef struct Shortage {
    const ControllerCgroup *holder; /* of the limit: the cgroup itself or one above it */
    bool is_hosts;
} Shortage;

Shortage memory_find_shortage(ControllerCgroups *cgroups, const ControllerCgroup *cgroup);

/* How much of what it reads from disks had been in memory before, from 0 to 1. */
double memory_refault_share(ControllerCgroups *cgroups, ControllerCgroup *cgroup);
