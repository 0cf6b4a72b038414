/* What can be told from a cgroup's path. It begins with "/", and any bytes may follow. */
#pragma once

#include "core/base/arena.h"
#include "core/base/error.h"

enum { GLOB_MATCHES = 1, GLOB_MATCHES_BELOW = 2 };

/* `*` stays within a component, `**` stands for any number of them, and a backslash is itself. */
unsigned cgroup_glob(const Strings *globs, const char *path);

/* Each is empty unless the path shows it. */
typedef struct CgroupNames {
    char unit[256], pod_uid[37], container_id[65];
} CgroupNames;

void cgroup_path_names(const char *path, CgroupNames *names);

/* Those that set limits. */
typedef enum Controller { CONTROLLER_CPU, CONTROLLER_IO, CONTROLLER_MEMORY, N_CONTROLLERS } Controller;

/* As version 1 has it. */
const char *controller_name(Controller controller);

typedef struct CgroupMount {
    char directory[PATH_MAX];
    bool perf_event_is_v1;
    char v1[N_CONTROLLERS][PATH_MAX]; /* where each is mounted as cgroup v1; or empty */
} CgroupMount;

/* Finds cgroup2 in the text of a mountinfo file, which it cuts up. Of several mounts it takes the widest,
 * and with `within`, only one at or below that folder. */
int cgroup_mount_parse(CgroupMount *mount, char *mountinfo, const char *within, Error *error);
int cgroup_mount_find(CgroupMount *mount, const char *mountinfo_path, const char *within, Error *error);
