"""The packaged alerts, on made-up series and on the daemon's."""
import re

from harness import TOP
from harness.prometheus import promtool
from story import ALERTS


def test_they_fire_when_they_should_and_only_then():
    cases = TOP / "tests/fleet/alerts_test.yml"
    status, output = promtool("test", "rules", cases)
    assert status == 0, output
    shipped = "".join(path.read_text() for path in ALERTS.parent.iterdir())
    assert set(re.findall(r"alert: (\w+)", shipped)) == set(re.findall(r"name: (P\w+)", cases.read_text()))


def test_the_daemon_serves_every_series_that_they_use(fleet):
    names = set(re.findall(r"\bperfstatd?_\w+", ALERTS.read_text()))
    names = {name for name in names if not re.search("_cgroup|_tls", name)}  # this fleet has neither
    assert names and names <= set(fleet.scrapes["sapphirerapids"].families)


def test_starving_is_noticed_and_pausing_is_not(fleet):
    pending = fleet.prometheus.stored('ALERTS{alertname="PerfstatdMetricUnavailable",metric="ipc"}', fleet.whole)
    assert {(labels["instance"], labels["reason"]) for labels, _ in pending} == {(fleet.STARVED, "starved")}
