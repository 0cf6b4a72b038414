#pragma once

#include <err.h>
#include <fcntl.h>
#include <unistd.h>

/* Moves the calling process into the cgroup with this folder, or ends it. */
static inline void join_cgroup(const char *folder)
{
    int cgroup = open(folder, O_PATH | O_DIRECTORY), procs = openat(cgroup, "cgroup.procs", O_WRONLY);

    if (procs < 0 || write(procs, "0", 1) != 1)
        err(1, "cannot join %s", folder);
    close(procs);
    close(cgroup);
}
