"""Metrics of one's own: what they open, what they are worth, and what they are called."""
import re

import pytest
from harness import metric
from harness.simhost import Simhost
from pytest import approx


@pytest.fixture
def measure(start):
    """Measures only the given metrics. Returns a scrape, and the event codes open on a CPU."""

    def measure(*definitions, host=None, **settings):
        host = host or Simhost()
        daemon = start(host=host, metrics=[], define=definitions, **settings)
        return daemon.scrape_after(1), host.open_configs()

    return measure


@pytest.mark.parametrize("options, used", [((), 0x11), (("--no-smt",), 0x22)], ids=["SMT on", "SMT off"])
def test_only_the_event_of_the_used_branch_is_opened(measure, options, used):
    branching = metric("m", r"cpu@event\=0x11@ if #smt_on else cpu@event\=0x22@")
    scrape, opened = measure(branching, host=Simhost("skylakex", *options))
    assert opened == [used]
    assert scrape.value("perfstat_system_m") > 0


@pytest.mark.parametrize("formula", ["6 * 7", "42 if cycles > instructions else 42"])
def test_a_metric_that_needs_no_events_opens_none(measure, formula):
    scrape, opened = measure(metric("answer", formula))
    assert opened == []
    assert scrape.value("perfstat_system_answer") == 42
    assert scrape.reason("answer") == "ok"


def test_a_metric_uses_the_unscaled_value_of_another(measure):
    scrape, _ = measure(metric("twice", "2 * share"), metric("share", "r11 / r12", ScaleUnit="1000widgets"))
    share = scrape.rate("r11") / scrape.rate("r12")
    assert scrape.value("perfstat_system_share") == approx(1000 * share, rel=0.001)
    assert scrape.value("perfstat_system_twice") == approx(2 * share, rel=0.001)


def test_has_event_and_source_count_describe_the_host(measure):
    scrape, opened = measure(
        metric("present", "1 if has_event(cycles) else r11"),
        metric("missing", "r12 if has_event(no_such_event) else 2"),
        metric("sources", "source_count(r13)"),
    )
    assert [scrape.value(f"perfstat_system_{name}") for name in ("present", "missing", "sources")] == [1, 2, 1]
    assert opened == []  # counting sources takes no counter


@pytest.mark.parametrize("thresholds, expected", [(False, [0x11]), (True, [0x11, 0x22])])
def test_events_that_only_a_threshold_needs_are_opened_on_request(measure, thresholds, expected):
    _, opened = measure(metric("m", "r11", MetricThreshold="m > r22"), thresholds=thresholds)
    assert opened == expected


def test_a_value_that_is_not_a_number_is_absent(measure):
    scrape, _ = measure(metric("undefined", "r11 / (r11 - r11)"), metric("guarded", "d_ratio(r11, r11 - r11)"))
    assert not scrape.select("perfstat_system_undefined")
    assert scrape.value("perfstat_system_guarded") == 0


def test_names_and_values_are_in_base_units(measure):
    cases = [  # name, ScaleUnit, the series, and its value when the formula's is 0.5
        ("a", "100%", "a_ratio", 0.5),
        ("b", "100%slots", "b_ratio", 0.5),
        ("c", "1percent of slots", "c_ratio", 0.005),
        ("d", "1MB/s", "d_bytes_per_second", 0.5e6),
        ("e", "2MiB", "e_bytes", 2**20),
        ("f", "1GHz", "f_hertz", 0.5e9),
        ("g", "1ns", "g_seconds", 0.5e-9),
        ("h", "1e3per_1k_instr", "h", 500),
        ("hit_ratio", "100%", "hit_ratio", 0.5),
        ("miss_count", "1", "miss_count_value", 0.5),
        ("L2.Hit--Rate", "1", "l2_hit_rate", 0.5),
    ]
    scrape, _ = measure(*(metric(name, "0.5", ScaleUnit=unit) for name, unit, _, _ in cases))
    for _, _, series, value in cases:
        assert scrape.value(f"perfstat_system_{series}") == approx(value), series
    assert re.search(r"^# HELP perfstat_system_h .*per_1k_instr", scrape.text, re.M)


def test_a_definition_wins_over_the_built_in_metric(start):
    assert start(host=Simhost(), define=[metric("ipc", "7")]).scrape().value("perfstat_system_ipc") == 7


@pytest.mark.parametrize("model", ["sapphirerapids", "skylakex", "amdzen4"])
def test_essentials_are_served_by_default(start, model):
    scrape = start(host=Simhost(model)).scrape_after(1)

    def rate(event):
        return scrape.rate(event, "cpu", cpu=1)

    expected = {
        "ipc": rate("instructions") / rate("cycles"),
        "branch_miss_ratio": rate("branch-misses") / rate("branches"),
        "cache_miss_ratio": rate("cache-misses") / rate("cache-references"),
        "context_switches_per_second": rate("context-switches"),
        "cpu_migrations_per_second": rate("cpu-migrations"),
        "page_faults_per_second": rate("page-faults"),
    }
    # An interval holds as few as 20 software events, and they are whole numbers.
    assert {name: scrape.value(f"perfstat_cpu_{name}", cpu=1) for name in expected} == approx(expected, rel=0.1)
    # A simulated core runs at 1.1 to 1.4 times a TSC of 2.0 to 2.4 GHz, however idle it is.
    assert 2.2e9 <= scrape.value("perfstat_cpu_effective_frequency_hertz", cpu=1) <= 3.36e9
