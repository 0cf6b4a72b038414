#include "core/source/cgroups/cgroups.h"

#include <sys/epoll.h>

enum { INSPECTED_PER_SAMPLE = 16 };

/* Without a cpuset of its own or of an ancestor, it may run anywhere. */
void cgroups_inspect(const Cgroups *cgroups, Cgroup *cgroup)
{
    CpuSet left_out = engine_plan(cgroups->engine)->layout.left_out, allowed;

    for (const CgroupNode *node = cgroup->node; node && cpu_set_next(&left_out, 0) >= 0; node = node->parent)
        if (sysfs_read_cpus(&(Sysfs){ .root = "" }, &allowed, "%s/cpuset.cpus.effective", node->directory) ==
            0) {
            cpu_set_intersect(&left_out, &allowed);
            break;
        }
    cgroup->subject.partly_measured = cpu_set_next(&left_out, 0) >= 0;
}

static bool attach(Cgroups *cgroups, Cgroup *cgroup)
{
    int r = cgroups->method ? cgroups->method->attach(cgroups, cgroup) : 0;

    if (r < 0 && r != -ENOENT)
        cgroups->refusal = r;

    /* Unlike a budget that is used up, this may have passed by the next sample. */
    cgroups->has_new_room |= is_shortage(r) && r != -EMFILE;
    return r == 0;
}

/* A cgroup that runs matters more than the last figures of one that is gone. */
static bool make_room(Cgroups *cgroups)
{
    Cgroup *oldest = TAILQ_FIRST(&cgroups->removed);

    if (cgroups->n < cgroups->options.settings->limit)
        return true;
    if (!oldest || cgroups_path_exists(cgroups, oldest->path))
        return false;
    if (cgroups->method == &cgroup_switches_method && oldest->removed_at >= cgroups->usages.sampled_at)
        cgroup_switches_settle(cgroups);
    cgroups_drop(cgroups, oldest);
    return true;
}

static void on_found(void *context, CgroupNode *node)
{
    Cgroups *cgroups = context;
    Cgroup *known = cgroups_find(cgroups, node->path);

    if (strlen(node->directory) >= PATH_MAX) {
        cgroups->refusal = -ENAMETOOLONG;
        return;
    }
    if (!known && !make_room(cgroups))
        return;
    Cgroup *cgroup = known ?: cgroups_add(cgroups, node->path);
    cgroups->has_new_room |= !cgroup;
    if (!cgroup)
        return;

    cgroup->node = node;
    if (attach(cgroups, cgroup)) {
        cgroups_mark_found(cgroups, cgroup);
        cgroups_inspect(cgroups, cgroup);
        return;
    }
    cgroup->node = NULL;
    if (!known)
        cgroups_drop(cgroups, cgroup);
}

void cgroups_let_go(Cgroups *cgroups, Cgroup *cgroup)
{
    if (cgroups->method)
        cgroups->method->detach(cgroups, cgroup);
    cgroup->node->claim = NULL;
    cgroups_mark_removed(cgroups, cgroup);
}

static void on_gone(void *context, CgroupNode *node)
{
    Cgroups *cgroups = context;

    cgroups->has_new_room |= cgroups_left_out(cgroups) > 0;
    cgroups_let_go(cgroups, node->claim);
}

int cgroups_new(Cgroups **out, Kernel *kernel, const Engine *engine)
{
    CLEANUP(freep) Cgroups *cgroups = calloc(1, sizeof(*cgroups));
    if (!cgroups)
        return -ENOMEM;

    cgroups->source.kind = &cgroups_kind;
    cgroups->kernel = kernel;
    cgroups->engine = engine;
    TAILQ_INIT(&cgroups->removed);
    cgroups->changes = epoll_create1(EPOLL_CLOEXEC);
    if (cgroups->changes < 0)
        return negative_errno();
    cgroup_tree_init(&cgroups->tree, &(CgroupListener){ on_found, on_gone, cgroups });
    *out = STEAL(cgroups);
    return 0;
}

void cgroups_free(Cgroups *cgroups)
{
    if (!cgroups)
        return;
    cgroups_stop(cgroups);
    cgroup_tree_done(&cgroups->tree);
    FOR_EACH_CGROUP(cgroup, cgroups)
        cgroups_drop(cgroups, cgroup);
    for (LedgerRow *row; (row = dormant_next(&cgroups->dormant));)
        dormant_take(&cgroups->dormant, row->name);
    usage_set_done(&cgroups->usages);
    close(cgroups->changes);
    free(cgroups->by_index);
    free(cgroups);
}

static void collect(Cgroups *cgroups)
{
    cgroups_link(cgroups);
    cgroups->method->collect(cgroups);
    usage_set_sample(&cgroups->usages, cgroups_now(cgroups));
}

void cgroups_update(Cgroups *cgroups)
{
    if (cgroups->method == &cgroup_switches_method)
        cgroup_switches_follow_moves(cgroups);
    cgroup_tree_update(&cgroups->tree);
}

static void expire(Cgroups *cgroups)
{
    uint64_t now = cgroups_now(cgroups), linger = cgroups->options.settings->linger;

    for (Cgroup *oldest; (oldest = TAILQ_FIRST(&cgroups->removed)) && oldest->removed_at + linger <= now;) {
        cgroups_drop(cgroups, oldest);
        cgroups->has_new_room = true;
    }
    cgroups_shrink(cgroups);
}

/* No event tells of a change in an effective cpuset, so a few are looked at in each sample. */
static void inspect_some(Cgroups *cgroups)
{
    const Layout *layout = &engine_plan(cgroups->engine)->layout;

    for (size_t i = 0; i < INSPECTED_PER_SAMPLE && !cpu_set_equal(&layout->selected, &layout->online); i++) {
        Cgroup *cgroup = cgroups_next(cgroups, cgroups->next_to_inspect);

        cgroups->next_to_inspect = cgroup ? cgroup->index + 1 : 0;
        if (!cgroup)
            return;
        if (cgroup->node)
            cgroups_inspect(cgroups, cgroup);
    }
}

/* Dormant totals go when their cgroup does. */
static void forget_some(Cgroups *cgroups)
{
    for (size_t i = MIN(cgroups->dormant.n, (size_t)INSPECTED_PER_SAMPLE); i > 0; i--) {
        LedgerRow *row = dormant_next(&cgroups->dormant);

        if (!cgroups_path_exists(cgroups, row->name))
            ledger_remove_row(&cgroups->usages.ledger, dormant_take(&cgroups->dormant, row->name));
    }
}

void cgroups_sample(Cgroups *cgroups)
{
    if (!cgroups->method)
        return;
    collect(cgroups);
    expire(cgroups);
    if (cgroups->tree.is_blind)
        cgroup_tree_rescan(&cgroups->tree);
    if (cgroups->has_new_room) {
        cgroups->has_new_room = false;
        cgroups->refusal = 0;
        cgroup_tree_offer(&cgroups->tree);
    }
    inspect_some(cgroups);
    forget_some(cgroups);
}

size_t cgroups_left_out(const Cgroups *cgroups)
{
    return cgroups->tree.n_matching - (cgroups->n - cgroups->n_removed);
}
