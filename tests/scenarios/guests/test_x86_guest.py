"""The kernel's own Intel and AMD drivers. The tests judge what guest_x86.sh has saved."""
from pathlib import Path

import pytest
from harness.cgroups import method_of
from harness.machines import X86, on
from harness.scrape import assert_no_total_falls
from harness.x86guest import check_busy_loop, served, stat_values
from pytest import approx

pytestmark = on(*X86)

WATTS = [100, 120]  # by socket
BYTES_PER_SECOND = 3.84e9  # of each of AMD's sockets


@pytest.fixture(scope="module")
def guest(machine):
    return machine.run(Path(__file__).with_name("guest_x86.sh"))


def check_sockets(machine, scrape, tolerance):
    watts = {str(socket): WATTS[socket] for socket in range(machine.sockets)}
    assert scrape.by("socket", "perfstat_socket_package_power") == approx(watts, rel=tolerance)
    assert scrape.value("perfstat_system_package_power") == approx(sum(watts.values()), rel=tolerance)
    if (machine.model, machine.kernel) == ("amdzen4", "6.12"):
        bandwidth = scrape.by("socket", "perfstat_socket_memory_bandwidth_bytes_per_second")
        assert bandwidth == approx(dict.fromkeys(watts, BYTES_PER_SECOND), rel=tolerance)
    else:  # 6.1 has no driver for AMD's memory controllers, and Intel's are not modelled
        assert scrape.reason("memory_bandwidth") == "no_pmu"


@pytest.mark.parametrize("reader", ["bpf", "syscall"])
def test_default_settings_serve_the_true_essentials(machine, guest, reader):
    scrape = guest.scrape(reader)
    assert scrape.reader == ("syscall" if machine.refuses_counter_times else reader)
    for labels, hertz in machine.core_types:
        check_busy_loop(served(scrape, "system", **labels), hertz)
        check_busy_loop(served(scrape, "socket", socket=0, **labels), hertz)
    check_sockets(machine, scrape, 0.02)
    assert scrape.value("perfstatd_counters_implausible") == 0


@pytest.mark.parametrize("reader", ["auto", "syscall"])
def test_a_cgroup_has_the_true_essentials(machine, guest, reader):
    scrape = guest.scrape(f"cgroups-{reader}")
    assert method_of(scrape) == ("bpf" if reader == "auto" else "events")
    labels, hertz = machine.core_types[0]
    check_busy_loop(served(scrape, "cgroup", cgroup="/test", **labels), hertz, machine.task_clock_error)


@pytest.mark.parametrize("subject", ["process", "cpu"])
def test_one_thread_of_a_core_has_the_true_essentials(machine, guest, subject):
    labels, hertz = machine.core_types[0]
    check_busy_loop(stat_values(guest.lines(subject), labels.get("pmu")), hertz,
                    machine.task_clock_error if subject == "process" else 0.03)


def test_the_doctor_finds_the_counters_sound_and_rdpmc_agrees(machine, guest):
    verdicts = {}
    for line in guest.lines("doctor"):
        verdicts.setdefault(line["check"], []).append(line["verdict"])
    assert not [check for check, all_of_them in verdicts.items() if "failure" in all_of_them]
    assert verdicts["counting"] == verdicts["user_page"] == ["ok"] * len(machine.core_types)


def test_hotplug_loses_no_total_and_the_uncore_moves_on(machine, guest):
    online, offline, back = map(guest.scrape, ["online", "offline", "back"])
    assert_no_total_falls(online, offline, back)
    assert not offline.select("perfstat_cpu_ipc", cpu=2)
    for scrape in offline, back:
        check_sockets(machine, scrape, 0.05)
    assert back.count("cycles", "cpu", cpu=2) > offline.count("cycles", "cpu", cpu=2)
    labels, hertz = machine.core_types[-1]
    assert back.value("perfstat_cpu_effective_frequency_hertz", cpu=2, **labels) == approx(hertz, rel=0.03)


def test_ibs_gives_the_true_latencies(machine, guest):
    if machine.model != "amdzen4":
        assert [line["verdict"] for line in guest.lines("doctor") if line["check"] == "ibs"] == ["skipped"]
        return
    scrape = guest.scrape("ibs")

    def mean(family, **labels):
        total, count = (scrape.value(f"perfstat_ibs_{family}_latency_cycles_{part}", socket=0, **labels)
                        for part in ("sum", "count"))
        return total / count

    sources = {("l2", "local"): 14, ("ccx_cache", "local"): 50, ("dram", "local"): 300, ("dram", "remote"): 500}
    assert {key: mean("load_miss", source=key[0], locality=key[1]) for key in sources} == sources
    assert {source: mean("fetch", source=source) for source in ("l1", "l2", "memory")} == {
        "l1": 5, "l2": 20, "memory": 350}
    loads = {key: scrape.value("perfstat_ibs_loads_total", socket=0, source=key[0], locality=key[1])
             for key in [("l1", "local"), *sources]}
    assert loads["l1", "local"] / sum(loads.values()) == approx(2 / 6, abs=0.03)
