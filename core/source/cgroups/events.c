/* Where BPF is refused, each cgroup gets events of its own on every CPU. The kernel adds in its descendants.
 */
#include <fcntl.h>

#include "core/source/cgroups/cgroups.h"

static size_t count_descriptors(const Plan *plan)
{
    size_t n = 0;

    FOR_EACH(group, plan->groups)
        n += bank_descriptors(&plan->banks.items[group->bank], group->counters.n);
    return n;
}

/* The most hardware events that one CPU has. */
static size_t count_hardware_events(const Plan *plan)
{
    size_t most = 0;

    for (size_t bank = 0; bank < plan->banks.n; bank++) {
        size_t n = 0;

        FOR_EACH(counter, plan->counters)
            if (counter->bank == bank && plan->banks.items[bank].kind == PMU_CORE)
                n += counter->memberships.n;
        most = MAX(most, n);
    }
    return most;
}

/* A task is counted for the host, for its cgroup and for each ancestor, all at once. */
static bool exceeds_counter_budget(const Cgroups *cgroups, const Cgroup *cgroup)
{
    if (cgroups->options.counter_budget == 0)
        return false;

    size_t each = count_hardware_events(cgroups->usages.plan), n = each;
    for (const CgroupNode *node = cgroup->node->parent; node; node = node->parent)
        if (node->claim)
            n += each;
    return n > 0 && n + count_hardware_events(engine_plan(cgroups->engine)) > cgroups->options.counter_budget;
}

static size_t count_cpus(const Cgroups *cgroups)
{
    return cpu_set_count(&cgroups->usages.plan->layout.selected);
}

static void close_sets(Cgroups *cgroups, Cgroup *cgroup)
{
    for (size_t i = 0, n = count_cpus(cgroups); i < n; i++)
        counter_set_close(&cgroup->sets[i], cgroups->kernel);
    free(STEAL(cgroup->sets));
}

static int attach(Cgroups *cgroups, Cgroup *cgroup)
{
    const Plan *plan = cgroups->usages.plan;
    size_t needed = count_descriptors(plan), i = 0;

    if (cgroups->n_descriptors + needed > cgroups->options.descriptor_budget)
        return -EMFILE;
    if (exceeds_counter_budget(cgroups, cgroup))
        return -EBUSY;
    CLEANUP(closep) int directory = open(cgroup->node->directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (directory < 0)
        return negative_errno();
    cgroup->sets = calloc(count_cpus(cgroups), sizeof(*cgroup->sets));
    if (!cgroup->sets)
        return -ENOMEM;

    FOR_EACH_CPU(cpu, &plan->layout.selected) {
        Target target = { .cpu = cpu, .kind = TARGET_CGROUP, .id = directory };

        /* A CPU that has just gone offline runs nothing, and a new plan will follow. */
        int r = counter_set_open(&cgroup->sets[i++], &cgroups->usages, cgroups->kernel, target);
        if (r < 0 && r != -ENODEV) {
            close_sets(cgroups, cgroup);
            return r;
        }
    }
    cgroups->n_descriptors += needed;
    return 0;
}

static void read_sets(Cgroups *cgroups, Cgroup *cgroup, size_t n)
{
    UsageSet *usages = &cgroups->usages;

    for (CounterSet *set = cgroup->sets; set && set < cgroup->sets + n; set++) {
        cgroups->read_errors += counter_set_read(set, usages, cgroups->kernel, usages->spare_delta);
        usage_add(cgroup->usage, usages, set->cpu, usages->spare_delta);
    }
}

/* An open event would keep the removed cgroup alive in the kernel. */
static void detach(Cgroups *cgroups, Cgroup *cgroup)
{
    read_sets(cgroups, cgroup, count_cpus(cgroups));
    close_sets(cgroups, cgroup);
    cgroups->n_descriptors -= count_descriptors(cgroups->usages.plan);
}

static void collect(Cgroups *cgroups)
{
    size_t n = count_cpus(cgroups);

    FOR_EACH_CGROUP(cgroup, cgroups)
        read_sets(cgroups, cgroup, n);
}

static int start(Cgroups *cgroups, Error *error)
{
    if (cgroups->mount.perf_event_is_v1)
        return error_set(
            error, -EOPNOTSUPP,
            "the perf_event controller is mounted as cgroup v1, so the kernel's cgroup events cannot "
            "be used; unmount it, or boot with cgroup_no_v1=perf_event");
    return 0;
}

static void stop(Cgroups *cgroups)
{
}

const CgroupMethod cgroup_events_method = { "events", start, stop, attach, detach, collect };
