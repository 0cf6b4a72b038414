"""perfstatctl doctor, and the daemon's own doubts about its counters."""
import json
import os
import time
from pathlib import Path

import pytest
from harness import wait_for
from harness.catalog import event, write_catalog
from harness.cgroups import check_method
from harness.needs import need, need_root, need_tools
from harness.simhost import Simhost

HOST_CHECKS = ["permissions", "pmus", "hypervisor", "catalog", "cpus", "descriptors", "bpf", "ibs"]
PMU_CHECKS = ["counters", "nmi_watchdog", "other_users", "counting", "scaling", "user_page"]
GAUGE = "perfstatd_counters_implausible"


def examine(ctl, *flags, status=0, under=(), pmu=None):
    ctl.under += under
    lines = [json.loads(line) for line in ctl.run("doctor", "--json", *flags, status=status).stdout.splitlines()]
    assert any(line["verdict"] == "failure" for line in lines) == bool(status)
    assert all(line["fix"] for line in lines if line["verdict"] in ("warning", "failure"))
    found = {line["check"]: line for line in lines if pmu is None or line["pmu"] in (None, pmu)}
    assert list(found) == HOST_CHECKS + PMU_CHECKS
    return found


def verdicts(found, *checks):
    return [found[check]["verdict"] for check in checks]


def with_load(load):
    """simhost starts its `load` file afresh, so it is written from inside."""
    return ["sh", "-c", f'echo {load} >"$SIMHOST_STATE/load"; exec "$@"', "sh"]


def test_a_host_without_a_pmu_is_told_so_and_does_not_fail(ctl):
    need_root()
    devices = Path("/sys/bus/event_source/devices")
    if (devices / "cpu").exists() or any(devices.glob("*/cpus")):
        pytest.skip("this machine has a PMU")
    found = examine(ctl())
    assert verdicts(found, "permissions", "pmus", "descriptors") == ["ok", "note", "ok"]
    assert all(found[check]["verdict"] == "skipped" and "no hardware PMU" in found[check]["detail"]
               for check in PMU_CHECKS)
    text = ctl().text("doctor")
    assert "Fix: in a VM" in text and text.splitlines()[-1].startswith("0 failures")


def test_bpf_loads_where_the_daemon_can_use_it(ctl, tree, start):
    check_method(start(**tree.settings("bpf", "*")), "bpf")
    assert examine(ctl())["bpf"]["verdict"] == "ok"


def test_a_lack_of_permission_is_a_failure(ctl):
    need_root()
    need_tools("setpriv")
    need(int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) > 0, "kernel.perf_event_paranoid above 0")
    found = examine(ctl(), status=1, under=["setpriv", "--bounding-set=-all", "--inh-caps=-all"])
    assert verdicts(found, "permissions", "descriptors", "bpf") == ["failure", "skipped", "note"]
    assert "CAP_" in found["permissions"]["detail"]


def test_a_healthy_host(ctl, tmp_path):
    tool = ctl(Simhost("sapphirerapids"), catalog=write_catalog(tmp_path, [event("WORK", 0x11)]))
    found = examine(tool, under=["env", "SIMHOST_CPU_TIME=1"])  # or a stall between two reads is a scaling error
    assert set(verdicts(found, "pmus", "catalog", "counters", "nmi_watchdog", "other_users", "counting")) == {"ok"}
    assert found["counters"]["usable"] == 8 and "uncore_cha" in found["pmus"]["detail"]
    assert found["scaling"]["events"] > 9 and found["scaling"]["coverage"] < 0.9 and found["scaling"]["error"] < 0.2
    assert verdicts(found, "ibs", "user_page") == ["skipped"] * 2


def test_the_watchdog_is_not_taken_for_another_program(ctl, tmp_path):
    found = examine(ctl(Simhost("amdzen4", "--nmi-watchdog"), catalog=tmp_path))
    assert (found["counters"]["general"], found["counters"]["usable"]) == (6, 5)
    assert verdicts(found, "nmi_watchdog", "other_users", "catalog") == ["note", "ok", "warning"]


def test_an_amd_cpu_without_ibs_is_pointed_to_the_bios(ctl):
    assert "BIOS" in examine(ctl(Simhost(), cpuid="AuthenticAMD-25-11-1"))["ibs"]["fix"]


def test_each_core_type_is_tested_unless_its_cpus_are_left_out(ctl):
    atom = examine(ctl(Simhost("alderlake")), pmu="cpu_atom")
    assert atom["counters"]["usable"] == 6 and atom["counting"]["verdict"] == "ok"
    assert set(verdicts(examine(ctl(Simhost("alderlake"), cpus="0"), pmu="cpu_atom"), *PMU_CHECKS)) == {"skipped"}


@pytest.mark.parametrize("load, status, others, counting, words", [
    ("0.0001", 1, "ok", "failure", "implausibly little"),
    ("1 0", 1, "failure", "failure", "never ran"),
    ("1 0.5", 0, "note", "ok", "cycles"),
])
def test_counters_that_count_too_little_or_are_taken(ctl, load, status, others, counting, words):
    found = examine(ctl(Simhost()), status=status, under=with_load(load))
    assert verdicts(found, "other_users", "counting") == [others, counting]
    assert words in found["counting"]["detail"]


def test_settings_that_the_host_cannot_meet_are_failures(ctl):
    settings = {"reader": "bpf", "cgroups": {"match": ["/nothing"]}}
    found = examine(ctl(Simhost(), **settings), status=1, under=["prlimit", "--nofile=64"])
    assert verdicts(found, "descriptors", "bpf") == ["failure"] * 2
    assert found["descriptors"]["needed"] > found["descriptors"]["limit"] == 64


def test_settings_that_select_no_cpu_are_a_failure(ctl):
    assert verdicts(examine(ctl(Simhost()), "-C", "99", status=1), "cpus") == ["failure"]


def test_the_daemon_flags_low_counts_only_on_a_busy_cpu(bus, serve, tmp_path):
    need_tools("unshare", "mount")
    host, stat = Simhost("skylakex", "--cores", "1"), tmp_path / "stat"

    def set_busy(seconds):
        """In place, and at one length, so that the daemon never sees half a file."""
        with open(stat, "r+") as file:
            file.write(f"cpu 0 0 0\ncpu0 0 0 0\ncpu1 {round(seconds * os.sysconf('SC_CLK_TCK')):12} 0 0\n")

    def flagged_while_busy():
        set_busy(time.monotonic() - began)
        return daemon.scrape().value(GAUGE)

    stat.touch()
    set_busy(0)
    under = ["unshare", "-m", "sh", "-c", 'mount --bind "$0" /proc/stat && exec "$@"', stat]
    daemon = serve(host=host, under=under, metrics=["ipc"], interval="250ms")
    host.set_load(0)
    assert daemon.scrape_after(16).value(GAUGE) == 0

    began = time.monotonic()
    wait_for("cycles and instructions of one CPU to be flagged", lambda: flagged_while_busy() == 2)
    assert "implausibly little" in bus.ctl("status").stdout

    # Neither a reload nor a rest clears a counter's name.
    daemon.reload(window="500ms")
    assert daemon.scrape_after(6).value(GAUGE) == 2
    host.set_load(1)
    wait_for("the counters to be trusted again", lambda: flagged_while_busy() == 0)
    assert daemon.log.count("implausibly little") == 1 and "implausibly" not in bus.ctl("status").stdout
