"""A pause is a lease, and frees the counters for as long as one is held."""
import contextlib
import ctypes
import subprocess

import pytest
from harness import PATIENCE, wait_for
from harness.scrape import assert_no_total_falls
from harness.simhost import Simhost
from pytest import approx

HOUR = 3600 * 10**6


@pytest.fixture
def daemon(serve):
    return serve(metrics=["page_faults_per_second"])


@contextlib.contextmanager
def holding(bus, *flags):
    """perfstatctl, pausing around a command that runs until its input is closed."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with bus.ctl_in_background("pause", *flags, "--", "sh", "-c", "echo started; cat", **pipes) as client:
        assert client.stdout.readline() == "started\n"
        yield client


def finish(client):
    client.stdin.close()
    assert client.wait(PATIENCE) == 0


def reasons(bus):
    return [reason for reason, _, _ in bus.properties()["Pauses"]]


def test_a_pause_closes_every_counter_and_serves_only_totals(serve, bus):
    host = Simhost("skylakex", "--cores", "1")
    daemon = serve(host=host)
    before, configs = daemon.scrape(), host.open_configs()
    bus.ctl("pause")
    paused = daemon.scrape()
    assert configs and not host.open_events()
    assert paused.value("perfstatd_paused") == 1 and paused.reason("ipc") == "paused"
    assert not paused.select("perfstat_system_ipc") and daemon.answers("/healthz")
    assert bus.error("ComputeMetric", "sii", "ipc", -1, -1).startswith("NotCounted")
    ((_, _, ends),) = bus.properties()["Pauses"]
    assert ends > 0, "a pause without a command has a time limit"

    # A reload must not take the counters back.
    assert daemon.reload(window="200ms").totals == paused.totals and not host.open_events()

    bus.ctl("resume")
    after = daemon.scrape_after(2)
    assert host.open_configs() == configs and after.value("perfstatd_paused") == 0
    assert after.rate("cycles", since=paused) == approx(before.rate("cycles"), rel=0.01)
    assert after.value("perfstat_system_ipc") == approx(before.value("perfstat_system_ipc"), rel=0.01)
    assert_no_total_falls(before, paused, after)


def test_the_counters_are_closed_before_the_command_runs(daemon, bus):
    held = daemon.open_counters()
    descriptors = bus.ctl("pause", "--", "ls", "-l", f"/proc/{daemon.process.pid}/fd").stdout
    assert "socket" in descriptors and "perf_event" not in descriptors
    bus.wait_for_state("running")
    assert daemon.open_counters() == held > 0


@pytest.mark.parametrize("command, status", [
    (["sh", "-c", "exit 7"], 7), (["sh", "-c", "kill $$"], 143), (["/no/such/program"], 127), (["/dev/null"], 126)])
def test_the_commands_exit_status_is_passed_on(daemon, bus, command, status):
    bus.ctl("pause", "--", *command, status=status)
    bus.wait_for_state("running")


def test_counting_resumes_when_the_last_of_two_leases_ends(daemon, bus):
    with holding(bus) as first, holding(bus) as second:
        assert len(reasons(bus)) == 2
        finish(first)
        wait_for("one lease to end", lambda: len(reasons(bus)) == 1)
        assert bus.properties()["State"] == "paused" and daemon.open_counters() == 0
        finish(second)
    bus.wait_for_state("running")


def test_a_lease_ends_when_its_client_is_killed(daemon, bus):
    with holding(bus) as client:
        assert bus.properties()["State"] == "paused"
        client.kill()
        bus.wait_for_state("running")  # with the command still there


def test_a_lease_runs_out(daemon, bus):
    bus.call("Pause", "st", "long", 2**64 - 1)
    bus.ctl("pause", "--for", "50ms")
    wait_for("the short lease to end", lambda: reasons(bus) == ["long"])
    bus.call("Resume")
    bus.call("Pause", "st", "short", 50_000)
    bus.wait_for_state("running")
    with holding(bus, "--for", "50ms") as client:
        bus.wait_for_state("running")
        finish(client)


def test_resume_releases_the_callers_leases_or_else_all(daemon, bus):
    with holding(bus), bus.connection() as call:
        for timeout in 0, HOUR:
            call("Pause", "st", b"mine", ctypes.c_uint64(timeout))
        assert reasons(bus) == ["for sh", "mine", "mine"]
        call("Resume")
        assert reasons(bus) == ["for sh"]
        call("Resume")
        assert bus.properties()["State"] == "running"


def test_only_a_timed_lease_outlasts_the_bus(daemon, bus):
    bus.call("Pause", "st", "timed", HOUR)
    with holding(bus) as client:
        bus.stop()
        bus.start()
        bus.wait_for_daemon()
        assert reasons(bus) == ["timed"]
        finish(client)


def test_the_number_of_leases_is_limited(daemon, bus):
    with bus.connection() as call, pytest.raises(AssertionError):
        for _ in range(10_000):
            call("Pause", "st", b"again", ctypes.c_uint64(HOUR))
    assert bus.error("Pause", "st", "one more", HOUR).startswith("Limit")
    bus.ctl("resume")
    assert bus.properties()["State"] == "running"
