/* Reload, hotplug and pause, as the engine sees them. */
#include "tests/unit/fixture.h"

TestSuite(lifecycle, .init = fixture_begin, .fini = fixture_end);

#define ONLINE "sys/devices/system/cpu/online"
#define RATE "\"define\": {\"MetricName\": \"rate\", \"MetricExpr\": \"r1 / duration_time\"}"

Test(lifecycle, a_new_plan_keeps_equal_groups_and_settles_the_others)
{
    rig_apply("{\"interval\": 1, \"window\": 4, \"events\": \"{r1,r2},{r3,r4}\"," RATE "}");
    rig_run(1);
    model_advance(SECOND / 2);
    uint64_t id = model.events[engine_sites(rig.engine, 0)->fds[0]].id;

    rig_apply("{\"interval\": 1, \"window\": 4, \"events\": \"{r1,r2},{r3,r5}\"," RATE "}");
    cr_expect_eq(model.events[engine_sites(rig.engine, 0)->fds[0]].id, id);
    expect_near(rig_gauge("rate", SCOPE_CPU, 0), model_rate(1, 0));
    rig_run(1);
    expect_near(rig_total("r3", SCOPE_CPU, 0).count, 2.5 * model_rate(3, 0));
    expect_near(rig_total("r5", SCOPE_CPU, 0).observed_seconds, 1);
    cr_expect(isnan(rig_total("r4", SCOPE_CPU, 0).count));

    rig_apply("{\"events\": \"r4\"}");
    expect_near(rig_total("r4", SCOPE_CPU, 0).count, 1.5 * model_rate(4, 0));
}

Test(lifecycle, a_cpu_that_went_and_came_between_samples_loses_no_count_it_made)
{
    rig_apply("{\"events\": \"{r1,r2},cs\"}");
    model_advance(SECOND / 4);
    model_unplug(3);
    model_advance(3 * SECOND / 4);
    engine_sample(rig.engine);
    cr_expect_eq(engine_statistics(rig.engine)->reopens, 2);

    rig_run(1);
    expect_near(rig_total("r2", SCOPE_CPU, 3).count, 1.25 * model_rate(2, 3));
    expect_near(rig_total("context-switches", SCOPE_CPU, 3).observed_seconds, 1.25);
}

Test(lifecycle, an_offline_cpu_keeps_its_totals_and_loses_its_gauges)
{
    rig_apply("{" RATE "}");
    rig_run(1);
    double before = rig_total("r1", SCOPE_SYSTEM, 0).count;

    model_unplug(7);
    fixture_write("0-6", ONLINE);
    rig_apply("{" RATE "}");
    rig_run(1);
    cr_expect(isnan(rig_gauge("rate", SCOPE_CPU, 7)));
    expect_near(rig_total("r1", SCOPE_CPU, 7).count, model_rate(1, 7));
    expect_near(rig_gauge("rate", SCOPE_SYSTEM, 0), before - model_rate(1, 7));
    expect_near(rig_total("r1", SCOPE_SYSTEM, 0).count, 2 * before - model_rate(1, 7));
    expect_near(rig_total("r1", SCOPE_SYSTEM, 0).observed_seconds, 2);
}

Test(lifecycle, totals_stay_in_view_when_their_last_cpu_goes)
{
    rig_apply("{\"cpus\": 7," RATE "}");
    rig_run(1);
    fixture_write("0-6", ONLINE);
    rig.keeps_series = true;
    rig_apply("{\"cpus\": 7," RATE "}");
    cr_expect_eq(model_count_open(), 0);
    expect_near(rig_total("r1", SCOPE_SYSTEM, 0).count, model_rate(1, 7));
}

Test(lifecycle, an_uncore_pmu_is_followed_to_its_new_cpu)
{
    rig_apply("{\"events\": \"reads\"}");
    rig_run(1);
    fixture_write("0,3", "sys/bus/event_source/devices/uncore_imc_0/cpumask");
    fixture_write("0,3", "sys/bus/event_source/devices/uncore_imc_1/cpumask");
    rig_apply("{\"events\": \"reads\"}");
    rig_run(1);
    cr_expect_eq(model_count_open(), 4);
    expect_near(rig_total("reads", SCOPE_SOCKET, 1).count, 2 * (model_rate(4, 2) + model_rate(4, 3)));
}

