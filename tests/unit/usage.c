/* A cgroup that counts at a constant rate, while its groups have the counters for only some of its time. */
#include "core/meter/usage.h"
#include "tests/unit/fixture.h"

enum { EVENTS_PER_NANOSECOND = 2 };

TestSuite(usage, .init = fixture_begin, .fini = fixture_end);

/* One second's sample. */
typedef struct Stretch {
    uint64_t on_cpu, seen;
    bool is_only_a_wakeup; /* what was seen is the kernel's doing, and has no such events */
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
            delta[word] = stretches[i].is_only_a_wakeup ? 0 : stretches[i].seen * EVENTS_PER_NANOSECOND;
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

Test(usage, work_that_missed_its_turns_is_made_up_for_beside_work_of_any_length)
{
    for (unsigned round = 0; round < 100; round++) {
        unsigned seed = round;
        uint64_t on_cpu = milliseconds_between(&seed, 12, 500);
        const Stretch stretches[] = { { .on_cpu = milliseconds_between(&seed, 1, 400) },
                                      { .on_cpu = on_cpu, .seen = on_cpu / 3 },
                                      { .on_cpu = milliseconds_between(&seed, 1, 40) } };

        Total total = total_after(stretches, ELEMENTS(stretches));
        expect_near(total.count,
                    (double)(stretches[0].on_cpu + on_cpu + stretches[2].on_cpu) * EVENTS_PER_NANOSECOND);
        expect_near(total.observed_seconds, 3.0);
    }
}

Test(usage, the_edge_of_a_burst_does_not_stand_for_the_rest)
{
    for (unsigned round = 0; round < 100; round++) {
        unsigned seed = round;
        const Stretch edge = { milliseconds_between(&seed, 5, 400), 100 * MICROSECOND, true };
        const Stretch seen = { .on_cpu = 60 * MILLISECOND, .seen = 20 * MILLISECOND };

        Total total = total_after((Stretch[]){ edge, seen }, 2);
        double truth = (double)(edge.on_cpu + seen.on_cpu - edge.seen) * EVENTS_PER_NANOSECOND;
        cr_expect_float_eq(total.count / truth, 1, 0.01);
        expect_near(total.observed_seconds, 2.0);
    }
}

Test(usage, long_work_without_a_counter_is_not_observed)
{
    const Stretch starved = { .on_cpu = STARVATION_TIME };
    const Stretch seen = { .on_cpu = 300 * MILLISECOND, .seen = 100 * MILLISECOND };

    Total total = total_after((Stretch[]){ starved, seen, starved }, 3);
    expect_near(total.count, (double)seen.on_cpu * EVENTS_PER_NANOSECOND);
    expect_near(total.observed_seconds, 1.0);
}
