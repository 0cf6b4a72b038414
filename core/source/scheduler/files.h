/* What the kernel's files tell about time spent not running. Times are seconds, and NaN where a file is
 * missing. */
#pragma once

#include <sys/types.h>

#include "core/base/buffer.h"
#include "core/host/cpu_set.h"
#include "core/subject/cgroup_path.h"

/* The quotas that a cgroup or a process is under. */
typedef struct Quotas {
    double own, inherited; /* throttled time so far: by its own quota, and by those of its ancestors */
    unsigned n_ancestors;
    uint64_t identity; /* of the cgroups that were read. Times can be compared only while it is the same */

    /* The one that has throttled most. */
    char holder[PATH_MAX];
    double cpus;
} Quotas;

/* With a pid, for that process. Otherwise for the cgroup: on a hybrid host, for its processes' cgroup of
 * version 1. */
void quotas_read(Quotas *quotas, const CgroupMount *mount, const char *path, pid_t pid);

/* `path` is NULL for the host. */
double pressure_read(const CgroupMount *mount, const char *path);

double cgroup_read_cpu_time(const CgroupMount *mount, const char *path);

/* In the hierarchy of that controller of version 1, or of version 2 for "". */
int process_read_cgroup(pid_t pid, const char *controller, char path[PATH_MAX]);

/* All that the host has now, or as many as it could have if it does not tell. */
double threads_read_count(void);

/* The waiting of all tasks on these CPUs. Many kernels are built without this file. */
double schedstat_read_host(const CpuSet *cpus, Buffer *scratch);
