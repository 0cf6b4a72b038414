/*
 * Counts events for cgroups. The registry says which there are. Here, each of them is one of these:
 *
 *   counted   It is LIVE, and has a `node`. Unless counting is paused, the method is attached to it.
 *   shown     It has a `usage` and an `index`, and so a row in frames. That is also true of one that lingers.
 *   neither   It has only its totals: the registry hides it, or the method has had no room for it.
 */
#pragma once

#include "core/base/words.h"
#include "core/source/cgroups/sinks.h"
#include "core/source/cgroups/source.h"
#include "core/source/counter_set.h"

typedef struct Cgroup {
    RegistryEntry *entry;
    LedgerRow *totals;
    Usage *usage;
    size_t index; /* of its rows in the BPF method. The entry's may be high, since hidden ones keep theirs */
    const CgroupNode *node;
    uint64_t detached_in; /* the `collection` that has its last counts */
    CounterSet *sets;     /* one for each CPU, where it is counted with events of its own */
    size_t n_sets, n_descriptors;
} Cgroup;

typedef struct CgroupSlots {
    Cgroup **items; /* with gaps */
    size_t n;
} CgroupSlots;

typedef struct CgroupOptions {
    const CgroupSettings *settings;
    MeterOptions timing;
    bool tries_bpf;
    size_t descriptor_budget; /* for events of their own */
    unsigned counter_budget;  /* for the host and those events together, or 0 */
    bool measures_waiting;
    bool cpus_have_been_away;
} CgroupOptions;

typedef struct Cgroups Cgroups;

/* A way to count for cgroups. change.c starts and stops it. */
typedef struct CgroupMethod {
    const char *name;
    int (*attach)(Cgroups *cgroups, Cgroup *cgroup);
    void (*detach)(Cgroups *cgroups, Cgroup *cgroup);
    void (*collect)(Cgroups *cgroups); /* brings all usages up to now */
} CgroupMethod;

enum { FIRST_CGROUP_INDEX = 1 };

struct Cgroups {
    Source source;
    Kernel *kernel;
    Engine *engine;
    CgroupOptions options;
    bool is_starting; /* `options` and the method are about to change */
    UsageSet usages;
    int changes; /* readable when tasks have moved; -1 without the BPF method */

    CgroupSlots by_entry, by_index;
    size_t end_index, first_gap;
    size_t n_shown, n_counted;
    uint64_t collection; /* the serial number of the next one, from 1 */
    bool retry_is_due;   /* for those that the method has refused */

    const CgroupMethod *method; /* NULL while nothing is counted */
    Error why;                  /* there is no method, or it is not BPF */
    int refusal;                /* why the method last failed to take a cgroup, or 0 */
    uint64_t read_errors;
    struct Switches *switches; /* the BPF method's */
    size_t n_descriptors;      /* the other's */
    Sinks sinks;               /* likewise */

    size_t most_shown; /* since memory was last given back */
    struct {
        bool left_out, none, starved;
        int refusal;
    } noted; /* what the note was written for */
};

/* Those that are shown. */
#define FOR_EACH_CGROUP(cgroup, cgroups)                      \
    for (Cgroup *cgroup = cgroups_next(cgroups, 0); (cgroup); \
         (cgroup) = cgroups_next(cgroups, (cgroup)->index + 1))

static inline uint64_t cgroups_now(const Cgroups *cgroups)
{
    return cgroups->kernel->now(cgroups->kernel);
}

/* NULL if nothing is kept for the entry. */
static inline Cgroup *cgroups_find(const Cgroups *cgroups, const RegistryEntry *entry)
{
    return entry->index < cgroups->by_entry.n ? cgroups->by_entry.items[entry->index] : NULL;
}

/* The nearest ancestor that is shown, or NULL. */
static inline const Cgroup *cgroups_parent(const Cgroups *cgroups, const Cgroup *cgroup)
{
    for (const RegistryEntry *entry = cgroup->entry->parent; entry; entry = entry->parent) {
        const Cgroup *above = cgroups_find(cgroups, entry);

        if (above && above->usage)
            return above;
    }
    return NULL;
}

/*
 * change.c. After the registry has selected, counts what the engine's plan says, unless it is paused. Call it
 * again whenever the engine's plan or its counters have changed. If nothing can be counted, `why` says so. A
 * failure is a shortage.
 */
int cgroups_start(Cgroups *cgroups, const CgroupOptions *options);
void cgroups_stop(Cgroups *cgroups);

/* cgroups.c */
void cgroups_listen(Cgroups *cgroups);
/* Begins to count each LIVE cgroup that is not counted yet. */
void cgroups_count_the_rest(Cgroups *cgroups);
void cgroups_sample(Cgroups *cgroups);
/* How many exist and are selected, but are not counted. */
size_t cgroups_left_out(const Cgroups *cgroups);

/* table.c. `totals` is a row that the ledger has already, or NULL for a new one. NULL if memory ran out. */
Cgroup *cgroups_add(Cgroups *cgroups, RegistryEntry *entry, LedgerRow *totals);
void cgroups_remove(Cgroups *cgroups, Cgroup *cgroup);
int cgroups_show(Cgroups *cgroups, Cgroup *cgroup);
void cgroups_hide(Cgroups *cgroups, Cgroup *cgroup); /* for one that is not counted */
/* Makes it count as counted; or with NULL, no longer. */
void cgroups_set_node(Cgroups *cgroups, Cgroup *cgroup, const CgroupNode *node);
/* The one with the lowest index from that one on, or NULL. */
Cgroup *cgroups_next(const Cgroups *cgroups, size_t from);

/* In these, `layout` is a UsageSet with the new plan, while that of the cgroups still has the old one. */
extern const CgroupMethod cgroup_events_method, cgroup_switches_method;

/* events.c. Closing takes the last counts first, and discarding does not. */
void cgroup_events_close(Cgroups *cgroups, Cgroup *cgroup);
void cgroup_events_discard(Cgroups *cgroups, Cgroup *cgroup);
/* Opens new counters and closes the old ones, even on failure. `n_descriptors` adds up the new ones. */
int cgroup_events_replace(Cgroups *cgroups, Cgroup *cgroup, const UsageSet *layout, size_t *n_descriptors);
void cgroup_events_take_baseline(Cgroups *cgroups, Cgroup *cgroup, const UsageSet *layout);

/* switches.c. A prepared program counts nothing until it replaces the present one. Either may be NULL. */
int cgroup_switches_prepare(struct Switches **out, Cgroups *cgroups, const UsageSet *layout, Error *error);
void cgroup_switches_replace(Cgroups *cgroups, struct Switches *next);
/* The steps of that, for a change from or to the other method. Installing takes no last counts. */
void cgroup_switches_take_baseline(Cgroups *cgroups, const struct Switches *next);
void cgroup_switches_install(Cgroups *cgroups, struct Switches *next);
bool cgroup_switches_have_right_counters(const Cgroups *cgroups);
/* Brings all usages up to this very moment. */
void cgroup_switches_settle(Cgroups *cgroups);
void cgroup_switches_follow_moves(Cgroups *cgroups);
/* Whether the program can be loaded at all, and if so, whether it needs a clock in each group. */
int cgroup_switches_try(bool *lacks_times, Error *error);
