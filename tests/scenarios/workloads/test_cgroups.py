"""Known work in cgroups, counted by this machine's own kernel. Every test runs with both methods."""
import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import metric, wait_for
from harness.cgroups import wait_for_cgroups
from harness.contention import stolen
from harness.needs import need
from harness.processes import status_of
from pytest import approx

PAGES = 10_000
CPUS = sorted(os.sched_getaffinity(0))


def on_cpu(cpu):
    return ["taskset", "--cpu-list", str(cpu)]


@pytest.mark.parametrize("made", ["before", "after"])
def test_nested_cgroups_are_credited_within_1_percent(tree, attribute, made):
    own = {"a": PAGES, "a/b": 2 * PAGES, "a/b/c": 3 * PAGES, "a/d": 4 * PAGES, "e": 5 * PAGES}
    if made == "before":
        tree.make(*own)
    daemon = attribute()
    if made == "after":
        tree.make(*own)
    wait_for_cgroups(daemon, len(own))
    with ThreadPoolExecutor(len(own)) as pool:  # at once, so that they preempt one another
        list(pool.map(tree.touch, own, own.values()))
    scrape = daemon.scrape_after(2)

    faults = tree.faults(scrape)
    known = {name: sum(pages for other, pages in own.items() if other.startswith(name)) for name in own}
    print(f"worst error {max(abs(faults[name] / known[name] - 1) for name in own):.3%}")
    assert faults == approx(known, rel=0.01)
    assert faults["a"] - faults["a/b"] - faults["a/d"] == approx(own["a"], rel=0.01)
    assert faults["a/b"] - faults["a/b/c"] == approx(own["a/b"], rel=0.01)
    outermost = scrape.by("cgroup", "perfstat_cgroup_events_total", event="page-faults", nested="false")
    assert set(outermost) == {tree.path("a"), tree.path("e")}
    assert len(scrape.select("perfstat_cgroup_events_total", event="page-faults", nested="true")) == 3


def test_descendants_count_although_they_are_not_exported(tree, attribute):
    deep = "a/" + "/".join(["level"] * 30)
    tree.make("a/early", "other")
    daemon = attribute("a")
    tree.make(deep)
    for name in "a/early", deep, "other":
        tree.touch(name, PAGES)
    tree.remove("a/early", deep)
    assert tree.faults(daemon.scrape_after(2)) == approx({"a": 2 * PAGES}, rel=0.01)


def test_a_task_that_moves_itself_leaves_its_counts_behind(tree, attribute):
    tree.make("a", "b")
    daemon = attribute()
    tree.work(*[tree.join("a"), f"touch={PAGES // 100}", tree.join("b"), f"touch={PAGES // 50}"] * 100)
    assert tree.faults(daemon.scrape_after(2)) == approx({"a": PAGES, "b": 2 * PAGES}, rel=0.01)


@pytest.mark.alone
def test_a_running_task_that_is_moved_leaves_its_counts_behind(tree, attribute):
    need(len(CPUS) > 1, "two CPUs")
    tree.make("a", "b")
    # Neither a sample nor a switch is to settle the counts first.
    daemon = attribute(options={"interval": "500ms", "under": on_cpu(CPUS[0])})
    steps = "hold", tree.join("a"), f"touch={PAGES}", "spin", f"touch={2 * PAGES}"
    with tree.working(*steps, under=on_cpu(CPUS[-1])) as task:
        tree.move(task.pid, "b")
        # The move wakes the daemon, and counts from when it has had a CPU. A scrape may be answered before that.
        wait_for("the daemon to sleep again", lambda: status_of(daemon.process.pid)["State"].startswith("S"))
    assert tree.faults(daemon.scrape_after(2)) == approx({"a": PAGES, "b": 2 * PAGES}, rel=0.01)


@pytest.mark.alone
def test_a_task_that_never_leaves_its_cpu_is_credited_at_every_sample(tree, attribute):
    need(len(CPUS) > 1, "two CPUs")
    tree.make("a")
    daemon = attribute(options={"under": on_cpu(CPUS[0])})
    with tree.working("hold", tree.join("a"), f"touch={PAGES}", "spin", under=on_cpu(CPUS[-1])):
        scrapes = [daemon.scrape_after(samples) for samples in (2, 1, 1, 1)]
    assert tree.faults(scrapes[0]) == approx({"a": PAGES}, rel=0.01)
    seconds = [scrape.value("perfstat_cgroup_cpu_seconds_total") for scrape in scrapes]
    assert seconds == sorted(set(seconds))


