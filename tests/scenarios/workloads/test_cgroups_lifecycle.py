"""cgroups come and go, and so do the daemon's settings and the daemon itself."""
import signal
import time

import pytest
from harness.allocations import Allocations
from harness.cgroups import READERS, check_method, heap_bytes, holdings, method_of, wait_for_cgroups
from harness.daemon import Daemon
from harness.scrape import assert_no_total_falls
from pytest import approx

PAGES = 10_000


def test_what_a_new_cgroup_does_before_the_daemon_wakes_is_not_observed_time(tree, attribute):
    daemon = attribute()
    daemon.process.send_signal(signal.SIGSTOP)
    tree.make("a")
    tree.touch("a", PAGES)
    time.sleep(0.5)
    woken_at = time.time()
    daemon.process.send_signal(signal.SIGCONT)
    wait_for_cgroups(daemon, 1)
    tree.touch("a", PAGES)
    scrape = daemon.scrape_after(2)
    assert tree.faults(scrape) == approx({"a": PAGES}, rel=0.01)
    assert 0 < scrape.observed("page-faults", "cgroup", cgroup=tree.path("a")) <= time.time() - woken_at


def test_a_cgroup_that_is_running_when_counting_begins_has_no_more_time_than_it_ran(tree, attribute):
    tree.make("a")
    with tree.working(tree.join("a"), "spin"):
        began = time.monotonic()
        seconds = attribute().scrape_after(1).value("perfstat_cgroup_cpu_seconds_total", cgroup=tree.path("a"))
        assert 0 < seconds < time.monotonic() - began


def test_a_removed_cgroup_lingers_with_its_final_values_and_then_goes(tree, attribute):
    tree.make("a/b")
    daemon = attribute(linger="1h")
    tree.touch("a/b", PAGES)
    tree.remove("a/b")
    wait_for_cgroups(daemon, 1, removed=1)
    assert tree.faults(daemon.scrape_after(6)) == approx({"a": PAGES, "a/b": PAGES}, rel=0.01)

    daemon.reload(cgroups={**daemon.settings["cgroups"], "linger": "100ms"})
    scrape = wait_for_cgroups(daemon, 1)
    assert tree.faults(scrape) == approx({"a": PAGES}, rel=0.01) and tree.path("a/b") not in scrape.text


@pytest.mark.parametrize("at_once", [True, False], ids=["at once", "later"])
def test_a_service_that_restarts_continues_its_counters(tree, attribute, at_once):
    tree.make("a.service")
    daemon = attribute()
    scrapes = []
    for _ in range(3):
        tree.touch("a.service", PAGES)
        tree.remove("a.service")
        if not at_once:
            scrapes.append(wait_for_cgroups(daemon, 0, removed=1))
        tree.make("a.service")
        scrapes.append(daemon.scrape_after(2))
    assert tree.faults(scrapes[-1]) == approx({"a.service": 3 * PAGES}, rel=0.01)
    assert_no_total_falls(*scrapes)


def test_a_reload_keeps_the_totals_and_changes_the_selection(tree, attribute):
    tree.make("a", "b", "c")
    daemon = attribute("a", "b")
    tree.touch("a", PAGES)
    daemon.reload(cgroups={"match": [tree.path("a"), tree.path("c")], "events": ["page-faults", "minor-faults"]})
    for name in "abc":
        tree.touch(name, PAGES)
    scrape = daemon.scrape_after(2)
    assert tree.faults(scrape) == approx({"a": 2 * PAGES, "c": PAGES}, rel=0.01)
    assert scrape.count("minor-faults", "cgroup", cgroup=tree.path("a")) == approx(PAGES, rel=0.01)


def test_a_reload_turns_cgroups_on_and_off(tree, start, method):
    tree.make("a")
    settings = tree.settings(method)
    cgroups = settings.pop("cgroups")
    daemon = start(**settings)
    before = holdings(daemon)
    daemon.reload(cgroups=cgroups)
    daemon.scrape_after(1)
    check_method(daemon, method)
    tree.touch("a", PAGES)
    assert tree.faults(daemon.scrape_after(2)) == approx({"a": PAGES}, rel=0.01)
    daemon.reload()
    assert "perfstat_cgroup_" not in daemon.scrape_after(1).text
    assert holdings(daemon) == before._replace(descriptors=before.descriptors + 1)  # inotify's, with no watches


