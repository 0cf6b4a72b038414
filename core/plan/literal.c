#include "core/plan/literal.h"

#include <math.h>

/*
 * The formulas that ask for this give each thread half of its core's count. That adds up only if both threads
 * are measured, so a core whose second thread is offline does not do either.
 */
static bool is_core_wide(const Host *host, const Layout *layout, const Census *system)
{
    CpuSet whole_cores = layout_widen(layout, &layout->selected, SCOPE_CORE);
    bool has_lone_thread =
        host->topology.smt_on && host->core_pmus.n == 1 && system->online < 2 * system->cores;

    return cpu_set_equal(&whole_cores, &layout->selected) && !has_lone_thread;
}

double literal_value(Literal literal, const Host *host, const Layout *layout, const Census *system)
{
    switch (literal) {
    case LITERAL_SMT_ON:
        return host->topology.smt_on;
    case LITERAL_CORE_WIDE:
        return is_core_wide(host, layout, system);
    case LITERAL_TARGET_CPU:
        return true;
    case LITERAL_HAS_PMEM:
        return host->has_pmem;
    case LITERAL_SYSTEM_TSC_FREQ:
        return host->identity.tsc_hertz;
    case LITERAL_SLOTS:
        return host->slots > 0 ? (double)host->slots : NAN;
    default:
        return census_value(system, literal);
    }
}
