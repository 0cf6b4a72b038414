"""A total that was exported never falls, and misses nothing that was counted, whatever its subject."""
import concurrent.futures
import contextlib
import os
import signal
import time

import pytest
from harness import PATIENCE, metric, wait_for
from harness.cgroups import READERS, check_method, wait_for_cgroups
from harness.daemon import Daemon
from harness.scrape import assert_no_total_falls
from pytest import approx

PAGES = 10_000
WATCHING = {"define": [metric("touched", "page\\-faults")], "metrics": [], "window": "10m"}


def reload_during(work, daemon, *changes):
    """Goes through the changes of the settings again and again, until the work is done."""
    with concurrent.futures.ThreadPoolExecutor() as pool:
        job, n = pool.submit(work), 0
        while not job.done() or n < len(changes):
            daemon.reload(**changes[n % len(changes)])
            n += 1
        job.result()


def faults_of(daemon, threads):
    return daemon.scrape_after(2).count("page-faults", "process", pid=threads.pid)


def test_a_cgroup_is_counted_while_reloads_change_its_events(tree, attribute):
    tree.make("a")
    daemon = attribute(options={"interval": "20ms"})
    changes = [{"cgroups": {**daemon.settings["cgroups"], "events": events}}
               for events in (["minor-faults", "page-faults"], ["page-faults", "context-switches"])]
    reload_during(lambda: tree.work(tree.join("a"), *["touch=50000"] * 10), daemon, *changes)
    assert tree.faults(daemon.scrape_after(2)) == approx({"a": 500_000}, rel=0.002)


def test_a_cgroup_is_counted_while_reloads_change_the_method(tree, start):
    tree.make("a")
    daemon = check_method(start(**tree.settings("bpf"), interval="20ms"), "bpf")
    changes = [{"reader": READERS[method]} for method in ("events", "bpf")]
    reload_during(lambda: tree.work(tree.join("a"), *["touch=50000"] * 10), daemon, *changes)
    assert tree.faults(daemon.scrape_after(2)) == approx({"a": 500_000}, rel=0.002)


@pytest.mark.alone
@pytest.mark.parametrize("changed", ["events", "method"])
def test_no_count_is_lost_through_reloads_while_the_daemon_waits_for_a_cpu(tree, start, changed):
    tree.make("a", "crowd")
    daemon = check_method(start(**tree.settings("bpf", "a"), interval="20ms"), "bpf")
    changes = {"events": [{"events": [event]} for event in ("minor-faults", "context-switches")],
               "method": [{"reader": READERS[method]} for method in ("events", "bpf")]}[changed]
    with contextlib.ExitStack() as crowd:
        for _ in range(4 * len(os.sched_getaffinity(0)) - 1):
            crowd.enter_context(tree.working(tree.join("crowd"), "spin"))
        reload_during(lambda: tree.work(tree.join("a"), *["touch=50000"] * 10), daemon, *changes)
    assert 500_000 <= tree.faults(daemon.scrape_after(2))["a"] <= 502_500


def test_a_watch_is_counted_while_reloads_change_the_events(bus, serve, threads):
    daemon = serve(interval="20ms", **WATCHING)
    thread = threads.start("worker")
    bus.call("Watch", "ias", threads.pid, 0)
    changes = [{"events": ["minor-faults"]}, {"events": ["context-switches"]}]
    reload_during(lambda: [threads.touch(thread, 50_000) for _ in range(10)], daemon, *changes)
    assert faults_of(daemon, threads) == approx(500_000, rel=0.002)


@pytest.mark.parametrize("upset", ["reload", "pause"])
def test_a_watch_goes_on_although_it_has_too_many_threads_to_begin_now(bus, serve, threads, upset):
    daemon = serve(**WATCHING)
    bus.call("Watch", "ias", threads.pid, 0)
    last = [threads.start("idle") for _ in range(1500)][-1]
    if upset == "reload":
        daemon.reload(events=["minor-faults"])
    else:
        bus.ctl("pause", "--", "true")
    before = faults_of(daemon, threads)
    threads.touch(last, 50_000)
    assert faults_of(daemon, threads) - before == approx(50_000, rel=0.002)


def test_totals_come_back_once_a_mistyped_match_is_corrected(tree, attribute):
    tree.make("a")
    daemon = attribute()
    tree.touch("a", PAGES)
    daemon.reload(cgroups={"match": [tree.path("typo")]})
    assert tree.faults(daemon.scrape_after(2)) == {}
    daemon.reload()
    tree.touch("a", PAGES)
    assert tree.faults(daemon.scrape_after(2)) == approx({"a": 2 * PAGES}, rel=0.01)


