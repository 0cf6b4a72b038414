"""Slow, greedy and numerous clients harm neither the samples nor other clients."""
import os
import resource
import time

import pytest
from harness import wait_for
from harness.certificates import start_with_tls
from harness.contention import stolen, waited
from harness.crowd import Crowd, dial
from harness.daemon import ask, connect
from harness.scrape import Scrape

LIMIT, DEADLINE = 512, 10  # connections, and seconds for a handshake or a first request
SLOW = ["idle", "trickling"]
SLOW_UNDER_TLS = [*SLOW, "half_hello", "whole_hello"]


@pytest.fixture(params=["plain", "tls"])
def start_either(request, start, tmp_path):
    return start if request.param == "plain" else lambda **options: start_with_tls(start, tmp_path, **options)


def kept_off_cpu(process):
    """Seconds at most, by other tasks or by the hypervisor. Time for which it blocks is not among them."""
    return waited(process) + stolen()


def test_200_slow_clients_cost_no_scrape_no_sample_and_little_cpu(start_either):
    daemon = start_either(interval="1s")
    kinds = SLOW_UNDER_TLS if daemon.context else SLOW
    kept_off, first = kept_off_cpu(daemon.process), daemon.scrape()
    with Crowd(daemon, kinds * (200 // len(kinds))) as crowd:
        last = before = daemon.scrape()  # the daemon has now accepted them all
        cpu = wall = 0
        while last.samples < before.samples + 3:
            began, used = time.monotonic(), daemon.cpu_seconds()
            crowd.trickle()
            time.sleep(0.25)
            cpu, wall = cpu + daemon.cpu_seconds() - used, wall + time.monotonic() - began
            crowd.replenish()  # a slow machine may reach their deadline, and new handshakes are not what is measured
            last = daemon.scrape()
    missed = last.value("perfstatd_samples_missed_total") - first.value("perfstatd_samples_missed_total")
    print(f"200 clients ({', '.join(kinds)}): {cpu:.2f} s of CPU in {wall:.2f} s, {missed:.0f} samples missed")
    assert missed <= kept_off_cpu(daemon.process) - kept_off  # only a whole interval without a CPU excuses one
    assert cpu < 0.1 * wall  # one spinning handshake would take all that the daemon can get


def test_slow_clients_are_closed_at_the_deadline_and_a_full_listener_hears_again(start, tmp_path):
    """Two daemons share the wait."""
    plain, secure = start(), start_with_tls(start, tmp_path)
    with connect(secure.address, secure.context) as scraper:
        assert ask(scraper, "/metrics").status == 200
        began = time.monotonic()
        with Crowd(plain, SLOW * (LIMIT // 2)) as full, Crowd(secure, SLOW_UNDER_TLS) as few:

            def closed():
                time.sleep(0.2)
                full.trickle()
                few.trickle()
                return len(full.closed()) + len(few.closed())

            wait_for("the first deadline", closed)
            assert time.monotonic() - began >= DEADLINE
            wait_for("every deadline", lambda: closed() == LIMIT + len(SLOW_UNDER_TLS))
            assert plain.errors("timeout") == LIMIT
            assert secure.errors("timeout") == len(SLOW_UNDER_TLS)
        assert ask(scraper, "/metrics").status == 200  # between scrapes, a connection has longer


def test_beyond_the_limit_the_longest_waiting_make_room(build, start_either):
    daemon, excess = start_either(under=build.cap()), 8
    with connect(daemon.address, daemon.context) as scraper:
        assert ask(scraper, "/metrics").status == 200
        with Crowd(daemon, ["idle"] * (LIMIT + excess)) as crowd:
            assert daemon.get("/metrics").status == 200
            # That request needed a place, and so does the scraper unless the others are only handshakes.
            expected = excess + (1 if daemon.context else 2)
            wait_for("the oldest to be closed", lambda: len(crowd.closed()) >= expected)
            closed = crowd.closed()
            timeouts = daemon.errors("timeout")
            assert closed[:expected] == list(range(expected))
            assert 0 < len(closed) - timeouts <= expected
        assert ask(scraper, "/metrics").status == 200


def test_the_size_of_headers_is_limited(start):
    daemon = start()
    assert daemon.get("/metrics", {"X-Large": "x" * 7000}).status == 200
    with dial(daemon) as connection:
        connection.sendall(b"GET /metrics HTTP/1.1\r\nHost: test\r\nX-Large: " + b"x" * 16384 + b"\r\n\r\n")
        assert connection.recv(12) == b"HTTP/1.1 431"
    assert daemon.get("/metrics").status == 200


def test_a_client_that_reads_nothing_holds_up_nobody(start_either):
    define = [{"MetricName": f"m{n}", "MetricExpr": "duration_time", "BriefDescription": "x" * 900} for n in range(100)]
    daemon = start_either(define=define)
    with connect(daemon.address, daemon.context) as deaf:
        deaf.send(b"GET /metrics HTTP/1.1\r\nHost: test\r\n\r\n" * 100)  # more answers than the sockets hold
        samples = daemon.scrape().samples
        assert daemon.scrape_after(3).samples >= samples + 3


def test_without_descriptors_it_backs_off_logs_once_and_recovers(start):
    daemon = start(under=["setpriv", "--bounding-set=-setuid"] if os.geteuid() == 0 else [])  # so that we may limit it
    pid = daemon.web_pid
    with connect(daemon.address) as scraper:

        def failures():
            return Scrape(ask(scraper, "/metrics").text).value("perfstatd_errors_total", cause="accept")

        assert failures() == 0
        limits = resource.prlimit(pid, resource.RLIMIT_NOFILE)
        room = max(map(int, os.listdir(f"/proc/{pid}/fd"))) + 4
        resource.prlimit(pid, resource.RLIMIT_NOFILE, (room, limits[1]))
        began = time.monotonic()
        with Crowd(daemon, ["idle"] * min(room, 100)):
            wait_for("a second attempt", lambda: failures() >= 2)
            assert failures() <= 2 + time.monotonic() - began  # one a second, and not a busy loop
            resource.prlimit(pid, resource.RLIMIT_NOFILE, limits)
            assert daemon.get("/metrics").status == 200
    assert daemon.log.count("cannot accept") == 1
