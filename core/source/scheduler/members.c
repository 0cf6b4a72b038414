/* The host's cgroups by id, and which of them are victims. */
#include <search.h>

#include "core/base/duration.h"
#include "core/source/scheduler/scheduler.h"

static int compare_ids(const void *a, const void *b)
{
    return (*(const uint32_t *)a > *(const uint32_t *)b) - (*(const uint32_t *)a < *(const uint32_t *)b);
}

const Member *members_find(const Scheduler *scheduler, uint32_t id)
{
    Member **found = tfind(&id, &scheduler->members_by_id, compare_ids);

    return found ? *found : NULL;
}

/* Where the path is among the victims, or would be. */
static size_t position_of(const Scheduler *scheduler, const char *path)
{
    size_t low = 0, high = scheduler->n_victims;

    while (low < high) {
        size_t middle = (low + high) / 2;

        if (strcmp(scheduler->victims[middle]->path, path) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static Victim *find_victim(const Scheduler *scheduler, const char *path)
{
    size_t at = position_of(scheduler, path);

    return at < scheduler->n_victims && strcmp(scheduler->victims[at]->path, path) == 0
               ? scheduler->victims[at]
               : NULL;
}

int victims_insert(Scheduler *scheduler, Victim *victim)
{
    bool is_twin = find_victim(scheduler, victim->path);
    Victim **victims =
        is_twin ? NULL : reallocarray(scheduler->victims, scheduler->n_victims + 1, sizeof(Victim *));
    if (!victims) {
        victim_free(victim);
        return is_twin ? -EBADMSG : -ENOMEM;
    }

    scheduler->victims = victims;
    size_t at = position_of(scheduler, victim->path);
    memmove(victims + at + 1, victims + at, (scheduler->n_victims++ - at) * sizeof(Victim *));
    victims[at] = victim;
    return 0;
}

/* A path that comes back goes on with its totals. */
static int select_member(Scheduler *scheduler, Member *member)
{
    Victim *victim = find_victim(scheduler, member->path);
    uint64_t now = monotonic_now();

    if (victim)
        victim->exists = true;
    if (scheduler->n_selected >= scheduler->selection->limit ||
        !cgroup_is_selected(scheduler->selection, member->path))
        return 0;
    if (!victim && (!(victim = victim_new(member->path, now)) || victims_insert(scheduler, victim) < 0))
        return -ENOMEM;

    victim->exists = victim->is_selected = true;
    victim->is_nested = false;
    for (const Member *above = member->parent; above; above = above->parent)
        victim->is_nested |= cgroup_is_selected(scheduler->selection, above->path);
    member->victim = victim;
    scheduler->n_selected++;
    scheduler_read_files(scheduler, victim, true);
    return 0;
}

static int add_member(Scheduler *scheduler, CgroupNode *node)
{
    CLEANUP(freep) Member *member = calloc(1, sizeof(*member) + strlen(node->path) + 1);
    if (!member)
        return -ENOMEM;

    *member = (Member){ .id = node->id, .parent = node->parent ? node->parent->claim : NULL };
    memcpy(member->path, node->path, strlen(node->path) + 1);
    Member **entered = tsearch(member, &scheduler->members_by_id, compare_ids);
    if (!entered)
        return -ENOMEM;
    if (*entered != member)
        return -EEXIST;

    int r = select_member(scheduler, member);
    if (r < 0) {
        tdelete(member, &scheduler->members_by_id, compare_ids);
        return r;
    }
    LIST_INSERT_HEAD(&scheduler->members, member, link);
    node->claim = STEAL(member);
    return 0;
}

/* A cgroup that cannot be added now is offered again after the next sample, and so are those below it. */
static void on_found(void *context, CgroupNode *node)
{
    Scheduler *scheduler = context;

    if (node->parent && node->parent->matches && !node->parent->claim)
        return;
    if (add_member(scheduler, node) < 0)
        scheduler->has_missed_cgroups = true;
}

static void on_gone(void *context, CgroupNode *node)
{
    Scheduler *scheduler = context;
    Member *member = node->claim;
    Victim *victim = find_victim(scheduler, member->path);

    member->is_removed = true;
    scheduler->n_selected -= member->victim != NULL;
    if (victim) {
        victim->exists = false;
        victim->removed_at = monotonic_now();
    }
}

void members_init(Scheduler *scheduler)
{
    cgroup_tree_init(&scheduler->tree, &(CgroupListener){ on_found, on_gone, scheduler });
}

static void free_removed_members(Scheduler *scheduler)
{
    for (Member *member = LIST_FIRST(&scheduler->members), *next; member; member = next) {
        next = LIST_NEXT(member, link);
        if (!member->is_removed)
            continue;
        tdelete(member, &scheduler->members_by_id, compare_ids);
        LIST_REMOVE(member, link);
        free(member);
    }
}

/* At the limit, the removed make way for those that run. */
void members_sweep(Scheduler *scheduler)
{
    const CgroupSettings *selection = scheduler->selection;
    size_t kept = 0, n_lingering = 0;

    free_removed_members(scheduler);
    if (scheduler->has_missed_cgroups) {
        scheduler->has_missed_cgroups = false;
        cgroup_tree_offer(&scheduler->tree);
    }
    for (size_t i = 0; i < scheduler->n_victims; i++) {
        Victim *victim = scheduler->victims[i];

        if (victim->exists || (scheduler->sampled_at < victim->removed_at + selection->linger &&
                               scheduler->n_selected + ++n_lingering <= selection->limit))
            scheduler->victims[kept++] = victim;
        else
            victim_free(victim);
    }
    scheduler->n_victims = kept;
}

void members_stop(Scheduler *scheduler)
{
    cgroup_tree_clear(&scheduler->tree);
    free_removed_members(scheduler);
}

int members_start(Scheduler *scheduler, Error *error)
{
    static const char *everything = "/**";
    static const CgroupSettings all = { .match = { &everything, 1, 1 } };
    Member *member;
    bool is_short = false;

    /* Those that are gone but still selected stay in view while they linger. */
    for (size_t i = 0; i < scheduler->n_victims; i++) {
        Victim *victim = scheduler->victims[i];

        victim->is_selected = !victim->exists && cgroup_is_selected(scheduler->selection, victim->path);
    }
    scheduler->n_selected = 0;
    LIST_FOREACH(member, &scheduler->members, link) {
        member->victim = NULL;
        if (!member->is_removed && select_member(scheduler, member) < 0)
            is_short = true;
    }
    if (is_short)
        return error_set(error, -ENOMEM, "%s", strerror(ENOMEM));

    CgroupMount mount;
    int r = cgroup_mount_find(&mount, "/proc/self/mountinfo", scheduler->selection->mount, error);
    if (scheduler->tree.root && (r < 0 || text_equal(mount.directory, scheduler->mount.directory)))
        return 0;
    if (r < 0)
        return r;
    if (scheduler->tree.root)
        members_stop(scheduler);
    scheduler->mount = mount;
    r = cgroup_tree_fill(&scheduler->tree, scheduler->mount.directory, &all);
    return r < 0 ? error_set(error, r, "cannot look into %s: %s", scheduler->mount.directory, strerror(-r))
                 : 0;
}
