/* The exported cgroups, by slot and by path. */
#include <search.h>

#include "core/workload/cgroups.h"

static int compare_paths(const void *a, const void *b)
{
    return strcmp(a, b);
}

Cgroup *cgroups_find(const Cgroups *cgroups, const char *path)
{
    char **found = tfind(path, &cgroups->by_path, compare_paths);
    return found ? (Cgroup *)(*found - offsetof(Cgroup, path)) : NULL;
}

Cgroup *cgroups_next(const Cgroups *cgroups, size_t from)
{
    while (from < cgroups->end_slot && !cgroups->slots[from])
        from++;
    return from < cgroups->end_slot ? cgroups->slots[from] : NULL;
}

static bool resize_slots(Cgroups *cgroups, size_t n)
{
    Cgroup **slots = reallocarray(cgroups->slots, n, sizeof(Cgroup *));
    if (!slots)
        return false;
    for (size_t slot = cgroups->n_slots; slot < n; slot++)
        slots[slot] = NULL;
    cgroups->slots = slots;
    cgroups->n_slots = n;
    return true;
}

/* The lowest, so that the rows of the BPF method stay few. */
static size_t find_gap(Cgroups *cgroups)
{
    size_t slot = MAX(cgroups->first_gap, FIRST_CGROUP_SLOT);

    while (slot < cgroups->end_slot && cgroups->slots[slot])
        slot++;
    cgroups->first_gap = slot;
    return slot < cgroups->n_slots || resize_slots(cgroups, 2 * slot) ? slot : NO_INDEX;
}

void cgroups_mark_removed(Cgroups *cgroups, Cgroup *cgroup)
{
    cgroup->node = NULL;
    cgroup->removed_at = cgroups_now(cgroups);
    cgroups->n_removed++;
}

Cgroup *cgroups_add(Cgroups *cgroups, const char *path)
{
    Cgroup *known = cgroups_find(cgroups, path);
    if (known)
        return known;

    size_t slot = find_gap(cgroups), size = strlen(path) + 1;
    CLEANUP(freep) Cgroup *cgroup = calloc(1, sizeof(*cgroup) + size);
    if (!cgroup || slot == NO_INDEX)
        return NULL;
    memcpy(cgroup->path, path, size);
    cgroup->usage = usage_new(&cgroups->meter, cgroups_now(cgroups));
    if (!cgroup->usage || !tsearch(cgroup->path, &cgroups->by_path, compare_paths)) {
        usage_free(cgroup->usage);
        return NULL;
    }

    cgroup->slot = slot;
    cgroups->slots[slot] = cgroup;
    cgroups->end_slot = MAX(cgroups->end_slot, slot + 1);
    cgroups->n++;
    cgroups->parents_are_stale = true;
    cgroups_mark_removed(cgroups, cgroup);
    return STEAL(cgroup);
}

void cgroups_drop(Cgroups *cgroups, Cgroup *cgroup)
{
    if (cgroup->node)
        cgroup->node->claim = NULL;
    cgroups->n_removed -= !cgroup->node;
    cgroups->n--;
    cgroups->slots[cgroup->slot] = NULL;
    cgroups->first_gap = MIN(cgroups->first_gap, cgroup->slot);
    while (cgroups->end_slot > 0 && !cgroups->slots[cgroups->end_slot - 1])
        cgroups->end_slot--;
    cgroups->parents_are_stale = true;
    tdelete(cgroup->path, &cgroups->by_path, compare_paths);
    usage_free(cgroup->usage);
    free(cgroup->labels);
    free(cgroup);
}

void cgroups_shrink(Cgroups *cgroups)
{
    size_t enough = 2 * MAX(cgroups->end_slot, FIRST_CGROUP_SLOT);

    if (2 * enough <= cgroups->n_slots)
        resize_slots(cgroups, enough);
}

static Cgroup *find_parent(const Cgroups *cgroups, const Cgroup *cgroup)
{
    char path[PATH_MAX];
    Cgroup *parent = NULL;

    *(char *)mempcpy(path, cgroup->path, strnlen(cgroup->path, sizeof(path) - 1)) = '\0';
    for (char *slash; !parent && path[0] && path[1] && (slash = strrchr(path, '/'));) {
        slash[slash == path] = '\0';
        parent = cgroups_find(cgroups, path);
    }
    return parent;
}

void cgroups_link(Cgroups *cgroups)
{
    if (cgroups->parents_are_stale)
        FOR_EACH_CGROUP(cgroup, cgroups)
            cgroup->parent = find_parent(cgroups, cgroup);
    cgroups->parents_are_stale = false;
}
