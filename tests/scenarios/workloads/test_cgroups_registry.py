"""Counters and waiting times are exported for the same cgroups, whatever comes and goes."""
import json

from harness import wait_for
from harness.cgroups import check_method
from harness.needs import need
from pytest import approx

COUNTED = "perfstat_cgroup_cpu_seconds_total"


def test_with_waiting_the_time_on_a_cpu_is_counted_even_if_no_metric_is(tree, bus, serve, method):
    tree.make("busy/below", "idle")
    daemon = serve(**tree.settings(method, metrics=["ipc"]), waiting=True)
    need(daemon.scrape().value("perfstat_cgroup_metric_available", metric="ipc") == 0, "a host without a PMU")
    check_method(daemon, method)
    with tree.working(tree.join("busy/below"), "spin"):
        wait_for("some work", lambda: tree.cpu_seconds("busy") > 0.3)

    scrape = daemon.scrape_after(2)
    seconds, books = scrape.by("cgroup", COUNTED), tree.cpu_seconds("busy")
    assert seconds[tree.path("idle")] == 0
    assert seconds[tree.path("busy")] == approx(seconds[tree.path("busy/below")], rel=0.01)
    assert seconds[tree.path("busy")] == approx(books, rel=0.1)
    assert not scrape.select("perfstat_cgroup_events_total") and not scrape.select("perfstat_cgroup_ipc")

    assert tree.path("busy/below") in bus.ctl("top", "--cgroups").stdout
    rows = map(json.loads, bus.ctl("top", "--cgroups", "--json").stdout.splitlines())
    assert {row["cgroup"] for row in rows} == set(seconds)
