#include "core/base/text.h"
#include "core/plan/planner.h"

enum { COUNTER_LIMIT = 8192 };

/* An uncore count means something at a scope if every place of that scope has a counter of its own. */
static void find_domain(Bank *bank, const Layout *layout, const CpuSet *homes)
{
    size_t most_places = 0;

    FOR_EACH_SCOPE(scope, ALL_SCOPES) {
        CpuSet reached = layout_widen(layout, homes, scope);
        size_t n_places = layout_count_places(layout, scope);

        if (!cpu_set_equal(&reached, &layout->online))
            continue;
        bank->scopes |= SCOPE_BIT(scope);
        if (n_places > most_places) {
            most_places = n_places;
            bank->domain = scope;
        }
    }
    bank->cpus = layout_widen(layout, &layout->selected, bank->domain);
    bank->missed = *homes;
    cpu_set_intersect(&bank->missed, &bank->cpus);
    cpu_set_subtract(&bank->missed, &layout->selected);
}

static int add_bank(Planner *planner, const Event *event)
{
    Plan *plan = planner->plan;
    const Pmu *first = event->pmus.items[0];
    Bank bank = {
        .name = event->pmu_name,
        .kind = first->kind,
        .n_instances = event->pmus.n,
        .n_turns = 1,
        .work_reference = NO_INDEX,
    };
    CpuSet homes = { 0 };

    for (uint32_t instance = 0; instance < event->pmus.n; instance++) {
        const Pmu *pmu = event->pmus.items[instance];

        cpu_set_unite(&homes, &pmu->cpus);
        FOR_EACH_CPU(cpu, &pmu->cpus) {
            if (!cpu_set_has(&plan->layout.selected, cpu))
                continue;
            if (bank.sites.n == 0)
                bank.probe_site = probe_site_of(pmu, cpu);
            if (array_push(&plan->arena, &bank.sites, (Site){ cpu, instance }) < 0)
                return -ENOMEM;
        }
    }

    if (bank.kind == PMU_UNCORE) {
        find_domain(&bank, &plan->layout, &homes);
    } else {
        bank.scopes = ALL_SCOPES;
        bank.domain = SCOPE_CPU;
        bank.cpus = homes;
        cpu_set_intersect(&bank.cpus, &plan->layout.selected);
    }
    if (arena_adopt(&plan->arena, &bank.name) < 0 || array_push(&plan->arena, &plan->banks, bank) < 0)
        return -ENOMEM;
    return array_push(&planner->scratch, &planner->bank_pmus, event->pmus);
}

int planner_find_bank(Planner *planner, const Event *event, size_t *bank)
{
    for (*bank = 0; *bank < planner->bank_pmus.n; ++*bank) {
        const Pmus *pmus = &planner->bank_pmus.items[*bank];
        if (pmus->n == event->pmus.n &&
            memcmp(pmus->items, event->pmus.items, pmus->n * sizeof(*pmus->items)) == 0)
            return 0;
    }
    return add_bank(planner, event);
}

static void explain_refusal(const Planner *planner, const Event *event, int code, Error *why)
{
    const Pmu *pmu = event->pmus.items[0];

    if (reason_of_refusal(code) == REASON_PERMISSION)
        host_explain_permission(planner->host, why);
    else if (code == -EINVAL && pmu->kind != PMU_CORE && event->identity.flags)
        error_format(why, "PMU %s takes no modifiers", event->pmu_name);
    else if (code == -ENOENT || code == -EOPNOTSUPP)
        error_format(why, "PMU %s does not count it", event->pmu_name);
    else
        error_format(why, "the kernel refuses it on PMU %s: %s", event->pmu_name, strerror(-code));
}

int planner_probe(Planner *planner, const Event *event, Availability *availability)
{
    Error why = { "" };
    EventCode codes[2];
    size_t n = 0, index;
    Event slots;

    int r = planner_find_bank(planner, event, &index);
    if (r == 0 && event_needs_slots(event)) {
        r = event_resolve_slots_for(&planner->resolver, event, &slots, planner->error);
        if (r == 0)
            codes[n++] = slots.codes.items[0];
    }
    if (r < 0)
        return r;

    const Bank *bank = &planner->plan->banks.items[index];
    *availability = (Availability){ REASON_LIMIT, NULL };
    if (planner->selection->request->for_tasks && !bank_is_attributable(bank)) {
        availability->reason = REASON_UNSUPPORTED;
        error_format(&why, "PMU %s counts for %s, so it cannot be attributed to a cgroup or a task",
                     bank->name, bank->kind == PMU_UNCORE ? "several CPUs together" : "whole CPUs");
    } else if (planner->selection->request->for_tasks && event->pmus.items[0]->is_narrowed) {
        availability->reason = REASON_UNSUPPORTED;
        error_format(&why,
                     "with cpu= it counts for whole CPUs, so it cannot be attributed to a cgroup or a task");
    } else if (bank->sites.n == 0) {
        error_format(&why, "PMU %s is reached only through CPUs that are left out", bank->name);
    } else {
        codes[n++] = event->codes.items[bank->sites.items[0].instance];
        r = prober_open(planner->prober, &bank->probe_site, codes, n);
        availability->reason = r < 0 ? reason_of_refusal(r) : REASON_OK;
        if (r == 0)
            return 0;
        explain_refusal(planner, event, r, &why);
    }
    availability->detail = arena_strdup(&planner->scratch, why.message);
    return availability->detail ? 0 : -ENOMEM;
}

