#include "core/base/log.h"
#include "core/plan/grouping.h"

static const Counter *counter_at(const Planner *planner, size_t index)
{
    return &planner->plan->counters.items[index];
}

/* Slots leads its group wherever it appears. */
static void put_in_order(const Planner *planner, size_t *counters, size_t n)
{
    for (size_t i = 0; i < n; i++)
        if (planner->counters.items[counters[i]].is_slots) {
            size_t slots = counters[i];
            memmove(counters + 1, counters, i * sizeof(*counters));
            counters[0] = slots;
            return;
        }
}

bool grouping_fits(const Grouping *grouping, const size_t *counters, size_t n)
{
    size_t ordered[GROUP_LIMIT];
    EventCode codes[GROUP_LIMIT];

    if (n > GROUP_LIMIT)
        return false;
    memcpy(ordered, counters, n * sizeof(*counters));
    put_in_order(grouping->planner, ordered, n);
    for (size_t i = 0; i < n; i++)
        codes[i] = counter_at(grouping->planner, ordered[i])->codes[grouping->bank->sites.items[0].instance];
    return prober_fits(grouping->planner->prober, &grouping->bank->probe_site, codes, n, grouping->budget);
}

static bool is_pinned(const Planner *planner, size_t counter)
{
    return planner->counters.items[counter].identity.flags & EVENT_PINNED;
}

bool grouping_fits_beside_pinned(const Grouping *grouping, const size_t *counters, size_t n)
{
    const Indices *pinned = &grouping->pinned;
    size_t together[GROUP_LIMIT];
    bool has_pinned = false;

    for (size_t i = 0; i < n; i++)
        has_pinned |= is_pinned(grouping->planner, counters[i]);
    if (has_pinned || pinned->n == 0)
        return grouping_fits(grouping, counters, n);
    if (n + pinned->n > GROUP_LIMIT)
        return false;

    memcpy(together, counters, n * sizeof(*counters));
    memcpy(together + n, pinned->items, pinned->n * sizeof(*counters));
    return grouping_fits(grouping, together, n + pinned->n);
}

static void unpack_set(const EventSet *set, size_t counters[GROUP_LIMIT])
{
    for (size_t i = 0; i < set->n; i++)
        counters[i] = set->items[i];
}

static bool set_fits(void *grouping, const EventSet *set)
{
    size_t counters[GROUP_LIMIT];

    unpack_set(set, counters);
    return grouping_fits_beside_pinned(grouping, counters, set->n);
}

int grouping_add_group(Grouping *grouping, const size_t *counters, size_t n)
{
    Plan *plan = grouping->planner->plan;
    Group group = {
        .bank = grouping->index,
        .counters = { arena_copy(&plan->arena, counters, n, sizeof(*counters)), n, n },
        .stage = grouping->stage,
        .expected_coverage = 1,
    };

    if (!group.counters.items)
        return -ENOMEM;
    put_in_order(grouping->planner, group.counters.items, n);
    FOR_EACH(counter, group.counters) {
        CounterDraft *draft = &grouping->planner->counters.items[*counter];
        draft->first_group = MIN(draft->first_group, plan->groups.n);
    }
    group.is_read_whole = grouping->planner->counters.items[group.counters.items[0]].is_slots;
    return array_push(&plan->arena, &plan->groups, group);
}

static bool is_opened(const Grouping *grouping, const EventSet *set)
{
    const Planner *planner = grouping->planner;
    size_t first = 0;

    for (size_t i = 0; i < set->n; i++)
        first = MAX(first, planner->counters.items[set->items[i]].first_group);
    for (size_t g = first; g < planner->plan->groups.n; g++) {
        const Group *group = &planner->plan->groups.items[g];
        size_t i = 0;

        while (i < set->n && indices_find(&group->counters, set->items[i]) != NO_INDEX)
            i++;
        if (i == set->n && (group->stage == BASE_STAGE || group->stage == grouping->stage))
            return true;
    }
    return false;
}

static int add_group_unless_opened(Grouping *grouping, const EventSet *set)
{
    size_t counters[GROUP_LIMIT];

    unpack_set(set, counters);
    return is_opened(grouping, set) ? 0 : grouping_add_group(grouping, counters, set->n);
}

