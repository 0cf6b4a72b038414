#include "core/event/tracepoints.h"

#include <inttypes.h>
#include <linux/mount.h>
#include <sys/syscall.h>

#include "core/base/file.h"
#include "core/base/text.h"

enum { LIST_LIMIT = 16 << 20 };

Tracepoints tracepoints_make(Sysfs *sysfs, const char *saved_table)
{
    return (Tracepoints){ .sysfs = sysfs, .saved_table = saved_table };
}

void tracepoints_done(Tracepoints *tracepoints)
{
    arena_done(&tracepoints->arena);
}

/* A mount that is attached nowhere, and so changes nothing for anyone else. */
static int private_mount = -1;

void tracepoints_keep_access(void)
{
    if (private_mount >= 0 || geteuid() != 0)
        return;
    CLEANUP(closep) int context = (int)syscall(SYS_fsopen, "tracefs", FSOPEN_CLOEXEC);

    if (context >= 0 && syscall(SYS_fsconfig, context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) == 0)
        private_mount = (int)syscall(SYS_fsmount, context, FSMOUNT_CLOEXEC, MOUNT_ATTR_RDONLY);
}

/* Each line is a name, which in a saved table is followed by a blank and its id. */
static int parse_list(Tracepoints *tracepoints, const char *list)
{
    char *text = arena_strdup(&tracepoints->arena, list);
    if (!text)
        return -ENOMEM;

    for (char *line; (line = strsep(&text, "\n"));) {
        const char *name = strsep(&line, " ");
        if (!strchr(name, ':'))
            continue;
        if (array_push(&tracepoints->arena, &tracepoints->names, name) < 0 ||
            (line && map_put(&tracepoints->arena, &tracepoints->saved_ids, name, line) < 0))
            return -ENOMEM;
    }
    return 0;
}

static int read_list(Tracepoints *tracepoints, const char *path)
{
    CLEANUP(buffer_done) Buffer content = { 0 };

    int r = path ? sysfs_check(tracepoints->sysfs, file_read(path, LIST_LIMIT, &content)) : -ENOMEM;
    return r < 0 ? r : parse_list(tracepoints, content.data);
}

static int read_tracefs(Tracepoints *tracepoints, const char *directory)
{
    if (!directory)
        return -ENOMEM;

    const char *path =
        arena_printf(&tracepoints->arena, "%s%s/available_events", tracepoints->sysfs->root, directory);
    int r = read_list(tracepoints, path);
    if (r == 0)
        tracepoints->directory = directory;
    return r;
}

static int load(Tracepoints *tracepoints)
{
    static const char *const mount_points[] = { "/sys/kernel/tracing", "/sys/kernel/debug/tracing" };
    Arena *arena = &tracepoints->arena;
    int r = -ENOENT;

    if (sysfs_is_snapshot(tracepoints->sysfs)) {
        const char *table = snapshot_text(tracepoints->sysfs->snapshot, SNAPSHOT_TRACEPOINTS);
        return table ? parse_list(tracepoints, table) : r;
    }
    for (size_t i = 0; i < ELEMENTS(mount_points) && r < 0 && r != -ENOMEM; i++)
        r = read_tracefs(tracepoints, mount_points[i]);
    if (r == 0 || r == -ENOMEM)
        return r;

    if (!*tracepoints->sysfs->root)
        tracepoints_keep_access();
    if (!*tracepoints->sysfs->root && private_mount >= 0)
        return read_tracefs(tracepoints, arena_printf(arena, "/proc/self/fd/%d", private_mount));
    return tracepoints->saved_table ? read_list(tracepoints, tracepoints->saved_table) : r;
}

int tracepoints_list(Tracepoints *tracepoints, const Strings **names, Error *error)
{
    if (!tracepoints->loaded)
        tracepoints->load_result = load(tracepoints);
    tracepoints->loaded = true;

    if (tracepoints->load_result == -ENOMEM)
        return -ENOMEM;
    if (tracepoints->load_result < 0)
        return error_set(
            error, -EACCES,
            "cannot read /sys/kernel/tracing, where tracepoints are named; run as root, or mount "
            "tracefs there and let this user read it");
    *names = &tracepoints->names;
    return 0;
}

int tracepoints_id(const Tracepoints *tracepoints, const char *name, uint64_t *id)
{
    if (!tracepoints->directory)
        return text_to_u64(map_get(&tracepoints->saved_ids, name) ?: "", id) < 0 ? -ENOENT : 0;

    int system_length = (int)strcspn(name, ":");
    int64_t number = sysfs_read_number(tracepoints->sysfs, -1, "%s/events/%.*s/%s/id", tracepoints->directory,
                                       system_length, name, name + system_length + 1);
    *id = (uint64_t)number;
    return number < 0 ? -ENOENT : 0;
}

int tracepoints_print_table(Tracepoints *tracepoints, Buffer *out, Error *error)
{
    const Strings *names;
    uint64_t id;

    int r = tracepoints_list(tracepoints, &names, error);
    if (r < 0)
        return r;
    FOR_EACH(name, *names)
        if (tracepoints_id(tracepoints, *name, &id) == 0)
            buffer_printf(out, "%s %" PRIu64 "\n", *name, id);
    return buffer_text(out) ? 0 : -ENOMEM;
}
