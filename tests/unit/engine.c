#include "tests/unit/fixture.h"

TestSuite(engine, .init = fixture_begin, .fini = fixture_end);

#define RATE "{\"MetricName\": \"rate\", \"MetricExpr\": \"r1 / duration_time\"}"
#define RATIO "{\"MetricName\": \"ratio\", \"MetricExpr\": \"r3 / r1\"}"
#define BASIC "\"define\": [" RATE "," RATIO "]"

/* The model's rates grow with the CPU's number: 1 + 2 + ... + 8 times that of CPU 0. */
#define SYSTEM_RATE (36 * model_rate(1, 0))

static void set_share(double share)
{
    for (int cpu = 0; cpu < MODEL_CPUS; cpu++)
        model.share[cpu] = share;
}

Test(engine, counts_are_summed_before_a_metric_is_evaluated)
{
    rig_apply("{\"define\": {\"MetricName\": \"inverse\", \"MetricExpr\": \"1 / r1\"}}");
    rig_run(1);
    expect_near(rig_gauge("inverse", SCOPE_CPU, 2), 1 / model_rate(1, 2));
    expect_near(rig_gauge("inverse", SCOPE_SOCKET, 1),
                1 / (model_rate(1, 2) + model_rate(1, 3) + model_rate(1, 6) + model_rate(1, 7)));
    expect_near(rig_gauge("inverse", SCOPE_SYSTEM, 0), 1 / SYSTEM_RATE);
}

Test(engine, a_stall_between_two_reads_gives_no_cpu_more_weight)
{
    rig_apply("{\"events\": \"{r5,r6,r7,r8}\"," BASIC "}");
    for (unsigned reads = 1; reads < 2 * MODEL_CPUS; reads++) {
        model.reads_until_stall = reads;
        for (int second = 0; second < 2; second++) { /* too long on some CPUs, and then too short */
            rig_run(1);
            expect_near(rig_gauge("rate", SCOPE_SYSTEM, 0), SYSTEM_RATE);
        }
        cr_assert_eq(model.reads_until_stall, 0);
    }
}

Test(engine, deltas_are_scaled_and_not_totals)
{
    rig_apply("{" BASIC "}");
    rig_run(10);
    model.load = 3;
    set_share(0.5);
    rig_run(1);
    expect_near(rig_gauge("rate", SCOPE_SYSTEM, 0), 3 * SYSTEM_RATE);
    expect_near(rig_total("r1", SCOPE_SYSTEM, 0).count, 13 * SYSTEM_RATE);
    expect_near(rig_state("rate").coverage, 0.5);
}

Test(engine, a_group_that_never_ran_has_no_value_and_no_observed_time)
{
    rig_apply("{" BASIC "}");
    set_share(0);
    rig_run(3);
    cr_expect(isnan(rig_gauge("rate", SCOPE_SYSTEM, 0)));
    cr_expect(isnan(rig_gauge("ratio", SCOPE_CPU, 5)));
    cr_expect_eq(rig_state("rate").availability.reason, REASON_STARVED);
    cr_expect_eq(rig_state("rate").coverage, 0);
    cr_expect_eq(rig_total("r1", SCOPE_SYSTEM, 0).observed_seconds, 0);

    set_share(1);
    rig_run(1);
    expect_near(rig_gauge("rate", SCOPE_SYSTEM, 0), SYSTEM_RATE);
    expect_near(rig_total("r1", SCOPE_SYSTEM, 0).count, SYSTEM_RATE);
    cr_expect_eq(rig_state("rate").availability.reason, REASON_OK);
}

Test(engine, a_function_that_hides_nan_does_not_hide_starvation)
{
    rig_apply("{\"define\": {\"MetricName\": \"floor\", \"MetricExpr\": \"max(r1, 0)\"}}");
    set_share(0);
    rig_run(1);
    cr_expect(isnan(rig_gauge("floor", SCOPE_SYSTEM, 0)));
}

Test(engine, one_starved_cpu_is_not_taken_for_an_idle_one)
{
    rig_apply("{" BASIC "}");
    model.share[2] = 0;
    rig_run(1);
    cr_expect(isnan(rig_gauge("rate", SCOPE_SYSTEM, 0)));
    cr_expect(isnan(rig_gauge("rate", SCOPE_SOCKET, 1)));
    expect_near(rig_gauge("ratio", SCOPE_SOCKET, 0), 2);
    expect_near(rig_total("r1", SCOPE_SYSTEM, 0).observed_seconds, 7.0 / 8);
}

/* What a dashboard gets from two scrapes. */
static double rate_since(Total before, Scope scope, int id)
{
    Total now = rig_total("r1", scope, id);

    return (now.count - before.count) / (now.observed_seconds - before.observed_seconds);
}

