/*
 * Where BPF is refused, each cgroup gets events of its own on every CPU. The kernel adds in its descendants.
 */
#include <fcntl.h>
#include <linux/perf_event.h>

#include "core/base/log.h"
#include "core/source/cgroups/cgroups.h"
#include "core/source/changeover.h"

/* A group's enabled time is the cgroup's time on that CPU. Without any group, a clock is opened for that. */
static bool needs_clock(const Plan *plan)
{
    return plan->groups.n == 0;
}

static int open_set(CounterSet *set, const UsageSet *layout, Kernel *kernel, Target target)
{
    static const EventCode clock = { .type = PERF_TYPE_SOFTWARE, .config = { PERF_COUNT_SW_CPU_CLOCK } };

    int r = counter_set_open(set, layout, kernel, target);
    if (r < 0 || !needs_clock(layout->plan))
        return r;
    return kernel_open_group(kernel, &clock, 1, target, true, &set->fds[DELTA_TIME]);
}

/*
 * If a CPU's first cgroup event is opened disabled, newer kernels do not start the clock of the cgroup that
 * is running there, and later add the host's uptime to it. So one that is enabled goes first, for a moment.
 */
static int open_first_set(CounterSet *set, const UsageSet *layout, Kernel *kernel, Target target)
{
    static const EventCode nothing = { .type = PERF_TYPE_SOFTWARE, .config = { PERF_COUNT_SW_DUMMY } };
    int starter;

    int r = kernel_open_group(kernel, &nothing, 1, target, true, &starter);
    if (r < 0)
        return r;
    r = open_set(set, layout, kernel, target);
    kernel_close_group(kernel, &starter, 1);
    return r;
}

/*
 * After events are opened anew, their enabled time can advance while the cgroup is not on the CPU. A group
 * that never waits for counters has missed nothing then, and must not be scaled.
 */
static void trust_running_times(const UsageSet *layout, uint64_t *delta)
{
    const Plan *plan = layout->plan;

    for (size_t i = 0; i < plan->groups.n; i++) {
        uint64_t *words = delta + layout->offsets[i];

        if (plan->banks.items[plan->groups.items[i].bank].kind == PMU_FREE)
            words[DELTA_ENABLED] = words[DELTA_RUNNING];
    }
}

/* Fills the layout's spare delta, and returns the number of reads that failed. */
static unsigned read_set(CounterSet *set, const UsageSet *layout, Kernel *kernel)
{
    uint64_t *delta = layout->spare_delta;
    GroupReading reading;

    unsigned failures = counter_set_read(set, layout, kernel, delta);
    trust_running_times(layout, delta);
    if (!needs_clock(layout->plan) || !set->fds || set->fds[DELTA_TIME] < 0)
        return failures;

    if (kernel->read(kernel, set->fds[DELTA_TIME], &reading, group_reading_size(1)) !=
        (ssize_t)group_reading_size(1))
        return 1;
    if (reading.enabled > set->last[DELTA_TIME]) {
        delta[DELTA_TIME] = reading.enabled - set->last[DELTA_TIME];
        set->last[DELTA_TIME] = reading.enabled;
    }
    return 0;
}

