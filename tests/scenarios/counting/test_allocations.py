"""Once it runs, the daemon takes its samples without asking the heap for anything."""
import re
import time
from pathlib import Path

import pytest
from harness import metric, wait_for
from harness.allocations import Allocations
from harness.cgroups import READERS, check_method, wait_for_cgroups
from harness.needs import need_root, need_tools

SAMPLES = 60  # several times round the window
INTERVAL = 0.01
TIMING = {"interval": f"{INTERVAL}s", "window": "100ms"}


@pytest.fixture
def allocations(build, tmp_path):
    need_root()
    if build.has_sanitizer:
        pytest.skip("AddressSanitizer has an allocator of its own, which nothing can be loaded in front of")
    return Allocations(build, tmp_path / "allocations")


def let_sample(daemon, samples):
    """Goes by how often the daemon falls asleep, because asking it would allocate a connection.

    It goes by the clock too, because the daemon also wakes when any process on the machine changes its cgroup.
    """
    status = Path(f"/proc/{daemon.process.pid}/status")

    def sleeps():
        return int(re.search(r"^voluntary_ctxt_switches:\s+(\d+)", status.read_text(), re.M)[1])

    goal = sleeps() + samples
    time.sleep(samples * INTERVAL)
    wait_for(f"{samples} samples", lambda: sleeps() >= goal)


def check_samples_allocate_nothing(daemon, allocations):
    first = daemon.scrape().samples
    let_sample(daemon, 10)
    before = allocations.count()
    let_sample(daemon, SAMPLES)
    assert allocations.count() == before

    assert daemon.scrape().samples - first >= SAMPLES // 2, "it woke for something else than samples"
    assert allocations.count() > before, "the counter missed the allocations of a new connection"


@pytest.mark.parametrize("reader", ["syscall", "auto"])
def test_a_sample_of_the_host_allocates_nothing(start, allocations, reader):
    # With several groups on a CPU, `auto` reads with BPF wherever it can.
    events = ["{page-faults,minor-faults}", "{context-switches,cpu-migrations}", "{cpu-clock,task-clock}"]
    daemon = start(under=allocations.under, metrics=["page_faults_per_second"], events=events, reader=reader, **TIMING)
    check_samples_allocate_nothing(daemon, allocations)


def test_following_the_bottleneck_allocates_nothing(start, allocations):
    # A simulated PMU allocates by itself, so this tree is made of a software event.
    root = metric("topdown_backend_bound", "0.5 + 0 * cs", ScaleUnit="100%")
    child = metric("waits", "0.4 + 0 * faults", ScaleUnit="100%", MetricGroup="topdown_backend_bound_group")
    daemon = start(under=allocations.under, metrics=[], define=[root, child], drilldown=True, **TIMING)
    wait_for("the path", lambda: daemon.scrape().select("perfstat_system_bottleneck_ratio", node="waits"))
    check_samples_allocate_nothing(daemon, allocations)


@pytest.mark.parametrize("method", READERS)
def test_a_sample_of_cgroups_allocates_nothing(start, allocations, tree, method):
    need_tools("unshare", "mount")
    tree.make("idle", "busy", "busy/below")
    # The daemon allocates for each cgroup that comes or goes beside the tree, so it sees the tree as the root.
    script = 'mount --bind "$0" "${0%/*}" && exec "$@"'
    under = ["unshare", "--mount", "sh", "-c", script, tree.top, *allocations.under]
    settings = {**tree.settings(method), "cgroups": {"match": ["/*", "/*/**"]}}
    daemon = check_method(start(under=under, **settings, **TIMING), method)
    wait_for_cgroups(daemon, 3)
    with tree.working(tree.join("busy/below"), "spin"):
        check_samples_allocate_nothing(daemon, allocations)
    assert daemon.scrape().value("perfstat_cgroup_cpu_seconds_total", cgroup="/busy/below") > 0
