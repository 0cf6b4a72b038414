#include <linux/perf_event.h>

#include "core/plan/scheduler.h"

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

bool scheduler_fits(const StageScheduler *scheduler, const size_t *counters, size_t n)
{
    size_t ordered[GROUP_LIMIT];
    EventCode codes[GROUP_LIMIT];

    if (n > GROUP_LIMIT)
        return false;
    memcpy(ordered, counters, n * sizeof(*counters));
    put_in_order(scheduler->planner, ordered, n);
    for (size_t i = 0; i < n; i++)
        codes[i] =
            counter_at(scheduler->planner, ordered[i])->codes[scheduler->bank->sites.items[0].instance];
    return prober_fits(scheduler->planner->prober, &scheduler->bank->probe_site, codes, n, scheduler->budget);
}

static void unpack_set(const EventSet *set, size_t counters[GROUP_LIMIT])
{
    for (size_t i = 0; i < set->n; i++)
        counters[i] = set->items[i];
}

static bool set_fits(void *scheduler, const EventSet *set)
{
    size_t counters[GROUP_LIMIT];

    unpack_set(set, counters);
    return scheduler_fits(scheduler, counters, set->n);
}

int scheduler_add_group(StageScheduler *scheduler, const size_t *counters, size_t n)
{
    Plan *plan = scheduler->planner->plan;
    Group group = {
        .bank = scheduler->index,
        .counters = { arena_copy(&plan->arena, counters, n, sizeof(*counters)), n, n },
        .stage = scheduler->stage,
        .expected_coverage = 1,
    };

    if (!group.counters.items)
        return -ENOMEM;
    put_in_order(scheduler->planner, group.counters.items, n);
    FOR_EACH(counter, group.counters) {
        CounterDraft *draft = &scheduler->planner->counters.items[*counter];
        draft->first_group = MIN(draft->first_group, plan->groups.n);
    }
    group.is_read_whole = scheduler->planner->counters.items[group.counters.items[0]].is_slots;
    return array_push(&plan->arena, &plan->groups, group);
}

static bool is_opened(const StageScheduler *scheduler, const EventSet *set)
{
    const Planner *planner = scheduler->planner;
    size_t first = 0;

    for (size_t i = 0; i < set->n; i++)
        first = MAX(first, planner->counters.items[set->items[i]].first_group);
    for (size_t g = first; g < planner->plan->groups.n; g++) {
        const Group *group = &planner->plan->groups.items[g];
        size_t i = 0;

        while (i < set->n && indices_find(&group->counters, set->items[i]) != NO_INDEX)
            i++;
        if (i == set->n && (group->stage == BASE_STAGE || group->stage == scheduler->stage))
            return true;
    }
    return false;
}

static int add_group_unless_opened(StageScheduler *scheduler, const EventSet *set)
{
    size_t counters[GROUP_LIMIT];

    unpack_set(set, counters);
    return is_opened(scheduler, set) ? 0 : scheduler_add_group(scheduler, counters, set->n);
}

/* False if the set is full. */
static bool add_with_leader(const Planner *planner, EventSet *set, size_t counter)
{
    size_t slots = planner->counters.items[counter].slots;
    return event_set_add(set, counter) && (slots == NO_INDEX || event_set_add(set, slots));
}

/* Takes the counters one by one, except that fractions of slots stay with slots and with each other. */
static int take_singly(StageScheduler *scheduler, const Indices *counters, bool apart)
{
    Planner *planner = scheduler->planner;
    EventSet fractions = { 0 };

    FOR_EACH(counter, *counters) {
        bool is_fraction = planner->counters.items[*counter].slots != NO_INDEX;
        bool pinned = planner->counters.items[*counter].identity.flags & EVENT_GROUP_FLAGS;
        EventSet alone = { 0 };

        if (counter_at(planner, *counter)->bank != scheduler->index)
            continue;
        add_with_leader(planner, is_fraction ? &fractions : &alone, *counter);
        if (alone.n > 0 && array_push(&planner->scratch,
                                      apart || pinned ? &scheduler->apart : &scheduler->together, alone) < 0)
            return -ENOMEM;
    }
    return fractions.n > 0 ? array_push(&planner->scratch, &scheduler->together, fractions) : 0;
}

