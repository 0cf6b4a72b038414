/*
 * At load 3 every CPU of the model is busy, and CPU n counts (n + 1) * 3 million cycles a second. So the
 * first three stay under 10 million. All count enough instructions.
 */
#include "core/meter/usage.h"
#include "tests/unit/fixture.h"

#define METRICS                                                                        \
    "\"metrics\": [\"ipc\"], \"define\": [{\"MetricName\": \"work\", \"MetricExpr\": " \
    "\"instructions / duration_time\"}], \"events\": \"cycles:u\""

enum { LOW_CPUS = 3 };

static void begin(void)
{
    fixture_begin();
    model.kernel.read_cpu_times = model_read_cpu_times;
}

TestSuite(plausible, .init = begin, .fini = fixture_end);

static void run(double load, unsigned seconds)
{
    model.load = load;
    rig_run(seconds);
}

Test(plausible, only_what_rests_on_a_low_counter_is_withheld)
{
    rig_apply("{" METRICS "}");
    run(3, 1);
    for (int cpu = 0; cpu < MODEL_CPUS; cpu++) {
        cr_expect_eq(isnan(rig_gauge("ipc", SCOPE_CPU, cpu)) != 0, cpu < LOW_CPUS, "CPU %d", cpu);
        cr_expect_eq(rig_total("cycles:u", SCOPE_CPU, cpu).observed_seconds == 0, cpu < LOW_CPUS);
        expect_near(rig_gauge("work", SCOPE_CPU, cpu), 3 * model_rate(1, cpu));
    }
    cr_expect(isnan(rig_gauge("ipc", SCOPE_SYSTEM, 0)));
    cr_expect_eq(rig_state("ipc").availability.reason, REASON_IMPLAUSIBLE);
    expect_mention(rig_state("ipc").availability.detail, "far too little");
    cr_expect_eq(rig_state("work").availability.reason, REASON_OK);
}

Test(plausible, no_false_count_gets_into_a_total_or_a_window)
{
    unsigned short seed[3] = { 22 };
    unsigned good_seconds = 0, since_bad = 3;

    rig_apply("{\"interval\": \"1s\", \"window\": \"3s\"," METRICS "}");
    for (int second = 0; second < 200; second++) {
        bool is_bad = second > 0 && nrand48(seed) % 5 == 0;

        run(is_bad ? 3 : 100, 1);
        good_seconds += !is_bad;
        since_bad = is_bad ? 0 : since_bad + 1;
        cr_assert_eq(isnan(rig_gauge("ipc", SCOPE_CPU, 0)) != 0, since_bad < 3, "second %d", second);
    }
    expect_near(rig_total("cycles", SCOPE_CPU, 0).observed_seconds, good_seconds);
    expect_near(rig_total("cycles", SCOPE_CPU, 0).count, good_seconds * 100 * model_rate(0, 0));
}

Test(plausible, an_idle_cpu_is_trusted)
{
    rig_apply("{" METRICS "}");
    run(0.01, 30);
    expect_near(rig_gauge("ipc", SCOPE_SYSTEM, 0), 2);
}

Test(plausible, work_while_another_program_has_the_counters_proves_nothing)
{
    rig_apply("{" METRICS "}");
    model.held = model.counters;
    model.load = 100;
    model_advance(4 * SECOND);
    model.held = 0;
    run(0.001, 1);
    cr_expect_eq(rig_state("ipc").availability.reason, REASON_OK);
}

/* A workload that has run on one CPU, with as many instructions as cycles. */
static void work(Usage *usage, UsageSet *set, int cpu, uint64_t time, uint64_t cycles)
{
    uint64_t *delta = set->spare_delta;

    for (size_t i = 0; i < set->width; i++)
        delta[i] = cycles;
    delta[DELTA_TIME] = time;
    for (size_t i = 0; i < set->plan->groups.n; i++)
        delta[set->offsets[i] + DELTA_ENABLED] = delta[set->offsets[i] + DELTA_RUNNING] = time;
    usage_add(usage, set, cpu, delta);
}

/* A name without a slash is a process's. */
static void expect_workload(MeterOptions options, const char *name, int cpu, uint64_t time, uint64_t cycles,
                            bool is_served)
{
    CLEANUP(settings_freep) Settings *settings = NULL;
    CLEANUP(plan_unrefp) Plan *plan = NULL;
    CLEANUP(frame_unrefp) Frame *frame = frame_new(&(FrameRequest){ .length = WHOLE_WINDOW, .totals = true });
    Subject subject = { .kind = name[0] == '/' ? SUBJECT_CGROUP : SUBJECT_PROCESS, .name = name };
    UsageSet set = { 0 };

    options.interval = options.window = SECOND;
    cr_assert(rig_load("{\"metrics\": [\"ipc\"]}", &settings) == 0 &&
              rig_plan_for_tasks(settings, &plan) == 0);
    cr_assert_eq(usage_set_start(&set, plan, &options, 0), 0);
    Usage *usage = usage_new(&set, ledger_add_row(&set.ledger, &subject), 0);
    work(usage, &set, cpu, time, cycles);
    usage_set_sample(&set, SECOND);

    const Table *table =
        usage_set_report(&set, frame, subject.kind, &(UsageRow){ subject, usage, SYSTEM_PLACE }, 1,
                         (Availability){ REASON_OK, NULL });
    const Metric *ipc = plan_metric(plan, "ipc");
    cr_expect_eq(table_value(table, ipc, 0) != NULL, is_served, "%s on CPU %d", name, cpu);
    cr_expect_eq(table_metric(table, ipc)->availability.reason, is_served ? REASON_OK : REASON_IMPLAUSIBLE);
    FOR_EACH(account, table->totals)
        cr_expect_eq(!isnan(account->totals[0].count),
                     is_served || (cycles > 0 && strcmp(account->event, "cycles") != 0));
    usage_free(usage);
    usage_set_done(&set);
}

Test(plausible, a_workload_shares_the_verdict_on_the_cpus_that_it_may_have_run_on)
{
    MeterOptions options = { .distrust = engine_distrust(rig.engine) };

    rig_apply("{" METRICS "}");
    run(3, 1);
    for (int cpu = -1; cpu < MODEL_CPUS; cpu++)
        expect_workload(options, "/small", cpu, MILLISECOND, 1000000, cpu >= LOW_CPUS);
}

Test(plausible, a_workload_is_its_own_witness)
{
    const MeterOptions alone = { 0 };

    expect_workload(alone, "/low", -1, SECOND, 1000000, false);
    expect_workload(alone, "/fine", -1, SECOND, 1000000000, true);
    expect_workload(alone, "/brief", -1, MILLISECOND, 1000, true);
    expect_workload(alone, "/", 0, SECOND, 1000000, true);
    expect_workload((MeterOptions){ .user_only = true }, "/in-the-kernel", -1, SECOND, 1000000, true);
}

Test(plausible, no_process_runs_on_nothing_however_briefly)
{
    expect_workload((MeterOptions){ 0 }, "dead", -1, 1000, 0, false);
    expect_workload((MeterOptions){ 0 }, "brief", -1, MILLISECOND, 1, true);
}
