/* For test programs that make up a machine from files. */
#pragma once

#include <ftw.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Makes the directories that the file needs, too. */
static inline bool scratch_file_write(const char *path, const void *bytes, size_t size)
{
    char parent[PATH_MAX];

    unlink(path); /* truncating it instead would make ext4 write it to disk */
    FILE *file = fopen(path, "we");
    for (const char *slash = path; !file && (slash = strchr(slash + 1, '/'));) {
        snprintf(parent, sizeof(parent), "%.*s", (int)(slash - path), path);
        if (mkdir(parent, 0700) == 0)
            file = fopen(path, "we");
    }
    bool written = file && fwrite(bytes, 1, size, file) == size;
    return file && fclose(file) == 0 && written;
}

static inline int scratch_remove_entry(const char *path, const struct stat *status, int type,
                                       struct FTW *position)
{
    return remove(path);
}

static inline void scratch_tree_remove(const char *root)
{
    nftw(root, scratch_remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}
