/* A glob, the path of a cgroup and a mountinfo file. */
#include <fnmatch.h>

#include "core/base/text.h"
#include "core/subject/cgroup_path.h"
#include "tests/fuzz/fuzz.h"

static Strings split_path(Arena *arena, const char *path)
{
    Strings components = { 0 };
    char *rest = arena_strdup(arena, path);

    for (const char *component; (component = strsep(&rest, "/"));)
        if (*component)
            require(array_push(arena, &components, component) == 0);
    return components;
}

/* Another way to the answer: after each part of the glob, how many components it can have covered. */
static bool covers(Arena *arena, const char *glob, const char *path)
{
    Strings parts = split_path(arena, glob), components = split_path(arena, path);
    bool *reached = arena_new(arena, bool, components.n + 1);

    reached[0] = true;
    FOR_EACH(part, parts) {
        if (text_equal(*part, "**")) {
            for (size_t n = 1; n <= components.n; n++)
                reached[n] |= reached[n - 1];
            continue;
        }
        for (size_t n = components.n; n > 0; n--)
            reached[n] = reached[n - 1] && fnmatch(*part, components.items[n - 1], FNM_NOESCAPE) == 0;
        reached[0] = false;
    }
    return reached[components.n];
}

static void check_glob(const char *glob, char *path)
{
    CLEANUP(arena_done) Arena arena = { 0 };
    Strings globs = { &glob, 1, 1 };
    bool matches = cgroup_glob(&globs, path) & GLOB_MATCHES;

    if (strlen(glob) >= PATH_MAX || strlen(path) >= PATH_MAX)
        return;
    require(matches == covers(&arena, glob, path));

    /* The walk of the tree would not find it otherwise. */
    for (char *slash; matches && (slash = strrchr(path, '/'));) {
        bool had_name = slash[1];

        *slash = '\0';
        require(!had_name || cgroup_glob(&globs, path) & GLOB_MATCHES_BELOW);
    }
}

static void check_names(const char *path)
{
    CgroupNames names;

    cgroup_path_names(path, &names);
    size_t pod = strlen(names.pod_uid), container = strlen(names.container_id);
    require(strstr(path, names.unit) && strstr(path, names.container_id));
    require((pod == 0 || pod == 32 || pod == 36) && strspn(names.pod_uid, "0123456789abcdef-") == pod);
    require(container == 0 || container == 64);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(parts_done) Parts parts = parts_split(data, size, 3);
    bool mentioned = strstr(parts.texts[2], " cgroup2");
    Error error = { "" };
    CgroupMount mount;

    check_names(parts.texts[1]);
    check_glob(parts.texts[0], parts.texts[1]);
    require(refused(cgroup_mount_parse(&mount, parts.texts[2], NULL, &error), &error) ||
            (mentioned && *mount.directory));
    return 0;
}
