"""What the planner makes of the real catalog, judged by what stays open and by how long it runs."""
import subprocess
import sys
from pathlib import Path

import pytest
from harness.simhost import Simhost
from test_hosts import within_range

LEVELS = ["TopdownL1", "TopdownL2", "TopdownL3"]
SLOTS = 0x400


def coverage(scrape, kind):
    return [value for _, value in scrape.select(f"perfstat_{kind}_coverage_ratio")]


def check_all_are_counted(scrape, perfs_rows):
    """A metric may be absent only as a share that cannot be true, and not if perf has a possible value for it."""
    possible = {row["metric"] for row in within_range(perfs_rows)[0] if row["scope"] == "system"}
    reasons = {labels["metric"]: labels["reason"] for labels, _ in scrape.select("perfstat_metric_available")}
    absent = {name for name, reason in reasons.items() if reason != "ok"}
    assert {reasons[name] for name in absent} <= {"implausible"} and not absent & possible
    assert len(absent) < len(reasons) / 10 and scrape.value("perfstatd_counters_implausible") == 0


def test_topdown_level_1_opens_5_events_on_skylake(start, ctl, catalog):
    host, settings = Simhost("skylakex"), {"catalog": catalog, "metrics": ["TopdownL1"]}
    scrape = start(host=host, **settings).scrape()
    opened = {len(host.open_events(cpu)) for cpu in range(16)}
    print(f"skylakex TopdownL1: {opened} events per CPU, lowest coverage {min(coverage(scrape, 'metric')):.1%}")
    assert opened == {5}
    assert scrape.select("perfstat_system_tma_backend_bound_ratio")
    assert ctl(Simhost("skylakex"), **settings).plan()[2]["descriptors_per_cpu"] == 5


def test_three_levels_take_few_descriptors_and_run_often(start, ctl, catalog, reference):
    host = Simhost("sapphirerapids")
    scrape = start(host=host, catalog=catalog, metrics=LEVELS).scrape_after(1)
    descriptors, lowest = max(len(host.open_events(cpu)) for cpu in range(16)), min(coverage(scrape, "metric"))
    print(f"sapphirerapids levels 1-3: {descriptors} descriptors per CPU in {len(host.open_groups())} core groups, "
          f"lowest coverage {lowest:.1%}")
    assert descriptors <= 85 and lowest >= 0.12

    groups, metrics, summary = ctl(Simhost("sapphirerapids"), catalog=catalog, metrics=LEVELS).plan()
    assert all(map(scrape.reason, metrics))
    check_all_are_counted(scrape, reference("hosts/sapphirerapids.jsonl"))
    assert sorted(len(g["events"]) for g in groups if g["pmu"] == "cpu") == sorted(map(len, host.open_groups()))
    assert summary["descriptors"] == len(host.open_events())
    assert summary["coverage"] == pytest.approx(lowest, abs=0.02)


def test_every_metric_that_fits_in_one_group_is_counted_in_one(start, ctl, catalog, tmp_path):
    def fits(events):
        words = [":".join(map(str, event)) for event in sorted(events, key=lambda event: event[1] != SLOTS)]
        command = [*Simhost("sapphirerapids").command(tmp_path), sys.executable, "-B"]
        return subprocess.check_output([*command, Path(__file__).with_name("open_group.py"), *words]) == b"fits\n"

    def events_of(name):
        host = Simhost("sapphirerapids")
        start(host=host, catalog=catalog, metrics=[name], cpus="0")
        return {(e["type"], e["config"], e["config1"]) for e in host.open_events(0) if e["pmu"] == "cpu"}

    groups, metrics, _ = ctl(Simhost("sapphirerapids"), catalog=catalog, metrics=LEVELS).plan()
    core = {group["group"]: group["coverage"] for group in groups if group["pmu"] == "cpu"}
    # A metric draws on each group that has all its events, and then has the time of them all.
    split = [name for name, line in metrics.items()
             if line["coverage"] < sum(core.get(group, 0) for group in line["groups"]) - 1e-9]
    print(f"sapphirerapids levels 1-3: {len(metrics) - len(split)} of {len(metrics)} metrics in one group; not {split}")
    assert fits(events_of("tma_frontend_bound")), "the judge refuses a group that fits"
    assert [name for name in split if fits(events_of(name))] == []


@pytest.mark.parametrize("model", ["sapphirerapids", "skylakex"])
def test_no_event_goes_uncounted_beside_the_nmi_watchdog(start, catalog, reference, model):
    host = Simhost(model, "--nmi-watchdog")
    scrape = start(host=host, catalog=catalog, metrics=LEVELS).scrape()
    events = coverage(scrape, "event")
    print(f"{model} levels 1-3 with the watchdog: {events.count(0)} of {len(events)} events uncounted, "
          f"{len(host.open_events(0))} descriptors per CPU, lowest coverage {min(coverage(scrape, 'metric')):.1%}")
    assert min(events) > 0 and min(coverage(scrape, "metric")) > 0
    check_all_are_counted(scrape, reference(f"hosts/{model}.jsonl"))
    assert len(events) >= len({(event["config"], event["config1"]) for event in host.open_events(0)
                               if event["pmu"] != "msr"}), "APERF has no series"


@pytest.mark.parametrize("model, least", [("sapphirerapids", 0.999), ("amdzen4", 0.45)])
def test_essentials_have_high_coverage(start, ctl, catalog, model, least):
    host = Simhost(model)
    scrape = start(host=host, catalog=catalog).scrape_after(1)
    lowest = min(coverage(scrape, "metric"))
    print(f"{model} Essentials: lowest coverage {lowest:.1%}, {len(host.open_groups())} core groups")
    assert {labels["reason"] for labels, _ in scrape.select("perfstat_metric_available")} == {"ok"}
    assert lowest >= least
    assert ctl(Simhost(model), catalog=catalog).plan()[2]["coverage"] >= least
