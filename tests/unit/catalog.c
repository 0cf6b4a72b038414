#include "tests/unit/fixture.h"

/* Single quotes stand for double ones. */
static void write_json(const char *name, const char *text)
{
    CLEANUP(freep) char *json = strdup(text);

    for (char *quote = json; (quote = strchr(quote, '\''));)
        *quote = '"';
    fixture_write(json, "catalog/x86/%s", name);
}

static void begin(void)
{
    fixture_begin();
    fixture_write(
        "Family-model,Version,Filename,EventType\r\n# a comment\r\nGenuineIntel-6-1-[1-9],v1,other,core\r\n"
        "GenuineIntel-6-(1|2),v1,model,core\r\n",
        "catalog/x86/mapfile.csv");
    write_json("standard.json", "[{'EventName': 'STANDARD', 'EventCode': '0x11'},"
                                "{'MetricName': 'inherited', 'MetricExpr': '1', 'ScaleUnit': '100%'}]");
    write_json("model/events.json",
               "[{'ArchStdEvent': 'standard'}, {'Nameless': 1},"
               "{'EventName': 'WIDE', 'EventCode': '0xA0, 0xA1', 'ExtSel': '1', 'UMask': '0x2', 'MSRIndex': "
               "'0x3F6', 'MSRValue': '8'},"
               "{'EventName': 'SLOW', 'EventCode': '0x20', 'RetirementLatencyMean': 7.5},"
               "{'EventName': 'CAS', 'EventCode': '0x4', 'Unit': 'iMC'}, {'EventName': 'FAR', 'EventCode': "
               "'1', 'Unit': 'UPI'}]");
}

TestSuite(catalog, .init = begin, .fini = fixture_end);

Test(catalog, events_are_encoded_from_their_fields)
{
    rig_apply("{\"events\": \"Standard,wide,cas,far\"}");
    const Plan *plan = engine_plan(rig.engine);

    cr_expect_str_eq(plan->catalog_model, "x86/model");
    cr_expect_eq(plan->counters.items[0].codes[0].config[0], 0x11);
    cr_expect(event_code_equal(plan->counters.items[1].codes, &(EventCode){ 4, 0, { 0x1000002a0, 8 } }));
    cr_expect_str_eq(plan->events.items[2].pmu, "uncore_imc");
    cr_expect_eq(plan->events.items[3].availability.reason, REASON_NO_PMU);
}

Test(catalog, its_formulas_keep_referring_to_each_other)
{
    write_json("model/metrics.json",
               "[{'MetricName': 'ipc', 'MetricExpr': '5', 'MetricGroup': 'Some;Other'},"
               "{'MetricName': 'twice', 'MetricExpr': '2 * IPC', 'MetricGroup': 'Other'},"
               "{'MetricName': 'twice', 'MetricExpr': '0'}]");
    rig_apply("{\"metrics\": \"other\", \"define\": [{\"MetricName\": \"ipc\", \"MetricExpr\": \"100\"},"
              "{\"MetricName\": \"mine\", \"MetricExpr\": \"ipc + twice\"}]}");
    cr_expect_eq(rig_gauge("ipc", SCOPE_SYSTEM, 0), 100);
    cr_expect_eq(rig_gauge("twice", SCOPE_SYSTEM, 0), 10);
    cr_expect_eq(rig_gauge("mine", SCOPE_SYSTEM, 0), 110);
}

Test(catalog, a_fault_in_it_costs_only_the_metric)
{
    write_json("model/broken.json", "[{");
    write_json(
        "model/metrics.json",
        "[{'MetricName': 'syntax', 'MetricExpr': '1 +', 'MetricGroup': 'All'},"
        "{'MetricName': 'loop', 'MetricExpr': 'loop', 'MetricGroup': 'All'},"
        "{'MetricName': 'sampled', 'MetricExpr': 'WIDE:R', 'MetricGroup': 'All'},"
        "{'MetricName': 'mean', 'MetricExpr': 'cpu@SLOW@R', 'MetricThreshold': '((', 'MetricGroup': 'All'},"
        "{'ArchStdEvent': 'inherited', 'MetricExpr': '3', 'MetricGroup': 'All', 'MetricConstraint': 'NEW'}]");
    rig_apply("{\"metrics\": \"all\"}");
    expect_mention(rig_state("syntax").availability.detail, "column 4");
    expect_mention(rig_state("loop").availability.detail, "loop -> loop");
    cr_expect_eq(rig_state("sampled").availability.reason, REASON_UNSUPPORTED);
    cr_expect_eq(rig_gauge("mean", SCOPE_SYSTEM, 0), 7.5);
    cr_expect_eq(rig_gauge("inherited", SCOPE_SYSTEM, 0), 3);
    cr_expect_str_eq(plan_metric(engine_plan(rig.engine), "inherited")->unit.text, "%");
}

Test(catalog, system_events_apply_where_the_identifier_matches)
{
    fixture_write("v2", "sys/bus/event_source/devices/uncore_imc_0/identifier");
    write_json("maker/board/sys/events.json",
               "[{'EventName': 'ROWS', 'EventCode': '8', 'Unit': 'imc', 'Compat': 'v1'},"
               "{'EventName': 'ROWS', 'EventCode': '9', 'Unit': 'imc', 'Compat': 'v[2-3]'}]");
    rig_apply("{\"events\": \"rows\"}");
    rig_run(1);
    expect_near(rig_total("rows", SCOPE_SOCKET, 0).count, model_rate(9, 0));
}

Test(catalog, a_per_chip_metric_has_an_instance_for_each)
{
    write_json("model/metrics.json",
               "[{'MetricName': 'pump', 'MetricExpr': 'cpu@event\\\\=?@', 'AggregationMode': 'PerChip'}]");
    rig_apply("{\"metrics\": \"pump\"}");
    rig_run(1);
    expect_near(rig_gauge("pump_chip0", SCOPE_CPU, 0), model_rate(0, 0));
    expect_near(rig_gauge("pump_chip1", SCOPE_CPU, 0), model_rate(1, 0));
}
