/* The exported cgroups, by index and by path. */
#include <search.h>
#include <stdio.h>

#include "core/source/cgroups/cgroups.h"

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
    while (from < cgroups->end_index && !cgroups->by_index[from])
        from++;
    return from < cgroups->end_index ? cgroups->by_index[from] : NULL;
}

static bool resize_table(Cgroups *cgroups, size_t n)
{
    Cgroup **table = reallocarray(cgroups->by_index, n, sizeof(Cgroup *));
    if (!table)
        return false;
    for (size_t index = cgroups->n_indices; index < n; index++)
        table[index] = NULL;
    cgroups->by_index = table;
    cgroups->n_indices = n;
    return true;
}

/* The lowest, so that the rows of the BPF method stay few. */
static size_t find_gap(Cgroups *cgroups)
{
    size_t index = MAX(cgroups->first_gap, FIRST_CGROUP_INDEX);

    while (index < cgroups->end_index && cgroups->by_index[index])
        index++;
    cgroups->first_gap = index;
    return index < cgroups->n_indices || resize_table(cgroups, 2 * index) ? index : NO_INDEX;
}

void cgroups_mark_removed(Cgroups *cgroups, Cgroup *cgroup)
{
    cgroup->node = NULL;
    cgroup->removed_at = cgroups_now(cgroups);
    cgroups->n_removed++;
    TAILQ_INSERT_TAIL(&cgroups->removed, cgroup, in_removed);
}

static void unmark_removed(Cgroups *cgroups, Cgroup *cgroup)
{
    cgroups->n_removed--;
    TAILQ_REMOVE(&cgroups->removed, cgroup, in_removed);
}

void cgroups_mark_found(Cgroups *cgroups, Cgroup *cgroup)
{
    cgroup->node->claim = cgroup;
    unmark_removed(cgroups, cgroup);
}

bool cgroups_path_exists(const Cgroups *cgroups, const char *path)
{
    char directory[2 * PATH_MAX];

    snprintf(directory, sizeof(directory), "%s%s", cgroups->mount.directory, path);
    return !cgroups->mount.directory[0] || access(directory, F_OK) == 0 || errno != ENOENT;
}

/* Copies a text to *end, and moves that on. */
static const char *keep_text(char **end, const char *text)
{
    const char *kept = *end;

    *end = stpcpy(*end, text) + 1;
    return kept;
}

static Cgroup *cgroup_new(const char *path)
{
    CgroupNames names;

    cgroup_path_names(path, &names);
    size_t length = strlen(path) + strlen(names.unit) + strlen(names.pod_uid) + strlen(names.container_id);
    Cgroup *cgroup = calloc(1, sizeof(*cgroup) + length + 4);
    if (!cgroup)
        return NULL;

    char *end = cgroup->path;
    cgroup->subject.kind = SUBJECT_CGROUP;
    cgroup->subject.name = keep_text(&end, path);
    cgroup->subject.unit = keep_text(&end, names.unit);
    cgroup->subject.pod_uid = keep_text(&end, names.pod_uid);
    cgroup->subject.container_id = keep_text(&end, names.container_id);
    return cgroup;
}

Cgroup *cgroups_adopt(Cgroups *cgroups, LedgerRow *totals)
{
    CLEANUP(freep) Cgroup *cgroup = cgroup_new(totals->name);
    size_t index = find_gap(cgroups);

    assert(!cgroups_find(cgroups, totals->name));
    if (!cgroup || index == NO_INDEX)
        return NULL;
    cgroup->usage = usage_new(&cgroups->usages, totals, cgroups_now(cgroups));
    if (!cgroup->usage || !tsearch(cgroup->path, &cgroups->by_path, compare_paths)) {
        usage_free(cgroup->usage);
        return NULL;
    }

    cgroup->index = index;
    cgroups->by_index[index] = cgroup;
    cgroups->end_index = MAX(cgroups->end_index, index + 1);
    cgroups->n++;
    cgroups->parents_are_stale = true;
    cgroups_mark_removed(cgroups, cgroup);
    return STEAL(cgroup);
}

Cgroup *cgroups_add(Cgroups *cgroups, const char *path)
{
    LedgerRow *dormant = dormant_find(&cgroups->dormant, path);
    LedgerRow *totals =
        dormant
            ?: ledger_add_row(&cgroups->usages.ledger, &(Subject){ .kind = SUBJECT_CGROUP, .name = path });
    if (!totals)
        return NULL;

    Cgroup *cgroup = cgroups_adopt(cgroups, totals);
    if (cgroup && dormant)
        dormant_take(&cgroups->dormant, path);
    if (!cgroup && !dormant)
        ledger_remove_row(&cgroups->usages.ledger, totals);
    return cgroup;
}

void cgroups_drop(Cgroups *cgroups, Cgroup *cgroup)
{
    assert(!cgroup->node && !cgroup->sets);
    unmark_removed(cgroups, cgroup);
    cgroups->n--;
    cgroups->by_index[cgroup->index] = NULL;
    cgroups->first_gap = MIN(cgroups->first_gap, cgroup->index);
    while (cgroups->end_index > 0 && !cgroups->by_index[cgroups->end_index - 1])
        cgroups->end_index--;
    cgroups->parents_are_stale = true;
    tdelete(cgroup->path, &cgroups->by_path, compare_paths);

    usage_post(cgroup->usage, &cgroups->usages);
    if (cgroups_path_exists(cgroups, cgroup->path))
        dormant_keep(&cgroups->dormant, &cgroups->usages.ledger, cgroup->usage->totals);
    else
        ledger_remove_row(&cgroups->usages.ledger, cgroup->usage->totals);
    usage_free(cgroup->usage);
    free(cgroup);
}

void cgroups_shrink(Cgroups *cgroups)
{
    size_t enough = 2 * MAX(cgroups->end_index, FIRST_CGROUP_INDEX);

    if (2 * enough <= cgroups->n_indices)
        resize_table(cgroups, enough);
}

static Cgroup *find_parent(const Cgroups *cgroups, const Cgroup *cgroup)
{
    char path[PATH_MAX];
    Cgroup *parent = NULL;

    snprintf(path, sizeof(path), "%s", cgroup->path);
    while (!parent && strlen(path) > 1) {
        char *slash = strrchr(path, '/');

        if (slash == path)
            slash++; /* the root keeps its slash */
        *slash = '\0';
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
