#include "core/event/cpu_term.h"

int cpu_term_add(CpuSet *cpus, const Host *host, const char *value, Error *error)
{
    CpuSet listed;
    bool is_pmu = false;

    if (cpu_set_parse(&listed, value) == 0) {
        cpu_set_unite(cpus, &listed);
        return 0;
    }
    FOR_EACH(pmu, host->pmus)
        if (pmu_matches(*pmu, value)) {
            cpu_set_unite(cpus, &(*pmu)->cpus);
            is_pmu = true;
        }
    if (is_pmu)
        return 0;
    return error_set(error, -EOPNOTSUPP, "cpu=%s is no CPU, no range of them and no PMU of this host", value);
}

int cpu_term_narrow(Pmu **out, Arena *arena, Pmus *made, Pmu *pmu, const CpuSet *cpus)
{
    CpuSet kept = pmu->cpus;

    cpu_set_intersect(&kept, cpus);
    *out = cpu_set_count(&kept) > 0 ? pmu : NULL;
    if (!*out || cpu_set_equal(&kept, &pmu->cpus))
        return 0;

    FOR_EACH(earlier, *made)
        if ((*earlier)->type == pmu->type && cpu_set_equal(&(*earlier)->cpus, &kept)) {
            *out = *earlier;
            return 0;
        }
    *out = arena_copy(arena, pmu, 1, sizeof(*pmu));
    if (!*out)
        return -ENOMEM;
    (*out)->cpus = kept;
    (*out)->is_narrowed = true;
    return array_push(arena, made, *out);
}
