/* What the kernel's files tell about running and waiting. Times are seconds, and NaN if a file is missing. */
#pragma once

#include <sys/types.h>

#include "core/base/buffer.h"
#include "core/host/cpu_set.h"
#include "core/subject/cgroup_path.h"

/* The number that follows the key's first occurrence, in a text or in a cgroup's file. */
double number_after(const char *text, const char *key);
double read_number_after(const char *directory, const char *path, const char *file, const char *key);

/* Of "cpu", "io" or "memory". `path` is NULL for the host. */
double pressure_read(const CgroupMount *mount, const char *path, const char *resource);

/* Cuts the last name off a cgroup's path. Returns false for the root. */
bool path_go_up(char *path);

double cgroup_read_cpu_time(const CgroupMount *mount, const char *path);

/* In the hierarchy of that controller of version 1, or of version 2 for "". */
int process_read_cgroup(pid_t pid, const char *controller, char path[PATH_MAX]);

/* Where the hierarchy with that controller is mounted. A "cpu cgroup" is a cgroup of the cpu controller's. */
const char *controller_hierarchy(const CgroupMount *mount, Controller controller);

int process_read_controller_cgroup(const CgroupMount *mount, Controller controller, pid_t pid,
                                   char path[PATH_MAX]);

/*
 * A cgroup's place in that hierarchy. On a hybrid host it is that of the cgroup's first process. Otherwise,
 * or without one, it has the same path.
 */
void cgroup_find_counterpart(const CgroupMount *mount, Controller controller, const char *path,
                             char found[PATH_MAX]);

/* By its own quota, summed over the CPUs. */
double cgroup_read_throttled(const CgroupMount *mount, const char *cpu_path);

/* In CPUs, or 0 if it has none. */
double cgroup_read_quota(const CgroupMount *mount, const char *cpu_path);

/* All that the host has now, or as many as it could have if it does not tell. */
double threads_read_count(void);

/* The waiting of all tasks on these CPUs. Many kernels are built without this file. */
double schedstat_read_host(const CpuSet *cpus, Buffer *scratch);

/* Whether the running times of tasks and cgroups include what the hypervisor stole. It takes milliseconds. */
bool kernel_books_steal_as_running(void);