static int take_request(StageScheduler *scheduler, const GroupRequest *wanted)
{
    Planner *planner = scheduler->planner;
    EventSet set = { 0 };
    bool whole = wanted->kind == GROUP_TOGETHER;

    if (counter_at(planner, wanted->counters.items[0])->bank != scheduler->index)
        return 0;
    FOR_EACH(counter, wanted->counters)
        whole = whole && add_with_leader(planner, &set, *counter) &&
                !(planner->counters.items[*counter].identity.flags & EVENT_GROUP_FLAGS);

    if (whole && (set.n == 1 || set_fits(scheduler, &set)))
        return array_push(&planner->scratch, &scheduler->together, set);
    return take_singly(scheduler, &wanted->counters, wanted->kind == GROUP_APART);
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

static int note_split(StageScheduler *scheduler, const Indices *counters)
{
    CLEANUP(buffer_done) Buffer note = { 0 };

    FOR_EACH(counter, *counters)
        buffer_printf(&note, "%s%s", note.length ? "," : "the group {",
                      counter_at(scheduler->planner, *counter)->name);
    buffer_printf(&note, "} does not fit the counters that PMU %s has free, and is split",
                  scheduler->bank->name);
    return planner_note(scheduler->planner, buffer_text(&note));
}

/* Opens this bank's part of a group that the user wrote, as written if that can run. */
static int take_written(StageScheduler *scheduler, const GroupRequest *wanted)
{
    Planner *planner = scheduler->planner;
    size_t common = common_bank(planner, &wanted->counters);
    Indices part = { 0 };

    FOR_EACH(counter, wanted->counters) {
        size_t slots = planner->counters.items[*counter].slots;

        if ((common == NO_INDEX ? counter_at(planner, *counter)->bank : common) != scheduler->index)
            continue;
        if ((slots != NO_INDEX && indices_find(&wanted->counters, slots) == NO_INDEX &&
             indices_add(&planner->scratch, &part, slots) < 0) ||
            array_push(&planner->scratch, &part, *counter) < 0)
            return -ENOMEM;
    }
    if (part.n == 0)
        return 0;
    if (part.n == 1 || scheduler_fits(scheduler, part.items, part.n))
        return scheduler_add_group(scheduler, part.items, part.n);

    /* Software members are not lost: their own bank opens whatever no group has taken. */
    int r = note_split(scheduler, &part);
    return r < 0 ? r : take_singly(scheduler, &part, false);
}

static int make_rules(StageScheduler *scheduler, PackRules *rules)
{
    Planner *planner = scheduler->planner;
    const Bank *bank = scheduler->bank;
    bool *takes_room = arena_new(&planner->scratch, bool, planner->counters.n);
    if (!takes_room)
        return -ENOMEM;

    *rules = (PackRules){ set_fits, scheduler, takes_room, GROUP_LIMIT };
    if (bank->capacity.general > 0)
        rules->room = MIN(bank->capacity.general - bank->capacity.held, scheduler->budget ?: GROUP_LIMIT);
    for (size_t i = 0; i < planner->counters.n; i++) {
        size_t slots = planner->counters.items[i].slots;
        takes_room[i] = counter_at(planner, i)->bank == scheduler->index &&
                        (bank->capacity.general == 0 ||
                         !prober_has_own_counter(planner->prober, &bank->probe_site,
                                                 slots == NO_INDEX ? NULL : counter_at(planner, slots)->codes,
                                                 counter_at(planner, i)->codes));
    }
    return 0;
}

static int pack_batch(StageScheduler *scheduler, const EventSets *batch, const PackRules *rules)
{
    EventSets packed;

    int r = pack(&scheduler->planner->scratch, batch, rules, &packed);
    for (size_t i = 0; r == 0 && i < packed.n; i++)
        r = add_group_unless_opened(scheduler, &packed.items[i]);
    return r;
}

/* Packing takes time by the square of the sets, so more than any catalog asks for are packed in batches. */
static int pack_bank(StageScheduler *scheduler)
{
    enum { BATCH = 512 };
    Planner *planner = scheduler->planner;
    EventSets wanted = { 0 };
    PackRules rules;
    int r = 0;

    FOR_EACH(set, scheduler->together)
        if (!is_opened(scheduler, set) && array_push(&planner->scratch, &wanted, *set) < 0)
            return -ENOMEM;
    if (wanted.n > 0)
        r = make_rules(scheduler, &rules);
    for (size_t i = 0; r == 0 && i < wanted.n; i += BATCH)
        r = pack_batch(scheduler, &(EventSets){ wanted.items + i, MIN(wanted.n - i, BATCH), 0 }, &rules);
    for (size_t i = 0; r == 0 && i < scheduler->apart.n; i++)
        r = add_group_unless_opened(scheduler, &scheduler->apart.items[i]);
    return r;
}

static int schedule_stage(StageScheduler *scheduler)
{
    int r = 0;

    scheduler->first_group = scheduler->planner->plan->groups.n;
    FOR_EACH(wanted, scheduler->planner->group_requests)
        if (r == 0 && wanted->stage == scheduler->stage)
            r = wanted->kind == GROUP_AS_WRITTEN ? take_written(scheduler, wanted)
                                                 : take_request(scheduler, wanted);
    if (r < 0 || scheduler->bank->kind == PMU_FREE)
        return r;
    return pack_bank(scheduler) ?: scheduler_share_counters(scheduler);
}

/* Each stage's turns get numbers of their own. At most one stage of each level is awake at a time. */
static int schedule_stages(const StageScheduler *base)
{
    enum { MOST_LEVELS = 16 };
    Planner *planner = base->planner;
    Plan *plan = planner->plan;
    unsigned most_by_level[MOST_LEVELS] = { 0 }, n_numbered = base->n_turns;

    for (size_t node = 0; node < plan->metrics.n; node++) {
        StageScheduler stage = { .planner = planner,
                                 .index = base->index,
                                 .bank = base->bank,
                                 .budget = base->budget,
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

static int schedule_bank(Planner *planner, size_t index)
{
    Plan *plan = planner->plan;
    Bank *bank = &plan->banks.items[index];
    StageScheduler scheduler = { .planner = planner, .index = index, .bank = bank };
    bool used = false;

    FOR_EACH(counter, plan->counters)
        used |= counter->bank == index;
    if (!used)
        return 0;
    if (bank->kind == PMU_CORE) {
        bank->capacity = prober_capacity(planner->prober, &bank->probe_site);
        unsigned budget = planner->side->request->counter_budget, general = bank->capacity.general;
        /* Counters that others hold now may be free later, so they do not stand in for the budget. */
        scheduler.budget = general == 0 || budget < general ? budget : 0;
    }

    int r = schedule_stage(&scheduler);
    if (r < 0 || bank->kind == PMU_FREE)
        return r;
    bank->n_turns = scheduler.n_turns;
    return plan->drills_down ? schedule_stages(&scheduler) : 0;
}

/* A group is opened at all of its sites or at none, so that sums always cover the same CPUs. */
static int keep_within_descriptors(Planner *planner)
{
    Plan *plan = planner->plan;
    size_t kept = 0;

    FOR_EACH(group, plan->groups) {
        const Bank *bank = &plan->banks.items[group->bank];
        size_t needed = bank_descriptors(bank, group->counters.n);

        plan->n_descriptors_wanted += needed;
        if (plan->n_descriptors + needed > planner->side->request->descriptor_limit)
            continue;
        plan->n_descriptors += needed;
        for (size_t i = 0; i < group->counters.n; i++) {
            Counter *counter = &plan->counters.items[group->counters.items[i]];
            if (array_push(&plan->arena, &counter->memberships, (Membership){ kept, i }) < 0)
                return -ENOMEM;
        }
        plan->groups.items[kept++] = *group;
    }
    plan->groups.n = kept;
    return 0;
}

/* Events without scarce counters that no written group has taken along share one group for each PMU. */
static int gather_rest(Planner *planner, size_t index)
{
    StageScheduler scheduler = { .planner = planner,
                                 .index = index,
                                 .bank = &planner->plan->banks.items[index] };
    size_t rest[GROUP_LIMIT], n = 0, most = GROUP_LIMIT - planner->plan->reader.bpf_lacks_times;

    for (size_t i = 0; i < planner->counters.n; i++) {
        EventSet alone = { 0 };

        event_set_add(&alone, i);
        if (counter_at(planner, i)->bank != index || is_opened(&scheduler, &alone))
            continue;
        rest[n++] = i;
        if (n == most && scheduler_add_group(&scheduler, rest, n) < 0)
            return -ENOMEM;
        n %= most;
    }
    return n > 0 ? scheduler_add_group(&scheduler, rest, n) : 0;
}

static int add_clock_counter(Planner *planner, size_t bank)
{
    Plan *plan = planner->plan;
    const EventCode clock = { .type = PERF_TYPE_SOFTWARE, .config = { PERF_COUNT_SW_CPU_CLOCK } };
    EventCode *codes = arena_new(&plan->arena, EventCode, plan->banks.items[bank].n_instances);

    if (!codes || array_push(&planner->scratch, &planner->counters,
                             (CounterDraft){ clock, NO_INDEX, false, NO_INDEX }) < 0)
        return -ENOMEM;
    for (size_t i = 0; i < plan->banks.items[bank].n_instances; i++)
        codes[i] = clock;
    return array_push(&plan->arena, &plan->counters,
                      (Counter){ .name = "cpu-clock", .bank = bank, .codes = codes });
}

/* A member that counts nanoseconds tells how long its group has run, where BPF may not ask for that. */
static int add_clocks(Planner *planner, size_t bank)
{
    Plan *plan = planner->plan;
    size_t clock = plan->counters.n;

    FOR_EACH(group, plan->groups) {
        if (group->bank != bank || group->stage != BASE_STAGE || group->counters.n == GROUP_LIMIT)
            continue;
        if (clock == plan->counters.n && add_clock_counter(planner, bank) < 0)
            return -ENOMEM;
        if (array_push(&plan->arena, &group->counters, clock) < 0)
            return -ENOMEM;
        group->has_clock = true;
    }
    return 0;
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
        if (plan->cgroups && plan->reader.bpf_lacks_times && bank_is_attributable(&plan->banks.items[i]))
            r = add_clocks(planner, i);
    return r < 0 ? r : keep_within_descriptors(planner);
}
