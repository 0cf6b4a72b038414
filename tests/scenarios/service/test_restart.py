"""Counters and totals wait in systemd's store for the next process. Only real descriptors can, so no simhost."""
import os
import resource
import struct

import pytest
from harness.daemon import Daemon
from harness.needs import need
from harness.scrape import assert_no_total_falls

PAGES = 20_000
EVENTS = ["page-faults", "minor-faults", "major-faults", "context-switches", "cpu-migrations", "alignment-faults",
          "emulation-faults"]


@pytest.fixture
def launch(start_with_reader, supervisor):
    def launch(events=EVENTS, **environment):
        return start_with_reader(metrics=[], events=events, cpus="all", **supervisor.options(**environment))

    return launch


@pytest.mark.parametrize("end", [Daemon.stop, Daemon.kill])
def test_what_happens_between_two_processes_is_counted(launch, supervisor, build, end):
    daemon = launch()
    for _ in range(2):  # the second time, with descriptors that were inherited themselves
        held = daemon.open_counters()
        assert len(supervisor.stored("counters")) == held > 0 and len(supervisor.stored("state")) == 2
        before = daemon.scrape_after(2)
        end(daemon)
        build.run("tests/scenarios/touch-pages", str(PAGES))
        daemon = launch()
        after = daemon.scrape()
        assert_no_total_falls(before, after)
        assert after.count("page-faults") - before.count("page-faults") >= PAGES
        assert f"{held} counters that were kept open" in daemon.log and daemon.open_counters() == held


@pytest.mark.parametrize("end", [Daemon.stop, Daemon.kill])
def test_with_too_many_counters_to_store_the_totals_are_kept(launch, supervisor, end):
    first = launch(FDSTORE=8)
    held, before = first.open_counters(), first.scrape_after(5)
    assert "too many" in first.log and not supervisor.stored("counters")
    end(first)
    second = launch(FDSTORE=8)
    restarted, after = second.scrape(), second.scrape_after(1)
    assert_no_total_falls(before, restarted, after)
    assert second.open_counters() == held and after.observed("page-faults") > restarted.observed("page-faults")


def test_a_group_that_comes_back_incomplete_is_reopened(launch, supervisor):
    first = launch()
    held, before = first.open_counters(), first.scrape_after(5)
    first.kill()
    supervisor.store.remove(("counters", lost := supervisor.stored("counters")[0]))
    os.close(lost)
    second = launch()
    restarted, after = second.scrape(), second.scrape_after(1)
    assert_no_total_falls(before, restarted)
    assert all(after.totals[key] > value for key, value in restarted.totals.items() if "observed" in key[0])
    assert len(supervisor.stored("counters")) == second.open_counters() == held


def test_counters_that_new_settings_do_not_need_leave_the_store(launch, supervisor):
    first = launch()
    held, before = first.open_counters(), first.scrape_after(5)
    first.stop()
    second = launch(events=["page-faults"])
    assert second.scrape().observed("page-faults") > before.observed("page-faults")
    assert len(supervisor.stored("counters")) == second.open_counters() == held / len(EVENTS)


def test_a_pause_empties_the_store_and_ends_with_the_process(serve, bus, supervisor):
    first = serve(**supervisor.options())
    assert supervisor.stored("counters")
    bus.ctl("pause")
    assert not supervisor.stored("counters")
    paused = first.scrape()
    first.kill()
    second = serve(**supervisor.options())
    assert_no_total_falls(paused, second.scrape())
    assert second.scrape().value("perfstatd_paused") == 0 and supervisor.stored("counters")


def damage(fd):
    os.pwrite(fd, bytes([os.pread(fd, 1, 100)[0] ^ 1]), 100)


@pytest.mark.parametrize("spoil, reason", [
    (damage, "damaged"),
    (lambda fd: os.ftruncate(fd, 64), "damaged"),
    (lambda fd: os.pwrite(fd, struct.pack("Q", 99), 8), "version 99"),
    (lambda fd: os.pwrite(fd, b"whatever", 0), "not perfstatd's"),
], ids=["a flipped bit", "cut short", "an unknown version", "foreign"])
def test_state_that_cannot_be_used_is_discarded_with_a_log_line(launch, supervisor, spoil, reason):
    first = launch(events=["minor-faults"])
    first.stop()
    for fd in supervisor.stored("state"):
        spoil(fd)
    second = launch()
    assert "discarding" in second.log and reason in second.log and "saved totals" not in second.log
    scrape = second.scrape_after(3)
    old, new = (scrape.by("cpu", "perfstat_cpu_observed_seconds_total", event=f"{kind}-faults")
                for kind in ("minor", "major"))
    assert old and old == pytest.approx(new)
    assert len(supervisor.stored("counters")) == second.open_counters()

    second.kill()
    third = launch()
    assert "discarding" not in third.log
    assert_no_total_falls(scrape, third.scrape())


def test_a_crash_in_the_middle_of_a_save_leaves_the_state_before(launch, supervisor):
    first = launch(FDSTORE=8)
    before = first.scrape_after(5)
    first.stop()  # which saves once more
    damage(max(supervisor.stored("state"), key=lambda fd: struct.unpack("Q", os.pread(fd, 8, 16))))
    second = launch(FDSTORE=8)
    assert "discarding" in second.log
    assert_no_total_falls(before, second.scrape())


def test_no_more_is_stored_than_the_next_process_can_be_told_the_names_of(start, supervisor):
    """Whatever FDSTORE allows: LISTEN_FDNAMES would exceed 128 KiB, and systemd could not start the daemon."""
    n_cpus = len(os.sched_getaffinity(0))
    # Emulation faults are rare. So many counters of page faults would make those 50 times slower for every test.
    events = [f"software/config=8,name=e{i}/" for i in range(14_600 // n_cpus + 1)]
    need(len(events) <= 8000 and resource.getrlimit(resource.RLIMIT_NOFILE)[1] > 16_000, "2 CPUs and 16,000 open files")
    daemon = start(metrics=[], events=events, cpus="all", scopes=["system"], interval="1s", reader="syscall",
                   **supervisor.options(FDSTORE=20_000))
    assert daemon.open_counters() > 14_600 and not supervisor.stored("counters")
    assert len(supervisor.stored("state")) == 2
