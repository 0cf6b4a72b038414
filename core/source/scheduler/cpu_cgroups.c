#include "core/source/scheduler/cpu_cgroups.h"

#include <dirent.h>
#include <math.h>
#include <search.h>
#include <stdio.h>

#include "core/base/duration.h"
#include "core/base/file.h"
#include "core/base/log.h"
#include "core/base/text.h"
#include "core/source/scheduler/files.h"

/* In seconds. A throttling is booked when it ends, and so may have begun that long before the baseline. */
#define LONGEST_PERIOD 1.0

enum { SAMPLES_TO_KEEP_UNUSED = 64 };

DEFINE_CLEANUP(DIR *, closedir)

static int compare_ids(const void *a, const void *b)
{
    uint32_t first = *(const uint32_t *)a, second = *(const uint32_t *)b;

    if (first == second)
        return 0;
    return first < second ? -1 : 1;
}

static CpuCgroup *find(CpuCgroups *cgroups, uint32_t id)
{
    CpuCgroup **found = tfind(&id, &cgroups->by_id, compare_ids);
    if (!found)
        return NULL;

    (*found)->used_in = cgroups->sample;
    return *found;
}

/* NULL if memory ran out. */
static CpuCgroup *find_or_add(CpuCgroups *cgroups, uint32_t id, const char *path)
{
    CpuCgroup *known = find(cgroups, id);
    if (known)
        return known;

    CLEANUP(freep) CpuCgroup *cgroup = calloc(1, sizeof(*cgroup) + strlen(path) + 1);
    if (!cgroup)
        return NULL;
    cgroup->id = id;
    cgroup->used_in = cgroups->sample;
    memcpy(cgroup->path, path, strlen(path) + 1);
    if (!tsearch(cgroup, &cgroups->by_id, compare_ids))
        return NULL;
    LIST_INSERT_HEAD(&cgroups->all, cgroup, link);
    return STEAL(cgroup);
}

static void forget_unused_before(CpuCgroups *cgroups, uint64_t sample)
{
    for (CpuCgroup *cgroup = LIST_FIRST(&cgroups->all), *next; cgroup; cgroup = next) {
        next = LIST_NEXT(cgroup, link);
        if (cgroup->used_in >= sample)
            continue;
        tdelete(cgroup, &cgroups->by_id, compare_ids);
        LIST_REMOVE(cgroup, link);
        free(cgroup);
    }
}

void cpu_cgroups_clear(CpuCgroups *cgroups)
{
    forget_unused_before(cgroups, UINT64_MAX);
    cpu_cgroups_begin_sample(cgroups);
}

void cpu_cgroups_begin_sample(CpuCgroups *cgroups)
{
    cgroups->sample++;
    if (cgroups->sample % SAMPLES_TO_KEEP_UNUSED == 0)
        forget_unused_before(cgroups, cgroups->sample - SAMPLES_TO_KEEP_UNUSED);
}

/*
 * Adds all that are below the directory. It appends their names to it as it goes, and takes them off again.
 */
static void scan_version_1(CpuCgroups *cgroups, char directory[PATH_MAX], size_t mount_length)
{
    CLEANUP(closedirp) DIR *listing = opendir(directory);
    size_t length = strlen(directory), room = PATH_MAX - length;

    for (const struct dirent *child; listing && (child = readdir(listing));) {
        if (child->d_type != DT_DIR || text_equal(child->d_name, ".") || text_equal(child->d_name, ".."))
            continue;
        if ((size_t)snprintf(directory + length, room, "/%s", child->d_name) >= room)
            continue;
        find_or_add(cgroups, (uint32_t)child->d_ino, directory + mount_length);
        scan_version_1(cgroups, directory, mount_length);
    }
    directory[length] = '\0';
}

/* NULL if there is no such directory. */
static CpuCgroup *find_path(CpuCgroups *cgroups, const char *path)
{
    char directory[2 * PATH_MAX];
    struct stat status;

    snprintf(directory, sizeof(directory), "%s%s", cpu_hierarchy(registry_mount(cgroups->registry)), path);
    if (stat(directory, &status) < 0)
        return NULL;
    return find_or_add(cgroups, (uint32_t)status.st_ino, path);
}

static void look_for(CpuCgroups *cgroups, uint32_t id)
{
    const CgroupMount *mount = registry_mount(cgroups->registry);
    char directory[PATH_MAX];

    if (!mount->cpu_v1[0]) {
        const CgroupNode *node = registry_find_cgroup_id(cgroups->registry, id);

        /* Without that file, the id is of a hierarchy that is not mounted here, and the match is by chance.
         */
        if (node && file_exists("%s/cpu.max", node->directory))
            find_or_add(cgroups, id, node->path);
        return;
    }
    if (cgroups->scanned_in == cgroups->sample)
        return;
    cgroups->scanned_in = cgroups->sample;
    find_path(cgroups, "/"); /* the root of a container may have a quota */
    memcpy(directory, mount->cpu_v1, sizeof(directory));
    scan_version_1(cgroups, directory, strlen(directory));
}

const CpuCgroup *cpu_cgroups_find_id(CpuCgroups *cgroups, uint32_t id)
{
    if (!find(cgroups, id))
        look_for(cgroups, id);

    /* One that was not found is kept with an empty path, so that it is not looked for in every sample. */
    if (!find(cgroups, id))
        log_debug("the cgroup %u has throttled threads, but was not found, so it has no name", id);
    CpuCgroup *cgroup = find_or_add(cgroups, id, "");
    return cgroup && cgroup->path[0] ? cgroup : NULL;
}

const CpuCgroup *cpu_cgroups_read(CpuCgroups *cgroups, const char *path)
{
    CpuCgroup *cgroup = find_path(cgroups, path);
    if (!cgroup || cgroup->read_in == cgroups->sample)
        return cgroup;

    const CgroupMount *mount = registry_mount(cgroups->registry);
    double reading = cgroup_read_throttled(mount, path);
    bool continues = cgroup->books.read_at != 0 && cgroup->read_in + 1 == cgroups->sample;
    cgroup->read_in = cgroups->sample;
    cgroup->throttled = 0;

    if (isnan(reading))
        cgroup->books = (KernelTime){ 0 };
    else if (continues)
        cgroup->throttled =
            kernel_time_advance(&cgroup->books, reading, monotonic_now(), count_possible_cpus());
    else
        cgroup->books = (KernelTime){ reading, monotonic_now(), { LONGEST_PERIOD } };
    if (cgroup->throttled > 0)
        cgroup->cpus = cgroup_read_quota(mount, path);
    return cgroup;
}
