"""Sampling and /healthz wait for no client, log, bus or plan, and no client makes the daemon grow.

These tests ask whether the daemon goes on. How promptly is measured by `tests/bench/run stalls`.
"""
import contextlib
import os
import resource
import signal
import time

import pytest
from harness import metric, wait_for
from harness.certificates import start_with_tls
from harness.cgroups import check_method, heap_bytes, method_of
from harness.crowd import dial
from harness.daemon import ask, connect
from harness.processes import descriptors_of, status_of
from harness.simhost import Simhost
from harness.stalls import many_metrics, raw_events, stopped, unread_answers, unread_page, with_full_log
from harness.threads import Threads

TOUCHED = {"define": [metric("touched", "page\\-faults")], "metrics": []}


def goes_on(daemon):
    daemon.scrape_after(3)
    return daemon.answers("/healthz")


def test_a_caller_that_reads_no_answer_holds_up_nobody(bus, serve):
    daemon = serve(**many_metrics(2000))
    with unread_answers(bus, 100):
        assert goes_on(daemon) and bus.properties()["State"] == "running"
        bus.call("Reload")
        assert goes_on(daemon)


def test_a_stopped_bus_holds_up_nothing_and_is_served_again_afterwards(bus, serve):
    daemon = serve(**many_metrics(2000))
    with unread_answers(bus, 20), stopped(bus.process):
        daemon.reload(events=["minor-faults"])
        assert goes_on(daemon)
    bus.wait_for_daemon()


def test_a_filter_may_name_every_metric(bus, serve):
    serve(**{**many_metrics(2000), "scopes": ["system"]})
    names = [f"m{i}" for i in range(2000)]
    chosen = bus.call("GetMetrics", "a{sv}", 1, "metric", "as", len(names), *names)
    assert len(chosen) == len(bus.call("GetMetrics", "a{sv}", 0)) >= len(names)


def test_samples_are_taken_while_1500_raw_events_are_planned(start):
    daemon = start(host=Simhost("skylakex", "--cores", "1", "--no-smt"), metrics=[], events=["cycles"], interval="10ms")
    before = daemon.scrape()
    daemon.configure(events=raw_events(1500), interval="1s", window="1s")
    daemon.process.send_signal(signal.SIGHUP)
    scrape = wait_for("the new plan", lambda: (page := daemon.scrape()).settings_hash != before.settings_hash and page)
    assert len(scrape.select("perfstat_event_available")) == 1500 and scrape.samples >= before.samples + 10


def test_skipped_samples_are_counted(start):
    daemon = start(interval="20ms")
    before = daemon.scrape().value("perfstatd_samples_missed_total")
    with stopped(daemon.process):
        time.sleep(0.5)
    assert daemon.scrape_after(2).value("perfstatd_samples_missed_total") - before >= 23


def test_unwatch_is_answered_while_samples_overrun(bus, serve, build):
    serve(interval="10ms", **TOUCHED)
    with Threads(build) as threads:
        for _ in range(1000):
            threads.start("idle")
        bus.call("Watch", "ias", threads.pid, 0)
        bus.call("Unwatch", "i", threads.pid)
        assert "not" in bus.error("Unwatch", "i", threads.pid)


def test_a_full_log_holds_up_nothing_and_lost_lines_are_owned_up_to(build, tmp_path):
    with with_full_log(build, tmp_path) as (daemon, log):
        daemon.reload(events=["minor-faults"])
        assert goes_on(daemon)
        while log.read(65536):
            pass
        daemon.reload(events=["major-faults"])
        assert b"lost" in wait_for("a line", lambda: log.read(65536))
        while log.write(b"\n"):  # and SIGTERM ends it all the same
            pass


def test_readers_that_stall_hold_few_pages(start):
    daemon = start(**many_metrics(2000))
    with contextlib.ExitStack() as readers:
        held = []
        for _ in range(20):
            held.append(readers.enter_context(unread_page(daemon)))
            daemon.scrape_after(1)
        sockets = [link for link in descriptors_of(daemon.web_pid).values() if link.startswith("socket:")]
        assert len(sockets) <= 8 + 4  # with the listener, the channel and a scrape that is just ending
        assert held[-1].recv(15) == b"HTTP/1.1 200 OK"


