/*
 * A task's event that is bound to a CPU is "enabled" wherever the task runs, and "running" only there. Scaled
 * by those times, it would claim the work of all other CPUs too. So each such site has a clock: a software
 * event, which never waits for a counter, and whose running time stands in for the groups' enabled time.
 *
 * The clock is opened after the groups and read before them. A group that always had its counters is thus
 * never behind it, and its counts stay exact.
 */
#include "core/source/tasks/task_counters.h"

#include <linux/perf_event.h>

static const EventCode clock_code = {
    .type = PERF_TYPE_SOFTWARE,
    .flags = EVENT_EXCLUDE_KERNEL | EVENT_EXCLUDE_HYPERVISOR,
    .config = { PERF_COUNT_SW_DUMMY },
};

bool task_counters_may_roam(const Plan *plan)
{
    bool may = cpu_set_equal(&plan->layout.selected, &plan->layout.online) && plan->groups.n > 0;

    FOR_EACH(group, plan->groups)
        may &= cpu_set_equal(&plan->banks.items[group->bank].cpus, &plan->layout.online);
    FOR_EACH(input, plan->inputs)
        may &= cpu_set_equal(&plan->views.items[input->view].cpus, &plan->layout.online);
    return may;
}

size_t task_counters_descriptors(const Plan *plan, bool by_cpu)
{
    size_t n = 0;

    if (!by_cpu)
        return counter_set_descriptors(plan, -1);
    FOR_EACH_CPU(cpu, &plan->layout.selected)
        n += counter_set_descriptors(plan, cpu) + 1;
    return n;
}

bool task_counters_tell_threads_from_children(Kernel *kernel)
{
    Target self = { .cpu = -1, .kind = TARGET_TASK, .inherits = true, .threads_only = true };

    int fd = kernel->open(kernel, &clock_code, self, -1, false);
    if (fd >= 0)
        kernel->close(kernel, fd);
    return fd != -EINVAL;
}

static int open_site(TaskCounters *counters, const UsageSet *usages, Kernel *kernel, Target target, int cpu)
{
    TaskSite *site = &counters->sites[counters->n_sites++];

    target.cpu = cpu;
    site->clock = -1;
    site->credited = arena_new(&counters->arena, uint64_t, usages->plan->groups.n);
    int r = site->credited ? counter_set_open(&site->set, usages, kernel, target) : -ENOMEM;
    if (r < 0 || cpu < 0)
        return r;
    site->clock = kernel->open(kernel, &clock_code, target, -1, !target.starts_at_exec);
    return MIN(site->clock, 0);
}

int task_counters_open(TaskCounters *counters, const UsageSet *usages, Kernel *kernel, Target target,
                       bool by_cpu)
{
    const CpuSet *cpus = &usages->plan->layout.selected;

    *counters = (TaskCounters){ .n_descriptors = task_counters_descriptors(usages->plan, by_cpu) };
    counters->sites = arena_new(&counters->arena, TaskSite, by_cpu ? cpu_set_count(cpus) : 1);
    counters->delta = arena_new(&counters->arena, uint64_t, usages->width);

    int r = counters->sites && counters->delta ? 0 : -ENOMEM;
    if (r == 0 && !by_cpu)
        r = open_site(counters, usages, kernel, target, -1);
    FOR_EACH_CPU(cpu, cpus)
        if (r == 0 && by_cpu)
            r = open_site(counters, usages, kernel, target, cpu);
    if (r < 0)
        task_counters_close(counters, kernel);
    return r;
}

void task_counters_close(TaskCounters *counters, Kernel *kernel)
{
    for (size_t i = 0; i < counters->n_sites; i++) {
        kernel_close_group(kernel, &counters->sites[i].clock, 1);
        counter_set_close(&counters->sites[i].set, kernel);
    }
    arena_done(&counters->arena);
    *counters = (TaskCounters){ 0 };
}

/* How far the clock has moved. */
static uint64_t read_clock(TaskSite *site, Kernel *kernel)
{
    uint64_t before = site->clocked;
    GroupReading reading;

    if (kernel->read(kernel, site->clock, &reading, group_reading_size(1)) > 0)
        site->clocked = MAX(before, reading.running);
    return site->clocked - before;
}

static void go_by_clock(TaskSite *site, const UsageSet *usages, uint64_t *delta)
{
    for (size_t i = 0; i < usages->plan->groups.n; i++) {
        uint64_t *words = delta + usages->offsets[i];

        if (words[DELTA_ENABLED] == 0)
            continue;
        words[DELTA_ENABLED] =
            MAX(words[DELTA_RUNNING], site->clocked - MIN(site->credited[i], site->clocked));
        site->credited[i] += words[DELTA_ENABLED];
        delta[DELTA_TIME] = MAX(delta[DELTA_TIME], (uint64_t)(words[DELTA_ENABLED] > 0));
    }
}

const uint64_t *task_counters_read(TaskCounters *counters, size_t index, const UsageSet *usages,
                                   Kernel *kernel)
{
    TaskSite *site = &counters->sites[index];
    uint64_t *delta = counters->delta, time = site->clock >= 0 ? read_clock(site, kernel) : 0;

    /* Most threads have not been on most CPUs. */
    if (site->clock >= 0 && time == 0 && !site->is_behind)
        return memset(delta, 0, usages->width * sizeof(*delta));

    site->is_behind = counter_set_read(&site->set, usages, kernel, delta) > 0;
    if (site->clock >= 0) {
        delta[DELTA_TIME] = time;
        go_by_clock(site, usages, delta);
    }
    return delta;
}

/* The clock never runs without the groups. */
void task_counters_enable(const TaskCounters *counters, const UsageSet *usages, Kernel *kernel, bool enabled)
{
    for (const TaskSite *site = counters->sites; site && site < counters->sites + counters->n_sites; site++) {
        if (!enabled && site->clock >= 0)
            kernel->set_enabled(kernel, site->clock, false);
        counter_set_enable(&site->set, usages, kernel, enabled);
        if (enabled && site->clock >= 0)
            kernel->set_enabled(kernel, site->clock, true);
    }
}
