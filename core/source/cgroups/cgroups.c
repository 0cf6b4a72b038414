/* Follows the registry's cgroups with the method, and takes their samples. */
#include "core/source/cgroups/cgroups.h"

#include "core/base/log.h"

static int attach(Cgroups *cgroups, Cgroup *cgroup)
{
    int r = cgroups_show(cgroups, cgroup);
    if (r < 0)
        return r;

    cgroups_set_node(cgroups, cgroup, cgroup->entry->node);
    if (cgroups->method)
        r = cgroups->method->attach(cgroups, cgroup);
    if (r < 0)
        cgroups_set_node(cgroups, cgroup, NULL);
    return r;
}

static void note_refusal(Cgroups *cgroups, const RegistryEntry *entry, int refusal)
{
    if (refusal != cgroups->refusal)
        log_debug("cgroup %s is left out of counting: %s", entry->subject.name, strerror(-refusal));
    cgroups->refusal = refusal;

    /* Unlike a budget that is used up, this may have passed by the next sample. */
    if (is_shortage(refusal) && refusal != -EMFILE)
        cgroups->retry_is_due = true;
}

static void begin_to_count(Cgroups *cgroups, RegistryEntry *entry)
{
    Cgroup *cgroup = cgroups_find(cgroups, entry);
    if (!cgroup)
        cgroup = cgroups_add(cgroups, entry, NULL);
    if (!cgroup) {
        note_refusal(cgroups, entry, -ENOMEM);
        return;
    }

    bool was_shown = cgroup->usage != NULL;
    int r = attach(cgroups, cgroup);
    if (r == 0) {
        /* Opening counters can take tens of milliseconds, in which nothing is observed yet. */
        if (!was_shown)
            cgroup->usage->since = cgroups_now(cgroups);
        return;
    }

    /* It has just been removed. If it has counted something, it lingers like any other. */
    if (r == -ENOENT) {
        if (!was_shown)
            cgroups_hide(cgroups, cgroup);
        return;
    }
    note_refusal(cgroups, entry, r);
    cgroups_hide(cgroups, cgroup);
}

void cgroups_count_the_rest(Cgroups *cgroups)
{
    cgroups->retry_is_due = false;
    cgroups->refusal = 0;
    FOR_EACH_ENTRY(entry, cgroups->source.registry) {
        const Cgroup *cgroup = cgroups_find(cgroups, entry);

        if (entry->node && !(cgroup && cgroup->node))
            begin_to_count(cgroups, entry);
    }
}

static void on_appeared(void *context, RegistryEntry *entry)
{
    Cgroups *cgroups = context;

    /* In a start, it would get counters for a plan that is about to end. */
    if (entry->subject.kind == SUBJECT_CGROUP && !cgroups->is_starting)
        begin_to_count(cgroups, entry);
}

static void on_vanished(void *context, RegistryEntry *entry)
{
    Cgroups *cgroups = context;
    Cgroup *cgroup = cgroups_find(cgroups, entry);

    /* It leaves room in the method's budgets, or was itself the one without. */
    if (cgroups->refusal < 0)
        cgroups->retry_is_due = true;
    if (!cgroup || !cgroup->node)
        return;
    if (cgroups->method)
        cgroups->method->detach(cgroups, cgroup);
    cgroups_set_node(cgroups, cgroup, NULL);
}

static void on_hidden(void *context, RegistryEntry *entry)
{
    Cgroup *cgroup = cgroups_find(context, entry);

    if (cgroup)
        cgroups_hide(context, cgroup);
}

static void on_dropped(void *context, RegistryEntry *entry)
{
    Cgroup *cgroup = cgroups_find(context, entry);

    if (cgroup)
        cgroups_remove(context, cgroup);
}

void cgroups_listen(Cgroups *cgroups)
{
    const RegistryListener listener = {
        .appeared = on_appeared,
        .vanished = on_vanished,
        .hidden = on_hidden,
        .dropped = on_dropped,
        .context = cgroups,
    };

    registry_listen(cgroups->source.registry, &listener);
}

void cgroups_sample(Cgroups *cgroups)
{
    assert(cgroups->method);
    cgroups->method->collect(cgroups);
    cgroups->collection++;
    usage_set_sample(&cgroups->usages, cgroups_now(cgroups));

    if (cgroups->retry_is_due)
        cgroups_count_the_rest(cgroups);
}

size_t cgroups_left_out(const Cgroups *cgroups)
{
    CgroupCensus census = registry_census(cgroups->source.registry);

    return census.left_out + census.live - cgroups->n_counted;
}
