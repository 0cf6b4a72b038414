"""Prometheus, with the rules of perfstatctl, gets the daemon's answers and combines hosts rightly."""
from statistics import median

import pytest
from harness.needs import need_reference
from harness.prometheus import promtool
from language import FORMULAS
from pytest import approx
from story import RACKS, RANGE, REAL

ESSENTIALS = {
    "ipc", "branch_miss_ratio", "cache_miss_ratio", "effective_frequency_hertz", "topdown_retiring_ratio",
    "topdown_frontend_bound_ratio", "topdown_backend_bound_ratio", "topdown_bad_speculation_ratio",
    "memory_bandwidth_bytes_per_second", "package_power", "context_switches_per_second", "cpu_migrations_per_second",
    "page_faults_per_second",
}


def gauges(fleet, name):
    families = (family for family in fleet.scrapes[name].families if not family.endswith("_total"))
    names = {family.removeprefix("perfstat_system_") for family in families if family.startswith("perfstat_system_")}
    return names - {"bottleneck_ratio", "verdict"}


def compare(fleet, name, all_series, span):
    """Every value recorded in the span has to be within 1% of the steady gauge's median, which no late read moves."""
    errors, wrong = [], []
    for series in sorted(all_series):
        records = [record for record in fleet.recorded("instance", series, span) if record[0]["instance"] == name]
        served = fleet.prometheus.stored(f'perfstat_system_{series}{{instance="{name}"}}', fleet.steady)
        assert served, series
        for labels, samples in served:
            gauge = median(samples)
            del labels["__name__"]
            # Only a hybrid CPU's gauges have a pmu.
            found = [values for has, values in records if labels.items() <= has.items()]
            if len(found) != 1 or found[0] != approx([gauge] * len(found[0]), rel=0.01):
                wrong.append(f"{series} {labels}: the gauge is {gauge}, and the rules give {found}")
            errors += [abs(value / gauge - 1) for values in found for value in values if gauge]
    assert not wrong, "\n".join(wrong)
    print(f"\n{name}: {len(all_series)} metrics, {len(errors)} recorded values, worst error {max(errors):.4%}")


def test_promtool_accepts_the_rules(fleet, tmp_path):
    for name, result in fleet.printed.items():
        (tmp_path / f"{name}.yml").write_text(result.stdout)
    for files in list(tmp_path.iterdir()), list(fleet.rules.iterdir()):
        status, output = promtool("check", "rules", *files)
        assert status == 0 and output.count("SUCCESS") == len(files) > 0, output


def test_no_rule_ever_fails(fleet):
    assert set(fleet.prometheus.rule_failures()) == {0}
    groups = fleet.prometheus.api("rules")["groups"]
    print(f"\n{sum(len(group['rules']) for group in groups)} rules in {len(groups)} groups")


@pytest.mark.parametrize("name", RACKS)
def test_essentials_agree(fleet, name):
    compare(fleet, name, ESSENTIALS, fleet.steady)


@pytest.mark.parametrize("name", RACKS)
def test_the_catalogs_top_down_levels_agree(pytestconfig, fleet, name):
    need_reference(pytestconfig)
    topdown = {series for series in gauges(fleet, name) - ESSENTIALS if not series.startswith("user_")}
    assert len(topdown) >= 12, "four metrics of level 1 and eight of level 2"
    compare(fleet, name, topdown, fleet.steady)


@pytest.mark.parametrize("name", RACKS)
def test_the_whole_language_agrees(fleet, name):
    defined = {f"user_{key}" for key in FORMULAS} | {"user_scaled_bytes"}
    if name == "amdzen4":
        defined.remove("user_per_source")  # it counts at Intel's memory controllers
    compare(fleet, name, defined, fleet.steady)


def test_a_formula_without_a_value_records_none(fleet):
    assert fleet.scrapes["amdzen4"].select("perfstat_metric_info", metric="user_no_value")
    assert "user_no_value" not in gauges(fleet, "amdzen4")
    assert not fleet.recorded("instance", "user_no_value", fleet.whole)


