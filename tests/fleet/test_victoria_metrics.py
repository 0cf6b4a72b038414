"""The same fleet under VictoriaMetrics and vmalert. Samples show there with a delay, so each answer is waited for."""
import contextlib
import tempfile
import time
from pathlib import Path

import pytest
from harness import wait_for
from harness.needs import need_reference, need_root, need_tools
from harness.prometheus import VictoriaMetrics
from pytest import approx
from story import RACKS, RANGE, Fleet
from test_dashboards import PANELS, RANGES, SPECIAL, fill
from test_rules import ESSENTIALS


@pytest.fixture(scope="module")
def steady(build, pytestconfig):
    need_root()
    need_tools("dbus-daemon", "busctl")
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as running:
        fleet = Fleet(build, Path(folder), pytestconfig.getoption("reference"), running, "victoria-metrics")
        # Only then do rates cover their whole range.
        fleet.wait_until(f"min(count_over_time(up[1m])) > {RANGE + VictoriaMetrics.LAG}")
        yield fleet


def eventually(fleet, promql, accepts):
    def is_right():
        values = fleet.prometheus.query(promql, step=10)
        if values and accepts(values):
            return True
        print(promql, values)
        fleet.feed_ibs()
        time.sleep(0.5)

    wait_for(promql, is_right)


def check_rule(fleet, name, series):
    record, gauge = (f'sum({family}{{instance="{name}"}})'
                     for family in (f"instance:perfstat_{series}:rate{RANGE}s", f"perfstat_system_{series}"))
    eventually(fleet, f"{record} / {gauge}", lambda values: values == approx([1], rel=0.01))


@pytest.mark.parametrize("name", RACKS)
def test_the_rules_agree_with_the_gauges(steady, name):
    for series in sorted(ESSENTIALS):
        check_rule(steady, name, series)


@pytest.mark.parametrize("name", RACKS)
def test_so_does_one_of_level_2(pytestconfig, steady, name):
    if name == "skylakex":  # only its catalog has the formula
        need_reference(pytestconfig)
    check_rule(steady, name, "topdown_memory_bound_ratio")


def test_bandwidth_is_one_sum(steady):
    series = "memory_bandwidth_bytes_per_second"
    eventually(steady, f"fleet:perfstat_{series}:rate{RANGE}s / sum(perfstat_system_{series})",
               lambda values: values == approx([1], rel=0.01))


@pytest.mark.parametrize("name, title", PANELS)
def test_a_panel_has_data_that_fits_its_unit(steady, name, title):
    panel = PANELS[name, title]
    low, high = SPECIAL.get(title) or RANGES[panel["fieldConfig"]["defaults"]["unit"]]
    for target in panel["targets"]:
        eventually(steady, fill(target["expr"], "sapphirerapids" if name == "host" else ".+"),
                   lambda values: all(low <= value <= high for value in values))


def test_no_rule_or_alert_fails(steady):
    server = steady.prometheus
    for kind in "recording", "alerting":
        assert set(server.own_values(f"vmalert_{kind}_rules_error{{", server.vmalert)) == {0}
