"""Counters and waiting times are exported for the same cgroups, whatever comes and goes."""
import json

from harness import wait_for
from harness.cgroups import check_method, unescape, wait_for_cgroups
from harness.needs import need
from pytest import approx

COUNTED, WAITED = "perfstat_cgroup_cpu_seconds_total", "perfstat_cgroup_throttled_seconds_total"


def names_in(tree, scrape, family=None):
    """Of the cgroups that have a series in the family, or in any."""
    families = [family] if family else scrape.families
    paths = {labels["cgroup"] for name in families for labels, _ in scrape.select(name) if "cgroup" in labels}
    return {unescape(path).removeprefix(tree.path() + "/") for path in paths}


def test_room_that_comes_free_under_the_limit_is_filled_without_a_reload(tree, attribute):
    tree.make("first", "stays")
    daemon = attribute(limit=2, linger="1h", options={"waiting": True})
    tree.make("late")
    wait_for_cgroups(daemon, 2, left_out=1)
    assert names_in(tree, daemon.scrape_after(2)) == {"first", "stays"}

    tree.remove("first")
    wait_for_cgroups(daemon, 2)
    scrape = daemon.scrape_after(2)
    assert names_in(tree, scrape, COUNTED) == names_in(tree, scrape, WAITED) == {"late", "stays"}


def test_churn_in_a_pause_stays_within_the_limit_and_the_linger(tree, bus, serve):
    tree.make("stays")
    daemon = serve(**tree.settings("bpf", limit=5, linger="200ms"), waiting=True)
    daemon.scrape_after(2)
    with bus.connection() as call:
        call("Pause", "st", b"test", None)
        for job in range(20):
            tree.make(f"job-{job}")
            wait_for("the job", lambda: f"job-{job}" in names_in(tree, daemon.scrape()))
            tree.remove(f"job-{job}")
            assert len(names_in(tree, daemon.scrape())) <= 5
        wait_for("the end of the linger", lambda: names_in(tree, daemon.scrape()) == {"stays"})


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