size_t planner_find_counter(const Planner *planner, size_t bank, const Event *event)
{
    for (size_t i = 0; i < planner->counters.n; i++)
        if (planner->plan->counters.items[i].bank == bank &&
            event_code_equal(&planner->counters.items[i].identity, &event->identity))
            return i;
    return NO_INDEX;
}

static PlannedEvent *find_exported(const Selection *selection, const char *name, const char *pmu)
{
    const size_t *first = map_get(&selection->first_events, name);

    for (size_t i = first ? *first : NO_INDEX; i < selection->plan->events.n; i++) {
        PlannedEvent *event = &selection->plan->events.items[i];
        if (text_equal(event->name, name) && text_equal(event->pmu, pmu))
            return event;
    }
    return NULL;
}

static int export_event(Planner *planner, const Event *resolved, size_t counter, Availability availability)
{
    Plan *plan = planner->plan;
    Selection *selection = planner->selection;
    const char *name = resolved->name;
    PlannedEvent event = { .name = name,
                           .pmu = resolved->pmu_name,
                           .availability = availability,
                           .counter = counter,
                           .input = NO_INDEX,
                           .scaling.factor = 1 };
    char unit[32];

    if (find_exported(selection, name, event.pmu))
        return 0;
    if (resolved->sysfs_name &&
        pmu_event_unit(resolved->pmus.items[0], resolved->sysfs_name, unit, sizeof(unit)) == 0)
        event.scaling = (Scaling){ event_scale(resolved), unit };
    if (arena_adopt(&plan->arena, &event.scaling.unit) < 0 || arena_adopt(&plan->arena, &event.name) < 0 ||
        arena_adopt(&plan->arena, &event.pmu) < 0 ||
        arena_adopt(&plan->arena, &event.availability.detail) < 0)
        return -ENOMEM;
    if (!map_get(&selection->first_events, name)) {
        size_t *first = arena_copy(&planner->scratch, &selection->plan->events.n, 1, sizeof(*first));
        if (!first || map_put(&planner->scratch, &selection->first_events, event.name, first) < 0)
            return -ENOMEM;
    }
    return array_push(&plan->arena, &selection->plan->events, event);
}

static int add_counter(Planner *planner, size_t bank, const Event *event, size_t *index)
{
    Plan *plan = planner->plan;
    CounterDraft draft = {
        .identity = event->identity,
        .slots = NO_INDEX,
        .is_slots = event_is_slots(event),
        .counts_whole_core = event_counts_whole_core(event),
        .first_group = NO_INDEX,
    };
    Event slots;

    if (plan->counters.n >= COUNTER_LIMIT)
        return error_set(planner->error, -EINVAL, "the settings need more than %d events", COUNTER_LIMIT);
    if (event_needs_slots(event)) {
        int r = event_resolve_slots_for(&planner->resolver, event, &slots, planner->error);
        if (r == 0)
            r = planner_count(planner, &slots, &draft.slots);
        if (r < 0)
            return r;
    }

    Counter counter = {
        .name = arena_strdup(&plan->arena, event->name),
        .bank = bank,
        .codes = arena_copy(&plan->arena, event->codes.items, event->codes.n, sizeof(EventCode)),
    };
    *index = plan->counters.n;
    if (!counter.name || !counter.codes || array_push(&plan->arena, &plan->counters, counter) < 0)
        return -ENOMEM;
    return array_push(&planner->scratch, &planner->counters, draft);
}

/* All names of one hardware event share a counter, and each is exported. */
int planner_count(Planner *planner, const Event *event, size_t *counter)
{
    size_t bank;

    int r = planner_find_bank(planner, event, &bank);
    if (r < 0)
        return r;
    *counter = planner_find_counter(planner, bank, event);
    r = *counter == NO_INDEX ? add_counter(planner, bank, event, counter) : 0;
    return r < 0 ? r : export_event(planner, event, *counter, (Availability){ 0 });
}

