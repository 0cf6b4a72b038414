"""Which groups stay open. The simulated Skylake has four general counters, and eight without SMT."""
import pytest
from harness import metric
from harness.catalog import write_catalog
from harness.simhost import Simhost


def ratios(count):
    return [metric(f"m{i}", f"r1{i} / r2{i}") for i in range(count)]


def test_events_are_shared_and_operands_stay_together(start):
    host = Simhost()
    start(host=host, metrics=[], define=[*ratios(4), metric("again", "r20 / r10")])
    groups = host.open_groups()
    assert sum(map(len, groups)) == 8
    assert all(any({0x10 + i, 0x20 + i} <= set(group) for group in groups) for i in range(4))


@pytest.mark.parametrize("model", ["amdzen4", "skylakex"])
def test_groups_leave_room_for_our_own_pinned_events(ctl, model):
    lines = ctl(Simhost(model, "--nmi-watchdog")).stat("-M", "Essentials", "-e", "r1b1:D")
    coverage = {line["metric"]: line["coverage"] for line in lines}
    assert coverage["ipc"] >= 0.3 and min(coverage["branch_miss_ratio"], coverage["topdown_retiring"]) > 0.1


@pytest.mark.parametrize("constraint, options, flags, grouped", [
    ("NO_GROUP_EVENTS", [], [], False),
    ("NO_GROUP_EVENTS_NMI", [], [], True),
    ("NO_GROUP_EVENTS_NMI", ["--nmi-watchdog"], [], False),
    ("NO_NMI_WATCHDOG", ["--nmi-watchdog"], [], False),
    ("NO_GROUP_EVENTS_SMT", [], [], False),
    ("NO_GROUP_EVENTS_SMT", ["--no-smt"], [], True),
    ("NO_THRESHOLD_AND_NMI", ["--nmi-watchdog"], [], True),
    ("NO_THRESHOLD_AND_NMI", ["--nmi-watchdog"], ["--thresholds"], False),
])
def test_constraints_decide_whether_events_are_grouped(start, tmp_path, constraint, options, flags, grouped):
    host = Simhost("skylakex", *options)
    catalog = write_catalog(tmp_path, [metric("m", "r11 / r12", MetricConstraint=constraint)])
    assert start(*flags, host=host, catalog=catalog, metrics=["m"]).scrape().value("perfstat_system_m") > 0
    assert list(map(len, host.open_groups())) == ([2] if grouped else [1, 1])


def test_a_group_leaves_room_for_the_watchdog(start):
    host = Simhost("amdzen4", "--nmi-watchdog")
    six = metric("six", " + ".join(f"r1{i}" for i in range(6)))
    assert start(host=host, metrics=[], define=[six]).scrape().value("perfstat_system_six") > 0
    assert max(map(len, host.open_groups())) <= 5


@pytest.mark.parametrize("thresholds", [False, True])
def test_events_that_only_a_threshold_needs_are_opened_on_request(start, ctl, tmp_path, thresholds):
    entries = [metric("high", "r11", MetricThreshold="high > 0"), metric("low", "r11", MetricThreshold="low < 0"),
               metric("both", "r11", MetricThreshold="both > 0 & other > 0"), metric("other", "r12")]
    settings = {"catalog": write_catalog(tmp_path, entries), "metrics": ["high", "low", "both"]}
    host = Simhost()
    start(host=host, thresholds=thresholds, **settings)
    assert host.open_configs() == ([0x11, 0x12] if thresholds else [0x11])
    lines = ctl(Simhost(), thresholds=thresholds, **settings).stat()
    verdicts = {line["metric"]: line.get("threshold") for line in lines}
    assert verdicts == {"high": True, "low": False, "both": True if thresholds else None}


def test_a_counter_budget_bounds_the_counters_in_use_and_changes_no_value(start):
    settings = {"metrics": [], "define": ratios(3), "interval": "300ms", "window": "3s"}
    free = start(host=Simhost("skylakex", "--no-smt"), **settings).scrape()
    host = Simhost("skylakex", "--no-smt")
    scrape = start(host=host, counter_budget=2, **settings).scrape_after(2)
    assert max(map(len, host.open_groups())) == 2
    # The running shares add up to the mean number of counters in use.
    assert sum(free.by("event", "perfstat_event_coverage_ratio").values()) == pytest.approx(6)
    # The counters run on while a sample reads them, which is after the end of the three intervals or more.
    overrun = scrape.value("perfstatd_sampling_seconds_total") / (3 * 0.3)
    assert 0 < sum(scrape.by("event", "perfstat_event_coverage_ratio").values()) <= 2 * (1 + overrun)
    for i in range(3):
        assert scrape.value(f"perfstat_system_m{i}") == pytest.approx(free.value(f"perfstat_system_m{i}"), rel=0.005)
