#include "core/plan/literal.h"

#include <math.h>

double literal_value(Literal literal, const Host *host, const Layout *layout, const Census *system)
{
    switch (literal) {
    case LITERAL_SMT_ON:
        return host->topology.smt_on;
    case LITERAL_CORE_WIDE: {
        CpuSet whole_cores = layout_widen(layout, &layout->selected, SCOPE_CORE);
        return cpu_set_equal(&whole_cores, &layout->selected);
    }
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