/* False if the set is full. */
static bool add_with_leader(const Planner *planner, EventSet *set, size_t counter)
{
    size_t slots = planner->counters.items[counter].slots;
    return event_set_add(set, counter) && (slots == NO_INDEX || event_set_add(set, slots));
}

/* Takes the counters one by one, except that fractions of slots stay with slots and with each other. */
static int take_singly(Grouping *grouping, const Indices *counters, bool apart)
{
    Planner *planner = grouping->planner;
    EventSet fractions = { 0 };

    FOR_EACH(counter, *counters) {
        bool is_fraction = planner->counters.items[*counter].slots != NO_INDEX;
        bool pinned = planner->counters.items[*counter].identity.flags & EVENT_GROUP_FLAGS;
        EventSet alone = { 0 };

        if (counter_at(planner, *counter)->bank != grouping->index)
            continue;
        add_with_leader(planner, is_fraction ? &fractions : &alone, *counter);
        if (alone.n > 0 && array_push(&planner->scratch,
                                      apart || pinned ? &grouping->apart : &grouping->together, alone) < 0)
            return -ENOMEM;
    }
    return fractions.n > 0 ? array_push(&planner->scratch, &grouping->together, fractions) : 0;
}

static int take_request(Grouping *grouping, const GroupRequest *wanted)
{
    Planner *planner = grouping->planner;
    EventSet set = { 0 };
    bool whole = wanted->kind == GROUP_TOGETHER;

    if (counter_at(planner, wanted->counters.items[0])->bank != grouping->index)
        return 0;
    FOR_EACH(counter, wanted->counters)
        whole = whole && add_with_leader(planner, &set, *counter) &&
                !(planner->counters.items[*counter].identity.flags & EVENT_GROUP_FLAGS);

    if (whole && (set.n == 1 || set_fits(grouping, &set)))
        return array_push(&planner->scratch, &grouping->together, set);
    if (whole)
        log_debug("PMU %s: %s and %u more do not fit in one group, so they are packed one by one",
                  grouping->bank->name, counter_at(planner, set.items[0])->name, set.n - 1U);
    return take_singly(grouping, &wanted->counters, wanted->kind == GROUP_APART);
}

/* The bank on which a written group opens as a whole: software may join the hardware of the same CPUs. */
static size_t common_bank(const Planner *planner, const Indices *counters)
{
    const Bank *banks = planner->plan->banks.items;
    size_t common = counter_at(planner, counters->items[0])->bank;

    FOR_EACH(counter, *counters)
        if (banks[counter_at(planner, *counter)->bank].kind == PMU_CORE)
            common = counter_at(planner, *counter)->bank;
    FOR_EACH(counter, *counters) {
        const Bank *bank = &banks[counter_at(planner, *counter)->bank];
        bool may_join = bank->kind == PMU_FREE && banks[common].kind != PMU_UNCORE &&
                        bank->probe_site.pmu_type != EVENT_TYPE_CPU_TIME &&
                        banks[common].probe_site.pmu_type != EVENT_TYPE_CPU_TIME &&
                        cpu_set_equal(&bank->cpus, &banks[common].cpus);
        if (bank != &banks[common] && !may_join)
            return NO_INDEX;
    }
    return common;
}

static int note_split(Grouping *grouping, const Indices *counters)
{
    CLEANUP(buffer_done) Buffer note = { 0 };

    FOR_EACH(counter, *counters)
        buffer_printf(&note, "%s%s", note.length ? "," : "the group {",
                      counter_at(grouping->planner, *counter)->name);
    buffer_printf(&note, "} does not fit the counters that PMU %s has free, and is split",
                  grouping->bank->name);
    return planner_note(grouping->planner, buffer_text(&note));
}

