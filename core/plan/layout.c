#include "core/plan/layout.h"

const char *scope_name(Scope scope)
{
    static const char *const names[N_SCOPES] = { "system", "socket", "node", "die", "core", "cpu" };
    return names[scope];
}

Scope scope_find(const char *name)
{
    Scope scope = 0;

    while (scope < N_SCOPES && strcasecmp(name, scope_name(scope)) != 0)
        scope++;
    return scope;
}

bool place_equal(const Place *a, const Place *b)
{
    return a->scope == b->scope && a->id == b->id && a->socket == b->socket && a->die == b->die;
}

static Place place_around(const Cpu *cpu, Scope scope)
{
    const int ids[N_SCOPES] = { 0, cpu->socket, cpu->node, cpu->die, cpu->core, cpu->number };

    return (Place){
        .scope = scope,
        .id = ids[scope],
        .socket = scope == SCOPE_DIE || scope == SCOPE_CORE ? cpu->socket : 0,
        .die = scope == SCOPE_CORE ? cpu->die : 0,
        .first_cpu = cpu->number,
    };
}

int layout_build(Layout *layout, Arena *arena, const Topology *topology, const CpuSet *wanted)
{
    *layout = (Layout){ .online = topology->online, .awaited = topology->present };
    if (wanted)
        cpu_set_intersect(&layout->awaited, wanted);
    else
        cpu_set_subtract(&layout->awaited, &topology->isolated);
    layout->selected = layout->awaited;
    cpu_set_intersect(&layout->selected, &layout->online);
    cpu_set_subtract(&layout->awaited, &layout->online);

    int highest = topology->cpus.n > 0 ? topology->cpus.items[topology->cpus.n - 1].number : 0;
    layout->place_of = arena_alloc(arena, (size_t)highest + 1, sizeof(*layout->place_of));
    if (!layout->place_of)
        return -ENOMEM;

    FOR_EACH_SCOPE(scope, ALL_SCOPES) {
        FOR_EACH(cpu, topology->cpus) {
            Place place = place_around(cpu, scope);
            size_t i = scope == SCOPE_CPU ? layout->places.n : layout->first[scope];

            while (i < layout->places.n && !place_equal(&layout->places.items[i], &place))
                i++;
            if (i == layout->places.n && array_push(arena, &layout->places, place) < 0)
                return -ENOMEM;
            layout->place_of[cpu->number][scope] = (uint32_t)i;
        }
        layout->first[scope + 1] = layout->places.n;
    }
    return 0;
}

CpuSet layout_widen(const Layout *layout, const CpuSet *cpus, Scope scope)
{
    CpuSet firsts = { 0 }, wide = { 0 };

    FOR_EACH_CPU(cpu, cpus)
        cpu_set_add(&firsts, layout->places.items[layout->place_of[cpu][scope]].first_cpu);
    FOR_EACH_CPU(cpu, &layout->online)
        if (cpu_set_has(&firsts, layout->places.items[layout->place_of[cpu][scope]].first_cpu))
            cpu_set_add(&wide, cpu);
    return wide;
}

/* Whether this is the first time that the place meets the CPU's core, die or socket. */
static bool meets_first(const Layout *layout, size_t *met_by, size_t place, int cpu, Scope unit)
{
    size_t *mark = &met_by[layout->place_of[cpu][unit]];
    bool first = *mark != place + 1;

    *mark = place + 1;
    return first;
}

Census *layout_take_census(const Layout *layout, Arena *arena, const CpuSet *cpus)
{
    CLEANUP(freep) size_t *met_by = calloc(layout->places.n + 1, sizeof(*met_by));
    Census *all = arena_new(arena, Census, layout->places.n + 1);
    if (!met_by || !all)
        return NULL;

    for (size_t place = 0; place < layout->places.n; place++) {
        Census *census = &all[place];

        FOR_EACH_CPU(cpu, cpus) {
            if (layout->place_of[cpu][layout->places.items[place].scope] != place)
                continue;
            census->present = ++census->online;
            census->cores += meets_first(layout, met_by, place, cpu, SCOPE_CORE);
            census->dies += meets_first(layout, met_by, place, cpu, SCOPE_DIE);
            census->packages += meets_first(layout, met_by, place, cpu, SCOPE_SOCKET);
        }
    }

    /* The kernel does not say where an offline CPU sits, so only the system counts it. */
    if (cpu_set_equal(cpus, &layout->selected))
        all[SYSTEM_PLACE].present += (uint16_t)cpu_set_count(&layout->awaited);
    return all;
}

double census_value(const Census *census, Literal literal)
{
    switch (literal) {
    case LITERAL_NUM_CPUS:
        return census->present;
    case LITERAL_NUM_CORES:
        return census->cores;
    case LITERAL_NUM_DIES:
        return census->dies;
    case LITERAL_NUM_PACKAGES:
        return census->packages;
    default:
        return census->online;
    }
}