Test(engine, a_wide_rate_is_true_whichever_cpus_were_observed)
{
    unsigned short seed[3] = { 1, 2, 3 };
    double socket_rate = model_rate(1, 2) + model_rate(1, 3) + model_rate(1, 6) + model_rate(1, 7);

    rig_apply("{" BASIC "}");
    rig_run(1);
    for (int range = 0; range < 300; range++) {
        Total system = rig_total("r1", SCOPE_SYSTEM, 0), socket = rig_total("r1", SCOPE_SOCKET, 1);

        for (long samples = 1 + nrand48(seed) % 4; samples > 0; samples--) {
            for (int cpu = 0; cpu < MODEL_CPUS; cpu++)
                model.share[cpu] = (double)(nrand48(seed) % 3) / 2;
            model.share[2 + nrand48(seed) % 2] = 1; /* so that the socket has a rate */
            model.reads_until_stall = (unsigned)nrand48(seed) % (2 * MODEL_CPUS);
            rig_run(1);
        }
        expect_near(rate_since(system, SCOPE_SYSTEM, 0), SYSTEM_RATE);
        expect_near(rate_since(socket, SCOPE_SOCKET, 1), socket_rate);
    }
}

Test(engine, a_moment_on_the_counters_does_not_stand_for_a_whole_interval)
{
    rig_apply("{\"interval\": 1, \"window\": 2," BASIC "}");
    for (int step = 1; step <= 30; step++) {
        Total before = rig_total("r1", SCOPE_SYSTEM, 0);
        double share = pow(1.7, -step);

        /* Events are whole, so the fewer there are, the further off is their rate. */
        set_share(share);
        rig_run(1);
        set_share(1);
        rig_run(1);
        cr_expect_float_eq(rate_since(before, SCOPE_SYSTEM, 0) / SYSTEM_RATE, 1, 1e-3, "share %g", share);
        cr_expect_float_eq(rig_gauge("rate", SCOPE_SYSTEM, 0) / SYSTEM_RATE, 1, 1e-3, "share %g", share);
    }
}

Test(engine, a_gauge_extrapolates_over_starved_intervals_in_its_window)
{
    rig_apply("{\"interval\": 1, \"window\": 4," BASIC "}");
    rig_run(5);
    set_share(0);
    rig_run(3);
    expect_near(rig_gauge("rate", SCOPE_SYSTEM, 0), SYSTEM_RATE);
    expect_near(rig_state("rate").coverage, 0.25);
    rig_run(1);
    cr_expect(isnan(rig_gauge("rate", SCOPE_SYSTEM, 0)));
}

Test(engine, a_gauge_covers_the_whole_window)
{
    rig_apply("{\"interval\": 1, \"window\": 3," BASIC "}");
    rig_run(7);
    model.load = 4;
    rig_run(1);
    model.load = 1;
    rig_run(2);
    expect_near(rig_gauge("rate", SCOPE_SYSTEM, 0), 2 * SYSTEM_RATE);
    rig_run(1);
    expect_near(rig_gauge("rate", SCOPE_SYSTEM, 0), SYSTEM_RATE);
}

Test(engine, a_long_window_is_never_cut_short_by_its_buckets)
{
    rig_apply("{\"interval\": 1, \"window\": 100, \"define\": {\"MetricName\": \"span\", \"MetricExpr\": "
              "\"duration_time\"}}");
    rig_run(100);
    for (int i = 0; i < 20; i++) {
        rig_run(1);
        cr_expect(rig_gauge("span", SCOPE_SYSTEM, 0) >= 100 && rig_gauge("span", SCOPE_SYSTEM, 0) < 104);
    }
}

Test(engine, a_counter_may_wrap_past_two_to_the_64)
{
    model.first_value = UINT64_MAX - 1000;
    rig_apply("{" BASIC "}");
    rig_run(1);
    cr_expect_eq(rig_total("r1", SCOPE_CPU, 0).count, model_rate(1, 0));
}

Test(engine, huge_deltas_scale_and_add_up_without_overflow)
{
    const double per_second = 0x1p63; /* three quarters of it are counted, and more would be a step back */

    rig_apply("{\"cpus\": 0, \"events\": \"r1\"}");
    model.load = per_second / model_rate(1, 0);
    set_share(0.75);
    for (int second = 1; second <= 3; second++) {
        rig_run(1);
        expect_near(rig_total("r1", SCOPE_SYSTEM, 0).count, second * per_second);
    }
}

