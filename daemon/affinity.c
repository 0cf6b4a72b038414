#include "daemon/affinity.h"

#include <sched.h>

typedef struct Mask {
    cpu_set_t sets[CPU_LIMIT / CPU_SETSIZE];
} Mask;

static bool get_affinity(CpuSet *cpus)
{
    Mask mask = { 0 };

    *cpus = (CpuSet){ 0 };
    if (sched_getaffinity(0, sizeof(mask), mask.sets) < 0)
        return false;
    for (int cpu = 0; cpu < CPU_LIMIT; cpu++)
        if (CPU_ISSET_S(cpu, sizeof(mask), mask.sets))
            cpu_set_add(cpus, cpu);
    return true;
}

static void set_affinity(const CpuSet *cpus)
{
    Mask mask = { 0 };

    FOR_EACH_CPU(cpu, cpus)
        CPU_SET_S(cpu, sizeof(mask), mask.sets);
    sched_setaffinity(0, sizeof(mask), mask.sets);
}

void affinity_follow(Affinity *affinity, const Layout *layout)
{
    CpuSet left_out = layout->online;

    cpu_set_subtract(&left_out, &layout->selected);
    if (!affinity->narrowed && (cpu_set_count(&left_out) == 0 || !get_affinity(&affinity->given)))
        return;

    CpuSet wanted = affinity->given;
    cpu_set_subtract(&wanted, &left_out);
    CpuSet usable = wanted;
    cpu_set_intersect(&usable, &layout->online);
    bool narrows = cpu_set_count(&usable) > 0 && !cpu_set_equal(&wanted, &affinity->given);
    if (narrows || affinity->narrowed)
        set_affinity(narrows ? &wanted : &affinity->given);
    affinity->narrowed = narrows;
}
