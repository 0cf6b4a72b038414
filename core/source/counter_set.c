#include "core/source/counter_set.h"

static const Site *find_site(const Plan *plan, const Group *group, int cpu)
{
    FOR_EACH(site, plan->banks.items[group->bank].sites)
        if (cpu < 0 || site->cpu == cpu)
            return site;
    return NULL;
}

size_t counter_set_descriptors(const Plan *plan, int cpu)
{
    size_t n = 0;

    FOR_EACH(group, plan->groups)
        n += cpu < 0 || cpu_set_has(&plan->banks.items[group->bank].cpus, cpu) ? group->counters.n : 0;
    return n;
}

static int open_group(const Plan *plan, const Group *group, Kernel *kernel, Target target, int *fds)
{
    const Site *site = find_site(plan, group, target.cpu);
    EventCode codes[GROUP_LIMIT];

    if (!site)
        return 0;
    plan_group_codes(plan, group, site, codes);
    int r = kernel_open_group(kernel, codes, group->counters.n, target, false, fds);
    return r < 0 || target.starts_at_exec ? r : kernel->set_enabled(kernel, fds[0], true);
}

int counter_set_open(CounterSet *set, const UsageSet *usages, Kernel *kernel, Target target)
{
    const Plan *plan = usages->plan;
    int r = 0;

    uint64_t *words = calloc(usages->width, sizeof(uint64_t) + sizeof(int));
    if (!words)
        return -ENOMEM;
    *set = (CounterSet){ target.cpu, usages->width, words, (int *)(words + usages->width) };
    for (size_t i = 0; i < set->width; i++)
        set->fds[i] = -1;

    for (size_t i = 0; r == 0 && i < plan->groups.n; i++)
        r = open_group(plan, &plan->groups.items[i], kernel, target,
                       set->fds + usages->offsets[i] + DELTA_VALUES);
    if (r < 0)
        counter_set_close(set, kernel);
    return r;
}

void counter_set_close(CounterSet *set, Kernel *kernel)
{
    kernel_close_group(kernel, set->fds, set->width);
    free(set->last);
    *set = (CounterSet){ 0 };
}

static void advance(uint64_t *last, uint64_t *delta, size_t word, uint64_t value)
{
    delta[word] = value - last[word];
    last[word] = value;
}

unsigned counter_set_read(CounterSet *set, const UsageSet *usages, Kernel *kernel, uint64_t *delta)
{
    unsigned failures = 0;

    memset(delta, 0, usages->width * sizeof(*delta));
    for (size_t i = 0; set->fds && i < usages->plan->groups.n; i++) {
        size_t at = usages->offsets[i], n = usages->plan->groups.items[i].counters.n;
        int leader = set->fds[at + DELTA_VALUES];
        GroupReading reading;

        if (leader < 0)
            continue;
        /* What a failed read misses comes with the next one, times and all. */
        if (kernel->read(kernel, leader, &reading, group_reading_size(n)) != (ssize_t)group_reading_size(n)) {
            failures++;
            continue;
        }
        if (reading.enabled <= set->last[at + DELTA_ENABLED] ||
            reading.running < set->last[at + DELTA_RUNNING])
            continue;
        advance(set->last, delta, at + DELTA_ENABLED, reading.enabled);
        advance(set->last, delta, at + DELTA_RUNNING, reading.running);
        for (size_t member = 0; member < n; member++)
            advance(set->last, delta, at + DELTA_VALUES + member, reading.values[member]);
        delta[at + DELTA_ENABLED] = MAX(delta[at + DELTA_ENABLED], delta[at + DELTA_RUNNING]);
        delta[DELTA_TIME] = MAX(delta[DELTA_TIME], delta[at + DELTA_ENABLED]);
    }
    return failures;
}

void counter_set_enable(const CounterSet *set, const UsageSet *usages, Kernel *kernel, bool enabled)
{
    for (size_t i = 0; set->fds && i < usages->plan->groups.n; i++) {
        int leader = set->fds[usages->offsets[i] + DELTA_VALUES];

        if (leader >= 0)
            kernel->set_enabled(kernel, leader, enabled);
    }
}
