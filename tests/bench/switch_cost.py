"""A pipe ping-pong between two cgroups on one CPU, with eight events, beside perf stat and no tool."""
import statistics
import time
from functools import partial

from cgroup_cost import running
from harness.cgroups import Tree
from harness.interrupts import GROUP
from meter import CPUS, in_turn
from meter import running as running_command

ROUNDS, PACKAGES = 5, {"perf": "linux-perf"}
SWITCHES = 500 * 200  # away from each cgroup, in one run of ping-pong


def alone(tree):
    under = ["taskset", "-c", str(CPUS[-1])]
    return float(tree.build.run("tests/bench/ping-pong", tree.top / "a", tree.top / "b", under=under).stdout), 0


def with_perf(tree, *options):
    with running_command(["perf", "stat", "-a", "-I", "5000", "-e", GROUP, *options]):
        time.sleep(0.5)
        return alone(tree)


def with_daemon(bench, tree, method):
    with running(bench, tree, method, exported=2) as daemon:
        nanoseconds, _ = alone(tree)
        if not method:
            return nanoseconds, 0
        scrape, errors = daemon.scrape_after(2), []
        for cgroup in map(tree.path, "ab"):
            seconds = scrape.value("perfstat_cgroup_cpu_seconds_total", cgroup=cgroup)
            errors.append(scrape.count("context-switches", "cgroup", cgroup=cgroup) / SWITCHES - 1)
            errors.append(scrape.count("cpu-clock", "cgroup", cgroup=cgroup) / 1e9 / seconds - 1)
        return nanoseconds, 100 * max(map(abs, errors))


def measure(bench):
    with Tree(bench.build) as tree:
        tree.make("a", "b")
        times, errors = in_turn(bench, {
            "no tool": partial(alone, tree),
            "perf stat -a": partial(with_perf, tree),
            "perf stat -a --for-each-cgroup": partial(with_perf, tree, "--for-each-cgroup",
                                                      f"{tree.path('a')[1:]},{tree.path('b')[1:]}"),
            "host only": partial(with_daemon, bench, tree, None),
            "cgroups by BPF": partial(with_daemon, bench, tree, "bpf"),
            "cgroups by events": partial(with_daemon, bench, tree, "events"),
        })
    times.show("ns a switch", against="host only")
    added = [[figures[name] - figures["no tool"] for name in ("cgroups by BPF", "perf stat -a --for-each-cgroup")]
             for figures in times]
    bench.target("what cgroups add to a switch, against what perf adds",
                 statistics.median(ours / perf for ours, perf in added), at_most=0.5)
    bench.target("error of its switches and CPU time, in percent", errors.median("cgroups by BPF"), at_most=3)
