"""Cycles per cgroup on a real PMU driver, while it multiplexes. guest_cgroups.sh runs once on each kernel."""
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from harness.cgroups import method_of
from harness.guest import Guest
from harness.scrape import assert_no_total_falls
from pytest import approx

pytestmark = [pytest.mark.guest, pytest.mark.xdist_group("guest-cgroups")]

HERTZ = 1e9  # the emulator's clock
EVENTS = [f"c{n}" for n in range(1, 10)]
METHODS = {"bpf": "bpf", "events": "events", "refused": "bpf"}  # 6.12 refuses the helper that tells a counter's times


@pytest.fixture(scope="module")
def guests(build, tmp_path_factory):
    guests = {kernel: Guest(build, tmp_path_factory.mktemp("cgroups")) for kernel in ("6.1", "6.12")}
    guests["6.1"].install()
    script = Path(__file__).with_name("guest_cgroups.sh")
    # With --icount a guest takes one CPU of this machine, and its clock ignores the load on it.
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda kernel: guests[kernel].run(script, "--icount", "--kernel", kernel), guests))
    return guests


def guest_of(guests, run):
    return guests["6.12" if run.startswith("refused") else "6.1"]


def booked_seconds(guest, moment):
    lines = re.findall(r"/sys/fs/cgroup(\S+)/cpu.stat:usage_usec (\d+)", guest.log(f"{moment}-usage"))
    return {cgroup: int(microseconds) / 1e6 for cgroup, microseconds in lines}


@pytest.mark.parametrize("run, method", [
    *METHODS.items(),
    *((f"{run}-hotplug", method) for run, method in METHODS.items()),
    ("unit", "bpf"),
    ("unit-at-2", "bpf"),
])
def test_multiplexed_cycles_match_the_cpu_time_of_each_cgroup(guests, run, method):
    guest = guest_of(guests, run)
    before, after = guest.scrape(f"{run}-before"), guest.scrape(f"{run}-after")
    start, end = booked_seconds(guest, f"{run}-before"), booked_seconds(guest, f"{run}-after")
    assert (method_of(after), after.reader) == (method, "syscall" if run.startswith(("events", "refused")) else "bpf")
    for cgroup in "/test", "/test/small", "/test/large":
        known = (end[cgroup] - start[cgroup]) * HERTZ
        counts = [after.count(event, "cgroup", cgroup=cgroup) - before.count(event, "cgroup", cgroup=cgroup)
                  for event in EVENTS]
        coverage = after.value("perfstat_cgroup_coverage_ratio", cgroup=cgroup)
        worst = max(abs(count / known - 1) for count in counts)
        print(f"{run} {cgroup}: {known:.3g} cycles, worst error {worst:.2%} at a coverage of {coverage:.0%}")
        assert 0 < coverage < 0.9 and counts == approx([known] * len(EVENTS), rel=0.02)
    assert after.count("c1", "cgroup", cgroup="/test/idle") == 0


@pytest.mark.parametrize("run", METHODS)
def test_no_total_falls_when_a_cpu_goes_and_returns(guests, run):
    moments = "after", "offline", "hotplug-before", "hotplug-after"
    assert_no_total_falls(*(guest_of(guests, run).scrape(f"{run}-{moment}") for moment in moments))


def test_a_refused_reader_is_a_fault_only_if_it_was_asked_for(guests):
    guest = guests["6.12"]
    assert "'reader'" not in guest.log("refused")
    for log in "forced", "forced-check":
        assert re.search(r"'reader' is bpf.*verifier", guest.log(log))
    assert int((guest.share / "forced-check.status").read_text()) != 0
    assert guest.scrape("forced").reader == "syscall" and guest.scrape("forced").count("c1") > 0


def test_the_totals_survive_a_restart_of_the_unit(guests):
    assert_no_total_falls(guests["6.1"].scrape("unit-after"), guests["6.1"].scrape("unit-at-2-before"))


def test_a_service_that_is_confined_to_measured_cpus_is_wholly_measured(guests):
    scrape = guests["6.1"].scrape("services")
    assert set(scrape.by("unit", "perfstat_cgroup_cpu_seconds_total")) == {"on-first.service", "on-any.service"}
    assert scrape.by("unit", "perfstat_cgroup_partly_measured") == {"on-any.service": 1}