static size_t count_descriptors(const Plan *plan)
{
    size_t n = 0;

    if (needs_clock(plan))
        return cpu_set_count(&plan->layout.selected);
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
static bool exceeds_counter_budget(const Cgroups *cgroups, const Cgroup *cgroup, const Plan *plan)
{
    if (cgroups->options.counter_budget == 0)
        return false;

    size_t each = count_hardware_events(plan), n = each;
    for (const RegistryEntry *above = cgroup->entry->parent; above; above = above->parent)
        if (above->presence == PRESENCE_LIVE)
            n += each;
    return n > 0 && n + count_hardware_events(engine_plan(cgroups->engine)) > cgroups->options.counter_budget;
}

static void close_sets(CounterSet *sets, size_t n, Kernel *kernel)
{
    for (size_t i = 0; sets && i < n; i++)
        counter_set_close(&sets[i], kernel);
    free(sets);
}

/* One for each of the plan's CPUs. `in_use` is how much of the budget others have. */
static int open_sets(CounterSet **out, Cgroups *cgroups, const Cgroup *cgroup, const UsageSet *layout,
                     size_t in_use)
{
    const CpuSet *cpus = &layout->plan->layout.selected;
    size_t n = 0;

    if (in_use + count_descriptors(layout->plan) > cgroups->options.descriptor_budget)
        return -EMFILE;
    if (exceeds_counter_budget(cgroups, cgroup, layout->plan))
        return -EBUSY;
    CLEANUP(closep) int directory = open(cgroup->node->directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (directory < 0)
        return negative_errno();
    CounterSet *sets = calloc(cpu_set_count(cpus) + 1, sizeof(*sets));
    if (!sets)
        return -ENOMEM;

    FOR_EACH_CPU(cpu, cpus) {
        Target target = { .cpu = cpu, .kind = TARGET_CGROUP, .id = directory };

        /* A CPU that has just gone offline runs nothing, and a new plan will follow. */
        int r = (in_use == 0 ? open_first_set : open_set)(&sets[n++], layout, cgroups->kernel, target);
        if (r < 0 && r != -ENODEV) {
            close_sets(sets, n, cgroups->kernel);
            return r;
        }

        /* Only the top-down shares suffer from a failure, so the cgroup is counted all the same. */
        if (r < 0 || !cgroups->kernel->is_linux)
            continue;
        r = sinks_connect(&cgroups->sinks, &sets[n - 1], layout);
        if (r < 0)
            log_debug("CPU %d cannot sample the top-down register for a cgroup: %s", cpu, strerror(-r));
    }
    *out = sets;
    return 0;
}

static void give_sets(Cgroups *cgroups, Cgroup *cgroup, CounterSet *sets, const Plan *plan)
{
    assert(!cgroup->sets);
    cgroup->sets = sets;
    cgroup->n_sets = cpu_set_count(&plan->layout.selected);
    cgroup->n_descriptors = count_descriptors(plan);
    cgroups->n_descriptors += cgroup->n_descriptors;
}

static void read_sets(Cgroups *cgroups, Cgroup *cgroup)
{
    UsageSet *usages = &cgroups->usages;

    for (size_t i = 0; usages->plan && i < cgroup->n_sets; i++) {
        cgroups->read_errors += read_set(&cgroup->sets[i], usages, cgroups->kernel);
        usage_add(cgroup->usage, usages, cgroup->sets[i].cpu, usages->spare_delta);
    }
}

void cgroup_events_discard(Cgroups *cgroups, Cgroup *cgroup)
{
    close_sets(STEAL(cgroup->sets), cgroup->n_sets, cgroups->kernel);
    cgroups->n_descriptors -= cgroup->n_descriptors;
    cgroup->n_sets = cgroup->n_descriptors = 0;
}

/* An open event would keep a removed cgroup alive in the kernel. */
void cgroup_events_close(Cgroups *cgroups, Cgroup *cgroup)
{
    read_sets(cgroups, cgroup);
    cgroup_events_discard(cgroups, cgroup);
}

static void take_baseline(CounterSet *sets, const UsageSet *layout, Kernel *kernel)
{
    for (size_t i = 0, n = cpu_set_count(&layout->plan->layout.selected); sets && i < n; i++)
        read_set(&sets[i], layout, kernel);
}

void cgroup_events_take_baseline(Cgroups *cgroups, Cgroup *cgroup, const UsageSet *layout)
{
    take_baseline(cgroup->sets, layout, cgroups->kernel);
}

int cgroup_events_replace(Cgroups *cgroups, Cgroup *cgroup, const UsageSet *layout, size_t *n_descriptors)
{
    CounterSet *sets = NULL;

    int r = open_sets(&sets, cgroups, cgroup, layout, *n_descriptors);
    if (cgroup->sets) {
        Changeover changeover = changeover_begin(cgroups->kernel);
        do {
            take_baseline(sets, layout, cgroups->kernel);
            read_sets(cgroups, cgroup);
        } while (changeover_was_slow(&changeover));
        cgroup_events_discard(cgroups, cgroup);
    }
    if (r < 0)
        return r;
    give_sets(cgroups, cgroup, sets, layout->plan);
    *n_descriptors += cgroup->n_descriptors;
    return 0;
}

static int attach(Cgroups *cgroups, Cgroup *cgroup)
{
    CounterSet *sets = NULL;

    int r = open_sets(&sets, cgroups, cgroup, &cgroups->usages, cgroups->n_descriptors);
    if (r >= 0)
        give_sets(cgroups, cgroup, sets, cgroups->usages.plan);
    return r;
}

static void collect(Cgroups *cgroups)
{
    FOR_EACH_CGROUP(cgroup, cgroups)
        read_sets(cgroups, cgroup);
}

const CgroupMethod cgroup_events_method = { "events", attach, cgroup_events_close, collect };