def test_the_totals_survive_a_change_of_method(tree, start):
    tree.make("a")
    daemon = check_method(start(**tree.settings("bpf")), "bpf")
    for n, method in enumerate(["events", "bpf"], 1):
        tree.touch("a", PAGES)
        daemon.reload(reader=READERS[method])
        scrape = daemon.scrape_after(2)
        assert method_of(scrape) == method and tree.faults(scrape) == approx({"a": n * PAGES}, rel=0.01)


def test_a_pause_frees_the_counters_and_a_reset_zeroes_the_totals(tree, bus, serve, method):
    tree.make("a")
    daemon = check_method(serve(**tree.settings(method)), method)
    tree.touch("a", PAGES)
    with bus.connection() as call:
        call("Pause", "st", b"test", None)
        assert daemon.open_counters() == 0
        tree.make("b")
        tree.touch("a", PAGES)
        paused = daemon.scrape()
        assert tree.faults(paused)["a"] == approx(PAGES, rel=0.01)
        assert not paused.select("perfstat_cgroup_page_faults_per_second")
    bus.wait_for_state("running")
    wait_for_cgroups(daemon, 2)
    for name in "ab":
        tree.touch(name, PAGES)
    assert tree.faults(daemon.scrape_after(2)) == approx({"a": 2 * PAGES, "b": PAGES}, rel=0.01)

    tree.touch("a", PAGES)
    bus.call("Reset")
    tree.touch("b", PAGES)
    assert tree.faults(daemon.scrape_after(2)) == approx({"a": 0, "b": PAGES}, rel=0.01)


@pytest.mark.parametrize("end", [Daemon.stop, Daemon.kill])
def test_the_totals_survive_a_restart(tree, attribute, supervisor, end):
    tree.make("a/b")
    daemon = attribute(options=supervisor.options())
    for n in 1, 2:
        tree.touch("a/b", PAGES)
        before = daemon.scrape_after(2)
        assert tree.faults(before) == approx({"a": n * PAGES, "a/b": n * PAGES}, rel=0.01)
        end(daemon)
        daemon = attribute(options=supervisor.options())
        assert_no_total_falls(before, daemon.scrape())


def test_10000_cgroups_leave_nothing_behind(build, tmp_path, tree, attribute, method):
    def churn(batch):
        names = [f"{batch}-{n}.service" for n in range(500)]
        tree.make(*names)
        wait_for_cgroups(daemon, 1 + len(names))
        tree.work(*map(tree.join, names))
        peak = holdings(daemon) if batch == 0 else None
        tree.remove(*names)
        wait_for_cgroups(daemon, 1)
        return peak

    def least_in_use():
        """Of several readings, since a scrape's connection may still be there."""
        return min(daemon.scrape_after(1) and allocations.bytes_in_use() for _ in range(5))

    tree.make("stays")
    allocations = Allocations(build, tmp_path / "allocations")
    under = [] if build.has_sanitizer else allocations.under
    daemon = attribute(linger="20ms", options={"interval": "20ms", "under": under})
    in_use = least_in_use()
    before, heap = holdings(daemon), [heap_bytes(daemon)]
    peak = churn(0)
    for batch in range(1, 20):
        heap.append(heap_bytes(daemon))
        churn(batch)
    gained = least_in_use() - in_use
    after = holdings(daemon)
    print(f"{before} before, {peak} with 500, {after} after; KiB of heap: {[size // 1024 for size in heap]}")

    grows = "map_entries" if method == "bpf" else "descriptors"
    assert getattr(peak, grows) >= getattr(before, grows) + 500 and after == before
    if not build.has_sanitizer:  # which looks for leaks itself, and whose own tables grow
        print(f"{in_use} bytes were allocated before, and {gained} more after")
        assert in_use > 0 and gained < 8 * 10_000  # the smallest block has 24
        # The allocator keeps the pages that the first batches needed. A leak of 64 bytes for each cgroup is too much.
        assert min(heap[-5:]) - max(heap[:5]) < 64 * 5000
