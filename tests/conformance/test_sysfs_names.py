"""Built-in formulas that go by the kernel's names for events, against the catalog of each Intel CPU.

The hosts have the names that Linux's drivers give, whether or not those fit the CPU. What the events really count
comes from the catalog.
"""
import re

import pytest
from formulas import entries
from harness import metric
from harness.odd_host import OddHost, options, pmu, sim, steady, values
from pytest import approx


def cas_counts(read, write):
    return {"imc": {"cas_count_read": read, "cas_count_write": write}}


SUB_CHANNELS = {"imc": {"cas_count_read_sch0": 0xCF05, "cas_count_read_sch1": 0xCF06, "cas_count_write_sch0": 0xF005,
                        "cas_count_write_sch1": 0xF006}}
FREE_RUNNING = {"imc": {}, "imc_free_running": {"data_total": 0x10FF, "data_read": 0x20FF, "data_write": 0x30FF}}

# The memory controllers' PMUs with their named events, in each form that kernels have had.
CONTROLLERS = {
    "jaketown ivytown haswellx broadwellde broadwellx skylakex cascadelakex": [cas_counts(0x0304, 0x0C04)],
    "snowridgex icelakex": [cas_counts(0x0F04, 0x3004)],
    "sapphirerapids emeraldrapids": [cas_counts(0xCF05, 0xF005)],
    "graniterapids sierraforest grandridge clearwaterforest": [cas_counts(0xCF05, 0xF005), SUB_CHANNELS],
    "tigerlake alderlake alderlaken meteorlake arrowlake lunarlake pantherlake novalake": [FREE_RUNNING],
}
NO_NAMED_EVENTS = {"knightslanding"}

# Of these sets of events, the first that a catalog has is all of the traffic. Each count is so many bytes.
TRAFFIC = [(r"UNC_M_TOTAL_DATA", 32), (r"UNC_M_CAS_COUNT(_SCH\d)?\.(RD|WR)", 64),
           (r"UNC_MC\d_(RD|WR)CAS_COUNT_FREERUN", 64)]

# The configs of a small core's topdown-retiring, -bad-spec, -fe-bound and -be-bound.
GRACEMONT, SKYMONT = (0xC2, 0x73, 0x71, 0x74), (0x2C2, 0x73, 0x19C, 0x2A4)
SMALL_CORES = [
    ("elkhartlake snowridgex", "cpu", (0xC2, 0x673, 0x71, 0x74)),
    ("alderlaken", "cpu", GRACEMONT),
    ("sierraforest grandridge", "cpu", (0x72, 0x73, 0x71, 0x74)),
    ("clearwaterforest", "cpu", SKYMONT),
    ("alderlake meteorlake", "cpu_atom", GRACEMONT),
    ("arrowlake", "cpu_lowpower", GRACEMONT),
    ("arrowlake lunarlake pantherlake novalake", "cpu_atom", SKYMONT),
]
SHARES = {"RETIRING": ("retiring", "retiring", 40), "BAD_SPECULATION": ("bad-spec", "bad_speculation", 10),
          "FE_BOUND": ("fe-bound", "frontend_bound", 20), "BE_BOUND": ("be-bound", "backend_bound", 30)}


@pytest.fixture(scope="module")
def newest(catalog_of):
    return catalog_of("7.3.8")


def signatures(catalog):
    """{Intel model: each (family, model number) that the mapfile gives to it}"""
    rows = [line.split(",") for line in (catalog / "x86/mapfile.csv").read_text().splitlines()]
    candidates = [(family, number) for family in (6, 18, 19) for number in range(256)]

    def matches(pattern, family, number):
        return re.fullmatch("-".join(pattern.split("-")[:3]), f"GenuineIntel-{family}-{number:X}")

    return {row[2]: [each for each in candidates if matches(row[0], *each)]
            for row in rows if row[0].startswith("GenuineIntel")}


def traffic_formula(own):
    names = sorted({entry.get("EventName", "") for entry in own})
    for pattern, size in TRAFFIC:
        if events := [name for name in names if re.fullmatch(pattern, name)]:
            return f"{size} * ({' + '.join(events)}) / duration_time / 1e6"
    return None


def with_controllers(signature, model, controllers):
    host = sim.Host(options(no_smt=True), "GenuineIntel", *signature, 7 if model == "cascadelakex" else 0, "", 2e9)
    host.add_cpu(0, 0, 4, 1)
    host.add_system_pmus("", "")
    for name, events in controllers.items():
        for n in 0, 1:  # every config counts at a rate of its own
            host.add_pmu(f"uncore_{name}_{n}", sim.UNCORE, sim.BOX, [sim.rate(sim.OTHERS, "one", 2e6, 6e7)],
                         events={event: sim.encoding(config) for event, config in events.items()}, per="package")
    return OddHost(host)


def test_no_model_is_left_out(newest):
    own = {model: entries(newest, "x86", model) for model in signatures(newest)}
    assert {model for model in own if traffic_formula(own[model])} == {*" ".join(CONTROLLERS).split(), *NO_NAMED_EVENTS}
    small = {(model, entry.get("Unit", "cpu")) for model in own for entry in own[model]
             if entry.get("EventName", "").startswith("TOPDOWN_RETIRING.ALL")}
    assert small == {(model, name) for models, name, _ in SMALL_CORES for model in models.split()}


@pytest.mark.parametrize("models", CONTROLLERS)
def test_memory_bandwidth(ctl, newest, models):
    for model in models.split():
        truth = metric("truth", traffic_formula(entries(newest, "x86", model)))
        for signature in signatures(newest)[model]:
            for controllers in CONTROLLERS[models]:
                tool = ctl(with_controllers(signature, model, controllers), catalog=newest, define=[truth])
                measured = values(tool.stat("-M", "memory_bandwidth", interval="100ms"))
                assert measured["memory_bandwidth"] == approx(measured["truth"], rel=0.005), (model, signature)


def general_config(own, name, share):
    """Of the event that counts the share on a general counter."""
    (config,) = {int(entry.get("UMask", "0"), 0) << 8 | int(entry["EventCode"], 0) for entry in own
                 if re.fullmatch(rf"TOPDOWN_{share}\.ALL(_P)?", entry.get("EventName", ""))
                 and entry.get("Unit", "cpu") == name and "EventCode" in entry}
    return config


@pytest.mark.parametrize("models, name, configs", SMALL_CORES)
def test_small_cores_shares(ctl, newest, tmp_path, models, name, configs):
    for model in models.split():
        own = entries(newest, "x86", model)
        # Of the Arrow Lakes, only the first has the third type of core.
        for signature in signatures(newest)[model][:1 if name == "cpu_lowpower" else None]:
            host = sim.alderlake(options(signature=signature))
            small = pmu(host, "cpu_atom")
            small.name = "cpu_atom" if name == "cpu" else name
            small.rates = [*steady({general_config(own, name, share): 1e7 * percent
                                    for share, (*_, percent) in SHARES.items()}), *steady({0xC2: 7e8})]
            small.files |= {f"events/topdown-{event}": sim.encoding(config)
                            for (event, *_), config in zip(SHARES.values(), configs)}
            lines = ctl(OddHost(host), catalog=tmp_path).stat("-M", "EssentialTopdown", interval="100ms")
            measured = values([line for line in lines if line["pmu"] == small.name])
            assert measured == approx({f"topdown_{share}": percent for _, share, percent in SHARES.values()},
                                      abs=0.1), (model, signature)
