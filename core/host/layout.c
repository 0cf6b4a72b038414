#include "core/host/layout.h"

#include "core/base/map.h"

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

static int add_places(Layout *layout, Arena *arena, const Topology *topology, Scope scope)
{
    CLEANUP(arena_done) Arena scratch = { 0 };
    Map known = { 0 }; /* from a place to the entry of its first CPU in `place_of` */

    FOR_EACH(cpu, topology->cpus) {
        Place place = place_around(cpu, scope);
        uint32_t *entry = &layout->place_of[cpu->number][scope];
        const char *key = arena_printf(&scratch, "%d %d %d", place.socket, place.die, place.id);
        if (!key)
            return -ENOMEM;

        const uint32_t *earlier = map_get(&known, key);
        *entry = earlier ? *earlier : (uint32_t)layout->places.n;
        if (!earlier &&
            (map_put(&scratch, &known, key, entry) < 0 || array_push(arena, &layout->places, place) < 0))
            return -ENOMEM;
    }
    layout->first[scope + 1] = layout->places.n;
    return 0;
}

int layout_build(Layout *layout, Arena *arena, const Topology *topology, const CpuSet *wanted)
{
    *layout =
        (Layout){ .online = topology->online, .left_out = topology->online, .awaited = topology->present };
    if (wanted)
        cpu_set_intersect(&layout->awaited, wanted);
    else
        cpu_set_subtract(&layout->awaited, &topology->isolated);
    layout->selected = layout->awaited;
    cpu_set_intersect(&layout->selected, &layout->online);
    cpu_set_subtract(&layout->left_out, &layout->selected);
    cpu_set_subtract(&layout->awaited, &layout->online);

    int highest = topology->cpus.n > 0 ? topology->cpus.items[topology->cpus.n - 1].number : 0;
    layout->place_of = arena_alloc(arena, (size_t)highest + 1, sizeof(*layout->place_of));
    if (!layout->place_of)
        return -ENOMEM;

    FOR_EACH_SCOPE(scope, ALL_SCOPES)
        if (add_places(layout, arena, topology, scope) < 0)
            return -ENOMEM;
    return 0;
}

const char *layout_why_unmeasured(const Layout *layout, int cpu)
{
    if (cpu_set_has(&layout->selected, cpu))
        return NULL;
    return cpu_set_has(&layout->left_out, cpu) ? "that CPU is left out" : "no such CPU is online";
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

/* Chains the CPUs of each of the scope's places: from heads[place] through next[cpu] to -1. */
static void chain_cpus(const Layout *layout, const CpuSet *cpus, Scope scope, int *heads, int *next)
{
    for (size_t place = layout->first[scope]; place < layout->first[scope + 1]; place++)
        heads[place] = -1;
    FOR_EACH_CPU(cpu, cpus) {
        int *head = &heads[layout->place_of[cpu][scope]];
        next[cpu] = *head;
        *head = cpu;
    }
}

Census *layout_take_census(const Layout *layout, Arena *arena, const CpuSet *cpus)
{
    CLEANUP(arena_done) Arena scratch = { 0 };
    size_t *met_by = arena_new(&scratch, size_t, layout->places.n);
    int *heads = arena_new(&scratch, int, layout->places.n),
        *next = arena_new(&scratch, int, cpu_set_end(cpus));
    Census *all = arena_new(arena, Census, layout->places.n + 1);
    if (!met_by || !heads || !next || !all)
        return NULL;

    FOR_EACH_SCOPE(scope, ALL_SCOPES) {
        chain_cpus(layout, cpus, scope, heads, next);
        for (size_t place = layout->first[scope]; place < layout->first[scope + 1]; place++) {
            Census *census = &all[place];

            for (int cpu = heads[place]; cpu >= 0; cpu = next[cpu]) {
                census->present = ++census->online;
                census->cores += meets_first(layout, met_by, place, cpu, SCOPE_CORE);
                census->dies += meets_first(layout, met_by, place, cpu, SCOPE_DIE);
                census->packages += meets_first(layout, met_by, place, cpu, SCOPE_SOCKET);
            }
        }
    }

    /* The kernel does not say where an offline CPU sits, so only the system counts it. */
    if (cpu_set_equal(cpus, &layout->selected))
        all[SYSTEM_PLACE].present += (uint16_t)cpu_set_count(&layout->awaited);
    return all;
}

unsigned census_value(const Census *census, Literal literal)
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