@pytest.mark.parametrize("tls", [False, True], ids=["plain", "tls"])
def test_idle_connections_cannot_use_up_the_descriptors(start, tmp_path, tls):
    options = {"under": ["prlimit", "--nofile=64"]}
    daemon = start_with_tls(start, tmp_path, **options) if tls else start(**options)
    with contextlib.ExitStack() as idle:
        for _ in range(80):
            assert ask(idle.enter_context(connect(daemon.address, daemon.context)), "/healthz").status == 200
        daemon.reload(events=["minor-faults"])
        assert goes_on(daemon)


def test_newcomers_evict_idle_connections_and_not_each_other(start):
    daemon = start()
    with contextlib.ExitStack() as idle:
        for _ in range(512):
            assert ask(idle.enter_context(connect(daemon.address)), "/healthz").status == 200
        for _ in range(10):
            with dial(daemon) as first, dial(daemon) as second:
                for connection in second, first:
                    connection.sendall(b"GET /healthz HTTP/1.1\r\nHost: test\r\n\r\n")
                    assert connection.recv(15) == b"HTTP/1.1 200 OK"
        assert daemon.errors("accept") > 0


def test_ended_threads_are_not_kept_without_end(bus, serve, build):
    if build.has_sanitizer:
        pytest.skip("AddressSanitizer keeps freed memory, so the heap's size says nothing")
    daemon = serve(window="1h", **TOUCHED)
    with Threads(build) as threads:
        bus.call("Watch", "ias", threads.pid, 0)

        def heap_after_threads():
            for _ in range(5):
                batch = [threads.start("brief") for _ in range(250)]
                daemon.scrape_after(2)
                for thread in batch:
                    threads.end(thread)
            daemon.scrape_after(2)
            return heap_bytes(daemon)

        empty, full, later = heap_bytes(daemon), heap_after_threads(), heap_after_threads()
        assert later - full < (full - empty) / 3


def test_the_daemons_own_series_move_during_a_pause(bus, serve):
    daemon = serve()
    bus.ctl("pause")
    first = wait_for("the pause", lambda: (page := daemon.scrape()).value("perfstatd_paused") and page)
    wait_for("another page", lambda: daemon.scrape().text != first.text)
    assert daemon.scrape().totals == first.totals


def test_a_web_process_that_dies_is_replaced_and_no_total_falls(start, tmp_path):
    """GnuTLS may abort when an allocation fails."""
    daemon = start_with_tls(start, tmp_path)
    before, pid = daemon.scrape_after(3), daemon.web_pid
    os.kill(pid, signal.SIGABRT)
    wait_for("another web process", lambda: daemon.web_pid != pid)
    assert daemon.scrape_after(1).samples > before.samples


def test_bpf_that_lacks_memory_is_said_to_and_is_tried_again(tree, start, build):
    if build.has_sanitizer:
        pytest.skip("AddressSanitizer cannot run within a limit on the address space")
    tree.make("a")
    settings = tree.settings("bpf")
    with_bpf = check_method(start(**settings), "bpf")
    cgroups = settings.pop("cgroups")
    with_bpf.stop()

    daemon = start(**settings)
    daemon.reload(interval="50ms")  # which maps the worker's stack
    size = int(status_of(daemon.process.pid)["VmSize"].split()[0]) * 1024
    resource.prlimit(daemon.process.pid, resource.RLIMIT_AS, (size + (2 << 20), resource.RLIM_INFINITY))
    assert method_of(daemon.reload(cgroups=cgroups)) == "events"
    assert "memory" in daemon.log and "BTF" not in daemon.log

    resource.prlimit(daemon.process.pid, resource.RLIMIT_AS, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))
    wait_for("BPF", lambda: method_of(daemon.scrape()) == "bpf")
