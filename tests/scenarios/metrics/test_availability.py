"""Whatever cannot be measured, the daemon starts, serves the rest and says why."""
import os
import re
import resource
from pathlib import Path

import pytest
from harness import metric
from harness.needs import need_root, need_tools
from harness.simhost import Simhost

DESCRIPTORS = 16 * 6  # CPUs times events
SIX_EVENTS = {"metrics": [], "define": [metric(f"m{i}", f"r1{i}") for i in range(6)]}


def has_core_pmu():
    pmus = Path("/sys/bus/event_source/devices")
    return (pmus / "cpu").exists() or any(pmus.glob("*/cpus"))


@pytest.mark.skipif(has_core_pmu(), reason="this machine has a hardware PMU")
def test_without_a_pmu_software_metrics_are_still_served(start):
    need_root()
    daemon = start()
    scrape = daemon.scrape()
    assert scrape.reason("ipc") == "no_pmu"
    assert not scrape.select("perfstat_system_ipc")
    assert re.search(r"\bPMU\b", daemon.log) and "ipc" in daemon.log
    assert scrape.reason("page_faults_per_second") == "ok"
    assert scrape.select("perfstat_system_page_faults_per_second")
    assert daemon.get("/healthz").status == 200


def test_without_permission_the_log_names_the_sysctl_the_capability_and_the_fix(start):
    paranoid = int(Path("/proc/sys/kernel/perf_event_paranoid").read_text())
    if paranoid < 1:
        pytest.skip("this machine lets anyone count events on every CPU")
    need_tools("setpriv")
    daemon = start(under=["setpriv", "--bounding-set=-perfmon,-sys_admin"] if os.geteuid() == 0 else [])
    assert daemon.scrape().reason("page_faults_per_second") == "permission"
    assert re.search(rf"perf_event_paranoid\D+{paranoid}\b", daemon.log)
    assert re.search("CAP_PERFMON|CAP_SYS_ADMIN", daemon.log)
    assert re.search("root|sysctl|setcap", daemon.log)


def test_an_unknown_name_is_logged_with_the_nearest_one(start):
    typo = metric("typo", "instrctions / cycles")
    daemon = start(host=Simhost(), metrics=["IPC", "cache_mis_ratio"], define=[typo])
    scrape = daemon.scrape()
    assert [scrape.reason(name) for name in ("ipc", "cache_mis_ratio", "typo")] == ["ok", "unknown", "unknown"]
    assert re.search("cache_mis_ratio.*cache_miss_ratio", daemon.log)
    assert re.search("instrctions.*instructions", daemon.log)


def test_an_event_that_the_pmu_lacks_is_unsupported(start):
    scrape = start(host=Simhost(), define=[metric("stalls", r"stalled\-cycles\-backend / cycles")]).scrape()
    assert (scrape.reason("stalls"), scrape.reason("ipc")) == ("unsupported", "ok")


def test_the_soft_descriptor_limit_is_raised(start):
    host = Simhost()
    daemon = start(host=host, under=["prlimit", "--nofile=50:1000"], **SIX_EVENTS)
    assert len([event for event in host.open_events() if event["pmu"] != "msr"]) == DESCRIPTORS
    soft, hard = resource.prlimit(daemon.process.pid, resource.RLIMIT_NOFILE)
    assert DESCRIPTORS < soft <= hard == 1000


def test_a_hard_limit_that_is_too_low_is_told_with_the_need(start):
    daemon = start(host=Simhost(), under=["prlimit", "--nofile=50:77"], **SIX_EVENTS)
    scrape = daemon.scrape()
    assert "limit" in {scrape.reason(f"m{i}") for i in range(6)}
    told = re.search(r"^.*\b77\b.*$", daemon.log, re.M)
    assert told and max(map(int, re.findall(r"\d+", told[0]))) >= DESCRIPTORS
