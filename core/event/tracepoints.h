#pragma once

#include "core/base/buffer.h"
#include "core/base/error.h"
#include "core/base/map.h"
#include "core/host/sysfs.h"

/*
 * The kernel's tracepoints, by "system:name". They come from tracefs, which only root can read and which
 * need not be mounted; failing that, from a table that a privileged process has saved.
 */
typedef struct Tracepoints {
    Arena arena;
    Sysfs *sysfs;
    const char *saved_table;
    bool loaded;
    int load_result;
    const char *directory;
    Strings names;
    Map saved_ids;
} Tracepoints;

/* For root, before it gives up the right to mount: keeps tracefs in reach of this process for good. */
void tracepoints_keep_access(void);

/* Borrows both. `saved_table` may be NULL. Nothing is read until it is needed. */
Tracepoints tracepoints_make(Sysfs *sysfs, const char *saved_table);
void tracepoints_done(Tracepoints *tracepoints);

int tracepoints_list(Tracepoints *tracepoints, const Strings **names, Error *error);

/* The name must be one of those listed. */
int tracepoints_id(const Tracepoints *tracepoints, const char *name, uint64_t *id);

/* Appends the table that another process can use in place of tracefs. */
int tracepoints_print_table(Tracepoints *tracepoints, Buffer *out, Error *error);
