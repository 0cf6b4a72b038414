"""What the daemon leaves to idle CPUs and to other tools, on the kernel's own drivers."""
from pathlib import Path

import pytest
from harness import idle, others
from harness.guest import Guest
from harness.x86guest import KERNEL, KERNEL_IPC, USER, USER_IPC, X86Guest, check_busy_loop, stat_values
from pytest import approx

pytestmark = pytest.mark.guest


def check_idle(guest, least_coverage):
    assert idle.most_added(guest, "perfstatd") <= 15
    coverage = guest.scrape("idle").by("event", "perfstat_event_coverage_ratio")
    assert least_coverage <= min(coverage.values()) < 0.9, "the groups take turns"


def test_an_idle_arm_cpu_stays_asleep(build, tmp_path):
    guest = Guest(build, tmp_path)
    idle.prepare(guest, idle.ARM_SETTINGS)
    guest.run(idle.SCRIPT, "--icount", "--cpus", "3", build=".", tools="none perfstatd", seconds=10)
    check_idle(guest, 0.3)


def test_an_idle_x86_cpu_stays_asleep_under_the_default_settings(build, tmp_path):
    guest = X86Guest(build, tmp_path, "amdzen4", "6.12")
    idle.prepare(guest, {})
    guest.run(idle.SCRIPT, tools="none perfstatd", seconds=10)
    check_idle(guest, 0.3)


@pytest.mark.parametrize("model, kernel", [("sapphirerapids", "6.1"), ("amdzen4", "6.12")])
def test_other_tools_count_a_command_beside_the_daemon(build, tmp_path, model, kernel):
    guest = X86Guest(build, tmp_path, model, kernel)
    guest.run(others.SCRIPT, "--append", "nmi_watchdog=0", tools="none perfstatd")

    for job in others.JOBS:
        assert others.coverage(guest, "perfstatd", job) >= others.coverage(guest, "none", job) / 3 > 0, job
    assert others.share_of_samples(guest, "perfstatd") >= 1 / 3
    check_busy_loop(stat_values(guest.lines("perfstatd-stat")), 3e9, 0.15)
    verdicts = {line["check"]: line["verdict"] for line in guest.lines("doctor")}
    assert "failure" not in verdicts.values() and verdicts["counting"] == "ok"


def test_multiplexed_topdown_follows_a_change_of_load(build, tmp_path):
    guest = X86Guest(build, tmp_path, "sapphirerapids", "6.1")
    guest.run(Path(__file__).with_name("guest_topdown.sh"), "--append", "nmi_watchdog=0")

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
