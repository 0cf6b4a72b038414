"""cgroups that switch hundreds of thousands of times a second, on the real kernel."""
import os

import pytest
from harness.cgroups import check_method
from pytest import approx

pytestmark = pytest.mark.alone

BATCHES, ROUND_TRIPS, PAGES = 200, 200, 200  # the last two in each batch of ping-pong
ON_ONE_CPU = ["nice", "-n", "-15", "taskset", "-c", str(max(os.sched_getaffinity(0)))]


def test_a_ping_pong_with_bursts_of_page_faults_is_counted_exactly(tree, start):
    tree.make("a", "b")
    settings = {**tree.settings("bpf"), "events": ["cpu-clock", "context-switches"], "interval": "1s", "window": "1m"}
    daemon = check_method(start(**settings), "bpf")
    tree.build.run("tests/bench/ping-pong", tree.top / "a", tree.top / "b", str(BATCHES), str(PAGES), under=ON_ONE_CPU)
    scrape = daemon.scrape_after(2)

    assert tree.faults(scrape) == approx({"a": BATCHES * PAGES, "b": 0}, abs=100)
    for name in "ab":
        cgroup = tree.path(name)
        assert scrape.value("perfstat_cgroup_coverage_ratio", cgroup=cgroup) > 0.999
        assert scrape.count("context-switches", "cgroup", cgroup=cgroup) == approx(BATCHES * ROUND_TRIPS, rel=0.03)
        assert scrape.count("cpu-clock", "cgroup", cgroup=cgroup) / 1e9 == approx(
            scrape.value("perfstat_cgroup_cpu_seconds_total", cgroup=cgroup), rel=0.01)
