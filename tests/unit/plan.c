#include "core/plan/pack.h"
#include "tests/unit/fixture.h"

TestSuite(plan, .init = fixture_begin, .fini = fixture_end);

#define METRIC(name, formula) "{\"MetricName\": \"" name "\", \"MetricExpr\": \"" formula "\"}"

static size_t largest_group(const Plan *plan)
{
    size_t largest = 0;

    FOR_EACH(group, plan->groups)
        largest = MAX(largest, group->counters.n);
    return largest;
}

Test(plan, names_of_one_event_share_a_counter_and_are_all_exported)
{
    rig_apply("{\"define\": [" METRIC("a", "cycles / r5") "," METRIC("b", "r3c / cpu@event\\\\=5@") "]}");
    rig_run(1);
    cr_expect_eq(model_count_open(), 16);
    cr_expect_eq(rig_total("r3c", SCOPE_CPU, 0).count, rig_total("cycles", SCOPE_CPU, 0).count);
}

Test(plan, counters_that_others_hold_are_found_by_probing)
{
    model.held = 2;
    rig_apply("{\"events\": \"r1,r2,r3,r4,{r5,r6,r7}\"}");
    cr_expect_eq(largest_group(engine_plan(rig.engine)), 2);
    expect_mention(engine_plan(rig.engine)->notes.items[0], "{r5,r6,r7} does not fit");
    rig_run(1);
    expect_near(rig_total("r7", SCOPE_CPU, 0).count, model_rate(7, 0));
}

Test(plan, an_uncore_pmu_that_accepts_any_group_is_measured_too)
{
    rig_apply("{\"events\": \"imc/event=1/,imc/event=2/,imc/event=3/,imc/event=4/,imc/event=5/\"}");
    cr_expect_eq(largest_group(engine_plan(rig.engine)), 3);
}

Test(plan, a_group_that_stops_running_is_split_only_if_that_helps)
{
    const char *settings = "{\"define\": " METRIC("sum", "r1 + r2 + r3 + r4") "}";
    ProbeSite site;

    rig_apply(settings);
    model.held = 4;
    rig_run(2);
    const CounterGroup *starved = engine_find_starved(rig.engine, SECOND, &site);
    cr_assert(starved);
    cr_expect(!prober_learn(rig.prober, &site, starved->codes, starved->n));

    model.held = 1;
    cr_assert(prober_learn(rig.prober, &site, starved->codes, starved->n));
    rig_apply(settings);
    rig_run(2);
    cr_expect_null(engine_find_starved(rig.engine, SECOND, &site));
    expect_near(rig_gauge("sum", SCOPE_CPU, 0), 14e6);
}

Test(plan, a_budget_holds_at_every_moment)
{
    rig_apply("{\"cpus\": 0, \"counter_budget\": 2, \"events\": \"r1,r2,r3,r4,r5\", \"define\": " METRIC(
        "a", "r1 / r5") "}");
    cr_expect_eq(engine_turns(rig.engine), 3);
    for (int turn = 0; turn < 3; turn++, engine_next_turn(rig.engine)) {
        size_t counting = 0;
        for (int fd = 0; fd < MODEL_EVENTS; fd++)
            counting += model.events[fd].open && model.events[model.events[fd].leader].enabled;
        cr_expect(counting == 1 || counting == 2);
    }
    rig_run(2);
    expect_near(rig_gauge("a", SCOPE_CPU, 0), 1.0 / 3);
    expect_near(rig_state("a").coverage, 1.0 / 3);

    Total total = rig_total("r4", SCOPE_CPU, 0);
    expect_near(total.count, 2 * model_rate(4, 0));
    expect_near(total.observed_seconds, 2);
}

Test(plan, references_that_double_take_no_exponential_time)
{
    CLEANUP(buffer_done) Buffer json = { 0 };

    buffer_add(&json, "{\"define\": [" METRIC("m0", "r1 / r1"));
    for (int i = 1; i <= 100; i++)
        buffer_printf(&json, "," METRIC("m%d", "m%d + M%d"), i, i - 1, i - 1);
    buffer_add(&json, "]}");
    rig_apply(buffer_text(&json));
    rig_run(1);
    cr_expect_eq(rig_gauge("m100", SCOPE_SYSTEM, 0), 0x1p100);
}

Test(plan, a_cycle_is_named_even_in_a_branch_that_this_host_does_not_take)
{
    CLEANUP(plan_unrefp) Plan *plan = NULL;

    cr_expect_eq(rig_plan("{\"define\": [" METRIC("a", "1 if #smt_on else b") "," METRIC("b", "c") "," METRIC(
                              "c", "b") "]}",
                          &plan),
                 -EINVAL);
    expect_mention(rig.error.message, "cycle: b -> c -> b");
}

/* Events below 8 can use only two of the four counters. */
static bool fits_model(void *context, const EventSet *set)
{
    size_t restricted = 0;

    for (size_t i = 0; i < set->n; i++)
        restricted += set->items[i] < 8;
    return set->n <= 4 && restricted <= 2;
}

static bool packs_validly(unsigned seed)
{
    CLEANUP(arena_done) Arena arena = { 0 };
    bool takes_room[24], valid = true;
    EventSets wanted = { 0 }, groups;

    memset(takes_room, true, sizeof(takes_room));
    for (size_t n = 1 + (size_t)rand_r(&seed) % 12; wanted.n < n;) {
        EventSet set = { 0 };
        for (int i = rand_r(&seed) % 4; i >= 0; i--)
            event_set_add(&set, (size_t)rand_r(&seed) % ELEMENTS(takes_room));
        if (fits_model(NULL, &set) && array_push(&arena, &wanted, set) < 0)
            return false;
    }
    if (pack(&arena, &wanted, &(PackRules){ fits_model, NULL, takes_room, 4 }, &groups) < 0)
        return false;

    FOR_EACH(group, groups)
        valid &= group->n > 0 && fits_model(NULL, group);
    FOR_EACH(set, wanted) {
        bool held = false;
        FOR_EACH(group, groups)
            held |= event_set_contains(group, set);
        valid &= held;
    }
    return valid && groups.n <= wanted.n;
}

Test(plan, packing_keeps_every_set_whole_in_groups_that_fit)
{
    unsigned seed = 0;

    while (seed < 500 && packs_validly(seed))
        seed++;
    cr_expect_eq(seed, 500, "seed %u fails", seed);
}
