/*
 * The part of perf's pmu-events data that describes one host. The files take megabytes, and a daemon keeps
 * the catalog for as long as it runs, so only what planning needs is copied out of them.
 */
#pragma once

#include "core/catalog/definition.h"
#include "core/host/host.h"

typedef struct CatalogEvent {
    const char *name;
    const char *pmu; /* a name pattern; NULL for the core PMU */
    const char *compat;
    const char *terms;             /* such as "event=0x3c,umask=1" */
    const char *description;       /* NULL unless the catalog describes its events */
    double retirement_latency;     /* its mean, or NaN */
    struct CatalogEvent *namesake; /* the next one of this name, for another PMU */
} CatalogEvent;

/* A zeroed Catalog is an empty one. */
typedef struct Catalog {
    Arena arena;
    bool describes_events; /* set it before loading */
    const char *model;     /* such as "x86/sapphirerapids"; NULL if the CPU is not listed */
    ARRAY(CatalogEvent *) events;
    Map events_by_name;
    Definitions metrics;
    Map group_descriptions;
    Strings damage; /* what had to be skipped, and why */
} Catalog;

/* -ENOENT if the directory holds no catalog. A file that cannot be read costs only its own entries. */
int catalog_load(Catalog *catalog, const char *directory, const Host *host);
void catalog_done(Catalog *catalog);

bool catalog_event_is_for(const CatalogEvent *event, const Pmu *pmu);

/* The directories that a catalog may have, ending in NULL. */
extern const char *const catalog_architectures[];

/* One more directory, with no mapfile. Its one model, of the same name, has metrics for every CPU. */
#define CATALOG_COMMON "common"
