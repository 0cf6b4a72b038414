"""Cycles per cgroup on a real PMU driver, while it multiplexes. guest_cgroups.sh runs once on each kernel."""
import re
from pathlib import Path

import pytest
from harness.cgroups import method_of
from harness.machines import on
from harness.scrape import assert_no_total_falls
from pytest import approx

HERTZ = 1e9  # the emulator's clock
EVENTS = [f"c{n}" for n in range(1, 10)]


@pytest.fixture(scope="module")
def guest(machine):
    return machine.run(Path(__file__).with_name("guest_cgroups.sh"))


def booked_seconds(guest, moment):
    lines = re.findall(r"/sys/fs/cgroup(\S+)/cpu.stat:usage_usec (\d+)", guest.log(f"{moment}-usage"))
    return {cgroup: int(microseconds) / 1e6 for cgroup, microseconds in lines}


def check_cycles(guest, run, method, reader):
    before, after = guest.scrape(f"{run}-before"), guest.scrape(f"{run}-after")
    start, end = booked_seconds(guest, f"{run}-before"), booked_seconds(guest, f"{run}-after")
    assert (method_of(after), after.reader) == (method, reader)
    for cgroup in "/test", "/test/small", "/test/large":
        known = (end[cgroup] - start[cgroup]) * HERTZ
        counts = [after.count(event, "cgroup", cgroup=cgroup) - before.count(event, "cgroup", cgroup=cgroup)
                  for event in EVENTS]
        coverage = after.value("perfstat_cgroup_coverage_ratio", cgroup=cgroup)
        worst = max(abs(count / known - 1) for count in counts)
        print(f"{run} {cgroup}: {known:.3g} cycles, worst error {worst:.2%} at a coverage of {coverage:.0%}")
        assert 0 < coverage < 0.9 and counts == approx([known] * len(EVENTS), rel=0.02)
    assert after.count("c1", "cgroup", cgroup="/test/idle") == 0


def check_through_hotplug(guest, run, method, reader):
    check_cycles(guest, run, method, reader)
    check_cycles(guest, f"{run}-hotplug", method, reader)
    moments = "after", "offline", "hotplug-before", "hotplug-after"
    assert_no_total_falls(*(guest.scrape(f"{run}-{moment}") for moment in moments))


@on("arm-6.1")
@pytest.mark.parametrize("method, reader", [("bpf", "bpf"), ("events", "syscall")])
def test_multiplexed_cycles_match_the_cpu_time_of_each_cgroup(guest, method, reader):
    check_through_hotplug(guest, method, method, reader)


@on("arm-6.1")
@pytest.mark.parametrize("run", ["unit", "unit-at-2"])
def test_they_match_within_the_units_sandbox(guest, run):
    check_cycles(guest, run, "bpf", "bpf")


@on("arm-6.12")
def test_they_match_on_the_newer_kernel(machine, guest):
    check_through_hotplug(guest, "newer", "bpf", "syscall" if machine.refuses_counter_times else "bpf")


@on("arm-6.12")
def test_a_refused_reader_is_a_fault_only_if_it_was_asked_for(machine, guest):
    if not machine.refuses_counter_times:
        pytest.skip("needs a kernel that refuses BPF a counter's times")
    assert "'reader'" not in guest.log("newer")
    for log in "forced", "forced-check":
        assert re.search(r"'reader' is bpf.*verifier", guest.log(log))
    assert int((guest.share / "forced-check.status").read_text()) != 0
    assert guest.scrape("forced").reader == "syscall" and guest.scrape("forced").count("c1") > 0


@on("arm-6.1")
def test_the_totals_survive_a_restart_of_the_unit(guest):
    assert_no_total_falls(guest.scrape("unit-after"), guest.scrape("unit-at-2-before"))


@on("arm-6.1")
def test_a_service_that_is_confined_to_measured_cpus_is_wholly_measured(guest):
    scrape = guest.scrape("services")
    assert set(scrape.by("unit", "perfstat_cgroup_cpu_seconds_total")) == {"on-first.service", "on-any.service"}
    assert scrape.by("unit", "perfstat_cgroup_partly_measured") == {"on-any.service": 1}
