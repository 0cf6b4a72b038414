"""The catalog's Neoverse N1 on a real PMU driver, with two sockets of two cores of two threads."""
import shutil
from pathlib import Path

import pytest
from harness.machines import ARM_NUMA, on

pytestmark = on(ARM_NUMA)


@pytest.fixture(scope="module")
def guest(catalog, machine):
    shutil.copytree(catalog / "arm64", machine.folder / "catalog/arm64")
    return machine.run(Path(__file__).with_name("guest_catalog.sh"))


def test_an_arm_catalog_metric_is_served(guest):
    scrape = guest.scrape("arm")
    assert scrape.reason("frontend_stalled_cycles") == "ok"
    # The emulated CPU never stalls. A value is served only if the cycles below the line were counted.
    assert list(scrape.by("cpu", "perfstat_cpu_frontend_stalled_cycles_ratio").values()) == [0] * 8
    assert scrape.value("perfstat_system_frontend_stalled_cycles_ratio") == 0


@pytest.mark.parametrize("scope, keys, places", [("core", ["socket", "core"], 4), ("socket", ["socket"], 2),
                                                 ("node", ["node"], 2), ("system", [], 1)])
def test_the_sums_of_each_scope_agree(guest, scope, keys, places):
    scrape = guest.scrape("arm")
    lines = (guest.share / "topology").read_text().splitlines()
    cpus = [dict(zip(["cpu", "socket", "core", "node"], line.split())) for line in lines]
    series = scrape.select(f"perfstat_{scope}_events_total", event="cycles")
    assert len(series) == places
    worst = 0
    for labels, count in series:
        members = [cpu["cpu"] for cpu in cpus if all(cpu[key] == labels[key] for key in keys)]
        assert len(members) == 8 // places and count > 0
        worst = max(worst, abs(sum(scrape.count("cycles", "cpu", cpu=cpu) for cpu in members) / count - 1))
    print(f"{scope}: {places} sums differ from their CPUs' by at most {worst:.1e}")
    assert worst < 1e-6
