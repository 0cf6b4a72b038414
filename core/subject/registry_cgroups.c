/*
 * The tree says which directories there are, and the registry decides which of them get an entry. A LIVE
 * cgroup and its node point to each other; the node's pointer is its `claim`. Every way out of LIVE leads
 * through LINGERING, if only for a moment, so that listeners see the same steps whatever the reason:
 *
 *     on_found()   any -> LIVE                   a directory matches, and the limit has room
 *     vanish()     LIVE -> LINGERING             the directory is gone
 *     let_go()     LIVE -> LINGERING             it still exists, but the settings or the limit leave it out
 *     retire()     LINGERING -> HIDDEN, or drop() if it is gone
 *     drop()       LINGERING or HIDDEN -> freed
 *
 * When room comes free, the tree offers the matching nodes that have no claim to on_found() again.
 */
#include <stdio.h>

#include "core/base/log.h"
#include "core/base/text.h"
#include "core/subject/registry_internal.h"

/* No event tells that a hidden cgroup has gone, since its directory may not be watched. */
enum { HIDDEN_CHECKED_PER_SWEEP = 16 };

/* Beyond that, a cgroup that is not selected counts only for those above it. */
enum { MOST_TRACKED = 4096 };

/* A cgroup's states. */

static void enter_presence(Registry *registry, Record *record, Presence presence)
{
    record->entry.presence = presence;
    record->entry.subject.removed = presence == PRESENCE_LINGERING;
    switch (presence) {
    case PRESENCE_LIVE:
        registry->n_live++;
        break;
    case PRESENCE_LINGERING:
        record->vanished_at = registry->now;
        TAILQ_INSERT_TAIL(&registry->lingering, record, link);
        registry->n_lingering++;
        break;
    case PRESENCE_HIDDEN:
        TAILQ_INSERT_TAIL(&registry->hidden, record, link);
        registry->n_hidden++;
        break;
    }
}

static void leave_presence(Registry *registry, Record *record)
{
    switch (record->entry.presence) {
    case PRESENCE_LIVE:
        registry->n_live--;
        break;
    case PRESENCE_LINGERING:
        TAILQ_REMOVE(&registry->lingering, record, link);
        registry->n_lingering--;
        break;
    case PRESENCE_HIDDEN:
        TAILQ_REMOVE(&registry->hidden, record, link);
        registry->n_hidden--;
        break;
    }
}

static void change_presence(Registry *registry, Record *record, Presence presence)
{
    leave_presence(registry, record);
    enter_presence(registry, record, presence);
}

/* True also where that cannot be found out. */
static bool path_exists(const Registry *registry, const char *path)
{
    char directory[2 * PATH_MAX];

    if (!registry->mount.directory[0])
        return true;
    snprintf(directory, sizeof(directory), "%s%s", registry->mount.directory, path);
    return access(directory, F_OK) == 0 || errno != ENOENT;
}

/* Its node keeps the claim until the next sweep, so that its last waits can still be booked. */
static void vanish(Registry *registry, Record *record)
{
    assert(record->entry.presence == PRESENCE_LIVE);
    TELL_LISTENERS(registry, vanished, record);
    record->entry.node = NULL;
    change_presence(registry, record, PRESENCE_LINGERING);
}

static void let_go(Registry *registry, Record *record)
{
    CgroupNode *node = record->entry.node;

    vanish(registry, record);
    node->claim = NULL;
}

static void release_removed_nodes(Record *record)
{
    for (CgroupNode *node = STEAL(record->removed_nodes); node; node = node->same_claim)
        node->claim = NULL;
}

static void untrack(Record *record)
{
    if (record->entry.tracked)
        STEAL(record->entry.tracked)->tracker = NULL;
}

static void drop(Registry *registry, Record *record, const char *reason)
{
    assert(record->entry.presence != PRESENCE_LIVE);
    log_debug("cgroup %s is dropped: it is gone, and %s", path_of(record), reason);
    TELL_LISTENERS(registry, dropped, record);
    untrack(record);
    release_removed_nodes(record);
    registry_unnest(registry, record);
    leave_presence(registry, record);
    registry_remove_record(registry, record);
}

