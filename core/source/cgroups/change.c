/*
 * Takes up new settings or a new plan without a gap in the counts.
 *
 * As a rule nothing has to be touched. Otherwise the new counters are set up while the old ones still count.
 * Then the new ones are read for their baseline, and the old ones straight after for the last time.
 */
#include "core/source/cgroups/cgroups.h"
#include "core/source/changeover.h"

void cgroups_stop(Cgroups *cgroups)
{
    if (cgroups->method == &cgroup_switches_method)
        cgroup_switches_replace(cgroups, NULL);
    FOR_EACH_CGROUP(cgroup, cgroups)
        cgroup_events_close(cgroups, cgroup);
    sinks_close(&cgroups->sinks);
    if (cgroups->method)
        usage_set_sample(&cgroups->usages, cgroups_now(cgroups));
    cgroups->method = NULL;
}

static bool may_go_on(const Cgroups *cgroups, const Plan *plan)
{
    const CgroupOptions *options = &cgroups->options;

    if (!cgroups->method || engine_is_paused(cgroups->engine) || options->cpus_have_been_away ||
        !plan_counts_alike(cgroups->usages.plan, plan))
        return false;
    if (cgroups->method == &cgroup_switches_method)
        return options->tries_bpf && cgroup_switches_have_right_counters(cgroups);
    return !options->tries_bpf && options->counter_budget == 0 &&
           cgroups->n_descriptors <= options->descriptor_budget;
}

static int go_on(Cgroups *cgroups, const Plan *plan)
{
    if (usage_set_go_on(&cgroups->usages, plan, &cgroups->options.timing))
        return 0;

    if (cgroups->method == &cgroup_switches_method)
        cgroup_switches_settle(cgroups);
    else
        cgroups->method->collect(cgroups);
    usage_set_sample(&cgroups->usages, cgroups_now(cgroups));
    return usage_set_start(&cgroups->usages, plan, &cgroups->options.timing, cgroups_now(cgroups));
}

/* Closing takes long, so here and below it comes after the new baseline. */
static void replace_events_with_bpf(Cgroups *cgroups, struct Switches *next)
{
    Changeover changeover = changeover_begin(cgroups->kernel);
    do {
        cgroup_switches_take_baseline(cgroups, next);
        cgroup_events_method.collect(cgroups);
    } while (changeover_was_slow(&changeover));
    cgroup_switches_install(cgroups, next);
    FOR_EACH_CGROUP(cgroup, cgroups)
        cgroup_events_discard(cgroups, cgroup);
    sinks_close(&cgroups->sinks);
}

static void replace_bpf_with_events(Cgroups *cgroups, const UsageSet *layout)
{
    Changeover changeover = changeover_begin(cgroups->kernel);
    do {
        FOR_EACH_CGROUP(cgroup, cgroups)
            cgroup_events_take_baseline(cgroups, cgroup, layout);
        cgroup_switches_settle(cgroups);
    } while (changeover_was_slow(&changeover));
    cgroup_switches_install(cgroups, NULL);
}

static int change_to_bpf(Cgroups *cgroups, const UsageSet *layout)
{
    struct Switches *next;

    int r = cgroup_switches_prepare(&next, cgroups, layout, &cgroups->why);
    if (r < 0)
        return r;

    if (cgroups->method == &cgroup_events_method)
        replace_events_with_bpf(cgroups, next);
    else
        cgroup_switches_replace(cgroups, next);
    cgroups->method = &cgroup_switches_method;
    return 0;
}

static void change_to_events(Cgroups *cgroups, const UsageSet *layout)
{
    size_t n_descriptors = 0;

    FOR_EACH_CGROUP(cgroup, cgroups) {
        /* One that fails is tried once more at the end of the start, and then given up. */
        if (cgroup->node && cgroup_events_replace(cgroups, cgroup, layout, &n_descriptors) < 0)
            cgroups_set_node(cgroups, cgroup, NULL);
    }
    if (cgroups->method == &cgroup_switches_method)
        replace_bpf_with_events(cgroups, layout);
    cgroups->method = &cgroup_events_method;
}

/* Returns how BPF failed, if it was tried. `layout` has the new plan. */
static int change_method(Cgroups *cgroups, const UsageSet *layout)
{
    int r = 0;

    if (engine_is_paused(cgroups->engine)) {
        cgroups_stop(cgroups);
        return 0;
    }
    if (cgroups->options.tries_bpf) {
        r = change_to_bpf(cgroups, layout);
        if (r == 0)
            return 0;
    }
    if (!registry_mount(cgroups->source.registry)->perf_event_is_v1) {
        change_to_events(cgroups, layout);
        return r;
    }
    error_append(
        &cgroups->why,
        "%sthe perf_event controller is mounted as cgroup v1, so the kernel's cgroup events cannot be used; "
        "unmount it, or boot with cgroup_no_v1=perf_event",
        cgroups->why.message[0] ? ", and " : "");
    cgroups_stop(cgroups);
    return r;
}

static int change_over(Cgroups *cgroups, const Plan *plan, int *bpf_result)
{
    CLEANUP(usage_set_done) UsageSet layout = { 0 };
    bool was_counting = cgroups->method != NULL;

    int r = usage_set_start(&layout, plan, &cgroups->options.timing, cgroups_now(cgroups));
    if (r < 0)
        return r;
    *bpf_result = change_method(cgroups, &layout);
    if (!cgroups->method && !engine_is_paused(cgroups->engine))
        return -EOPNOTSUPP;

    uint64_t now = cgroups_now(cgroups);
    if (was_counting && cgroups->method)
        usage_set_sample(&cgroups->usages, now);
    return usage_set_start(&cgroups->usages, plan, &cgroups->options.timing, now);
}

static int take_plan(Cgroups *cgroups, const Plan *plan, int *bpf_result)
{
    const char *failure = registry_failure(cgroups->source.registry);

    if (!plan)
        return -ENOENT;

    /* Waiting is judged against the time on a CPU, so then that is worth counting even without any event. */
    if (plan->groups.n == 0 && !cgroups->options.measures_waiting)
        return error_set(&cgroups->why, -ENODEV, "none of their metrics and events is available");
    if (failure)
        return error_set(&cgroups->why, -ENOENT, "%s", failure);

    int r = may_go_on(cgroups, plan) ? go_on(cgroups, plan) : change_over(cgroups, plan, bpf_result);
    if (is_shortage(r))
        return error_set(&cgroups->why, r, "%s", strerror(-r));
    return r;
}

int cgroups_start(Cgroups *cgroups, const CgroupOptions *options)
{
    int bpf_result = 0;

    cgroups->options = *options;
    cgroups->why.message[0] = '\0';

    int r = take_plan(cgroups, engine_plan(cgroups->engine)->cgroups, &bpf_result);
    if (r < 0) {
        cgroups_stop(cgroups);
        usage_set_stop(&cgroups->usages);
    }
    cgroups->is_starting = false;
    cgroups_count_the_rest(cgroups);

    if (is_shortage(r))
        return r;
    return is_shortage(bpf_result) ? bpf_result : 0;
}
