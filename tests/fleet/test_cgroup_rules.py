"""Real cgroups with steady work under a Prometheus: the rules, the panels that need no PMU, and the alert."""
import contextlib
import re
import sys
import time
from statistics import median
from types import SimpleNamespace

import pytest
from dashboards import WORKLOADS, fill_variables
from harness import TOP, metric, wait_for
from harness.bus import background
from harness.cgroups import Tree
from harness.ctl import Ctl
from harness.daemon import Daemon
from harness.needs import need_root
from harness.prometheus import Prometheus
from pytest import approx
from story import ALERTS

RANGE = "5s"
UID, OTHER_UID = "0f0e0d0c-1111-2222-3333-444455556666", "0f0e0d0c-1111-2222-3333-777788889999"
POD = f"kubepods/pod{UID}"
# A runtime with another cgroup driver than the kubelet's keeps a container outside its pod's cgroup.
DETACHED = f"kubepods/runtime/kubepods-pod{OTHER_UID.replace('-', '_')}.slice:cri-containerd:{'c' * 64}"
FAULTS = {"web.service/main": 1000, "web.service/worker": 2000, f"{POD}/{'a' * 64}": 4000, f"{POD}/{'b' * 64}": 500,
          DETACHED: 1500}
EXPORTED = {**FAULTS, "web.service": 3000, "": 9000}
# Unlike a rate, these do not depend on where the window falls.
EXACT = {"per_cpu": r"3 * minor\-faults / page\-faults / #num_cpus_online", "constant": "42"}


@pytest.fixture(scope="module")
def run(build, tmp_path_factory):
    need_root()
    folder = tmp_path_factory.mktemp("cgroups")
    with contextlib.ExitStack() as running:
        tree = running.enter_context(Tree(build))
        tree.make(*FAULTS)
        for name, rate in FAULTS.items():
            command = [sys.executable, TOP / "tests/fleet/paced_faults.py", str(rate)]
            tree.move(running.enter_context(background(command)).pid, name)

        globs = [tree.path(glob) for glob in ("", "*.service", "*.service/*", "kubepods/*/*")]
        settings = {"interval": "500ms", "window": "2s", "cpus": "all", "define": [metric(*x) for x in EXACT.items()],
                    "waiting": True, "cgroups": {"match": globs, "limit": len(EXPORTED)}}
        daemon = running.enter_context(Daemon(build, folder, **settings))
        daemon.wait_until_serving()
        tree.make("late.service")
        Ctl(build, folder, **settings).run("rules", "--range", RANGE, "--output", folder / "rules")
        daemon.scrape_after(2)  # by when the workers have started

        targets = {daemon.address: {"instance": "real"}}
        prometheus = running.enter_context(Prometheus(folder, targets, [folder / "rules/*.yml", ALERTS]))
        prometheus.wait_until_ready()

        def wait_until(promql):
            wait_for(promql, lambda: time.sleep(0.2) or prometheus.query(promql))
            return time.time()

        start = wait_until("count_over_time(up[1m]) >= 4")
        wait_until(f"count_over_time(up[1m]) >= 10 and on () unit:perfstat_cgroup_constant:rate{RANGE}")
        span = start, time.time()

        def medians(selector, label="cgroup"):
            return {labels[label].removeprefix(tree.path()).removeprefix("/"): median(values)
                    for labels, values in prometheus.stored(selector, span)}

        yield SimpleNamespace(prometheus=prometheus, span=span, medians=medians)


@pytest.mark.parametrize("series, tolerance", [("per_cpu", 0.01), ("constant", 0), ("page_faults_per_second", 0.05)])
def test_the_rules_agree_with_the_gauges(run, series, tolerance):
    gauges = run.medians(f"perfstat_cgroup_{series}")
    assert set(gauges) == set(EXPORTED)
    assert run.medians(f"cgroup:perfstat_cgroup_{series}:rate{RANGE}") == approx(gauges, rel=tolerance)


def test_services_and_pods_get_the_work_that_was_done_in_them(run):
    record = f"perfstat_cgroup_page_faults_per_second:rate{RANGE}"
    assert run.medians(f"cgroup:{record}") == approx(EXPORTED, rel=0.05)
    assert run.medians(f"unit:{record}", "unit") == approx({"web.service": 3000}, rel=0.05)
    assert run.medians(f"pod:{record}", "pod_uid") == approx({UID: 4500, OTHER_UID: 1500}, rel=0.05)


def test_no_rule_fails(run):
    lines = run.prometheus.get("/metrics").text.splitlines()
    failures = [line for line in lines if line.startswith("prometheus_rule_evaluation_failures_total")]
    assert failures and all(line.endswith(" 0") for line in failures)


def test_the_alert_notices_a_cgroup_that_is_left_out(run):
    assert run.prometheus.query('ALERTS{alertname="PerfstatdCgroupsLeftOut"}')


def test_the_daemon_serves_the_series_that_the_alerts_on_cgroups_use(run):
    names = set(re.findall(r"(?<!:)\bperfstat_cgroup_\w+", ALERTS.read_text()))
    assert names and all(run.prometheus.query(name) for name in names)


def test_the_panels_that_need_no_pmu_have_data(run):
    ranges = {"CPUs kept busy": (0, 4), "Context switches": (1, 1e5), "Page faults": (100, 1e5),
              "CPU migrations": (0, 1e4), "Coverage": (0.01, 1), "Number of cgroups": (0, len(EXPORTED)),
              "Hosts by method": (1, 1), "Waiting for a CPU": (0, 8), "Throttled by a quota": (0, 0),
              "Who ran instead": (0, 8)}
    assert len(WORKLOADS) == len(ranges) + 5, "test_cgroup_queries.py has the other five"
    for title, (low, high) in ranges.items():
        lines = run.prometheus.graph(fill_variables(WORKLOADS[title], __rate_interval=RANGE), run.span)
        n_lines = {"Number of cgroups": 3, "Hosts by method": 1}.get(title, len(EXPORTED))
        assert len(lines) >= 10 if title == "Who ran instead" else len(lines) == n_lines, title
        assert all(low <= median(values) <= high for _, values in lines), (title, lines)
