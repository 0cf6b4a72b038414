"""Top-down level 1 on CPUs of other widths, with SMT before Ice Lake, on Arm, and on counters that lie."""
import os

import pytest
from harness import metric
from harness.catalog import event, write_catalog
from harness.odd_host import OddHost, arm, options, pmu, sim, steady, values
from harness.simhost import Simhost
from pytest import approx

SHARES = ["topdown_retiring", "topdown_bad_speculation", "topdown_frontend_bound", "topdown_backend_bound"]
N2, N2_FIXED, COBALT, V1, V2, V3 = 0x410FD492, 0x410FD493, 0x6D0FD490, 0x411FD401, 0x410FD4F0, 0x410FD841
AMPERE_ONE, CORTEX_A725 = 0xC00FAC30, 0x410FD871


def shares(*percent):
    return approx(dict(zip(SHARES, percent)), abs=0.1)


def measure(tool, *flags):
    return values(tool.stat("-M", ",".join(SHARES), *flags))


@pytest.mark.parametrize("width, bubble_scale", [(3, 1), (2, 2)], ids=["Goldmont", "Silvermont"])
def test_an_atoms_width_comes_from_its_events_scales(ctl, width, bubble_scale):
    host = sim.Host(options(no_smt=True), "GenuineIntel", 6, 0x5F, 1, "Atom", 2e9)
    host.add_two_sockets(width)
    slots = width * 1e9
    rates = {0x3C: 1e9, 0xC2: 0.5 * slots, 0x0E: 0.55 * slots, 0x2CA: 0.05 * slots, 0x9C: 0.3 * slots / bubble_scale}
    codes = {"total-slots": 0x3C, "slots-retired": 0xC2, "slots-issued": 0x0E, "recovery-bubbles": 0x2CA,
             "fetch-bubbles": 0x9C}
    events = {f"topdown-{name}": sim.encoding(code) for name, code in codes.items()}
    events.update({"topdown-total-slots.scale": width, "topdown-fetch-bubbles.scale": bubble_scale})
    host.add_pmu("cpu", sim.CORE, sim.INTEL_FORMATS, steady(rates), [sim.needs(sim.OTHERS, 0xF)], events, type=4)
    host.add_system_pmus("", "tsc")
    assert measure(ctl(OddHost(host))) == shares(50, 10, 30, 10)


def skylake_with_idle_siblings():
    """CPUs 0 and 1 have their cores to themselves, at 60% retiring, 10% bad speculation and 10% frontend."""
    host = sim.skylakex(options())
    busy = {0x3C: 1e9, 0xC0: 2e9, 0x2C2: 2.4e9, 0x10E: 2.6e9, 0x10D: 5e7, 0x100010D: 5e7, 0x19C: 4e8, 0x13C: 25e6,
            0x23C: 25e6}
    of_the_core = {code | sim.ANY_THREAD: busy[code] for code in (0x3C, 0x10D, 0x100010D)}
    pmu(host, "cpu").rates = [*(sim.rate(sim.exact(code), "one", rate) for code, rate in busy.items()),
                              *steady(of_the_core), sim.rate(sim.OTHERS, "zero")]
    usual = sim.base_rates
    rig = sim.host_files.__globals__
    rig["base_rates"] = lambda host, cpu: {**usual(host, cpu), "one": (float(cpu.n < 2), 0.2)}
    try:
        return OddHost(host)
    finally:
        rig["base_rates"] = usual


def test_before_ice_lake_a_thread_is_not_given_half_of_its_core(ctl):
    tool = ctl(skylake_with_idle_siblings())
    assert measure(tool) == shares(60, 10, 10, 20)
    assert {line["scope"] for line in tool.stat("-M", ",".join(SHARES), "--scopes", "core,cpu")} == {"core"}
    assert measure(tool, "-C", "0") == shares(60, 10, 10, 20)


def test_before_ice_lake_a_process_gets_its_own_shares(ctl):
    tool = ctl(skylake_with_idle_siblings())
    tool.under = ["taskset", "-c", str(min(os.sched_getaffinity(0))), *tool.under]
    assert measure(tool, "-C", "0", "-p", str(os.getpid())) == shares(60, 10, 10, 20)


def test_a_core_whose_second_thread_is_offline_is_not_halved(ctl):
    formula = ctl(Simhost("skylakex", "--offline", "8")).json("explain", "topdown_retiring")[0]["formula"]
    assert "total" not in formula and "umask" in formula


