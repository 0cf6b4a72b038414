/* The part of perf's pmu-events data that describes one host. It is large, and lives only while planning. */
#pragma once

#include "core/catalog/definition.h"
#include "core/host/host.h"

/* Of thousands of events a plan uses a few, so each is kept as text until it is needed. */
typedef struct CatalogEvent {
    const char *name;
    const char *pmu; /* a name pattern; NULL for the core PMU */
    const char *compat;
    const char *text;
    size_t length;
    const cJSON *standard;
    struct CatalogEvent *namesake; /* the next one of this name, for another PMU */
} CatalogEvent;

/* A zeroed Catalog is an empty one. */
typedef struct Catalog {
    Arena arena;
    const char *model; /* such as "x86/sapphirerapids"; NULL if the CPU is not listed */
    ARRAY(char *) texts;
    ARRAY(cJSON *) trees;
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

/* The event's fields; none if the event is NULL or memory runs out. */
Entry catalog_event_open(const CatalogEvent *event);
void catalog_event_close(Entry *entry);

/* The directories that a catalog may have, ending in NULL. */
extern const char *const catalog_architectures[];

/* One more directory, with no mapfile. Its one model, of the same name, has metrics for every CPU. */
#define CATALOG_COMMON "common"