/* Opens this bank's part of a group that the user wrote, as written if that can run. */
static int take_written(Grouping *grouping, const GroupRequest *wanted)
{
    Planner *planner = grouping->planner;
    size_t common = common_bank(planner, &wanted->counters);
    Indices part = { 0 };

    FOR_EACH(counter, wanted->counters) {
        size_t slots = planner->counters.items[*counter].slots;

        if ((common == NO_INDEX ? counter_at(planner, *counter)->bank : common) != grouping->index)
            continue;
        if ((slots != NO_INDEX && indices_find(&wanted->counters, slots) == NO_INDEX &&
             indices_add(&planner->scratch, &part, slots) < 0) ||
            array_push(&planner->scratch, &part, *counter) < 0)
            return -ENOMEM;
    }
    if (part.n == 0)
        return 0;
    if (part.n == 1 || grouping_fits_beside_pinned(grouping, part.items, part.n))
        return grouping_add_group(grouping, part.items, part.n);

    /* Software members are not lost: their own bank opens whatever no group has taken. */
    int r = note_split(grouping, &part);
    return r < 0 ? r : take_singly(grouping, &part, false);
}

static int make_rules(Grouping *grouping, PackRules *rules)
{
    Planner *planner = grouping->planner;
    const Bank *bank = grouping->bank;
    bool *takes_room = arena_new(&planner->scratch, bool, planner->counters.n);
    if (!takes_room)
        return -ENOMEM;

    *rules = (PackRules){ set_fits, grouping, takes_room, GROUP_LIMIT };
    if (bank->capacity.general > 0)
        rules->room = MIN(bank->capacity.general - bank->capacity.held, grouping->budget ?: GROUP_LIMIT);
    for (size_t i = 0; i < planner->counters.n; i++) {
        size_t slots = planner->counters.items[i].slots;
        takes_room[i] = counter_at(planner, i)->bank == grouping->index &&
                        (bank->capacity.general == 0 ||
                         !prober_has_own_counter(planner->prober, &bank->probe_site,
                                                 slots == NO_INDEX ? NULL : counter_at(planner, slots)->codes,
                                                 counter_at(planner, i)->codes));
    }
    FOR_EACH(counter, grouping->pinned)
        if (takes_room[*counter] && rules->room > 1)
            rules->room--;
    return 0;
}

static int pack_batch(Grouping *grouping, const EventSets *batch, const PackRules *rules)
{
    EventSets packed;

    int r = pack(&grouping->planner->scratch, batch, rules, &packed);
    for (size_t i = 0; r == 0 && i < packed.n; i++)
        r = add_group_unless_opened(grouping, &packed.items[i]);
    return r;
}

/* Packing takes time by the square of the sets, so more than any catalog asks for are packed in batches. */
static int pack_bank(Grouping *grouping)
{
    enum { BATCH = 512 };
    Planner *planner = grouping->planner;
    EventSets wanted = { 0 };
    PackRules rules;
    int r = 0;

    FOR_EACH(set, grouping->together)
        if (!is_opened(grouping, set) && array_push(&planner->scratch, &wanted, *set) < 0)
            return -ENOMEM;
    if (wanted.n > 0)
        r = make_rules(grouping, &rules);
    for (size_t i = 0; r == 0 && i < wanted.n; i += BATCH)
        r = pack_batch(grouping, &(EventSets){ wanted.items + i, MIN(wanted.n - i, BATCH), 0 }, &rules);
    for (size_t i = 0; r == 0 && i < grouping->apart.n; i++)
        r = add_group_unless_opened(grouping, &grouping->apart.items[i]);
    return r;
}

static int schedule_stage(Grouping *grouping)
{
    int r = 0;

    grouping->first_group = grouping->planner->plan->groups.n;
    FOR_EACH(wanted, grouping->planner->group_requests)
        if (r == 0 && wanted->stage == grouping->stage)
            r = wanted->kind == GROUP_AS_WRITTEN ? take_written(grouping, wanted)
                                                 : take_request(grouping, wanted);
    if (r < 0 || grouping->bank->kind == PMU_FREE)
        return r;
    r = pack_bank(grouping);
    if (r < 0)
        return r;
    return grouping_multiplex(grouping);
}

