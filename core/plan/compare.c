/*
 * Whether two plans for tasks or cgroups count the same, so that counters and windows can go on as they are.
 */
#include "core/base/text.h"
#include "core/plan/plan.h"

static bool have_same_cpus(const Plan *a, const Plan *b)
{
    if (!cpu_set_equal(&a->layout.selected, &b->layout.selected) ||
        !cpu_set_equal(&a->layout.online, &b->layout.online) || a->banks.n != b->banks.n ||
        a->views.n != b->views.n)
        return false;
    for (size_t i = 0; i < a->banks.n; i++)
        if (!cpu_set_equal(&a->banks.items[i].cpus, &b->banks.items[i].cpus))
            return false;
    for (size_t i = 0; i < a->views.n; i++)
        if (!cpu_set_equal(&a->views.items[i].cpus, &b->views.items[i].cpus))
            return false;
    return true;
}

static bool have_same_group(const Plan *a, const Plan *b, size_t index)
{
    const Group *first = &a->groups.items[index], *second = &b->groups.items[index];

    if (first->bank != second->bank || first->counters.n != second->counters.n)
        return false;
    for (size_t i = 0; i < first->counters.n; i++) {
        size_t counter = first->counters.items[i];

        if (counter != second->counters.items[i] ||
            memcmp(a->counters.items[counter].codes, b->counters.items[counter].codes, sizeof(EventCode)) !=
                0)
            return false;
    }
    return true;
}

static bool are_same_event(const PlannedEvent *a, const PlannedEvent *b)
{
    return text_equal(a->name, b->name) && text_equal(a->pmu, b->pmu) &&
           a->availability.reason == b->availability.reason &&
           (a->availability.reason != REASON_OK || a->counter == b->counter);
}

bool plan_counts_alike(const Plan *a, const Plan *b)
{
    assert(a->for_tasks && b->for_tasks);
    if (a->groups.n != b->groups.n || a->events.n != b->events.n || !have_same_cpus(a, b))
        return false;
    for (size_t i = 0; i < a->groups.n; i++)
        if (!have_same_group(a, b, i))
            return false;
    for (size_t i = 0; i < a->events.n; i++)
        if (!are_same_event(&a->events.items[i], &b->events.items[i]))
            return false;
    return true;
}
