"""Events are written as in perf, and each becomes one series."""
import pytest
from harness.simhost import Simhost
from pytest import approx


@pytest.mark.parametrize(
    "event, expected",
    [
        ("branch-misses", {"type": 0, "config": 5}),
        ("L1-dcache-load-misses", {"type": 3, "config": 0x10000}),
        ("minor-faults", {"type": 1, "config": 5}),
        ("r1c2", {"pmu": "cpu", "config": 0x1C2}),
        ("cpu/event=0xb7,umask=1,cmask=2,inv,offcore_rsp=0x10001/", {"config": 0x28001B7, "config1": 0x10001}),
        ("cpu/mem-stores/", {"pmu": "cpu", "config": 0x82D0}),
        ("msr/aperf/", {"pmu": "msr", "config": 1}),
    ],
)
def test_an_event_is_opened_with_perfs_encoding(start, event, expected):
    host = Simhost("skylakex", "--cores", "1")
    scrape = start("-e", event, host=host, metrics=[]).scrape()
    (opened,) = host.open_events(cpu=0)
    assert {key: opened[key] for key in expected} == expected
    assert scrape.value("perfstat_system_events_total") > 0


def test_a_generic_event_has_one_name_and_one_counter_whatever_its_alias(start):
    host = Simhost()
    scrape = start("-e", "cpu-cycles,cycles,branch-instructions,faults,cs,migrations", host=host, metrics=[]).scrape()
    names = {"cycles", "branches", "page-faults", "context-switches", "cpu-migrations"}
    assert set(scrape.by("event", "perfstat_system_events_total")) == names
    assert len(host.open_events(cpu=0)) == len(names)


def test_user_and_kernel_counts_add_up(start):
    scrape = start("-e", "cycles,cycles:u,cycles:k", host=Simhost(), metrics=[]).scrape()
    assert 0 < scrape.rate("cycles:k") < scrape.rate("cycles:u")
    assert scrape.rate("cycles:u") + scrape.rate("cycles:k") == approx(scrape.rate("cycles"), rel=0.001)


def test_a_group_is_opened_as_written(start):
    host = Simhost()
    start("-e", "{r11,r12,r13}", host=host, metrics=[])
    leader, *members = host.open_events(cpu=0)
    assert (leader["config"], leader["group"]) == (0x11, -1)
    assert [(member["config"], member["group"]) for member in members] == [(0x12, leader["fd"]), (0x13, leader["fd"])]


@pytest.mark.parametrize("groups", ["{r11,r12},{r11,r13}", "{r11,r12,r13},{r11,r14,r15}"], ids=["together", "in turns"])
def test_an_event_in_several_groups_is_not_summed(start, groups):
    host = Simhost()
    once = start("-e", "r11", host=Simhost(), metrics=[]).scrape()
    twice = start("-e", groups, host=host, metrics=[]).scrape_after(2)
    assert host.open_configs().count(0x11) == 2
    assert twice.rate("r11") == approx(once.rate("r11"), rel=0.001)
    # Doubling the count and the seconds alike would leave the rate right.
    assert twice.observed("r11") == approx(twice.observed("r12"), rel=0.1)
