"""PMUs that are missing, late, listed twice or running backwards."""
import os

import pytest
from harness import metric, wait_for
from harness.catalog import write_catalog
from harness.odd_host import OddHost, arm, options, pmu, sim, steady, values
from harness.simhost import Simhost
from pytest import approx

NEOVERSE_V2 = 0x410FD4F0, 8, {"cpu_cycles": 1e9, "br_retired": 1e8, "br_mis_pred_retired": 2e6, "br_mis_pred": 5e6}


def test_a_package_that_rapl_lists_twice_is_counted_once(ctl):
    host = sim.amdzen4(options(4))
    true = values(ctl(OddHost(host)).stat("-M", "package_power"))
    pmu(host, "power").files["cpumask"] = "0,2,4,6"
    assert values(ctl(OddHost(host)).stat("-M", "package_power")) == approx(true, rel=0.005)


def test_intels_rapl_is_counted_for_each_die(start):
    host = sim.skylakex(options(2, no_smt=True))
    pmu(host, "power").files["cpumask"] = "0-3"
    odd = OddHost(host)
    odd.files.update({f"devices/system/cpu/cpu{cpu}/topology/die_id": die for cpu, die in enumerate([0, 1, 0, 0])})
    start(host=odd, metrics=["package_power"])
    assert [event["cpu"] for event in odd.open_events() if event["pmu"] == "power"] == [0, 1, 2]


def test_a_counter_that_steps_back_adds_nothing_and_the_others_go_on(start):
    host = sim.amdzen4(options())
    pmu(host, "msr").rates[:0] = steady({1: -1e9})  # so that it does in the shortest interval too
    define = [metric("turbo", "msr@aperf@ / msr@mperf@"), metric("busy", "msr@mperf@ / msr@tsc@")]
    scrape = start(host=OddHost(host), metrics=[], define=define).scrape_after(2)
    assert scrape.count("msr/aperf/") == scrape.observed("msr/aperf/") == 0
    assert scrape.reason("turbo") == "implausible" and not scrape.select("perfstat_system_turbo")
    assert 0.2 < scrape.value("perfstat_system_busy") < 0.5
    assert scrape.rate("msr/tsc/", "cpu", cpu=0) == approx(host.tsc, rel=0.001)


def test_pmus_that_register_after_the_start_are_taken_in(start):
    """Half of the memory controllers are there from the start, so that the bandwidth has a value, and a wrong one."""
    true = start(host=Simhost("sapphirerapids", "--cores", "1")).scrape()
    late = ["power", *(f"uncore_imc_{n}" for n in range(4, 8))]
    host = OddHost(sim.sapphirerapids(options()))
    for name in late:
        del host.files[f"pmus/{name}"]
    daemon = start(host=host)
    assert daemon.scrape().reason("package_power") == "no_pmu"

    for name in late:
        os.symlink(f"../../../devices/{name}", f"/proc/{daemon.process.pid}/root/sys/bus/event_source/devices/{name}")
    wanted = {name: approx(true.value(name), rel=0.01)
              for name in ("perfstat_system_package_power", "perfstat_system_memory_bandwidth_bytes_per_second")}

    def is_whole():
        scrape = daemon.scrape()
        return {name: value for name in wanted for _, value in scrape.select(name)} == wanted

    wait_for("the late PMUs", is_whole)


@pytest.mark.parametrize("signature, missing", [((25, 0x11), "amd_umc"), ((26, 0x02), "amd_umc"), (None, "arm_cmn")])
def test_the_reason_names_the_pmu_that_this_kind_of_host_would_have(ctl, signature, missing):
    amd = sim.amdzen4(options(signature=signature))
    amd.pmus = [each for each in amd.pmus if not each.name.startswith("amd_")]
    (line,) = ctl(OddHost(amd) if signature else arm(NEOVERSE_V2)).json("list", "metrics", "memory_bandwidth")
    assert (line["reason"], line["detail"]) == ("no_pmu", f"this host has no PMU {missing}")


def test_arms_branch_misses_are_the_retired_ones(ctl):
    assert values(ctl(arm(NEOVERSE_V2)).stat("-M", "branch_miss_ratio")) == approx({"branch_miss_ratio": 2}, rel=0.001)


@pytest.mark.parametrize("events", [{"hnf_mc_reqs": 5e6}, {"hns_mc_reqs_local_sn": 4e6, "hns_mc_reqs_remote_sn": 1e6}])
def test_either_kind_of_arms_mesh_gives_the_bandwidth(ctl, events):
    def add_mesh(host):
        host.add_pmu("arm_cmn_0", sim.UNCORE, "eventid:0-15", steady(dict(enumerate(events.values(), 1))),
                     [sim.needs(sim.OTHERS, 0xF)], {name: f"eventid={n}" for n, name in enumerate(events, 1)},
                     per="package")

    measured = values(ctl(arm(NEOVERSE_V2, more=add_mesh)).stat("-M", "memory_bandwidth"))
    assert measured == approx({"memory_bandwidth": 320}, rel=0.001)


def test_the_cache_miss_ratio_says_which_cache(start, ctl):
    hosts = {"llc": Simhost("sapphirerapids"), "l2": Simhost("amdzen4"), "l1d": arm(NEOVERSE_V2)}
    formulas = set()
    for level, host in hosts.items():
        scrape = start(host=host, metrics=["cache_miss_ratio"]).scrape()
        assert list(scrape.by("level", "perfstat_system_cache_miss_ratio")) == [level]
        formulas |= set(scrape.by("formula", "perfstat_metric_info"))
        tool = ctl(host, metrics=["cache_miss_ratio"])
        assert [line["level"] for line in tool.stat()] == [level]
        assert f'level: "{level}"' in tool.text("rules")
    assert len(formulas) == len(hosts), "the recording rules would merge them"


def without_pmu():
    host = sim.sapphirerapids(options())
    host.pmus = [each for each in host.pmus if each.name in ("software", "msr")]
    return OddHost(host)


def test_the_readmes_settings_leave_a_vm_running_and_a_typo_does_not(serve, bus):
    daemon = serve(host=without_pmu(), metrics=["Essentials", "TopdownL2", "tma_memory_bound"])
    assert {daemon.scrape().reason(name) for name in ("ipc", "TopdownL2", "tma_memory_bound")} == {"no_pmu"}
    assert bus.properties()["State"] == "running" and "warning" not in daemon.log
    assert daemon.reload(metrics=["TopdonwL2"]).reason("TopdonwL2") == "unknown"
    bus.wait_for_state("degraded")


def test_events_for_cgroups_take_no_counters_from_the_host_without_bpf(start, tmp_path):
    define = [metric(f"m{n}", f"r{n}1 + r{n}2 + r{n}3 + r{n}4") for n in range(1, 4)]
    names = [entry["MetricName"] for entry in define]
    for reader in "syscall", "auto":  # simhost refuses BPF
        host = OddHost(sim.skylakex(options()))
        catalog = write_catalog(tmp_path / reader, define)
        cgroups = {"match": "/nothing-is-called-this", "metrics": names}
        scrape = start(host=host, catalog=catalog, reader=reader, metrics=["ipc"], cgroups=cgroups).scrape()
        assert scrape.value("perfstat_metric_coverage_ratio", metric="ipc") == 1
        assert len(host.open_events(cpu=0)) == 2
        assert scrape.by("metric", "perfstat_cgroup_metric_available") == dict.fromkeys(names, 1)