Test(lifecycle, a_pause_frees_every_counter_and_is_not_observed_time)
{
    rig_apply("{" RATE "}");
    model_advance(SECOND / 2);
    engine_set_paused(rig.engine, true);
    rig_apply("{\"events\": \"r2\"," RATE "}");
    rig_run(5);
    cr_expect_eq(model_count_open(), 0);
    cr_expect_eq(rig_state("rate").availability.reason, REASON_PAUSED);
    cr_expect(isnan(rig_gauge("rate", SCOPE_SYSTEM, 0)));

    engine_set_paused(rig.engine, false);
    rig_run(1);
    expect_near(rig_total("r1", SCOPE_CPU, 0).observed_seconds, 1.5);
    expect_near(rig_gauge("rate", SCOPE_CPU, 0), model_rate(1, 0));
}

Test(lifecycle, a_group_that_could_not_be_reopened_is_tried_again)
{
    rig_apply("{" RATE "}");
    model_unplug(0);
    model.open_error = -EMFILE;
    rig_run(2);
    cr_expect_eq(rig_state("rate").availability.reason, REASON_LIMIT);
    cr_expect_eq(engine_statistics(rig.engine)->failing_groups, 1);

    model.open_error = 0;
    rig_run(2);
    expect_near(rig_gauge("rate", SCOPE_CPU, 0), model_rate(1, 0));
    cr_expect_eq(engine_statistics(rig.engine)->failing_groups, 0);
}

/* Of all CPUs together; they count at different rates. */
static double system_rate(void)
{
    double sum = 0;

    for (int cpu = 0; cpu < MODEL_CPUS; cpu++)
        sum += model_rate(1, cpu);
    return sum;
}

Test(lifecycle, a_cpu_that_is_younger_than_the_window_has_its_full_weight_in_a_sum)
{
    fixture_write("0-6", ONLINE);
    rig_apply("{\"interval\": 1, \"window\": 4," RATE "}");
    rig_run(3);
    fixture_write("0-7", ONLINE);
    rig_apply("{\"interval\": 1, \"window\": 4," RATE "}");
    rig_run(1);
    expect_near(rig_gauge("rate", SCOPE_SYSTEM, 0), system_rate());
    expect_near(rig_state("rate").coverage, 29.0 / 32);
}

Test(lifecycle, so_has_one_that_was_away_for_part_of_an_interval)
{
    rig_apply("{" RATE "}");
    model_advance(SECOND / 4);
    model_unplug(7);
    model_advance(3 * SECOND / 4);
    engine_sample(rig.engine);
    expect_near(rig_gauge("rate", SCOPE_SYSTEM, 0), system_rate());
    expect_near(rig_total("r1", SCOPE_CPU, 7).observed_seconds, 0.25);
}

Test(lifecycle, a_cpu_that_is_no_longer_measured_stays_out_of_view_when_it_goes_offline)
{
    rig_apply("{" RATE "}");
    rig_run(1);
    rig_apply("{\"cpus\": \"0-6\"," RATE "}");
    fixture_write("0-6", ONLINE);
    rig.keeps_series = true;
    rig_apply("{\"cpus\": \"0-6\"," RATE "}");
    cr_expect(isnan(rig_total("r1", SCOPE_CPU, 7).count));
}

Test(lifecycle, a_budget_holds_after_another_program_has_let_go_of_its_counters)
{
    model.held = 2;
    rig_apply("{\"events\": \"{r1,r2},{r3,r4}\", \"counter_budget\": 2}");
    cr_expect_eq(engine_turns(rig.engine), 2);
}

static ssize_t (*read_for_real)(Kernel *kernel, int fd, void *buffer, size_t size);

static ssize_t read_only_once(Kernel *kernel, int fd, void *buffer, size_t size)
{
    static int last_fd = -1;
    bool repeats = fd == last_fd;

    last_fd = fd;
    return repeats ? -EIO : read_for_real(kernel, fd, buffer, size);
}

Test(lifecycle, a_lone_event_whose_clock_lags_is_reopened_if_it_cannot_be_read_again)
{
    rig_apply("{" RATE "}");
    model_advance(SECOND / 4);
    model_unplug(3);
    model_advance(3 * SECOND / 4);
    read_for_real = model.kernel.read;
    model.kernel.read = read_only_once;
    engine_sample(rig.engine);
    cr_expect_eq(engine_statistics(rig.engine)->reopens, 1);
    expect_near(rig_gauge("rate", SCOPE_SYSTEM, 0), system_rate());
}
