"""A real PMU driver and Debian's own kernel. One boot runs guest_counting.sh; the tests judge what it saved."""
import re
from pathlib import Path

import pytest
from harness.guest import Guest

pytestmark = pytest.mark.guest


@pytest.fixture(scope="module")
def guest(build, tmp_path_factory):
    guest = Guest(build, tmp_path_factory.mktemp("guest"))
    # With --icount the guest's clock ignores the load on this machine, and so do the counts.
    guest.run(Path(__file__).with_name("guest_counting.sh"), "--icount", "--cpus", "3")
    return guest


@pytest.mark.parametrize("cpu", [0, 2])
def test_15_events_on_7_counters_scale_to_within_1_percent(guest, cpu):
    before, after = guest.scrape("multiplexed-before"), guest.scrape("multiplexed-after")
    coverage = after.by("event", "perfstat_event_coverage_ratio")
    assert coverage.pop("cycles:D") == pytest.approx(1)
    assert len(coverage) == 15 and max(coverage.values()) < 0.6

    reference = after.rate("cycles:D", "cpu", since=before, cpu=cpu)
    worst = max(abs(after.rate(event, "cpu", since=before, cpu=cpu) / reference - 1) for event in coverage)
    print(f"CPU {cpu}: worst error {worst:.3%}, coverage {min(coverage.values()):.0%} to {max(coverage.values()):.0%}")
    assert worst < 0.01


def test_an_offline_cpu_leaves_a_gap(guest):
    assert set(guest.scrape("multiplexed-after").by("cpu", "perfstat_cpu_events_total", event="c1")) == {"0", "2"}


def test_a_group_that_loses_its_counters_is_split_and_counts_again(guest):
    before, during, after = (guest.scrape(f"crowded-{when}") for when in ("before", "during", "after"))
    assert before.value("perfstat_metric_coverage_ratio", metric="wide") == pytest.approx(1)
    assert 0 < after.value("perfstat_metric_coverage_ratio", metric="wide") < 1
    assert after.reason("wide") == "ok" and after.value("perfstat_system_wide") > 0
    assert before.count("cycles") < during.count("cycles") < after.count("cycles")
    assert after.rate("cycles", since=during) == pytest.approx(before.rate("cycles"), rel=0.05)


def test_where_cap_perfmon_is_not_enough_the_log_names_what_is(guest):
    assert guest.scrape("perfmon").reason("page_faults_per_second") == "permission"
    assert re.search(r"perf_event_paranoid\D+3\b", guest.log("perfmon"))
    assert "CAP_SYS_ADMIN" in guest.log("perfmon")