/* As in perf, each name that the user lists gets a counter of its own. */
static int count_listed(Planner *planner, const Event *event, Indices *counters)
{
    const PlannedEvent *same = find_exported(planner->selection, event->name, event->pmu_name);
    const PlannedEvent *shared =
        same ?: find_exported(&planner->main_selection, event->name, event->pmu_name);
    Availability availability;
    size_t bank, counter = shared ? shared->counter : NO_INDEX;

    if (counter != NO_INDEX &&
        !event_code_equal(&planner->counters.items[counter].identity, &event->identity))
        return error_set(planner->error, -EINVAL, "events: two different events are both named '%s'",
                         event->name);
    if (!same) {
        int r = planner_probe(planner, event, &availability);
        if (r == 0)
            r = planner_find_bank(planner, event, &bank);
        if (r == 0 && availability.reason != REASON_OK)
            counter = NO_INDEX;
        else if (r == 0 && counter == NO_INDEX)
            r = add_counter(planner, bank, event, &counter);
        if (r == 0)
            r = export_event(planner, event, counter, availability);
        if (r < 0)
            return r;
    }
    return counter == NO_INDEX ? 0 : array_push(&planner->scratch, counters, counter);
}

/* A name= term, a pattern and a hybrid CPU's two events go by their labels. */
static int note_spelling(Planner *planner, const EventSyntax *syntax, const Event *event, bool is_alone)
{
    PlannedEvent *exported = find_exported(planner->selection, event->name, event->pmu_name);
    Arena *arena = &planner->plan->arena;

    FOR_EACH(term, syntax->terms)
        is_alone &= !text_equal(term->name, "name");
    if (!exported->written)
        exported->written =
            !is_alone || strchr(syntax->text, '*')
                ? exported->name
                : arena_printf(arena, "%s%s%s", syntax->text,
                               *syntax->modifiers && !syntax->has_terms ? ":" : "", syntax->modifiers);
    return exported->written ? 0 : -ENOMEM;
}

static int add_listed_event(Planner *planner, const EventSyntax *syntax, Indices *counters)
{
    Events events = { 0 };
    Error why = { "" };

    planner->resolver.suggests = planner->n_suggestions < MOST_SUGGESTIONS;
    int r = strchr(syntax->modifiers, 'R')
                ? error_set(&why, -EOPNOTSUPP, "a retirement latency is sampled, not counted")
                : event_resolve(&planner->resolver, syntax, NULL, &events, &why);
    planner->resolver.suggests = false;
    if (r == -ENOMEM)
        return r;
    if (r < 0) {
        planner->n_suggestions++;
        Event unresolved = { .name = event_label_as_written(&planner->scratch, syntax), .pmu_name = "" };
        if (!unresolved.name)
            return -ENOMEM;
        return export_event(planner, &unresolved, NO_INDEX,
                            (Availability){ reason_of_unresolved(r), why.message })
                   ?: note_spelling(planner, syntax, &unresolved, true);
    }

    FOR_EACH(event, events) {
        r = count_listed(planner, event, counters) ?: note_spelling(planner, syntax, event, events.n == 1);
        if (r < 0)
            return r;
    }
    return 0;
}

static bool is_written_already(const Planner *planner, const Indices *counters)
{
    FOR_EACH(wanted, planner->group_requests)
        if (wanted->kind == GROUP_AS_WRITTEN && wanted->counters.n == counters->n &&
            memcmp(wanted->counters.items, counters->items, counters->n * sizeof(*counters->items)) == 0)
            return true;
    return false;
}

static int add_listed_group(Planner *planner, const GroupSyntax *group)
{
    GroupRequest wanted = { .kind = GROUP_AS_WRITTEN };

    FOR_EACH(member, group->members) {
        int r = add_listed_event(planner, member, &wanted.counters);
        if (r < 0)
            return r;
    }
    if (wanted.counters.n == 0 || (planner->plan->cgroups && is_written_already(planner, &wanted.counters)))
        return 0;
    if (group->braced)
        return array_push(&planner->scratch, &planner->group_requests, wanted);

    FOR_EACH(counter, wanted.counters)
        if (array_push(&planner->scratch, &planner->group_requests,
                       (GroupRequest){ .counters = { counter, 1, 1 }, .kind = GROUP_TOGETHER }) < 0)
            return -ENOMEM;
    return 0;
}

int planner_add_listed_events(Planner *planner)
{
    EventList list = { 0 };
    size_t n_groups = 0, n_events = 0;

    FOR_EACH(text, planner->selection->request->events) {
        int r = event_list_parse(&list, &planner->scratch, *text, planner->error);
        if (r < 0)
            return error_prefix(planner->error, r, "events");
        for (; n_groups < list.n; n_groups++)
            n_events += list.items[n_groups].members.n;
        if (n_events > COUNTER_LIMIT)
            return error_set(planner->error, -EINVAL, "events: the settings list more than %d events",
                             COUNTER_LIMIT);
    }
    FOR_EACH(group, list) {
        int r = add_listed_group(planner, group);
        if (r < 0)
            return r;
    }
    return 0;
}
