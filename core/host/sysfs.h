/*
 * Reads the files in /sys and /proc that describe a machine.
 *
 * Most of them may rightly be missing, so callers take any failure for an answer. A failure for want of
 * memory or descriptors is none, and is remembered, as ferror() remembers. Whoever keeps the answers checks
 * once.
 */
#pragma once

#include "core/base/arena.h"
#include "core/host/cpu_set.h"
#include "core/host/snapshot.h"

typedef struct Sysfs {
    const char *root; /* goes before every path; "" for the running machine */
    int shortage;     /* the first, or 0 */
    SysfsSnapshot
        *snapshot; /* if it is sealed, it stands in for the files; otherwise it gets what is read. Or NULL */
} Sysfs;

static inline bool sysfs_is_snapshot(const Sysfs *sysfs)
{
    return sysfs->snapshot && sysfs->snapshot->is_sealed;
}

/* Passes a result on, and remembers it if it is a shortage. */
int sysfs_check(Sysfs *sysfs, int result);

/* Gives the text without its trailing white space. It is empty on failure. */
int sysfs_read_text(Sysfs *sysfs, char *text, size_t size, const char *path_format, ...) PRINTF(4, 5);

/* The fallback is for a file that is missing, or holds something else. */
int64_t sysfs_read_number(Sysfs *sysfs, int64_t fallback, const char *path_format, ...) PRINTF(3, 4);

/* From a list such as 0-3,8, or a mask such as 00ff,ffff0000. The set is empty on failure. */
int sysfs_read_cpus(Sysfs *sysfs, CpuSet *cpus, const char *path_format, ...) PRINTF(3, 4);
int sysfs_read_cpu_mask(Sysfs *sysfs, CpuSet *cpus, const char *path_format, ...) PRINTF(3, 4);

bool sysfs_exists(Sysfs *sysfs, const char *path_format, ...) PRINTF(2, 3);
int sysfs_list(Sysfs *sysfs, Arena *arena, Strings *names, const char *path_format, ...) PRINTF(4, 5);
