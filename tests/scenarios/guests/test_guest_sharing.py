"""What the daemon leaves to idle CPUs and to other tools, on the kernel's own drivers."""
from pathlib import Path

import pytest
from harness import idle, others, scaling
from harness.machines import AMD, AMD_ICOUNT, INTEL, on
from harness.x86guest import KERNEL, KERNEL_IPC, USER, USER_IPC, check_busy_loop, stat_values
from pytest import approx


def check_idle(machine, settings):
    guest = idle.measure(machine, ["none", "perfstatd"], settings)
    assert idle.most_added(guest, "perfstatd") <= 15
    coverage = guest.scrape("idle").by("event", "perfstat_event_coverage_ratio")
    assert 0.2 <= min(coverage.values()) < 0.9, "each group has a third of the time, and about as much of the work"
    assert min(coverage["instructions"], coverage["cycles"]) >= 0.3


@on("arm-6.1")
def test_an_idle_arm_cpu_stays_asleep(machine):
    check_idle(machine, idle.ARM_SETTINGS)


@on(AMD_ICOUNT)
def test_an_idle_x86_cpu_stays_asleep_under_the_default_settings(machine):
    check_idle(machine, {})


@on(INTEL, AMD)
def test_other_tools_count_a_command_beside_the_daemon(machine):
    guest = machine.run(others.SCRIPT, tools="none perfstatd")

    for job in others.JOBS:
        assert others.coverage(guest, "perfstatd", job) >= others.coverage(guest, "none", job) / 3 > 0, job
    assert others.share_of_samples(guest, "perfstatd") >= 1 / 3
    check_busy_loop(stat_values(guest.lines("perfstatd-stat")), 3e9, 0.15)
    verdicts = {line["check"]: line["verdict"] for line in guest.lines("doctor")}
    assert "failure" not in verdicts.values() and verdicts["counting"] == "ok"


@on(INTEL)
def test_multiplexed_topdown_follows_a_change_of_load(machine):
    guest = machine.run(Path(__file__).with_name("guest_topdown.sh"))

    shares_in_kernel = []
    for time in sorted({line["time"] for line in guest.lines("topdown")}):
        lines = {line.get("event") or line["metric"]: line for line in guest.lines("topdown") if line["time"] == time}
        in_kernel = (USER_IPC - lines["instructions:D"]["count"] / lines["cycles:D"]["count"]) / (USER_IPC - KERNEL_IPC)
        shares_in_kernel.append(in_kernel)
        for name in "retiring", "frontend_bound":
            line, true = lines[f"topdown_{name}"], (1 - in_kernel) * USER[name] + in_kernel * KERNEL[name]
            print(f"{name}: {line['value']:.1f}% where {true:.1%} is true, at a coverage of {line['coverage']:.0%}")
            assert line["coverage"] < 0.35 and line["value"] / 100 == approx(true, abs=0.03)
    assert max(shares_in_kernel) - min(shares_in_kernel) > 0.3, "the load changes"


@on(INTEL)
def test_topdown_follows_a_change_of_load_while_a_cgroup_has_events_of_its_own(machine):
    guest = machine.run(Path(__file__).with_name("guest_cgroup_topdown.sh"))
    scrapes = [guest.scrape(str(sample)) for sample in range(5)]

    shares_in_kernel = []
    for before, after in zip(scrapes, scrapes[1:]):
        assert after.samples == before.samples + 1
        for scope in "system", "cgroup":
            instructions, cycles = (after.count(event, scope) - before.count(event, scope)
                                    for event in ("instructions:D", "cycles:D"))
            in_kernel = (USER_IPC - instructions / cycles) / (USER_IPC - KERNEL_IPC)
            shares_in_kernel.append(in_kernel)
            for name in "retiring", "frontend_bound":
                share = after.value(f"perfstat_{scope}_topdown_{name}_ratio")
                true = (1 - in_kernel) * USER[name] + in_kernel * KERNEL[name]
                print(f"{scope} {name}: {share:.1%} where {true:.1%} is true")
                assert share == approx(true, abs=0.03)
    assert max(shares_in_kernel) - min(shares_in_kernel) > 0.3, "the load changes"


@on(AMD_ICOUNT)
def test_another_tool_counts_each_of_its_short_commands(machine):
    guest = machine.run(Path(__file__).with_name("guest_short_commands.sh"), commands=20)
    rows = [line.split(",") for line in guest.log("commands").splitlines() if ",instructions," in line]
    print(*(f"{row[4]}% of {int(row[3]) / 1e6:.1f} ms" for row in rows), sep=", ")
    assert len(rows) == 20 and all(row[0].isdigit() for row in rows)


@on(AMD_ICOUNT)
@pytest.mark.parametrize("n_groups", [2, 4])
def test_two_busy_cgroups_do_not_stay_in_step_with_the_rotation(machine, n_groups):
    load = [scaling.Task(1000, 100, "user"), scaling.Task(1000, 100, "kernel")]
    errors = scaling.measure_daemon(machine, [load], n_groups, seconds=10)
    print(errors)
    assert max(errors.cgroups[0]) < 10
