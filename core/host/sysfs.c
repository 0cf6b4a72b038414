#include "core/host/sysfs.h"

#include <stdio.h>

#include "core/base/error.h"
#include "core/base/file.h"

/* Declares `path`, and fills it from the variable arguments. */
#define FORMAT_PATH(path, format)                     \
    char path[PATH_MAX];                              \
    va_list arguments;                                \
    va_start(arguments, format);                      \
    vsnprintf(path, sizeof(path), format, arguments); \
    va_end(arguments)

int sysfs_check(Sysfs *sysfs, int result)
{
    if (sysfs->shortage == 0 && is_shortage(result))
        sysfs->shortage = result;
    return result;
}

/* Passes on the result of reading the file, and keeps a copy if that is wanted. */
static int note(Sysfs *sysfs, int result, const char *path, const char *text)
{
    return sysfs_check(sysfs,
                       result == 0 && sysfs->snapshot ? snapshot_add(sysfs->snapshot, path, text) : result);
}

int sysfs_read_text(Sysfs *sysfs, char *text, size_t size, const char *path_format, ...)
{
    FORMAT_PATH(path, path_format);
    if (!sysfs_is_snapshot(sysfs))
        return note(sysfs, file_read_text(text, size, "%s%s", sysfs->root, path), path, text);

    const char *saved = snapshot_text(sysfs->snapshot, path);
    snprintf(text, size, "%s", saved ?: "");
    return saved ? 0 : -ENOENT;
}

int64_t sysfs_read_number(Sysfs *sysfs, int64_t fallback, const char *path_format, ...)
{
    char text[32], *end;

    FORMAT_PATH(path, path_format);
    if (sysfs_read_text(sysfs, text, sizeof(text), "%s", path) < 0)
        return fallback;
    int64_t number = strtoll(text, &end, 0);
    return end == text || *end ? fallback : number;
}

int sysfs_read_cpus(Sysfs *sysfs, CpuSet *cpus, const char *path_format, ...)
{
    char text[4 * CPU_LIMIT]; /* the longest list has two of every three: ten bytes for "1000-1001," */

    FORMAT_PATH(path, path_format);
    *cpus = (CpuSet){ 0 };
    int r = sysfs_read_text(sysfs, text, sizeof(text), "%s", path);
    return r < 0 ? r : cpu_set_parse(cpus, text);
}

int sysfs_read_cpu_mask(Sysfs *sysfs, CpuSet *cpus, const char *path_format, ...)
{
    char text[CPU_LIMIT / 2];

    FORMAT_PATH(path, path_format);
    *cpus = (CpuSet){ 0 };
    int r = sysfs_read_text(sysfs, text, sizeof(text), "%s", path);
    return r < 0 ? r : cpu_set_parse_mask(cpus, text);
}

bool sysfs_exists(Sysfs *sysfs, const char *path_format, ...)
{
    FORMAT_PATH(path, path_format);
    if (sysfs_is_snapshot(sysfs))
        return snapshot_has(sysfs->snapshot, path);
    return note(sysfs, file_look_up("%s%s", sysfs->root, path), path, NULL) == 0;
}

int sysfs_list(Sysfs *sysfs, Arena *arena, Strings *names, const char *path_format, ...)
{
    FORMAT_PATH(path, path_format);
    if (sysfs_is_snapshot(sysfs))
        return sysfs_check(sysfs, snapshot_list(sysfs->snapshot, arena, names, path));

    int r = note(sysfs, file_list(arena, names, "%s%s", sysfs->root, path), path, NULL);
    for (size_t i = 0; r == 0 && sysfs->snapshot && i < names->n; i++) {
        const char *entry = arena_printf(arena, "%s/%s", path, names->items[i]);

        r = note(sysfs, entry ? 0 : -ENOMEM, entry, NULL);
    }
    return r;
}
