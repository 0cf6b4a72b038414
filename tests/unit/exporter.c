#include "exporter/exposition.h"
#include "exporter/prometheus.h"
#include "tests/unit/fixture.h"

TestSuite(exporter, .init = fixture_begin, .fini = fixture_end);

static Buffer page;

static const char *render(ScopeMask scopes)
{
    CLEANUP(series_cache_clear) SeriesCache cache = { 0 };
    TextSink text = text_sink_make(&page, FORMAT_TEXT);

    buffer_clear(&page);
    exposition_write(&text.sink, rig_frame(engine_source(rig.engine), exposition_request(scopes)), &cache);
    cr_assert_eq(text_sink_finish(&text), 0);
    return buffer_text(&page);
}

static void expect_series(const char *name, const char *unit, const char *line)
{
    char json[256];

    snprintf(json, sizeof(json),
             "{\"define\": {\"MetricName\": \"%s\", \"MetricExpr\": \"2\", \"ScaleUnit\": \"%s\"}}", name,
             unit);
    rig_apply(json);
    expect_mention(render(SCOPE_BIT(SCOPE_SYSTEM)), line);
}

Test(exporter, names_carry_base_units)
{
    expect_series("L2..Miss", "100%slots", "\nperfstat_system_l2_miss_ratio 2\n");
    expect_series("a_ratio", "1percent of slots", "\nperfstat_system_a_ratio 0.02\n");
    expect_series("bw", "1MB/s", "\nperfstat_system_bw_bytes_per_second 2000000\n");
    expect_series("size", "0.5KB", "\nperfstat_system_size_bytes 1024\n");
    expect_series("wait", "1e9ns", "\nperfstat_system_wait_seconds 2\n");
    expect_series("slow", "1000mHz", "\nperfstat_system_slow_hertz 2\n");
    expect_series("fast", "1mhz", "\nperfstat_system_fast_hertz 2000000\n");
    expect_series("per", "1/s", "\nperfstat_system_per 2\n");
    expect_series("events_total", "", "\nperfstat_system_events_total_value 2\n");
    expect_series("mpki", "1e3per_1k_instr",
                  "(unit: per_1k_instr)\n# TYPE perfstat_system_mpki gauge\nperfstat_system_mpki 2000\n");
}

Test(exporter, two_metrics_never_become_one_series)
{
    CLEANUP(series_names_done) SeriesNames names = { 0 };

    rig_apply("{\"define\": [{\"MetricName\": \"a.b\", \"MetricExpr\": \"1\"}, {\"MetricName\": \"a_b\", "
              "\"MetricExpr\": \"2\"}]}");
    cr_expect_eq(series_names_build(&names, engine_plan(rig.engine)->schema, &rig.error), -EINVAL);
    expect_mention(rig.error.message, "'a.b' and 'a_b'");
}

Test(exporter, the_expected_number_of_series_is_the_real_one)
{
    size_t lines = 0;

    rig_apply("{\"metrics\": \"ipc,nonsense\", \"events\": \"reads,cs,nothing\"}");
    rig_run(1);
    for (const char *line = render(ALL_SCOPES); *line; line = strchr(line, '\n') + 1)
        lines += *line != '#';
    cr_expect_eq(series_count(engine_plan(rig.engine), ALL_SCOPES), lines);
    expect_mention(page.data, "perfstat_core_ipc{socket=\"1\",die=\"0\",core=\"1\"} 2\n");
}

Test(exporter, any_bytes_are_escaped)
{
    TextSink text = text_sink_make(&page, FORMAT_TEXT);

    text.sink.family(&text.sink, FAMILY_GAUGE, "a\"b\\\n", "x");
    SINK_POINT(&text.sink, -0.0, { "l", "\"\n\xff\xc3\xa9" });
    cr_assert_eq(text_sink_finish(&text), 0);
    cr_expect_str_eq(buffer_text(&page), "# HELP x a\"b\\\\\\n\n# TYPE x gauge\nx{l=\"\\\"\\n\xef\xbf\xbd"
                                         "ff\xc3\xa9\"} 0\n");
}

Test(exporter, a_frame_outlives_its_plan_and_its_engine)
{
    CLEANUP(series_cache_clear) SeriesCache cache = { 0 };
    TextSink text = text_sink_make(&page, FORMAT_TEXT);

    rig_apply("{\"metrics\": \"ipc\"}");
    rig_run(1);
    const Frame *frame = rig_frame(engine_source(rig.engine), exposition_request(SCOPE_BIT(SCOPE_SYSTEM)));
    rig_apply("{\"events\": \"cs\"}");
    rig_run(1);
    engine_free(STEAL(rig.engine));

    exposition_write(&text.sink, frame, &cache);
    cr_assert_eq(text_sink_finish(&text), 0);
    expect_mention(buffer_text(&page), "\nperfstat_system_ipc 2\n");
}

/* Under ASan, any pointer into the plan is caught here. */
Test(exporter, a_frame_outlives_its_plan)
{
    CLEANUP(series_cache_clear) SeriesCache cache = { 0 };
    CLEANUP(buffer_done) Buffer later = { 0 };
    TextSink text = text_sink_make(&later, FORMAT_TEXT);

    rig_apply("{\"metrics\": \"ipc,nonsense\", \"events\": \"reads,cs,nothing\"}");
    rig_run(2);
    render(ALL_SCOPES);

    const Plan *plan = plan_ref(engine_plan(rig.engine));
    rig_apply("{\"events\": \"r1\"}");
    cr_assert_eq(plan->references, 1);
    plan_unref(plan);

    exposition_write(&text.sink, rig.frame, &cache);
    cr_assert_eq(text_sink_finish(&text), 0);
    cr_expect_str_eq(buffer_text(&later), buffer_text(&page));
}
