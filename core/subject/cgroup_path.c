#include "core/subject/cgroup_path.h"

#include <fnmatch.h>
#include <stdio.h>

#include "core/base/file.h"
#include "core/base/text.h"

typedef struct Component {
    char text[PATH_MAX];
} Component;

/* Returns what follows it, or NULL if there is no more. */
static const char *next_component(const char *path, Component *component)
{
    path += strspn(path, "/");
    size_t length = strcspn(path, "/");

    *(char *)mempcpy(component->text, path, MIN(length, sizeof(component->text) - 1)) = '\0';
    return length > 0 ? path + length : NULL;
}

/* Only the last `**` is ever taken back, so the time is not exponential. */
static unsigned match_glob(const char *glob, const char *path)
{
    const char *after_stars = NULL, *stars_end = NULL;
    Component wanted, seen;

    for (;;) {
        const char *glob_rest = next_component(glob, &wanted), *path_rest = next_component(path, &seen);

        if (glob_rest && text_equal(wanted.text, "**")) {
            glob = after_stars = glob_rest;
            stars_end = path;
        } else if (!path_rest) {
            return (glob_rest ? 0 : GLOB_MATCHES) | (glob_rest || after_stars ? GLOB_MATCHES_BELOW : 0);
        } else if (glob_rest && fnmatch(wanted.text, seen.text, FNM_NOESCAPE) == 0) {
            glob = glob_rest;
            path = path_rest;
        } else if (after_stars) {
            glob = after_stars;
            path = stars_end = next_component(stars_end, &seen);
        } else {
            return 0;
        }
    }
}

unsigned cgroup_glob(const Strings *globs, const char *path)
{
    unsigned result = 0;

    FOR_EACH(glob, *globs)
        result |= match_glob(*glob, path);
    return result;
}

static bool is_unit(const char *name)
{
    const char *dot = strrchr(name, '.');
    return dot && dot > name && text_list_has("service scope slice socket mount swap", ' ', dot + 1);
}

#define HEX_DIGITS "0123456789abcdef"

/*
 * The systemd driver writes kubepods-burstable-podA_B.slice, the other podA-B. A static pod has no dashes. A
 * runtime that does not use the kubelet's driver names a container SLICE:RUNTIME:ID, outside the slice.
 */
static void find_pod(const char *name, CgroupNames *names)
{
    const char *marker = strstr(name, "-pod"),
               *uid = marker ? marker + strlen("-pod") : text_after(name, "pod");
    size_t length = uid ? strspn(uid, HEX_DIGITS "-_") : 0;

    if (length != 32 && length != 36)
        return;
    if (uid[length] && !text_equal(uid + length, ".slice") && !text_after(uid + length, ".slice:"))
        return;
    *(char *)mempcpy(names->pod_uid, uid, length) = '\0';
    for (char *dash = names->pod_uid; (dash = strchr(dash, '_'));)
        *dash = '-';
}

/* ID, RUNTIME-ID, RUNTIME-ID.scope or SLICE:RUNTIME:ID. conmon watches a container, and is not in it. */
static void find_container(const char *name, CgroupNames *names)
{
    size_t length = sizeof(names->container_id) - 1;
    size_t end = strlen(name) - (text_ends_with(name, ".scope") ? strlen(".scope") : 0);
    const char *id = name + end - MIN(end, length);

    if (strspn(id, HEX_DIGITS) == length && (id == name || strchr("-:", id[-1])) && !strstr(name, "conmon"))
        *(char *)mempcpy(names->container_id, id, length) = '\0';
}

void cgroup_path_names(const char *path, CgroupNames *names)
{
    Component name;

    names->unit[0] = names->pod_uid[0] = names->container_id[0] = '\0';
    while ((path = next_component(path, &name))) {
        /* systemd puts an underscore before a name that the kernel might take for one of its files. */
        if (is_unit(name.text))
            snprintf(names->unit, sizeof(names->unit), "%.255s", text_after(name.text, "_") ?: name.text);
        find_pod(name.text, names);
        find_container(name.text, names);
    }
}

