/* Copies of the files that describe a machine, so that it can be planned for elsewhere. */
#pragma once

#include "core/base/arena.h"

typedef struct SnapshotFile {
    const char *path;
    const char *text; /* NULL if all that is known is that it is there */
} SnapshotFile;

/* It starts out zeroed. */
typedef struct SysfsSnapshot {
    Arena arena;
    ARRAY(SnapshotFile) files;
    bool is_sealed;
} SysfsSnapshot;

/* The names and ids of the tracepoints, as tracepoints_print_table() gives them. */
#define SNAPSHOT_TRACEPOINTS "/tracepoints"

/* Copies both. */
int snapshot_add(SysfsSnapshot *snapshot, const char *path, const char *text);

/* Sorts the files, and keeps each once. The others need that. */
void snapshot_seal(SysfsSnapshot *snapshot);

/* NULL unless its text is known. */
const char *snapshot_text(const SysfsSnapshot *snapshot, const char *path);
bool snapshot_has(const SysfsSnapshot *snapshot, const char *path);

/* As file_list(). */
int snapshot_list(const SysfsSnapshot *snapshot, Arena *arena, Strings *names, const char *path);