def test_a_catalogs_count_of_both_threads_is_withheld_for_one_and_a_users_is_not(ctl, tmp_path):
    entries = [event("CLOCKS.BOTH", 0x3C, AnyThread="1"), metric("half", "CLOCKS.BOTH / 2"), metric("use", "r1 / half")]
    define = [metric("core_clocks", "CLOCKS.BOTH"), metric("my_use", "use")]
    tool = ctl(Simhost("skylakex"), catalog=write_catalog(tmp_path, entries), metrics=["use"], define=define)
    served = {(line["metric"], line["scope"]) for line in tool.stat("--scopes", "core,cpu")}
    assert served == {("use", "core"), ("my_use", "core"), ("core_clocks", "core"), ("core_clocks", "cpu")}
    assert "both threads" in tool.json("explain", "use", "-C", "0")[0]["detail"]


def arm_rates(width, retiring, wasted, frontend, backend, extra=0):
    """A CPU at 1 GHz whose events give these shares. It has a misprediction in 100 cycles, and flushes in 2%."""
    slots = width * 1e9 / 100
    return {"cpu_cycles": 1e9, "inst_retired": 1e9, "br_mis_pred": 1e7, 0x8162: 2e7,
            "op_retired": retiring * slots, "op_spec": (retiring + wasted) * slots,
            "stall_slot_frontend": frontend * slots + extra, "stall_slot_backend": backend * slots,
            "stall_slot": (frontend + backend) * slots + extra}


@pytest.mark.parametrize("midr, width, extra, expected", [
    (CORTEX_A725, 5, 0, (40, 10, 20, 30)),
    (V1, 8, 0, (40, 14, 16, 30)),
    (V2, 8, 0, (40, 14, 19, 27)),
    (V3, 10, 0, (40, 12, 18, 30)),
    (N2_FIXED, 5, 0, (40, 14, 19, 27)),
    (N2, 5, 1e9, (40, 14, 19, 27)),  # the erratum adds one to two of the events in every cycle
    (COBALT, 5, 1e9, (40, 14, 19, 27)),
    (AMPERE_ONE, 4, 7e8, (40, 10, 20, 30)),  # its stalls of the front end are not to be trusted
], ids=["Cortex-A725", "V1", "V2", "V3", "N2 r0p3", "N2 r0p2", "Cobalt 100", "AmpereOne"])
def test_arms_formulas_follow_the_cpu(ctl, midr, width, extra, expected):
    assert measure(ctl(arm((midr, width, arm_rates(width, 40, 10, 20, 30, extra))))) == shares(*expected)


def test_each_of_arms_core_types_has_its_own_width_and_formula(ctl):
    host = arm((CORTEX_A725, 5, arm_rates(5, 40, 10, 20, 30)), (V2, 8, arm_rates(8, 40, 10, 20, 30)))
    lines = ctl(host).stat("-M", ",".join(SHARES))
    assert values([line for line in lines if line["pmu"] == "armv8_pmuv3_0"]) == shares(40, 10, 20, 30)
    assert values([line for line in lines if line["pmu"] == "armv8_pmuv3_1"]) == shares(40, 14, 19, 27)


@pytest.mark.parametrize("stalled, retiring", [(125, None), (100.4, 0), (-30, None)])
def test_a_share_that_cannot_be_true_is_absent_and_says_why(start, stalled, retiring):
    rates = {"cpu_cycles": 1e9, "op_retired": 1e9, "op_spec": 1e9 if stalled > 0 else 5e8,
             "stall_slot": abs(stalled) / 100 * 5e9}
    scrape = start(host=arm((CORTEX_A725, 5, rates)), metrics=["ipc", "topdown_retiring"]).scrape()
    served = [value for _, value in scrape.select("perfstat_system_topdown_retiring_ratio")]
    assert served == ([] if retiring is None else [retiring])
    assert scrape.reason("topdown_retiring") == ("implausible" if retiring is None else "ok")
    assert scrape.reason("ipc") == "ok"


@pytest.mark.parametrize("model, dead", [
    ("sapphirerapids", [(0xF8FF, 0x8000, 0x8000)]),
    ("skylakex", [sim.code(code) for code in (0x9C, 0x0E, 0x0D, 0xC2)]),
    ("amdzen4", [sim.code(code) for code in (0xA0, 0xAA, 0xC1)]),
])
def test_no_share_is_built_on_counters_that_stay_at_zero(start, tmp_path, model, dead):
    host = sim.HOSTS[model](options())
    pmu(host, "cpu").rates[:0] = [sim.rate(selector, "zero") for selector in dead]
    parts = r"topdown\-retiring + topdown\-fe\-bound + topdown\-be\-bound"
    entries = [metric("tma_bad_speculation", rf"max(1 - ({parts}) / ({parts} + topdown\-bad\-spec), 0) + 0 * r1 * r2")]
    scrape = start(host=OddHost(host), catalog=write_catalog(tmp_path, entries)).scrape()
    assert {scrape.reason(name) for name in SHARES} == {"implausible"}
    assert "perfstat_system_topdown" not in scrape.text and scrape.value("perfstat_system_ipc") > 0