/* Ends the export of one that lingers. If it exists, it keeps its totals. */
static void retire(Registry *registry, Record *record, const char *reason)
{
    assert(record->entry.presence == PRESENCE_LINGERING);
    if (!path_exists(registry, path_of(record))) {
        drop(registry, record, reason);
        return;
    }

    log_debug("cgroup %s is no longer exported, but keeps its totals: %s", path_of(record), reason);
    TELL_LISTENERS(registry, hidden, record);
    release_removed_nodes(record);
    registry_unnest(registry, record);
    change_presence(registry, record, PRESENCE_HIDDEN);
}

/* It begins HIDDEN. NULL if memory ran out. */
static Record *add_cgroup(Registry *registry, const char *path)
{
    Record *record = registry_add_record(registry, &(Subject){ .kind = SUBJECT_CGROUP, .name = path });

    if (record)
        enter_presence(registry, record, PRESENCE_HIDDEN);
    return record;
}

/* Following the tree. */

/* The root would only repeat the host. */
static void on_added(void *context, CgroupNode *node)
{
    Registry *registry = context;
    if (!registry->tree.follows_all || !node->parent || node->tracker || strlen(node->directory) >= PATH_MAX)
        return;

    Record *record = registry_find_cgroup(registry, node->path);
    if (!record && registry->n_hidden < MOST_TRACKED)
        record = add_cgroup(registry, node->path);
    if (!record)
        return;

    node->tracker = record;
    record->entry.tracked = node;
    if (!record->entry.node)
        TELL_LISTENERS(registry, tracked, record);
}

static void track_all_below(Registry *registry, CgroupNode *node)
{
    CgroupNode *child;

    on_added(registry, node);
    TAILQ_FOREACH(child, &node->children, siblings)
        track_all_below(registry, child);
}

/* A cgroup that runs matters more than the last figures of one that is gone. */
static bool make_room(Registry *registry)
{
    if (registry->n_live >= registry->settings->limit)
        return false;
    if (registry->n_live + registry->n_lingering >= registry->settings->limit)
        retire(registry, TAILQ_FIRST(&registry->lingering), "another needs its room under the limit");
    return true;
}

/* Finds a place among the exported for a cgroup that has none. Returns NULL, and says why, if it cannot. */
static Record *admit(Registry *registry, const CgroupNode *node, const char **reason)
{
    if (strlen(node->directory) >= PATH_MAX) {
        registry->has_long_paths = true;
        *reason = "its path is too long";
        return NULL;
    }
    if (!make_room(registry)) {
        *reason = "the limit has been reached";
        return NULL;
    }

    Record *record = registry_find_cgroup(registry, node->path);
    if (!record)
        record = add_cgroup(registry, node->path);
    if (!record) {
        registry->offer_is_due = true;
        *reason = "there is no memory for it";
        return NULL;
    }
    registry_nest(registry, record);
    return record;
}

static void on_found(void *context, CgroupNode *node)
{
    Registry *registry = context;
    Record *record = registry_find_cgroup(registry, node->path);

    if (record && record->entry.presence == PRESENCE_LINGERING) {
        log_debug("cgroup %s is selected, and goes on with its totals", node->path);
    } else if (registry->admits_only_lingering) {
        return;
    } else {
        const char *reason = NULL;

        record = admit(registry, node, &reason);
        if (!record) {
            if (!registry->is_offering)
                log_debug("cgroup %s is left out: %s", node->path, reason);
            return;
        }
        log_debug("cgroup %s is selected: it matches, and the limit has room", node->path);
    }

    node->claim = record;
    record->entry.node = node;
    change_presence(registry, record, PRESENCE_LIVE);
    registry_inspect(registry, &record->entry);
    TELL_LISTENERS(registry, appeared, record);
}