/* Each stage's turns get numbers of their own. At most one stage of each level is awake at a time. */
static int schedule_stages(const Grouping *base)
{
    Planner *planner = base->planner;
    Plan *plan = planner->plan;
    unsigned most_by_level[MOST_LEVELS] = { 0 }, n_numbered = base->n_turns;

    for (size_t node = 0; node < plan->metrics.n; node++) {
        Grouping stage = { .planner = planner,
                           .index = base->index,
                           .bank = base->bank,
                           .budget = base->budget,
                           .pinned = base->pinned,
                           .stage = STAGE_BELOW(node) };
        unsigned level = plan->metrics.items[node].node.level;

        int r = level > 0 && level < MOST_LEVELS ? schedule_stage(&stage) : 0;
        if (r < 0)
            return r;
        if (stage.n_turns == 0 || stage.first_group == plan->groups.n)
            continue;
        for (size_t i = stage.first_group; i < plan->groups.n; i++)
            plan->groups.items[i].turn += n_numbered;
        n_numbered += stage.n_turns;
        most_by_level[level] = MAX(most_by_level[level], stage.n_turns);
    }
    for (size_t level = 0; level < MOST_LEVELS; level++)
        base->bank->n_turns += most_by_level[level];
    return 0;
}

/* One pinned member pins all of a group that the user wrote. Under a budget, pinned groups take turns too. */
static int list_pinned(Grouping *grouping)
{
    Planner *planner = grouping->planner;

    if (grouping->budget > 0 || grouping->bank->kind == PMU_FREE)
        return 0;
    FOR_EACH(wanted, planner->group_requests) {
        bool is_all_pinned = false;

        FOR_EACH(counter, wanted->counters)
            is_all_pinned |= wanted->kind == GROUP_AS_WRITTEN && is_pinned(planner, *counter);
        FOR_EACH(counter, wanted->counters) {
            if (counter_at(planner, *counter)->bank != grouping->index || grouping->pinned.n == GROUP_LIMIT)
                continue;
            if ((is_all_pinned || is_pinned(planner, *counter)) &&
                indices_add(&planner->scratch, &grouping->pinned, *counter) < 0)
                return -ENOMEM;
        }
    }
    return 0;
}

static int schedule_bank(Planner *planner, size_t index)
{
    Plan *plan = planner->plan;
    Bank *bank = &plan->banks.items[index];
    Grouping grouping = { .planner = planner, .index = index, .bank = bank };
    bool used = false;

    FOR_EACH(counter, plan->counters)
        used |= counter->bank == index;
    if (!used)
        return 0;
    if (bank->kind == PMU_CORE) {
        bank->capacity = prober_capacity(planner->prober, &bank->probe_site);
        unsigned budget = planner->selection->request->counter_budget, general = bank->capacity.general;
        /* Counters that others hold now may be free later, so they do not stand in for the budget. */
        grouping.budget = general == 0 || budget < general ? budget : 0;
    }

    int r = list_pinned(&grouping);
    if (r < 0)
        return r;
    r = schedule_stage(&grouping);
    if (r < 0 || bank->kind == PMU_FREE)
        return r;
    bank->n_turns = grouping.n_turns;
    return plan->drills_down ? schedule_stages(&grouping) : grouping_refer_to_cycles(&grouping);
}

/* Events without scarce counters that no written group has taken along share one group for each PMU. */
static int gather_rest(Planner *planner, size_t index)
{
    Grouping grouping = { .planner = planner, .index = index, .bank = &planner->plan->banks.items[index] };
    size_t rest[GROUP_LIMIT], n = 0, most = GROUP_LIMIT - planner->plan->reader.bpf_lacks_times;

    for (size_t i = 0; i < planner->counters.n; i++) {
        EventSet alone = { 0 };

        event_set_add(&alone, i);
        if (counter_at(planner, i)->bank != index || is_opened(&grouping, &alone))
            continue;
        rest[n++] = i;
        if (n == most && grouping_add_group(&grouping, rest, n) < 0)
            return -ENOMEM;
        n %= most;
    }
    return n > 0 ? grouping_add_group(&grouping, rest, n) : 0;
}

int planner_schedule(Planner *planner)
{
    const Plan *plan = planner->plan;
    int r = 0;

    for (size_t i = 0; r == 0 && i < plan->banks.n; i++)
        r = schedule_bank(planner, i);
    for (size_t i = 0; r == 0 && i < plan->banks.n; i++)
        r = plan->banks.items[i].kind == PMU_FREE ? gather_rest(planner, i) : 0;
    for (size_t i = 0; r == 0 && i < plan->banks.n; i++)
        r = planner_add_references(planner, i);
    return r < 0 ? r : planner_keep_within_descriptors(planner);
}
