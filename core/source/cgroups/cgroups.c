#include "core/source/cgroups/cgroups.h"

#include <sys/epoll.h>

#include "core/base/file.h"

enum { MOUNTINFO_LIMIT = 64 << 20, INSPECTED_PER_SAMPLE = 16 };

/* Without a cpuset of its own or of an ancestor, it may run anywhere. */
static void inspect(const Cgroups *cgroups, Cgroup *cgroup)
{
    CpuSet left_out = engine_plan(cgroups->engine)->layout.left_out, allowed;

    for (const CgroupNode *node = cgroup->node; node && cpu_set_next(&left_out, 0) >= 0; node = node->parent)
        if (sysfs_read_cpus(&(Sysfs){ .root = "" }, &allowed, "%s/cpuset.cpus.effective", node->directory) == 0) {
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

static void on_found(void *context, CgroupNode *node)
{
    Cgroups *cgroups = context;
    Cgroup *known = cgroups_find(cgroups, node->path);

    if (!known && cgroups->n >= cgroups->options.settings->limit)
        return;
    Cgroup *cgroup = known ?: cgroups_add(cgroups, node->path);
    cgroups->has_new_room |= !cgroup;
    if (!cgroup)
        return;

    cgroup->node = node;
    if (attach(cgroups, cgroup)) {
        node->claim = cgroup;
        cgroups->n_removed--;
        inspect(cgroups, cgroup);
        return;
    }
    cgroup->node = NULL;
    if (!known)
        cgroups_drop(cgroups, cgroup);
}

static void on_gone(void *context, CgroupNode *node)
{
    Cgroups *cgroups = context;

    if (cgroups->method)
        cgroups->method->detach(cgroups, node->claim);
    cgroups_mark_removed(cgroups, node->claim);
    cgroups->has_new_room |= cgroups->refusal < 0;
}

int cgroups_new(Cgroups **out, Kernel *kernel, const Engine *engine)
{
    CLEANUP(freep) Cgroups *cgroups = calloc(1, sizeof(*cgroups));
    if (!cgroups)
        return -ENOMEM;

    cgroups->source.kind = &cgroups_kind;
    cgroups->kernel = kernel;
    cgroups->engine = engine;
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
    cgroup_switches_unload(cgroups);
    cgroup_tree_done(&cgroups->tree);
    FOR_EACH_CGROUP(cgroup, cgroups)
        cgroups_drop(cgroups, cgroup);
    usage_set_done(&cgroups->usages);
    close(cgroups->changes);
    free(cgroups->by_index);
    free(cgroups);
}

/* Keeps those that new settings still select, in the lowest indices. */
static void apply_settings(Cgroups *cgroups, const CgroupSettings *settings)
{
    size_t kept = 0;

    FOR_EACH_CGROUP(cgroup, cgroups) {
        if (kept == settings->limit || !cgroup_is_selected(settings, cgroup->path)) {
            cgroups_drop(cgroups, cgroup);
            continue;
        }
        cgroups->by_index[cgroup->index] = NULL;
        cgroup->index = FIRST_CGROUP_INDEX + kept++;
        cgroups->by_index[cgroup->index] = cgroup;
    }
    cgroups->end_index = cgroups->first_gap = kept > 0 ? FIRST_CGROUP_INDEX + kept : 0;
    cgroups->next_expiry = 0;
}

static int find_cgroups(Cgroups *cgroups, Error *error)
{
    CLEANUP(buffer_done) Buffer mounts = { 0 };

    int r = file_read(cgroups->options.mountinfo, MOUNTINFO_LIMIT, &mounts);
    if (r >= 0 && !buffer_text(&mounts))
        r = -ENOMEM;
    if (r < 0)
        return error_set(error, r, "cannot read %s: %s", cgroups->options.mountinfo, strerror(-r));
    r = cgroup_mount_parse(&cgroups->mount, mounts.data, error);
    if (r < 0)
        return r;
    r = cgroup_tree_fill(&cgroups->tree, cgroups->mount.directory, cgroups->options.settings);
    if (r < 0)
        return error_set(error, r, "cannot look into %s: %s", cgroups->mount.directory, strerror(-r));

    /* If this fails, or there is no inotify to be had, changes are still found at each sample. */
    epoll_ctl(cgroups->changes, EPOLL_CTL_ADD, cgroups->tree.inotify,
              &(struct epoll_event){ .events = EPOLLIN });
    return 0;
}

/* One that is only short of memory keeps its totals, and is offered again at the next sample. */
static void leave_out(Cgroups *cgroups, Cgroup *cgroup)
{
    if (cgroups->refusal == -EMFILE || cgroups->refusal == -EBUSY) {
        cgroups_drop(cgroups, cgroup);
        return;
    }
    cgroup->node->claim = NULL;
    cgroups_mark_removed(cgroups, cgroup);
}

/* Returns how BPF failed, if it was tried. */
static int choose_method(Cgroups *cgroups)
{
    Error second = { "" };
    int r = 0;

    if (cgroups->options.tries_bpf) {
        r = cgroup_switches_method.start(cgroups, &cgroups->why);
        if (r == 0) {
            cgroups->method = &cgroup_switches_method;
            return 0;
        }
    }
    if (cgroup_events_method.start(cgroups, &second) == 0)
        cgroups->method = &cgroup_events_method;
    else
        error_append(&cgroups->why, "%s%s", cgroups->why.message[0] ? ", and " : "", second.message);
    return r;
}

static void attach_all(Cgroups *cgroups)
{
    FOR_EACH_CGROUP(cgroup, cgroups) {
        cgroup->usage->since = cgroups_now(cgroups);
        if (cgroups->method && cgroup->node && !attach(cgroups, cgroup))
            leave_out(cgroups, cgroup);
    }
    if (!cgroups->method)
        cgroup_tree_clear(&cgroups->tree);
}

static int take_plan(Cgroups *cgroups, const Plan *plan)
{
    if (!plan)
        return -ENOENT;
    if (plan->groups.n == 0)
        return error_set(&cgroups->why, -ENODEV, "none of their metrics and events is available");

    int r = usage_set_start(&cgroups->usages, plan, &cgroups->options.timing, cgroups_now(cgroups));
    if (r < 0)
        return error_set(&cgroups->why, r, "%s", strerror(-r));
    return find_cgroups(cgroups, &cgroups->why);
}

int cgroups_start(Cgroups *cgroups, const CgroupOptions *options)
{
    assert(!cgroups->method);
    cgroups->options = *options;
    cgroups->why.message[0] = '\0';
    cgroups->refusal = 0;
    apply_settings(cgroups, options->settings);

    int r = take_plan(cgroups, engine_plan(cgroups->engine)->cgroups);
    if (r < 0) {
        usage_set_stop(&cgroups->usages);
    } else if (!engine_is_paused(cgroups->engine)) {
        r = choose_method(cgroups);
        attach_all(cgroups);
    }
    if (cgroups->method != &cgroup_switches_method)
        cgroup_switches_unload(cgroups);
    return is_shortage(r) ? r : 0;
}

static void collect(Cgroups *cgroups)
{
    cgroups_link(cgroups);
    cgroups->method->collect(cgroups);
    usage_set_sample(&cgroups->usages, cgroups_now(cgroups));
}

void cgroups_stop(Cgroups *cgroups)
{
    if (cgroups->method)
        collect(cgroups);
    cgroup_tree_clear(&cgroups->tree);
    if (cgroups->method)
        STEAL(cgroups->method)->stop(cgroups);
}

void cgroups_update(Cgroups *cgroups)
{
    if (cgroups->method == &cgroup_switches_method)
        cgroup_switches_follow_moves(cgroups);
    cgroup_tree_update(&cgroups->tree);
}

static void expire(Cgroups *cgroups)
{
    uint64_t time = cgroups_now(cgroups), linger = cgroups->options.settings->linger;

    if (cgroups->n_removed == 0 || time < cgroups->next_expiry)
        return;
    cgroups->next_expiry = time + linger;
    FOR_EACH_CGROUP(cgroup, cgroups) {
        if (cgroup->node)
            continue;
        if (cgroup->removed_at + linger > time) {
            cgroups->next_expiry = MIN(cgroups->next_expiry, cgroup->removed_at + linger);
            continue;
        }
        cgroups_drop(cgroups, cgroup);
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
            inspect(cgroups, cgroup);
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
}

size_t cgroups_left_out(const Cgroups *cgroups)
{
    return cgroups->tree.n_matching - (cgroups->n - cgroups->n_removed);
}