Test(engine, a_reset_under_load_leaves_nothing_old_on_any_cpu)
{
    rig_apply("{\"interval\": 1, \"window\": 5, \"events\": \"{r7,r8},faults\"," BASIC "}");
    model.load = 1000;
    rig_run(3);
    rig_total("r1", SCOPE_SYSTEM, 0);
    rig_run(1);                /* sampled, but not yet in the ledger */
    model_advance(SECOND / 2); /* counted, but not yet sampled */
    engine_reset(rig.engine);
    model.load = 1;

    cr_expect(isnan(rig_gauge("rate", SCOPE_SYSTEM, 0)));
    cr_expect_eq(rig_total("r1", SCOPE_SYSTEM, 0).count, 0);
    rig_run(1);
    for (int cpu = 0; cpu < MODEL_CPUS; cpu++) {
        expect_near(rig_total("r1", SCOPE_CPU, cpu).count, model_rate(1, cpu));
        expect_near(rig_total("r8", SCOPE_CPU, cpu).count, model_rate(8, cpu));
        expect_near(rig_total("page-faults", SCOPE_CPU, cpu).observed_seconds, 1);
        expect_near(rig_gauge("rate", SCOPE_CPU, cpu), model_rate(1, cpu));
    }
    expect_near(rig_total("r1", SCOPE_SYSTEM, 0).count, SYSTEM_RATE);
}

Test(engine, an_event_in_several_groups_is_merged_and_not_summed)
{
    rig_apply("{\"events\": \"{r1,r2},{r1,r3},{r1,r1}\"}");
    set_share(0.4);
    rig_run(2);
    expect_near(rig_total("r1", SCOPE_SYSTEM, 0).count, 2 * SYSTEM_RATE);
    expect_near(rig_total("r1", SCOPE_SYSTEM, 0).observed_seconds, 2);
}

Test(engine, a_failed_read_is_unobserved_time_and_causes_no_spike)
{
    rig_apply("{" BASIC "}");
    model.read_error = -EIO;
    rig_run(2);
    cr_expect(isnan(rig_gauge("rate", SCOPE_SYSTEM, 0)));
    model.read_error = 0;
    rig_run(2);

    Total total = rig_total("r1", SCOPE_SYSTEM, 0);
    expect_near(total.count / total.observed_seconds, SYSTEM_RATE);
    expect_near(rig_gauge("rate", SCOPE_SYSTEM, 0), SYSTEM_RATE);
    cr_expect_eq(engine_statistics(rig.engine)->read_errors, 16);
}

Test(engine, counts_of_literals_describe_the_place)
{
    rig_apply("{\"define\": {\"MetricName\": \"n\", \"MetricExpr\": \"#num_cpus * 100 + #num_cores * 10 + "
              "#num_packages\"}}");
    rig_run(1);
    cr_expect_eq(rig_gauge("n", SCOPE_SYSTEM, 0), 842);
    cr_expect_eq(rig_gauge("n", SCOPE_SOCKET, 1), 421);
    cr_expect_eq(rig_gauge("n", SCOPE_CORE, 1), 211);
    cr_expect_eq(rig_gauge("n", SCOPE_CPU, 7), 111);
}

Test(engine, an_uncore_count_stands_for_its_whole_domain)
{
    rig_apply("{\"cpus\": \"0-5\", \"define\": [{\"MetricName\": \"each\", \"MetricExpr\": \"reads / "
              "source_count(reads)\"},"
              "{\"MetricName\": \"mixed\", \"MetricExpr\": \"reads / r1\"}]}");
    rig_run(1);
    expect_near(rig_gauge("each", SCOPE_SOCKET, 1), model_rate(4, 2));
    expect_near(rig_gauge("each", SCOPE_SYSTEM, 0), model_rate(4, 0) + model_rate(4, 2));
    cr_expect(isnan(rig_gauge("each", SCOPE_CPU, 0)));
    cr_expect(!isnan(rig_gauge("mixed", SCOPE_SOCKET, 0)));
    cr_expect(isnan(rig_gauge("mixed", SCOPE_SOCKET, 1)));
    cr_expect(isnan(rig_gauge("mixed", SCOPE_SYSTEM, 0)));
}

Test(engine, a_threshold_gives_a_verdict_only_from_what_is_measured)
{
#define JUDGED(name, threshold) \
    "{\"MetricName\": \"" name "\", \"MetricExpr\": \"r3 / r1\", \"MetricThreshold\": \"" threshold "\"}"
#define THRESHOLDS                                                                                  \
    "\"define\": [" JUDGED("a", "a > 1 | r9 > 0") "," JUDGED("b", "b > 5 | r9 > 0") "," JUDGED("c", \
                                                                                               "r1 < 5") "]"
    rig_apply("{" THRESHOLDS "}");
    rig_run(1);
    cr_expect_eq(model_count_open(), 16);
    cr_expect_eq(rig_state("a").values[SYSTEM_PLACE].crossing, CROSSING_OVER);
    cr_expect_eq(rig_state("b").values[SYSTEM_PLACE].crossing, CROSSING_UNKNOWN);
    cr_expect_eq(rig_state("c").values[SYSTEM_PLACE].crossing, CROSSING_WITHIN);

    rig_apply("{\"thresholds\": true," THRESHOLDS "}");
    rig_run(1);
    cr_expect_eq(model_count_open(), 24);
    cr_expect_eq(rig_state("b").values[SYSTEM_PLACE].crossing, CROSSING_OVER);
}
