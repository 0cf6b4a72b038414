/*
 * The subjects that exist: places, cgroups and tasks. All sources share one registry, so they agree on which
 * cgroups are exported, under one limit and one linger.
 *
 * A cgroup is known by its path, and goes through these states:
 *
 *   LIVE       It exists, the settings select it, and the limit has room for it.
 *   LINGERING  It has been removed. It stays exported for the linger, so that its last counts are scraped.
 *   HIDDEN     It exists, but is not exported. If a reload has left it out, it keeps its totals, in case it
 * is selected again.
 *
 * From the last two it becomes LIVE again, or is dropped. Places and tasks are always LIVE.
 *
 * Those that are LIVE or LINGERING are "exported", and count against the limit. At the limit, one that
 * lingers makes way for one that exists.
 *
 * A selection may ask for all cgroups to be "tracked". Each then has an entry for as long as it exists, which
 * is HIDDEN unless it is selected.
 */
#pragma once

#include "core/host/cpu_set.h"
#include "core/subject/cgroup_tree.h"
#include "core/subject/subject.h"

typedef enum Presence { PRESENCE_LIVE, PRESENCE_LINGERING, PRESENCE_HIDDEN } Presence;

typedef struct RegistryEntry {
    Subject subject; /* with its labels. Its flags are kept up to date */
    Presence presence;
    size_t index;                 /* small, and given to another entry once this one has been dropped */
    struct RegistryEntry *parent; /* of a cgroup: its nearest ancestor that is exported, or NULL */
    CgroupNode *node;             /* of a cgroup that is LIVE; otherwise NULL */
    CgroupNode *tracked;          /* of one that is tracked, whatever its presence; otherwise NULL */
} RegistryEntry;

/* NULL unless it is a cgroup that is LIVE or tracked. */
static inline const CgroupNode *registry_node_of(const RegistryEntry *entry)
{
    return entry->node ? entry->node : entry->tracked;
}

/* For those who keep something for each entry. Any of the functions may be NULL. None may add an entry. */
typedef struct RegistryListener {
    void (*tracked)(void *context, RegistryEntry *entry);  /* it has begun to be */
    void (*appeared)(void *context, RegistryEntry *entry); /* it has become LIVE */
    void (*vanished)(void *context, RegistryEntry *entry); /* it is about to stop being LIVE */
    void (*hidden)(void *context, RegistryEntry *entry);   /* it is about to become HIDDEN */
    void (*dropped)(void *context, RegistryEntry *entry);  /* it is about to be freed */
    void *context;
} RegistryListener;

typedef struct Registry Registry;

/* NULL if memory ran out. The system is there from the start. */
Registry *registry_new(void);
void registry_free(Registry *registry); /* tells no listener */

void registry_listen(Registry *registry, const RegistryListener *listener);

/*
 * Selects cgroups by these settings, which are borrowed until the next call; NULL selects none. With
 * `follows_all`, the others are tracked.
 */
int registry_select(Registry *registry, const CgroupSettings *settings, bool follows_all, uint64_t now);

/* Names the CPUs that are not measured. A subject that may run on one is `partly_measured`. */
void registry_leave_out_cpus(Registry *registry, const CpuSet *cpus);

/* Why the last selection could not look for cgroups, or NULL. */
const char *registry_failure(const Registry *registry);

/* Readable when registry_update() is due, which takes in the cgroups that have come and gone; or -1. */
int registry_wakeup(const Registry *registry);
void registry_update(Registry *registry, uint64_t now);

/* After all sources have read: drops what has lingered for long enough, and fills room that has come free. */
void registry_sweep(Registry *registry, uint64_t now);

RegistryEntry *registry_system(const Registry *registry);

/*
 * Finds the subject's entry, or adds one; NULL if memory ran out. A cgroup that is added like this, as from
 * the saved state, lingers until it is found.
 */
RegistryEntry *registry_add(Registry *registry, const Subject *subject);

/* The entry with the lowest index from that one on, or NULL. */
RegistryEntry *registry_next(const Registry *registry, size_t index);

#define FOR_EACH_ENTRY(entry, registry)                              \
    for (RegistryEntry *entry = registry_next(registry, 0); (entry); \
         (entry) = registry_next(registry, (entry)->index + 1))

/*
 * Any cgroup that is followed, whether it is selected or not; or NULL. One that has been removed can still be
 * found, with its ancestors, until the next sweep.
 */
const CgroupNode *registry_find_cgroup_id(const Registry *registry, uint32_t id);

/* The entry of a cgroup that is exported or tracked, or NULL. One that was exported outlasts its node's
 * removal. */
RegistryEntry *registry_entry_of(const CgroupNode *node);

typedef struct CgroupCensus {
    size_t live, lingering;
    size_t left_out;     /* they exist and are selected, but are not LIVE */
    bool has_long_paths; /* some were left out for that, and not for the limit */
} CgroupCensus;

CgroupCensus registry_census(const Registry *registry);

/* Where the cgroups are. Its directory is empty if none are followed. */
const CgroupMount *registry_mount(const Registry *registry);
