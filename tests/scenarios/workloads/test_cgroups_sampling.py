"""cgroups that switch too often for each slice to be measured, on the real kernel."""
import os

import pytest
from harness.cgroups import check_method
from pytest import approx

pytestmark = pytest.mark.alone

ROUND_TRIPS = 200  # in a batch of ping-pong
ON_ONE_CPU = ["nice", "-n", "-15", "taskset", "-c", str(max(os.sched_getaffinity(0)))]


@pytest.fixture
def daemon(tree, start):
    tree.make("a", "b", "c")
    settings = {**tree.settings("bpf"), "events": ["context-switches", "cpu-clock"], "interval": "1s", "window": "1m"}
    return check_method(start(**settings), "bpf")


def ping_pong(tree, batches):
    tree.build.run("tests/bench/ping-pong", tree.top / "a", tree.top / "b", str(batches), under=ON_ONE_CPU)


def test_a_ping_pong_is_sampled_and_its_counts_are_within_3_percent(tree, daemon):
    with tree.working(tree.join("c"), "tick=5", "touch=1000", under=ON_ONE_CPU):
        ping_pong(tree, 1000)
    scrape = daemon.scrape_after(2)

    coverage = scrape.by("cgroup", "perfstat_cgroup_coverage_ratio")
    assert coverage[tree.path("c")] == 1, "a neighbour that switches rarely stays exact"
    for cgroup in map(tree.path, "ab"):
        assert 0.005 < coverage[cgroup] < 0.9
        assert scrape.count("context-switches", "cgroup", cgroup=cgroup) == approx(1000 * ROUND_TRIPS, rel=0.03)
        seconds = scrape.value("perfstat_cgroup_cpu_seconds_total", cgroup=cgroup)
        assert scrape.count("cpu-clock", "cgroup", cgroup=cgroup) / 1e9 == approx(seconds, rel=0.03)


def test_a_short_burst_of_switches_is_exact(tree, daemon):
    ping_pong(tree, 1)
    assert daemon.scrape_after(2).by("cgroup", "perfstat_cgroup_coverage_ratio") == dict.fromkeys(map(tree.path, "ab"),
                                                                                                  1)