static void on_gone(void *context, CgroupNode *node)
{
    Registry *registry = context;
    Record *record = node->claim, *tracker = node->tracker;

    if (tracker)
        untrack(tracker);
    if (tracker && tracker->entry.presence == PRESENCE_HIDDEN)
        drop(registry, tracker, "it was not exported");
    if (!record)
        return;

    log_debug("cgroup %s has been removed, and lingers", node->path);
    vanish(registry, record);
    node->same_claim = record->removed_nodes;
    record->removed_nodes = node;
    registry->offer_is_due = true;
}

static void offer_left_out(Registry *registry)
{
    registry->offer_is_due = false;
    registry->has_long_paths = false;
    if (registry_census(registry).left_out > 0)
        cgroup_tree_offer(&registry->tree);
}

int registry_wakeup(const Registry *registry)
{
    return registry->tree.root ? registry->tree.inotify : -1;
}

void registry_update(Registry *registry, uint64_t now)
{
    registry->now = now;
    if (registry->tree.root)
        cgroup_tree_update(&registry->tree);
}

static void purge_removed_nodes(Registry *registry)
{
    CgroupNode *node;

    TAILQ_FOREACH(node, &registry->tree.removed, siblings)
        if (node->claim)
            release_removed_nodes(node->claim);
    cgroup_tree_purge(&registry->tree);
}

static void expire_lingering(Registry *registry)
{
    for (Record *oldest = TAILQ_FIRST(&registry->lingering), *next; oldest; oldest = next) {
        if (registry->now < oldest->vanished_at + registry->settings->linger)
            return;
        next = TAILQ_NEXT(oldest, link);
        retire(registry, oldest, "it has lingered for long enough");
    }
}

static void check_some_hidden(Registry *registry)
{
    Record *record = TAILQ_FIRST(&registry->hidden);

    for (size_t n = MIN(registry->n_hidden, (size_t)HIDDEN_CHECKED_PER_SWEEP); n > 0; n--) {
        Record *next = TAILQ_NEXT(record, link);

        if (record->entry.tracked || path_exists(registry, path_of(record)))
            change_presence(registry, record, PRESENCE_HIDDEN); /* to the back of the queue */
        else
            drop(registry, record, "it was not exported");
        record = next;
    }
}

void registry_sweep(Registry *registry, uint64_t now)
{
    if (!registry->settings)
        return;

    registry->now = now;
    purge_removed_nodes(registry);
    expire_lingering(registry);
    check_some_hidden(registry);
    registry_inspect_some(registry);

    /* This comes after the purge, so that what it finds removed can be looked up in one more sample. */
    if (registry->tree.is_blind)
        cgroup_tree_rescan(&registry->tree);
    if (registry->offer_is_due) {
        registry->is_offering = true;
        offer_left_out(registry);
        registry->is_offering = false;
    }
}

/* Selecting. */

/* Clears the tree if the cgroups are now somewhere else, or nowhere. */
static int find_mount(Registry *registry)
{
    const char *mountinfo = registry->settings->mountinfo ?: "/proc/self/mountinfo";
    CgroupMount mount;

    int r = cgroup_mount_find(&mount, mountinfo, registry->settings->mount, &registry->failure);
    if (is_shortage(r))
        return r; /* that says nothing against the old mount */
    if (r < 0 || !text_equal(mount.directory, registry->mount.directory))
        cgroup_tree_clear(&registry->tree);
    if (r >= 0)
        registry->mount = mount;
    return r;
}

static int scan_tree(Registry *registry)
{
    if (registry->settings->match.n == 0 && !registry->tree.follows_all) {
        cgroup_tree_clear(&registry->tree);
        return 0;
    }

    int r = find_mount(registry);
    if (registry->tree.root) {
        cgroup_tree_select_anew(&registry->tree);
        return r;
    }
    if (r < 0)
        return r;

    r = cgroup_tree_fill(&registry->tree, registry->mount.directory, registry->settings);
    if (r < 0)
        return error_set(&registry->failure, r, "cannot look into %s: %s", registry->mount.directory,
                         strerror(-r));
    return 0;
}

static bool is_live_cgroup(const RegistryEntry *entry)
{
    return entry->subject.kind == SUBJECT_CGROUP && entry->presence == PRESENCE_LIVE;
}

