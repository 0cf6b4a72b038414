#include "exporter/rules/rules.h"

#include "tests/unit/fixture.h"

TestSuite(rules, .init = fixture_begin, .fini = fixture_end);

static FleetFormula formula_of(const char *json, const char *name)
{
    FleetFormula formula;

    rig_apply(json);
    cr_assert_eq(fleet_formula(&formula, engine_plan(rig.engine)->schema,
                               plan_metric(engine_plan(rig.engine), name), name),
                 0);
    return formula;
}

/* Rules that users have deployed find their hosts by it. */
Test(rules, a_formulas_hash_is_the_same_in_every_release)
{
    cr_expect_str_eq(formula_of("{\"metrics\": \"ipc\"}", "ipc").hash, "924e04ccc3a3");
    cr_expect_str_eq(
        formula_of("{\"define\": {\"MetricName\": \"all\", \"MetricExpr\": \"min(-r1 | 0, r2 ^ 1) & max(r1 < "
                   "2, r2 > "
                   "reads) if d_ratio(r1 + 1, r2 - #num_cores) else r1 * 0.5 / duration_time % 7\"}}",
                   "all")
            .hash,
        "138010d80faf");
}

Test(rules, references_that_double_do_not_double_the_text)
{
    CLEANUP(buffer_done) Buffer json = { 0 }, rules = { 0 };

    buffer_add(&json, "{\"define\": [{\"MetricName\": \"m0\", \"MetricExpr\": \"r1\"}");
    for (int i = 1; i <= 60; i++)
        buffer_printf(&json, ",{\"MetricName\": \"m%d\", \"MetricExpr\": \"max(m%d, m%d + 1)\"}", i, i - 1,
                      i - 1);
    buffer_add(&json, "]}");
    rig_apply(buffer_text(&json));

    const Plan *plan = engine_plan(rig.engine);
    rules_write_group(&rules, plan, plan_metric(plan, "m60"), "m60",
                      &(RuleOptions){ .range = MINUTE, .range_text = "1m" });
    expect_mention(buffer_text(&rules), "record: fleet:perfstat_m60:rate1m");
    cr_expect_lt(rules.length, 200000);
}

Test(rules, a_metric_without_a_system_value_is_not_translated)
{
    FleetFormula formula = formula_of(
        "{\"cpus\": \"0-5\", \"define\": {\"MetricName\": \"a\", \"MetricExpr\": \"reads / r1\"}}", "a");
    expect_mention(formula.obstacle ?: "", "no value for the whole system");
}