/* mountinfo writes blanks and backslashes in octal. */
static void unescape(const char *text, char *out, size_t size)
{
    for (; *text && size > 1; size--) {
        bool octal = *text == '\\' && strspn(text + 1, "01234567") >= 3;

        *out++ = (char)(octal ? (text[1] - '0') * 64 + (text[2] - '0') * 8 + text[3] - '0' : *text);
        text += octal ? 4 : 1;
    }
    *out = '\0';
}

static const char *take_field(char **line, unsigned skipped)
{
    while (skipped-- > 0)
        strsep(line, " ");
    return strsep(line, " ") ?: "";
}

/*
 * How far above the root of our cgroup namespace a mount begins: 0 for "/", and 2 for "/../..". One that
 * holds only a branch, such as "/system.slice", gives -1.
 */
static int height_of(const char *root)
{
    int height = 0;

    for (const char *rest; (rest = text_after(root, "/..")); root = rest)
        height++;
    return text_equal(root, height > 0 ? "" : "/") ? height : -1;
}

static bool lies_within(const char *directory, const char *within)
{
    const char *rest = within ? text_after(directory, within) : "";

    return rest && (!*rest || *rest == '/' || rest[-1] == '/');
}

const char *controller_name(Controller controller)
{
    static const char *const names[N_CONTROLLERS] = {
        [CONTROLLER_CPU] = "cpu", [CONTROLLER_IO] = "blkio", [CONTROLLER_MEMORY] = "memory"
    };

    return names[controller];
}

int cgroup_mount_parse(CgroupMount *mount, char *mountinfo, const char *within, Error *error)
{
    bool has_v1 = false;
    int best_height = INT_MIN, best_v1_heights[N_CONTROLLERS];
    char directory[PATH_MAX];

    mount->directory[0] = '\0';
    for (Controller controller = 0; controller < N_CONTROLLERS; controller++) {
        mount->v1[controller][0] = '\0';
        best_v1_heights[controller] = INT_MIN;
    }
    mount->perf_event_is_v1 = false;
    for (char *line, *tail; (line = strsep(&mountinfo, "\n"));) {
        if (!(tail = strstr(line, " - ")))
            continue;
        *tail++ = '\0';
        const char *root = take_field(&line, 3);
        const char *type = take_field(&tail, 1), *options = take_field(&tail, 1);

        unescape(take_field(&line, 0), directory, sizeof(directory));
        if (!lies_within(directory, within))
            continue;
        if (text_equal(type, "cgroup2") && height_of(root) > best_height) {
            memcpy(mount->directory, directory, sizeof(directory));
            best_height = height_of(root);
        } else if (text_equal(type, "cgroup")) {
            has_v1 = true;
            mount->perf_event_is_v1 |= text_list_has(options, ',', "perf_event");
            for (Controller controller = 0; controller < N_CONTROLLERS; controller++) {
                if (!text_list_has(options, ',', controller_name(controller)) ||
                    height_of(root) < best_v1_heights[controller])
                    continue;
                memcpy(mount->v1[controller], directory, sizeof(directory));
                best_v1_heights[controller] = height_of(root);
            }
        }
    }
    if (mount->directory[0])
        return 0;
    if (within && !has_v1)
        return error_set(error, -ENOENT,
                         "cgroup2 is not mounted at %s, which cgroups.mount names, or below it", within);
    return error_set(error, -ENOENT, "%s",
                     has_v1 ? "this host has only cgroup v1; boot it with systemd.unified_cgroup_hierarchy=1"
                            : "cgroup2 is not mounted");
}

int cgroup_mount_find(CgroupMount *mount, const char *mountinfo_path, const char *within, Error *error)
{
    enum { MOUNTINFO_LIMIT = 64 << 20 };
    CLEANUP(buffer_done) Buffer mounts = { 0 };

    int r = file_read(mountinfo_path, MOUNTINFO_LIMIT, &mounts);
    if (r >= 0 && !buffer_text(&mounts))
        r = -ENOMEM;
    if (r < 0)
        return error_set(error, r, "cannot read %s: %s", mountinfo_path, strerror(-r));
    return cgroup_mount_parse(mount, mounts.data, within, error);
}
