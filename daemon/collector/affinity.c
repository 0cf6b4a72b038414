#include "daemon/collector/affinity.h"

void affinity_follow(Affinity *affinity, const Layout *layout)
{
    if (!affinity->narrowed &&
        (cpu_set_count(&layout->left_out) == 0 || cpu_set_get_affinity(&affinity->given, 0) < 0))
        return;

    CpuSet wanted = affinity->given;
    cpu_set_subtract(&wanted, &layout->left_out);
    CpuSet usable = wanted;
    cpu_set_intersect(&usable, &layout->online);
    bool narrows = cpu_set_count(&usable) > 0 && !cpu_set_equal(&wanted, &affinity->given);
    if (narrows || affinity->narrowed)
        cpu_set_confine_caller(narrows ? &wanted : &affinity->given);
    affinity->narrowed = narrows;
}
