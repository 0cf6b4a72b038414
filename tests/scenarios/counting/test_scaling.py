"""The numbers stay right while groups are multiplexed or starved. simhost's rates are exact."""
import pytest
from harness import metric, wait_for
from harness.simhost import Simhost
from pytest import approx

# Three groups that each take all four general counters.
RIVALS = ["{r11,r12,r13,r14}", "{r21,r22,r23,r24}", "{r31,r32,r33,r34}"]
SETTINGS = {
    "interval": "200ms",
    "metrics": ["ipc", "page_faults_per_second"],
    "events": RIVALS,
    "define": [metric("speed", "instructions / duration_time"), metric("span", "duration_time"), metric("lone", "r34")],
}
CLOSE = 0.01


@pytest.fixture
def host():
    return Simhost("skylakex", "--cores", "1")


def gauges_since(daemon, earlier):
    """The next scrape whose gauges begin no sooner. After a late sample, they span more than one interval."""
    def probe():
        scrape = daemon.scrape()
        return scrape.sampled_at - scrape.value("perfstat_system_span") > earlier.sampled_at - 0.001 and scrape

    return wait_for("a whole window", probe)


def test_a_multiplexed_event_scales_to_its_unmultiplexed_rate(start, host):
    alone = start(host=Simhost(*host.arguments), metrics=[], events=["r11"]).scrape_after(1)
    shared = start(host=host, metrics=[], events=RIVALS).scrape_after(1)
    assert alone.value("perfstat_event_coverage_ratio", event="r11") == approx(1)
    assert shared.value("perfstat_event_coverage_ratio", event="r11") == approx(1 / 3, rel=CLOSE)
    assert shared.rate("r11") == approx(alone.rate("r11"), rel=CLOSE)


def test_triple_load_at_half_the_share_is_right_from_the_next_full_interval(start, host):
    daemon = start(host=host, **SETTINGS)
    before = daemon.scrape_after(4)  # a history at the old share, which is what misleads a scaler of totals
    host.set_load(3, share=0.5)
    mixed = daemon.scrape_after(1)
    after = gauges_since(daemon, mixed)

    def change(name, **labels):
        return after.value(name, **labels) / before.value(name, **labels)

    counters = [after.rate(event, since=mixed) / before.rate(event) for event in ("instructions", "r11", "r34")]
    print(f"counters rose by {counters}, the gauge by {change('perfstat_system_speed')}")
    assert counters == approx([3, 3, 3], rel=CLOSE)
    assert change("perfstat_system_speed") == approx(3, rel=CLOSE)
    assert change("perfstat_cpu_speed", cpu=3) == approx(3, rel=CLOSE)
    assert change("perfstat_system_ipc") == approx(1, rel=CLOSE)
    assert change("perfstat_event_coverage_ratio", event="r11") == approx(0.5, rel=CLOSE)
    # Unlike ipc, it is in one group, so a stall between the reads of two does not show in its coverage.
    assert change("perfstat_metric_coverage_ratio", metric="lone") == approx(0.5, rel=CLOSE)


def test_starved_groups_count_nothing_and_their_gauges_are_absent(start, host):
    daemon = start(host=host, **SETTINGS)
    host.set_load(1, share=0)
    starved = daemon.scrape_after(1)
    later = gauges_since(daemon, starved)

    for scope in "system", "socket", "cpu":
        assert not later.select(f"perfstat_{scope}_ipc")
        assert not later.select(f"perfstat_{scope}_speed")
        assert later.select(f"perfstat_{scope}_page_faults_per_second")
    assert later.reason("ipc") == "starved"
    assert later.value("perfstat_event_coverage_ratio", event="instructions") == 0
    assert later.count("instructions") == starved.count("instructions")
    assert later.observed("instructions") == starved.observed("instructions")


def test_no_spike_follows_starvation(start, host):
    daemon = start(host=host, **SETTINGS)
    normal = daemon.scrape_after(1).rate("instructions")
    host.set_load(1, share=0)
    starved = daemon.scrape_after(5)
    host.set_load(1)

    for later in (daemon.scrape_after(1) for _ in range(3)):
        assert later.reason("ipc") == "ok"
        assert later.value("perfstat_system_speed") == approx(normal, rel=CLOSE)
        assert later.rate("instructions", since=starved) == approx(normal, rel=CLOSE)
    # Nor is the lost time made up for. Software events were never starved, so they tell how much has passed.
    passed = later.observed("page-faults") - starved.observed("page-faults")
    assert later.count("instructions") - starved.count("instructions") < normal * passed * 1.1


def test_a_gauge_extrapolates_over_starved_intervals_in_its_window(start, host):
    daemon = start(host=host, window="60s", **SETTINGS)
    normal = daemon.scrape_after(1).rate("instructions")
    host.set_load(1, share=0)
    assert daemon.scrape_after(3).value("perfstat_system_speed") == approx(normal, rel=CLOSE)
