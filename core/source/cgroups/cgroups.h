/*
 * The cgroups that are exported, and what they have counted. One is known by its path: it stays for a while
 * after it has been removed, and goes on with its totals if the path comes back.
 */
#pragma once

#include "core/base/words.h"
#include "core/source/cgroups/dormant.h"
#include "core/source/counter_set.h"
#include "core/source/cpus/engine.h"
#include "core/subject/cgroup_tree.h"

typedef struct Cgroup {
    size_t index;
    CgroupNode *node; /* NULL once it is removed */
    uint64_t removed_at;
    TAILQ_ENTRY(Cgroup) in_removed;
    bool is_leaving;       /* during a start */
    struct Cgroup *parent; /* the nearest ancestor that is exported */
    Subject subject;       /* its texts lie in `path`, one after another */
    Usage *usage;
    CounterSet *sets; /* one for each CPU, where it is counted with events of its own */
    size_t n_sets, n_descriptors;
    char path[];
} Cgroup;

typedef struct CgroupOptions {
    const CgroupSettings *settings;
    MeterOptions timing;
    bool tries_bpf;
    size_t descriptor_budget; /* for events of their own */
    unsigned counter_budget;  /* for the host and those events together, or 0 */
    const char *mountinfo;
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
    const Engine *engine;
    CgroupOptions options;
    CgroupMount mount;
    CgroupTree tree;
    UsageSet usages;
    int changes; /* readable when cgroups_update() is due */

    Cgroup **by_index; /* with gaps */
    size_t n_indices, end_index, first_gap;
    void *by_path; /* for tsearch() */
    size_t n, n_removed;
    bool parents_are_stale, has_new_room;
    size_t next_to_inspect;
    TAILQ_HEAD(, Cgroup) removed; /* the oldest first */
    DormantRows dormant;

    const CgroupMethod *method; /* NULL while nothing is counted */
    Error why;                  /* there is no method, or it is not BPF */
    int refusal;                /* why the method last failed to take a cgroup, or 0 */
    uint64_t read_errors;
    struct Switches *switches; /* the BPF method's */
    size_t n_descriptors;      /* the other's */

    size_t most_exported; /* since memory was last given back */
    struct {
        bool left_out, none, starved;
        int refusal;
    } noted; /* what the note was written for */
};

#define FOR_EACH_CGROUP(cgroup, cgroups)                    \
    for (Cgroup *cgroup = cgroups_next(cgroups, 0), *next_; \
         (cgroup) && (next_ = cgroups_next(cgroups, (cgroup)->index + 1), true); (cgroup) = next_)

static inline uint64_t cgroups_now(const Cgroups *cgroups)
{
    return cgroups->kernel->now(cgroups->kernel);
}

extern const SourceKind cgroups_kind;

/* Borrows the engine, whose counters it may share. */
int cgroups_new(Cgroups **out, Kernel *kernel, const Engine *engine);
void cgroups_free(Cgroups *cgroups);

/*
 * change.c. Finds the cgroups, and counts for them what the engine's plan says, unless it is paused. Call it
 * again whenever the engine's plan or its counters have changed. If nothing can be counted, `why` says so. A
 * failure is a shortage.
 */
int cgroups_start(Cgroups *cgroups, const CgroupOptions *options);
void cgroups_stop(Cgroups *cgroups);

/* Stops counting a cgroup that has a node. It is then like one that has been removed. */
void cgroups_inspect(const Cgroups *cgroups, Cgroup *cgroup); /* sets `partly_measured` */
void cgroups_let_go(Cgroups *cgroups, Cgroup *cgroup);

/* Follows cgroups that have come or gone, and tasks that have moved. */
void cgroups_update(Cgroups *cgroups);
void cgroups_sample(Cgroups *cgroups);

/* How many match, but are not exported. */
size_t cgroups_left_out(const Cgroups *cgroups);

/* table.c */
Cgroup *cgroups_next(const Cgroups *cgroups, size_t from);
Cgroup *cgroups_find(const Cgroups *cgroups, const char *path);
/* Adds one as if it had just been removed; NULL if memory ran out. */
Cgroup *cgroups_add(Cgroups *cgroups, const char *path);
/* Likewise, for a row that the ledger has already. */
Cgroup *cgroups_adopt(Cgroups *cgroups, LedgerRow *totals);
void cgroups_mark_removed(Cgroups *cgroups, Cgroup *cgroup);
void cgroups_mark_found(Cgroups *cgroups, Cgroup *cgroup);
/* True also where that cannot be found out. */
bool cgroups_path_exists(const Cgroups *cgroups, const char *path);
/* For one that is removed, and has no counts still to be collected. If it exists, its totals become dormant.
 */
void cgroups_drop(Cgroups *cgroups, Cgroup *cgroup);
/* Gives back the room for indices that are no longer in use. */
void cgroups_shrink(Cgroups *cgroups);
/* Brings each cgroup's `parent` up to date. */
void cgroups_link(Cgroups *cgroups);

/* In these, `layout` is a UsageSet with the new plan, while that of the cgroups still has the old one. */
extern const CgroupMethod cgroup_events_method, cgroup_switches_method;

/* events.c. Closing takes the last counts first, and discarding does not. */
void cgroup_events_close(Cgroups *cgroups, Cgroup *cgroup);
void cgroup_events_discard(Cgroups *cgroups, Cgroup *cgroup);
/* Opens new counters and closes the old ones, even on failure. `n_descriptors` adds up the new ones. */
int cgroup_events_replace(Cgroups *cgroups, Cgroup *cgroup, const UsageSet *layout, size_t *n_descriptors);
void cgroup_events_take_baseline(Cgroups *cgroups, Cgroup *cgroup, const UsageSet *layout);

/* switches.c. A program that is prepared counts nothing until it replaces the present one. Either may be
 * NULL. */
int cgroup_switches_prepare(struct Switches **out, Cgroups *cgroups, const UsageSet *layout, Error *error);
void cgroup_switches_replace(Cgroups *cgroups, struct Switches *next);
/* The steps of that, for a change from or to the other method. Installing takes no last counts. */
void cgroup_switches_take_baseline(Cgroups *cgroups, const struct Switches *next);
void cgroup_switches_install(Cgroups *cgroups, struct Switches *next);
bool cgroup_switches_have_right_counters(const Cgroups *cgroups);
/* Has the engine's reader run the program. */
void cgroup_switches_hook_up(const Cgroups *cgroups);
/* Brings all usages up to this very moment. */
void cgroup_switches_settle(Cgroups *cgroups);
void cgroup_switches_follow_moves(Cgroups *cgroups);
/* Whether the program can be loaded at all, and if so, whether it needs a clock in each group. */
int cgroup_switches_try(bool *lacks_times, Error *error);
