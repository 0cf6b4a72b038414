#pragma once

#include "core/host/host.h"
#include "core/host/layout.h"

/* Whether the literal describes the place being evaluated rather than the host. */
static inline bool literal_is_census(Literal literal)
{
    return literal >= LITERAL_NUM_CPUS;
}

/* The literal's value for all the measured CPUs together; NaN if the host does not have one. */
double literal_value(Literal literal, const Host *host, const Layout *layout, const Census *system);
