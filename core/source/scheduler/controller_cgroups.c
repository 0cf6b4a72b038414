#include "core/source/scheduler/controller_cgroups.h"

#include <dirent.h>
#include <search.h>
#include <stdio.h>

#include "core/base/file.h"
#include "core/base/log.h"
#include "core/base/text.h"
#include "core/source/scheduler/files.h"

enum { SAMPLES_TO_KEEP_UNUSED = 64 };

DEFINE_CLEANUP(DIR *, closedir)

static int compare_ids(const void *a, const void *b)
{
    uint32_t first = *(const uint32_t *)a, second = *(const uint32_t *)b;

    if (first == second)
        return 0;
    return first < second ? -1 : 1;
}

static ControllerCgroup *find(ControllerCgroups *cgroups, uint32_t id)
{
    ControllerCgroup **found = tfind(&id, &cgroups->by_id, compare_ids);
    if (!found)
        return NULL;

    (*found)->used_in = cgroups->sample;
    return *found;
}

/* NULL if memory ran out. */
static ControllerCgroup *find_or_add(ControllerCgroups *cgroups, uint32_t id, const char *path)
{
    ControllerCgroup *known = find(cgroups, id);
    if (known)
        return known;

    CLEANUP(freep) ControllerCgroup *cgroup = calloc(1, sizeof(*cgroup) + strlen(path) + 1);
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

static void forget_unused_before(ControllerCgroups *cgroups, uint64_t sample)
{
    for (ControllerCgroup *cgroup = LIST_FIRST(&cgroups->all), *next; cgroup; cgroup = next) {
        next = LIST_NEXT(cgroup, link);
        if (cgroup->used_in >= sample)
            continue;
        tdelete(cgroup, &cgroups->by_id, compare_ids);
        LIST_REMOVE(cgroup, link);
        free(cgroup);
    }
}

void controller_cgroups_clear(ControllerCgroups *cgroups)
{
    forget_unused_before(cgroups, UINT64_MAX);
    controller_cgroups_begin_sample(cgroups);
}

void controller_cgroups_begin_sample(ControllerCgroups *cgroups)
{
    cgroups->sample++;
    if (cgroups->sample % SAMPLES_TO_KEEP_UNUSED == 0)
        forget_unused_before(cgroups, cgroups->sample - SAMPLES_TO_KEEP_UNUSED);
}

/*
 * Adds all that are below the directory. It appends their names to it as it goes, and takes them off again.
 */
static void scan_version_1(ControllerCgroups *cgroups, char directory[PATH_MAX], size_t mount_length)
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

ControllerCgroup *controller_cgroups_find_path(ControllerCgroups *cgroups, const char *path)
{
    char directory[2 * PATH_MAX];
    struct stat status;

    snprintf(directory, sizeof(directory), "%s%s",
             controller_hierarchy(registry_mount(cgroups->registry), cgroups->controller), path);
    if (stat(directory, &status) < 0)
        return NULL;
    return find_or_add(cgroups, (uint32_t)status.st_ino, path);
}

static void look_for(ControllerCgroups *cgroups, uint32_t id)
{
    static const char *const files[N_CONTROLLERS] = {
        [CONTROLLER_CPU] = "cpu.max", [CONTROLLER_IO] = "io.stat", [CONTROLLER_MEMORY] = "memory.stat"
    };
    const char *version_1 = registry_mount(cgroups->registry)->v1[cgroups->controller];
    char directory[PATH_MAX];

    if (!version_1[0]) {
        const CgroupNode *node = registry_find_cgroup_id(cgroups->registry, id);

        /* Without that file, the id is of a hierarchy that is not mounted here, and the match is by chance.
         */
        if (node && file_exists("%s/%s", node->directory, files[cgroups->controller]))
            find_or_add(cgroups, id, node->path);
        return;
    }
    if (cgroups->scanned_in == cgroups->sample)
        return;
    cgroups->scanned_in = cgroups->sample;
    controller_cgroups_find_path(cgroups, "/"); /* the root of a container may have a limit */
    memcpy(directory, version_1, sizeof(directory));
    scan_version_1(cgroups, directory, strlen(directory));
}

ControllerCgroup *controller_cgroups_find_id(ControllerCgroups *cgroups, uint32_t id)
{
    if (!find(cgroups, id))
        look_for(cgroups, id);

    /* One that was not found is kept with an empty path, so that it is not looked for in every sample. */
    if (!find(cgroups, id))
        log_debug("the %s cgroup %u was not found, so it has no name", controller_name(cgroups->controller),
                  id);
    ControllerCgroup *cgroup = find_or_add(cgroups, id, "");
    return cgroup && cgroup->path[0] ? cgroup : NULL;
}
