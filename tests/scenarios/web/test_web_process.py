"""The web process: what it is allowed, and that the collector outlives whatever happens to it."""
import contextlib
import os
import shutil
import signal
import subprocess
import threading
import time
from http.client import HTTPException
from pathlib import Path

import pytest
from harness import wait_for
from harness.certificates import start_with_tls
from harness.daemon import ask, connect
from harness.needs import need_root
from harness.processes import assert_confined, descriptors_of, status_of
from harness.scrape import Scrape, assert_no_total_falls

NOBODY = "65534"
AS_A_USER = ["setpriv", "--reuid=12345", "--regid=12345", "--clear-groups", "--inh-caps=+perfmon,+dac_override",
             "--ambient-caps=+perfmon,+dac_override"]
CANNOT_CHANGE = "cannot change its user"


@pytest.fixture(autouse=True)
def as_root():
    need_root()


def kill_web(daemon):
    old = daemon.web_pid
    os.kill(old, signal.SIGKILL)
    wait_for("another web process", lambda: daemon.pids[1:] not in ([], [old]))


def test_started_by_root_it_is_nobody_and_holds_nothing(start, tmp_path):
    daemon = start_with_tls(start, tmp_path, under=["env", "HOME=/root"], events=["page-faults"])
    status = status_of(daemon.web_pid)
    assert status["Uid"].split() == status["Gid"].split() == [NOBODY] * 4 and status["Groups"] == ""
    assert daemon.open_counters() > 0
    assert_confined(status, descriptors_of(daemon.web_pid).values())
    assert b"HOME=" not in Path(f"/proc/{daemon.web_pid}/environ").read_bytes()
    assert CANNOT_CHANGE not in daemon.log


def test_started_by_a_user_it_does_what_it_can_and_says_so_once(start):
    daemon = start(under=AS_A_USER)
    kill_web(daemon)
    daemon.scrape_after(1)
    assert status_of(daemon.web_pid)["Uid"].split() == ["12345"] * 4
    assert_confined(status_of(daemon.web_pid), descriptors_of(daemon.web_pid).values())
    assert daemon.log.count(CANNOT_CHANGE) == 1


def test_the_filter_forbids_what_would_reach_the_collector_or_anything_else(build):
    outcomes = dict(line.split() for line in build.run("tests/scenarios/try-sandbox").stdout.splitlines())
    assert outcomes.pop("getpid") == outcomes.pop("stream-pair") == "allowed"
    assert len(outcomes) >= 12 and set(outcomes.values()) == {"refused"}, outcomes


def test_only_the_web_process_has_the_libraries_of_the_network(start):
    daemon = start()
    collector, web = (Path(f"/proc/{pid}/maps").read_text() for pid in daemon.pids)
    for library in "libmicrohttpd", "libgnutls":
        assert library in web and library not in collector
    assert "libbpf" not in web


def test_killing_it_under_load_loses_nothing_and_refuses_no_connection(start, build):
    daemon = start(metrics=[], events=["cpu-clock", "page-faults"])
    scrapes, refused, enough = [daemon.scrape()], [], threading.Event()

    def keep_scraping():
        while not enough.is_set():
            try:
                scrapes.append(daemon.scrape())
            except ConnectionRefusedError as error:
                refused.append(error)
            except (OSError, HTTPException):
                pass  # that connection was the dead process's

    scraper = threading.Thread(target=keep_scraping)
    scraper.start()
    try:
        for _ in range(4):
            kill_web(daemon)
            n = len(scrapes)
            wait_for("a scrape", lambda: len(scrapes) > n + 1)
    finally:
        enough.set()
        scraper.join()

    first, last = scrapes[0], daemon.scrape_after(1)
    assert not refused and last.value("perfstatd_web_restarts_total") == 4
    assert_no_total_falls(*scrapes, last)
    elapsed = last.sampled_at - first.sampled_at
    observed = last.observed("page-faults") - first.observed("page-faults")
    lag = last.value("perfstatd_sampling_seconds_total")  # a sample is stamped first, and its counters are read later
    assert observed == pytest.approx(elapsed, abs=0.05 + lag)
    assert last.value("process_cpu_seconds_total") >= max(each.value("process_cpu_seconds_total") for each in scrapes)


def test_restarts_back_off(start):
    daemon = start()
    began = time.monotonic()
    for _ in range(5):
        kill_web(daemon)
    assert time.monotonic() - began >= 0.05 + 0.1 + 0.2 + 0.4 + 0.8
    assert "ended by signal 9" in daemon.log


def test_the_next_one_has_the_secrets_in_force_and_goes_on_counting_errors(start, tmp_path):
    token = tmp_path / "token"
    token.write_text("sesame\n")
    daemon = start(auth={"token_file": token}, headers={"Authorization": "Bearer sesame"})
    assert daemon.get("/metrics", {}).status == 401
    token.unlink()
    kill_web(daemon)
    assert daemon.get("/metrics", {}).status == 401
    assert daemon.errors("auth") == 2


@contextlib.contextmanager
def stopped(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


@pytest.mark.parametrize("paused", [False, True])
def test_healthz_tells_when_the_collector_hangs(bus, serve, paused):
    daemon = serve()
    if paused:
        bus.ctl("pause")
    wait_for("health", lambda: daemon.get("/healthz").status == 200)
    with stopped(daemon.process.pid):
        wait_for("/healthz to fail", lambda: daemon.get("/healthz").status == 503)
    wait_for("/healthz to recover", lambda: daemon.get("/healthz").status == 200)


def test_a_scrape_waits_for_a_stalled_collector_while_healthz_does_not(start):
    daemon = start()
    with connect(daemon.address) as waiting:
        with stopped(daemon.process.pid):
            wait_for("/healthz to fail", lambda: daemon.get("/healthz").status == 503)
            waiting.timeout = 30  # the wait ends after 10 s, and the next deadline would come 30 s after that
            assert ask(waiting, "/metrics").status == 503
            waiting.request("GET", "/metrics")
            assert daemon.get("/healthz").status == 503
        assert Scrape(waiting.getresponse().read().decode()).samples > 0


def test_sampling_goes_on_while_it_hangs(bus, serve):
    daemon = serve()
    with stopped(daemon.web_pid):
        daemon.reload_files()
        before = bus.properties()["SamplesTaken"]
        wait_for("two samples", lambda: bus.properties()["SamplesTaken"] >= before + 2)
    assert daemon.scrape().samples >= before + 2


def test_it_ends_with_the_collector(start):
    daemon = start()
    web = daemon.web_pid
    os.kill(web, signal.SIGSTOP)
    daemon.kill()
    wait_for("its end", lambda: not descriptors_of(web))


def test_without_its_program_the_daemon_says_where_that_belongs(build, tmp_path):
    shutil.copy(build.folder / "perfstatd", tmp_path)
    result = subprocess.run([tmp_path / "perfstatd", "--bus", "none"], capture_output=True, text=True, timeout=60)
    assert result.returncode == 1 and "libexec/perfstatd/perfstatd-web" in result.stderr