def test_totals_outlast_a_time_with_too_few_descriptors(tree, start, supervisor):
    names = [f"{i}.service" for i in range(40)]
    tree.make(*names)

    def launch(*limit):
        options = supervisor.options()
        return start(**tree.settings("events"), **{**options, "under": [*options["under"], *limit]})

    first = launch()
    for name in names:
        tree.touch(name, 1000)
    before = tree.faults(first.scrape_after(2))
    assert len(before) == len(names)
    first.stop()
    starved = launch("prlimit", "--nofile=64")
    assert starved.scrape_after(2).value("perfstatd_cgroups", state="left_out") > 0
    starved.stop()
    assert tree.faults(launch().scrape_after(2)) == before


def test_removed_cgroups_give_their_places_to_live_ones(tree, attribute):
    names = [f"job{i}" for i in range(20)]
    tree.make(*names)
    daemon = attribute(limit=len(names), linger="1h")
    tree.remove(*names)
    wait_for_cgroups(daemon, 0, removed=len(names))
    tree.make("live")
    wait_for_cgroups(daemon, 1, removed=len(names) - 1)
    tree.touch("live", PAGES)
    assert tree.faults(daemon.scrape_after(2))["live"] == approx(PAGES, rel=0.01)


def test_a_crash_keeps_what_cgroups_counted_although_nobody_scraped(tree, start, supervisor, method):
    tree.make("a")
    first = check_method(start(**tree.settings(method), **supervisor.options()), method)
    tree.touch("a", PAGES)
    saved = [os.pread(fd, 1 << 20, 0) for fd in supervisor.stored("state")]
    for _ in range(2):  # the second time, both copies were made after the work
        wait_for("two saves", lambda: all(os.pread(fd, 1 << 20, 0) not in saved for fd in supervisor.stored("state")))
        saved = [os.pread(fd, 1 << 20, 0) for fd in supervisor.stored("state")]
    first.kill()
    second = start(**tree.settings(method), **supervisor.options())
    assert tree.faults(second.scrape_after(1)) == approx({"a": PAGES}, rel=0.01)


def test_totals_outlast_a_failed_start_after_which_systemd_drops_its_store(start, supervisor, build, tmp_path):
    def launch():
        return start(metrics=[], events=["page-faults"], cpus="all", **supervisor.options(RUNTIME_DIRECTORY=tmp_path))

    first = launch()
    before = first.scrape_after(10)
    first.stop()
    with Daemon(build, tmp_path, intervall="1s", **supervisor.options(RUNTIME_DIRECTORY=tmp_path)) as mistyped:
        mistyped.expected_status = mistyped.process.wait(PATIENCE)
        assert mistyped.expected_status != 0 and "intervall" in mistyped.log
    supervisor.catch_up()
    for name in "state", "counters":
        supervisor.forget(name)
    assert_no_total_falls(before, launch().scrape())


@pytest.mark.parametrize("end", [Daemon.stop, Daemon.kill])
def test_a_watch_outlasts_a_restart(bus, serve, supervisor, threads, end):
    first = serve(**WATCHING, **supervisor.options())
    thread = threads.start("worker")
    bus.call("Watch", "ias", threads.pid, 0)
    threads.touch(thread, PAGES)
    assert faults_of(first, threads) == approx(PAGES, rel=0.01)
    end(first)
    second = serve(**WATCHING, **supervisor.options())
    threads.touch(thread, PAGES)
    assert faults_of(second, threads) == approx(2 * PAGES, rel=0.01)


def test_a_reload_that_changes_nothing_leaves_the_windows_alone(tree, attribute):
    tree.make("a")
    daemon = attribute(options={"window": "10m"})
    tree.touch("a", PAGES)
    daemon.scrape_after(2)
    daemon.reload_files()
    assert daemon.scrape_after(2).value("perfstat_cgroup_page_faults_per_second", cgroup=tree.path("a")) > 0


def test_a_cgroup_whose_path_is_too_long_is_counted_as_left_out(tree, attribute):
    depth, name = 20, "x" * 250
    folders = [os.open(tree.top, os.O_RDONLY)]
    try:
        for _ in range(depth):
            os.mkdir(name, dir_fd=folders[-1])
            folders.append(os.open(name, os.O_RDONLY, dir_fd=folders[-1]))
        states = attribute().scrape_after(2).by("state", "perfstatd_cgroups")
        assert states["left_out"] > 0 and states["exported"] + states["left_out"] == depth
    finally:
        while os.close(folders.pop()) or folders:
            os.rmdir(name, dir_fd=folders[-1])


def test_samples_go_on_under_reloads_that_come_faster_than_they_do(start):
    daemon = start(interval="300ms")
    first = daemon.scrape().samples

    def sampled_thrice():
        daemon.process.send_signal(signal.SIGHUP)
        time.sleep(0.05)
        return daemon.scrape().samples >= first + 3

    wait_for("three samples", sampled_thrice)
