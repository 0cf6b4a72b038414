#pragma once

#include "core/expr/expr.h"
#include "core/host/topology.h"

/* From the widest to the narrowest. */
typedef enum Scope {
    SCOPE_SYSTEM,
    SCOPE_SOCKET,
    SCOPE_NODE,
    SCOPE_DIE,
    SCOPE_CORE,
    SCOPE_CPU,
    N_SCOPES
} Scope;

typedef unsigned ScopeMask;

#define SCOPE_BIT(scope) (1U << (scope))
#define ALL_SCOPES (SCOPE_BIT(N_SCOPES) - 1)
#define FOR_EACH_SCOPE(scope, mask) \
    for (Scope scope = scope_next(mask, 0); (scope) < N_SCOPES; (scope) = scope_next(mask, (scope) + 1))

static inline Scope scope_next(ScopeMask mask, unsigned from)
{
    return (Scope)__builtin_ctz((mask | SCOPE_BIT(N_SCOPES)) >> from << from);
}

const char *scope_name(Scope scope);

/* N_SCOPES if no scope has that name. */
Scope scope_find(const char *name);

/* One member of a scope: the system, or some socket, node, die, core or CPU. */
typedef struct Place {
    Scope scope;
    int id;
    int socket, die; /* what it lies in, where its id alone is not unique; otherwise 0 */
    int first_cpu;
} Place;

bool place_equal(const Place *a, const Place *b);

/* The places of a host's online CPUs. */
typedef struct Layout {
    CpuSet online;
    CpuSet selected;                /* the online CPUs that are measured */
    CpuSet left_out;                /* and those that are not */
    CpuSet awaited;                 /* offline ones that would be measured */
    ARRAY(Place) places;            /* by scope; the system is first */
    size_t first[N_SCOPES + 1];     /* where each scope's places begin */
    uint32_t (*place_of)[N_SCOPES]; /* by CPU number */
} Layout;

enum { SYSTEM_PLACE = 0 };

/* `wanted` is NULL for all CPUs that are not isolated. */
int layout_build(Layout *layout, Arena *arena, const Topology *topology, const CpuSet *wanted);

static inline size_t layout_count_places(const Layout *layout, Scope scope)
{
    return layout->first[scope + 1] - layout->first[scope];
}

/* NULL if the CPU is measured. */
const char *layout_why_unmeasured(const Layout *layout, int cpu);

/* The online CPUs that share a place of that scope with one of these. */
CpuSet layout_widen(const Layout *layout, const CpuSet *cpus, Scope scope);

/* What the #num_* literals say at one place, about some set of CPUs. */
typedef struct Census {
    uint16_t present, online, cores, dies, packages;
} Census;

/* One Census for each place. */
Census *layout_take_census(const Layout *layout, Arena *arena, const CpuSet *cpus);
unsigned census_value(const Census *census, Literal literal);