static void let_go_of_unselected(Registry *registry)
{
    FOR_EACH_ENTRY(entry, registry)
        if (is_live_cgroup(entry) && !cgroup_is_selected(registry->settings, entry->subject.name))
            let_go(registry, record_of(entry));
}

static void let_go_of_surplus(Registry *registry)
{
    size_t n = 0;

    FOR_EACH_ENTRY(entry, registry)
        if (is_live_cgroup(entry) && ++n > registry->settings->limit)
            let_go(registry, record_of(entry));
}

static void retire_unselected(Registry *registry)
{
    for (Record *record = TAILQ_FIRST(&registry->lingering), *next; record; record = next) {
        next = TAILQ_NEXT(record, link);
        if (!cgroup_is_selected(registry->settings, path_of(record)))
            retire(registry, record, "the settings do not select it");
    }
}

static void retire_surplus(Registry *registry)
{
    for (Record *oldest = TAILQ_FIRST(&registry->lingering), *next; oldest; oldest = next) {
        if (registry->n_live + registry->n_lingering <= registry->settings->limit)
            return;
        next = TAILQ_NEXT(oldest, link);
        retire(registry, oldest, "the limit has no room for it");
    }
}

int registry_select(Registry *registry, const CgroupSettings *settings, bool follows_all, uint64_t now)
{
    static const CgroupSettings none;
    Record *record;

    /* Those from the saved state linger from the first start on. */
    if (!registry->settings)
        TAILQ_FOREACH(record, &registry->lingering, link)
            record->vanished_at = now;

    registry->now = now;
    registry->settings = settings ?: &none;
    registry->tree.settings = registry->settings;
    registry->tree.follows_all = follows_all;
    registry->failure.message[0] = '\0';

    /* 1. The tree expects no claim on a node that has ceased to match. */
    let_go_of_unselected(registry);
    if (!follows_all)
        FOR_EACH_ENTRY(entry, registry)
            untrack(record_of(entry));

    /* 2. Those that are exported have the first call on the limit. After a restart, they all linger. */
    registry->admits_only_lingering = true;
    int r = scan_tree(registry);
    registry->admits_only_lingering = false;

    /* 3. All vanish before any is retired, so that a listener can take their last counts at one go. */
    let_go_of_surplus(registry);
    retire_unselected(registry);
    retire_surplus(registry);

    /* 4. The others get the room that is left. */
    offer_left_out(registry);
    if (registry->tree.root)
        track_all_below(registry, registry->tree.root);
    return r;
}

const char *registry_failure(const Registry *registry)
{
    if (registry->tree.root || !registry->failure.message[0])
        return NULL;
    return registry->failure.message;
}

/* The rest of the interface. */

void registry_init_cgroups(Registry *registry)
{
    TAILQ_INIT(&registry->lingering);
    TAILQ_INIT(&registry->hidden);
    cgroup_tree_init(&registry->tree, &(CgroupListener){ on_added, on_found, on_gone, registry });
}

RegistryEntry *registry_add_lingering(Registry *registry, const char *path)
{
    Record *record = add_cgroup(registry, path);
    if (!record)
        return NULL;

    registry_nest(registry, record);
    change_presence(registry, record, PRESENCE_LINGERING);
    return &record->entry;
}

const CgroupNode *registry_find_cgroup_id(const Registry *registry, uint32_t id)
{
    return cgroup_tree_find(&registry->tree, id);
}

RegistryEntry *registry_entry_of(const CgroupNode *node)
{
    Record *record = node->claim ? node->claim : node->tracker;

    return record ? &record->entry : NULL;
}

CgroupCensus registry_census(const Registry *registry)
{
    return (CgroupCensus){
        .live = registry->n_live,
        .lingering = registry->n_lingering,
        .left_out = registry->tree.n_matching - registry->n_live,
        .has_long_paths = registry->has_long_paths,
    };
}

const CgroupMount *registry_mount(const Registry *registry)
{
    static const CgroupMount none;

    return registry->tree.root ? &registry->mount : &none;
}
