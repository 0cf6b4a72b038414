/* What import.c shares with import_archive.c. */
#pragma once

#include "core/base/arena.h"
#include "core/base/buffer.h"
#include "core/base/error.h"

#define CATALOG_IN_TREE "pmu-events/arch/"

enum { IMPORT_FILE_LIMIT = 64 << 20 };

typedef struct Link {
    const char *name, *target;
} Link;

typedef struct Import {
    Arena arena;
    const char *source, *destination;
    char *staging;
    Buffer content;
    ARRAY(Link) links;
    size_t n_files;
    Error *error;
} Import;

/* For a name such as "x86/mapfile.csv". */
bool is_catalog_file(const char *name);

/* Writes `content` under that name. */
int import_store(Import *import, const char *name);

/* Stores the source's files, and lists its links. */
int import_archive(Import *import);
