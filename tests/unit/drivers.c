/* Kernel drivers that differ from the usual ones. */
#include "tests/unit/fixture.h"

TestSuite(drivers, .init = fixture_begin, .fini = fixture_end);

#define PMUS "sys/bus/event_source/devices/"

static size_t count_open_without(uint32_t flag)
{
    size_t n = 0;

    for (int fd = 0; fd < MODEL_EVENTS; fd++)
        n += model.events[fd].open && !(model.events[fd].code.flags & flag);
    return n;
}

Test(drivers, a_mediated_pmu_is_left_to_the_guests)
{
    rig_apply("{\"events\": \"r1,cycles\"}");
    cr_expect_eq(count_open_without(EVENT_EXCLUDE_GUEST), 16);

    fixture_write("Y\n", "sys/module/kvm_amd/parameters/enable_mediated_pmu");
    rig_apply("{\"events\": \"r1,cycles,r2:G\"}");
    cr_expect_eq(model_count_open(), 16);
    cr_expect_eq(count_open_without(EVENT_EXCLUDE_GUEST), 0);
}

Test(drivers, a_pmu_that_refuses_to_count_guests_counts_the_host)
{
    model.refuses_guests = true;
    rig_apply("{\"events\": \"r1,r2\"}");
    rig_run(1);
    expect_near(rig_total("r2", SCOPE_CPU, 0).count, model_rate(2, 0));
}

Test(drivers, a_memory_controllers_counter_is_reopened_before_it_sticks)
{
    const double per_second = 0x1p45;

    fixture_write("22", PMUS "amd_umc_0/type");
    fixture_write("0", PMUS "amd_umc_0/cpumask");
    fixture_write("config:0-7", PMUS "amd_umc_0/format/event");
    rig_apply("{\"events\": \"amd_umc/event=1/\"}");
    model.load = per_second / model_rate(1, 0);
    for (int second = 0; second < 20; second++) {
        rig_run(1);
        for (int fd = 0; fd < MODEL_EVENTS; fd++)
            cr_assert(!model.events[fd].open || model.events[fd].value < UINT64_C(1) << 48);
    }
    expect_near(rig_total("amd_umc/event=1/", SCOPE_SYSTEM, 0).count, 20 * per_second);
}

Test(drivers, probing_waits_for_a_kernel_that_ticks_at_100_hertz)
{
    fixture_write("10", PMUS "cpu/perf_event_mux_interval_ms");
    model.first_turn = 60 * MILLISECOND;
    model.held = 2;
    rig_apply("{\"events\": \"r1,r2,r3,r4\"}");
    rig_run(2);
    cr_expect_gt(rig_total("r4", SCOPE_CPU, 0).count, 0);
}

Test(drivers, no_privilege_is_advised_for_a_metric_that_lacks_a_pmu)
{
    model.open_error = -EACCES;
    rig_apply("{\"define\": [{\"MetricName\": \"a\", \"MetricExpr\": \"r1 / power@energy\\\\-pkg@\"},"
              "{\"MetricName\": \"b\", \"MetricExpr\": \"r1\"}]}");
    cr_expect_eq(rig_state("a").availability.reason, REASON_NO_PMU);
    cr_expect_eq(rig_state("b").availability.reason, REASON_PERMISSION);
}

Test(drivers, no_capability_is_advised_in_a_user_namespace)
{
    fixture_write("2", "proc/sys/kernel/perf_event_paranoid");
    fixture_write("         0     100000      65536\n", "proc/self/uid_map");
    model.open_error = -EACCES;
    rig_apply("{\"define\": {\"MetricName\": \"a\", \"MetricExpr\": \"r1\"}}");
    expect_mention(rig_state("a").availability.detail, "user namespace");
    cr_expect_null(strstr(rig_state("a").availability.detail, "CAP_"));
}
