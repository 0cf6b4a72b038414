/* What is kept for each of the registry's cgroups, and the indices of those that are shown. */
#include "core/source/cgroups/cgroups.h"

/* Makes the slot exist. Returns false if memory ran out. */
static bool reserve_slot(CgroupSlots *slots, size_t index)
{
    if (index < slots->n)
        return true;

    size_t n = 2 * (index + 1);
    Cgroup **items = reallocarray(slots->items, n, sizeof(Cgroup *));
    if (!items)
        return false;
    memset(items + slots->n, 0, (n - slots->n) * sizeof(Cgroup *));
    *slots = (CgroupSlots){ items, n };
    return true;
}

Cgroup *cgroups_add(Cgroups *cgroups, RegistryEntry *entry, LedgerRow *totals)
{
    assert(!cgroups_find(cgroups, entry));
    CLEANUP(freep) Cgroup *cgroup = calloc(1, sizeof(*cgroup));
    if (!cgroup || !reserve_slot(&cgroups->by_entry, entry->index))
        return NULL;

    if (!totals)
        totals = ledger_add_row(&cgroups->usages.ledger, &entry->subject);
    if (!totals)
        return NULL;
    cgroup->entry = entry;
    cgroup->totals = totals;
    cgroups->by_entry.items[entry->index] = cgroup;
    return STEAL(cgroup);
}

void cgroups_remove(Cgroups *cgroups, Cgroup *cgroup)
{
    cgroups_hide(cgroups, cgroup);
    ledger_remove_row(&cgroups->usages.ledger, cgroup->totals);
    cgroups->by_entry.items[cgroup->entry->index] = NULL;
    free(cgroup);
}

Cgroup *cgroups_next(const Cgroups *cgroups, size_t from)
{
    for (size_t index = from; index < cgroups->end_index; index++)
        if (cgroups->by_index.items[index])
            return cgroups->by_index.items[index];
    return NULL;
}

/* The lowest, so that the rows of the BPF method stay few. */
static size_t find_free_index(Cgroups *cgroups)
{
    size_t index = MAX(cgroups->first_gap, FIRST_CGROUP_INDEX);

    while (index < cgroups->end_index && cgroups->by_index.items[index])
        index++;
    cgroups->first_gap = index;
    return index;
}

int cgroups_show(Cgroups *cgroups, Cgroup *cgroup)
{
    if (cgroup->usage)
        return 0;

    size_t index = find_free_index(cgroups);
    if (!reserve_slot(&cgroups->by_index, index))
        return -ENOMEM;
    cgroup->usage = usage_new(&cgroups->usages, cgroup->totals, cgroups_now(cgroups));
    if (!cgroup->usage)
        return -ENOMEM;

    cgroup->index = index;
    cgroups->by_index.items[index] = cgroup;
    cgroups->end_index = MAX(cgroups->end_index, index + 1);
    cgroups->n_shown++;
    return 0;
}

void cgroups_hide(Cgroups *cgroups, Cgroup *cgroup)
{
    assert(!cgroup->node && !cgroup->sets);
    if (!cgroup->usage)
        return;

    /* Its last counts may still lie in the kernel, under an index that another is going to get. */
    if (cgroups->method == &cgroup_switches_method && cgroup->detached_in == cgroups->collection) {
        cgroup_switches_settle(cgroups);
        cgroups->collection++;
    }
    usage_post(cgroup->usage, &cgroups->usages);
    usage_free(STEAL(cgroup->usage));

    cgroups->n_shown--;
    cgroups->by_index.items[cgroup->index] = NULL;
    cgroups->first_gap = MIN(cgroups->first_gap, cgroup->index);
    while (cgroups->end_index > 0 && !cgroups->by_index.items[cgroups->end_index - 1])
        cgroups->end_index--;
}

void cgroups_set_node(Cgroups *cgroups, Cgroup *cgroup, const CgroupNode *node)
{
    assert(!cgroup->node != !node);
    cgroup->node = node;
    if (node) {
        cgroups->n_counted++;
    } else {
        cgroups->n_counted--;
        cgroup->detached_in = cgroups->collection;
    }
}
