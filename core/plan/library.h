/* All metric definitions, from the user, the program and the catalog, by name and by group. */
#pragma once

#include "core/plan/plan.h"

typedef struct LibraryEntry {
    const Definition *definition;
    size_t index;
    struct LibraryEntry *namesake; /* the next of this name, in order of precedence */
} LibraryEntry;

typedef struct Library {
    Arena *arena;
    ARRAY(LibraryEntry *) entries;
    Map by_name;
} Library;

/* Applies the request's corrections, to the catalog's metrics and to copies of them among the user's. */
/* The user's definitions for other CPUs are left out. -EINVAL if two with a CpuId are for this one. */
int library_build(Library *library, Arena *arena, const PlanRequest *request, const Host *host,
                  const Catalog *catalog, Error *error);

/* The first definition of a name from that origin or a later one; NULL if there is none. */
const LibraryEntry *library_find(const Library *library, const char *name, Origin origin);

/* Appends the metrics that a metric or group name stands for. -ENOENT if there are none. */
int library_expand(const Library *library, const char *name, Strings *metrics, Error *error);

/* Appends the nearest valid name to the message. */
int library_suggest(const Library *library, const char *name, Error *error);

/* Appends the name of each group once. */
int library_list_groups(const Library *library, Strings *groups);
