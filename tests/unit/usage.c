/* A cgroup that counts at a constant rate, while its groups have the counters for only some of its time. */
#include "core/meter/usage.h"
#include "tests/unit/fixture.h"

enum { EVENTS_PER_NANOSECOND = 2 };

TestSuite(usage, .init = fixture_begin, .fini = fixture_end);

/* One second's sample. */
typedef struct Stretch {
    uint64_t on_cpu, seen;
} Stretch;

static Total total_after(const Stretch *stretches, size_t n)
{
    const MeterOptions options = { .interval = SECOND, .window = SECOND };
    CLEANUP(settings_freep) Settings *settings = NULL;
    CLEANUP(plan_unrefp) Plan *plan = NULL;
    UsageSet set = { 0 };

    cr_assert(rig_load("{\"metrics\": [\"ipc\"]}", &settings) == 0 &&
              rig_plan_for_tasks(settings, &plan) == 0);
    cr_assert_eq(usage_set_start(&set, plan, &options, 0), 0);
    LedgerRow *row = ledger_add_row(&set.ledger, &(Subject){ .kind = SUBJECT_CGROUP, .name = "/a" });
    Usage *usage = usage_new(&set, row, 0);

    for (size_t i = 0; i < n; i++) {
        uint64_t *delta = set.spare_delta;

        for (size_t word = 0; word < set.width; word++)
            delta[word] = stretches[i].seen * EVENTS_PER_NANOSECOND;
        delta[DELTA_TIME] = stretches[i].on_cpu;
        for (size_t group = 0; group < plan->groups.n; group++) {
            delta[set.offsets[group] + DELTA_ENABLED] = stretches[i].on_cpu;
            delta[set.offsets[group] + DELTA_RUNNING] = stretches[i].seen;
        }
        usage_add(usage, &set, 0, delta);
        usage_set_sample(&set, (i + 1) * SECOND);
    }
    usage_set_post(&set);

    Total total = row->totals[set.accounts[0]];
    usage_free(usage);
    usage_set_done(&set);
    return total;
}

static uint64_t milliseconds_between(unsigned *seed, int least, int most)
{
    return (uint64_t)(least + rand_r(seed) % (most - least + 1)) * MILLISECOND;
}

Test(usage, brief_work_that_missed_its_turns_is_made_up_for_beside_work_of_any_length)
{
    for (unsigned round = 0; round < 100; round++) {
        unsigned seed = round;
        uint64_t on_cpu = milliseconds_between(&seed, 12, 500);
        const Stretch stretches[] = { { milliseconds_between(&seed, 1, 40), 0 },
                                      { on_cpu, on_cpu / 3 },
                                      { milliseconds_between(&seed, 1, 40), 0 } };

        Total total = total_after(stretches, ELEMENTS(stretches));
        expect_near(total.count,
                    (double)(stretches[0].on_cpu + on_cpu + stretches[2].on_cpu) * EVENTS_PER_NANOSECOND);
        expect_near(total.observed_seconds, 3.0);
    }
}

Test(usage, long_work_without_a_counter_is_not_observed)
{
    const Stretch starved = { 200 * MILLISECOND, 0 }, seen = { 300 * MILLISECOND, 100 * MILLISECOND };

    Total total = total_after((Stretch[]){ starved, seen, starved }, 3);
    expect_near(total.count, (double)seen.on_cpu * EVENTS_PER_NANOSECOND);
    expect_near(total.observed_seconds, 1.0);
}
