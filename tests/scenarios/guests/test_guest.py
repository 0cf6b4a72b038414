"""A real PMU driver and Debian's own kernel. The tests judge what guest_counting.sh has saved."""
import json
import re
from pathlib import Path

import pytest
from harness.machines import on
from harness.scrape import assert_no_total_falls

pytestmark = on("arm-6.1")


@pytest.fixture(scope="module")
def guest(machine):
    return machine.run(Path(__file__).with_name("guest_counting.sh"))


@pytest.fixture(params=["bpf", "syscall"])
def saved(guest, request):
    """saved(name) gives that scrape of the run with each reader."""

    def saved(name):
        scrape = guest.scrape(f"{request.param}-{name}")
        assert scrape.reader == request.param
        return scrape

    return saved


@pytest.mark.parametrize("cpu", [0, 2])
def test_15_events_on_7_counters_scale_to_within_1_percent(saved, cpu):
    before, after = saved("multiplexed-before"), saved("multiplexed-after")
    coverage = after.by("event", "perfstat_event_coverage_ratio")
    assert coverage.pop("cycles:D") == pytest.approx(1)
    assert len(coverage) == 15 and max(coverage.values()) < 0.6

    reference = after.rate("cycles:D", "cpu", since=before, cpu=cpu)
    worst = max(abs(after.rate(event, "cpu", since=before, cpu=cpu) / reference - 1) for event in coverage)
    print(f"CPU {cpu}: worst error {worst:.3%}, coverage {min(coverage.values()):.0%} to {max(coverage.values()):.0%}")
    assert worst < 0.01


def test_an_offline_cpu_leaves_a_gap(saved):
    assert set(saved("multiplexed-after").by("cpu", "perfstat_cpu_events_total", event="c1")) == {"0", "2"}


def test_a_cpu_is_counted_whenever_it_is_online(saved):
    online, offline, back, off_and_on, later = map(saved, ["online", "offline", "back", "off-and-on", "later"])
    assert_no_total_falls(online, offline, back, off_and_on, later)
    assert 0 < offline.count("c1", "cpu", cpu=1) < back.count("c1", "cpu", cpu=1)
    assert off_and_on.value("perfstatd_group_reopens_total") > back.value("perfstatd_group_reopens_total")
    for event in "cycles:D", "c1", "c6":
        assert later.rate(event, "cpu", since=off_and_on, cpu=1) == pytest.approx(1e9, rel=0.02)  # the emulator's clock


def test_a_group_that_loses_its_counters_is_split_and_counts_again(saved):
    before, during, after = (saved(f"crowded-{when}") for when in ("before", "during", "after"))
    assert before.value("perfstat_metric_coverage_ratio", metric="wide") == pytest.approx(1)
    assert 0 < after.value("perfstat_metric_coverage_ratio", metric="wide") < 1
    assert after.reason("wide") == "ok" and after.value("perfstat_system_wide") > 0
    assert before.count("cycles") < during.count("cycles") < after.count("cycles")
    assert after.rate("cycles", since=during) == pytest.approx(before.rate("cycles"), rel=0.05)


def test_where_cap_perfmon_is_not_enough_the_log_names_what_is(guest):
    assert guest.scrape("perfmon").reason("page_faults_per_second") == "permission"
    assert re.search(r"perf_event_paranoid\D+3\b", guest.log("perfmon"))
    assert "CAP_SYS_ADMIN" in guest.log("perfmon")


def findings(guest, name):
    return {line["check"]: line for line in map(json.loads, guest.log(f"doctor-{name}").splitlines())}


def test_the_doctor_finds_both_read_paths_agreeing_and_scaling_within_1_percent(guest):
    found = findings(guest, "open")
    scaling, page = found["scaling"], found["user_page"]
    print(scaling["detail"], page["detail"], sep="\n")
    assert [found[check]["verdict"] for check in ("counting", "scaling", "user_page", "other_users")] == ["ok"] * 4
    assert found["counters"]["usable"] == 6 and found["hypervisor"]["verdict"] == "note"
    assert scaling["coverage"] < 0.8 and scaling["error"] < 0.01 and abs(scaling["drift"]) < 0.01
    for part in "value", "enabled", "running", "scaled":
        assert page[f"page_{part}"] == pytest.approx(page[f"read_{part}"], rel=0.01) and page[f"page_{part}"] > 0


def test_the_doctor_names_the_sysctl_for_user_access(guest):
    page = findings(guest, "closed")["user_page"]
    assert page["verdict"] == "skipped" and "perf_user_access" in page["fix"]


def test_the_doctor_sees_who_has_pinned_counters(guest):
    others = findings(guest, "crowded")["other_users"]
    assert (others["verdict"], others["pinned"]) == ("warning", 3) and "open in perf" in others["detail"]
