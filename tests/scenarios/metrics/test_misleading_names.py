"""Built-in metrics on CPUs where an event of the usual name counts something else, or where there is none."""
import os

import pytest
from harness.odd_host import OddHost, arm, options, pmu, sim, steady, values
from pytest import approx

NEOVERSE_V2 = 0x410FD4F0, 8, {"cpu_cycles": 1e9}
GRANITE_RAPIDS, SIERRA_FOREST, METEOR_LAKE = (6, 0xAD), (6, 0xAF), (6, 0xAA)


def set_rates(host, prefix, rates):
    """Returns the PMUs whose names begin so. Each now counts at these rates, by config."""
    pmus = [each for each in host.pmus if each.name.startswith(prefix)]
    for each in pmus:
        each.rates = [*steady(rates), *each.rates]
    return pmus


@pytest.mark.parametrize("signature", [GRANITE_RAPIDS, SIERRA_FOREST])
@pytest.mark.parametrize("names_sub_channels", [False, True])
def test_both_sub_channels_are_in_the_bandwidth(ctl, signature, names_sub_channels):
    """Older kernels give these CPUs the names of Sapphire Rapids, which then cover the first sub-channel."""
    host = sim.sapphirerapids(options(signature=signature))
    lines = {"read_sch0": (0xCF05, 4e6), "read_sch1": (0xCF06, 3e6), "write_sch0": (0xF005, 2e6),
             "write_sch1": (0xF006, 1e6)}
    controllers = set_rates(host, "uncore_imc_", dict(lines.values()))
    for controller in controllers if names_sub_channels else []:
        controller.files = {path: text for path, text in controller.files.items() if "cas_count" not in path}
        controller.files |= {f"events/cas_count_{name}": sim.encoding(config) for name, (config, _) in lines.items()}

    measured = values(ctl(OddHost(host)).stat("-M", "memory_bandwidth"))
    assert measured == approx({"memory_bandwidth": 2 * len(controllers) * 10 * 64}, rel=0.01)


def test_commands_of_32_bytes_are_not_taken_for_cache_lines(ctl):
    """From Meteor Lake on, `data_read` and `data_write` count commands of either size."""
    host = sim.alderlake(options(signature=METEOR_LAKE))
    set_rates(host, "uncore_imc_", {0x3C: 5e6, 0x20FF: 3e6, 0x30FF: 1e6})
    measured = values(ctl(OddHost(host)).stat("-M", "memory_bandwidth"))
    assert measured == approx({"memory_bandwidth": 2 * 5 * 32}, rel=0.01)


def test_a_client_cpu_of_unknown_command_size_has_no_bandwidth(ctl):
    (line,) = ctl(OddHost(sim.alderlake(options(signature=(20, 1))))).json("list", "metrics", "memory_bandwidth")
    assert line["reason"] == "unsupported"


def test_crestmont_retires_slots_and_not_uops(ctl, tmp_path):
    """On Meteor Lake the kernel's `topdown-retiring` is Alder Lake's code, which there counts uops."""
    host = sim.alderlake(options(signature=METEOR_LAKE))
    pmu(host, "cpu_atom").rates[:0] = steady({0x72: 4e8, 0x73: 1e8, 0x71: 2e8, 0x74: 3e8, 0xC2: 6e8})
    lines = ctl(OddHost(host), catalog=tmp_path).stat("-M", "EssentialTopdown")
    assert values([line for line in lines if line["pmu"] == "cpu_atom"]) == approx(
        {"topdown_retiring": 40, "topdown_bad_speculation": 10, "topdown_frontend_bound": 20,
         "topdown_backend_bound": 30}, abs=0.1)
    assert len(lines) == 8


def test_an_arm_host_has_no_frequency_and_says_why(start):
    scrape = start(host=arm(NEOVERSE_V2), scopes=["system", "cpu"]).scrape()
    assert scrape.reason("effective_frequency") == "unsupported" and scrape.reason("ipc") == "ok"
    assert not [family for family in scrape.families if "effective_frequency" in family]


def test_a_task_on_arm_has_the_clock_of_its_time_on_a_cpu(ctl):
    tool = ctl(arm(NEOVERSE_V2))
    assert "how long a CPU was not idle" in tool.text("explain", "effective_frequency")
    # In one group the two are read at the same moment, however busy the machine is.
    lines = tool.stat("-M", "effective_frequency", "-e", "{cycles,task-clock}", "-p", str(os.getpid()))
    assert [line["value"] for line in lines if line["scope"] == "process"] == [approx(1, rel=0.01)]


def test_an_x86_guest_without_a_reference_clock_has_no_frequency(ctl):
    host = sim.amdzen4(options())
    pmu(host, "cpu").generic[9] = 0
    del pmu(host, "cpu").files["events/ref-cycles"]
    for name in "aperf", "mperf":
        del pmu(host, "msr").files[f"events/{name}"]
    (line,) = ctl(OddHost(host)).json("list", "metrics", "effective_frequency")
    assert (line["reason"], line["detail"]) == ("unsupported", "ref-cycles: PMU cpu does not count it")