def test_cpu_seconds_add_up_and_observed_seconds_follow_the_clock(tree, attribute):
    tree.make("a/b", "a/c")
    daemon = attribute(events=["page-faults", "task-clock"])
    before, stolen_before = daemon.scrape_after(1), stolen()
    for name, cpu in ("a/b", CPUS[0]), ("a/c", CPUS[-1]):
        tree.touch(name, 5 * PAGES, under=on_cpu(cpu))
    after = daemon.scrape_after(2)

    seconds = after.by("cgroup", "perfstat_cgroup_cpu_seconds_total")
    assert seconds[tree.path("a")] == approx(seconds[tree.path("a/b")] + seconds[tree.path("a/c")], rel=0.01)
    # The scheduler's books leave out the time that a hypervisor takes away.
    books = tree.cpu_seconds("a")
    assert 0.9 * books < seconds[tree.path("a")] < 2 * books + stolen() - stolen_before
    observed = [scrape.observed("page-faults", "cgroup", cgroup=tree.path("a")) for scrape in (before, after)]
    on_the_host = after.observed("page-faults") - before.observed("page-faults")
    lag = after.value("perfstatd_sampling_seconds_total")  # a sample reads the host first, and the cgroups later
    assert observed[1] - observed[0] == approx(on_the_host, abs=0.01 + lag)


def test_a_metric_has_the_right_value_and_an_idle_cgroup_has_none(tree, attribute):
    tree.make("busy", "idle")
    # The window outlasts the test, so the gauges cover the same time as the counters.
    options = {"window": "120s", "define": [metric("faulted_bytes", r"page\-faults * 4096")]}
    daemon = attribute(options=options, metrics=["faulted_bytes", "page_faults_per_second"])
    tree.touch("busy", PAGES)
    scrape = daemon.scrape_after(2)

    assert tree.faults(scrape) == approx({"busy": PAGES, "idle": 0}, rel=0.01)
    assert scrape.value("perfstat_cgroup_faulted_bytes") == approx(PAGES * 4096, rel=0.01)
    rate = scrape.rate("page-faults", "cgroup", cgroup=tree.path("busy"))
    assert scrape.value("perfstat_cgroup_page_faults_per_second") == approx(rate, rel=0.05)
    assert scrape.value("perfstat_cgroup_coverage_ratio") == approx(1)
    assert all(name.endswith("_total") for name in scrape.families if scrape.select(name, cgroup=tree.path("idle")))
    assert scrape.by("reason", "perfstat_cgroup_metric_available", metric="faulted_bytes") == {"ok": 1}
    assert not any(value for _, value in scrape.select("perfstatd_errors_total"))


def test_gauges_go_when_a_cgroup_falls_idle(tree, attribute):
    tree.make("a")
    daemon = attribute()
    with tree.working(tree.join("a"), "tick=10"):
        wait_for("a gauge", lambda: daemon.scrape().select("perfstat_cgroup_page_faults_per_second"))
    scrape = daemon.scrape_after(4)
    assert not scrape.select("perfstat_cgroup_page_faults_per_second") and set(tree.faults(scrape)) == {"a"}


def test_a_cgroup_that_may_run_on_cpus_left_out_is_partly_measured(tree, attribute):
    need(len(CPUS) > 1, "two CPUs")
    tree.make("a")
    daemon = attribute(options={"cpus": str(CPUS[0])})
    tree.touch("a", PAGES, under=on_cpu(CPUS[0]))
    tree.touch("a", 2 * PAGES, under=on_cpu(CPUS[-1]))
    scrape = daemon.scrape_after(2)
    assert tree.faults(scrape) == approx({"a": PAGES}, rel=0.01)
    assert scrape.by("cgroup", "perfstat_cgroup_partly_measured") == {tree.path("a"): 1}

    daemon.reload(cpus="all")
    tree.touch("a", PAGES, under=on_cpu(CPUS[-1]))
    scrape = daemon.scrape_after(2)
    assert tree.faults(scrape) == approx({"a": 2 * PAGES}, rel=0.01)
    assert not scrape.select("perfstat_cgroup_partly_measured")