def test_what_is_left_out_is_named(fleet):
    result = fleet.printed["amdzen4"]
    assert "user_per_source" in result.stderr
    assert any(line.startswith("#") and "user_per_source" in line for line in result.stdout.splitlines())


def sums_of_all_hosts(fleet, level, span):
    """IPC at the moments when every host was scraped. A paused host, or one that missed a scrape, is not summed."""
    present = f"count(instance:perfstat_ipc:rate{RANGE}s) == {len(RACKS) + 1}"  # one host has two core types
    return fleet.prometheus.graph(f"{level}:perfstat_ipc:rate{RANGE}s and on () {present}", span)


@pytest.mark.parametrize("span", ["steady", "disturbed"])
def test_fleet_ipc_is_total_instructions_over_total_cycles(fleet, span):
    ((_, values),) = sums_of_all_hosts(fleet, "fleet", getattr(fleet, span))
    total, mean = fleet.ipc(RACKS), sum(fleet.ipc([name]) for name in RACKS) / len(RACKS)
    print(f"\n{span}: fleet IPC {min(values):.5f} to {max(values):.5f}, totals {total:.5f}, mean of hosts {mean:.5f}")
    assert values == approx([total] * len(values), rel=0.001)
    assert mean != approx(total, rel=0.002), "the test could not tell a mean from the right answer"


def test_memory_bandwidth_is_one_sum_over_all_vendors(fleet):
    series = "memory_bandwidth_bytes_per_second"
    assert len({labels["formula"] for labels, _ in fleet.recorded("instance", series, fleet.steady)}) > 1
    # The sum has a group of its own, so a scrape reaches it through two evaluations.
    ((_, values),) = fleet.graph_of_all(f"fleet:perfstat_{series}:rate{RANGE}s", looks_back="6s")
    assert values[-1] == approx(sum(fleet.scrapes[name].value(f"perfstat_system_{series}") for name in RACKS), rel=0.01)


def test_groupings_sum_their_own_hosts(fleet):
    racks = sums_of_all_hosts(fleet, "cluster_rack", fleet.steady)
    assert sorted((labels["cluster"], labels["rack"]) for labels, _ in racks) == [("test", "a"), ("test", "b")]
    for labels, values in racks:
        expected = fleet.ipc([name for name, rack in RACKS.items() if rack == labels["rack"]])
        assert values == approx([expected] * len(values), rel=0.001)


@pytest.mark.parametrize("which", ["STARVED", "PAUSED"])
def test_a_gap_in_the_range_changes_nothing(fleet, which):
    name, after = getattr(fleet, which), (fleet.resumed, fleet.disturbed[1])
    observed = f'rate(perfstat_system_observed_seconds_total{{instance="{name}",event="cycles"}}[{RANGE}s])'
    ((_, shares),) = fleet.prometheus.graph(f"max({observed})", after)
    print(f"\n{which.lower()}: as little as {min(shares):.0%} of the range was observed", end="")
    assert min(shares) < 0.9
    for span in fleet.disturbed, after:
        compare(fleet, name, gauges(fleet, name), span)


def test_a_host_without_a_pmu_adds_only_its_software_events(fleet):
    if REAL not in fleet.daemons:
        pytest.skip("this machine has a PMU")
    assert "no rules for ipc" in fleet.printed[REAL].stderr
    assert {labels["instance"] for labels, _ in fleet.recorded("instance", "ipc", fleet.whole)} == set(RACKS)

    record = f"perfstat_context_switches_per_second:rate{RANGE}s"
    assert fleet.prometheus.graph(f'instance:{record}{{instance="{REAL}"}} > 0', fleet.steady)
    ((_, ratios),) = fleet.prometheus.graph(f"sum(fleet:{record}) / sum(instance:{record})", fleet.steady)
    assert ratios == approx([1] * len(ratios))
