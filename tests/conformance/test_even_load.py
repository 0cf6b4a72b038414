"""Finds wrong formulas by rule.

Under an even load, an intensive quantity such as a frequency is the same at every scope, and an extensive one such as
a bandwidth is the sum. Only a plain count grows with the length of the measurement.
"""
import collections
import json
import math
import re
import zlib

from formulas import Formulas, corrections, entries

Place = collections.namedtuple("Place", "cpus cores sockets seconds")
CORE, SOCKET, SYSTEM, LONGER = Place(2, 1, 1, 1), Place(8, 4, 1, 1), Place(16, 8, 2, 1), Place(8, 4, 1, 2)
BOXES, TSC_HERTZ = 6, 2e9  # more boxes than cores, as on a processor with some cores fused off

# These look at "UNIT NAME", and the first that matches says how a metric grows with the size and with the time.
KINDS = [
    (re.compile(r"(?i)\d[km]?b "), (1, 1)),
    (re.compile(r"(?i)%|percent|hz\b|\dns\b|_bottleneck_|_avg_bw$"), (0, 0)),
    (re.compile(r"(?i)_bw\b|_bw_|bandwidth_(read|write|total)|/s\b|_power\b|gflops|mips$|cpus_utilized"), (1, 0)),
    (re.compile(r"(?i)_freq$|frequency|latency|utilization|residency|_ratio\b"), (0, 0)),
]


class EvenLoad:
    """Gives each event of a model some rate, which is the same on every CPU, core or socket."""

    def __init__(self, own):
        self.uncore = {entry["EventName"].lower() for entry in own
                       if "EventName" in entry and not entry.get("Unit", "cpu").lower().startswith(("cpu", "pai"))}

    def counters(self, event, place):
        """How many counters are summed into the event; None where it has none of its own."""
        head = event.lower().replace("\\", "").partition("@")[0].partition(":")[0]
        if head == "cstate_core":
            return place.cores
        if head not in self.uncore and ("@" not in event or re.match("cpu|msr|software|armv|default_core", head)):
            return place.cpus
        if place is CORE or (place is SYSTEM and head.startswith("imx")):  # NXP's chips come one to a board
            return None
        return place.sockets * (1 if re.search("_0$|^cstate|^power|unc_clock|^unc_p_", head) else BOXES)

    def value(self, name, place):
        literals = {"#num_cpus": place.cpus, "#num_cpus_online": place.cpus, "#num_cores": place.cores,
                    "#num_dies": place.sockets, "#num_packages": place.sockets, "#system_tsc_freq": TSC_HERTZ,
                    "#slots": 8, "duration_time": place.seconds}
        if name.lower() in literals or name[0] == "#":
            return literals.get(name.lower(), 1)
        if re.search("[:@]R$", name):  # a mean latency
            return 10
        rate = TSC_HERTZ if re.match("(?i)(msr@)?tsc", name) else 1e8 + zlib.crc32(name.lower().encode())
        return rate * self.counters(name, place) * place.seconds

    def ask(self, function, event, place):
        if function == "aggr_nr":
            return self.counters(event, place)
        return self.counters(event, SOCKET) if function == "source_count" else 1

    def measure(self, formulas, metric, place):
        """None if the metric has no value there."""
        if any(self.counters(event, place) is None for event in formulas.events(metric)):
            return None
        try:
            return formulas.displayed(metric, lambda name: self.value(name, place),
                                      lambda function, event: self.ask(function, event, place))
        except ZeroDivisionError:
            return None


def fault_of(load, formulas, metric):
    core, socket, system, longer = (load.measure(formulas, metric, at) for at in (CORE, SOCKET, SYSTEM, LONGER))
    if not socket or math.isnan(socket):
        return None

    def grows_by(with_size, with_time):
        pairs = (core, socket / 4**with_size), (system, socket * 2**with_size), (longer, socket * 2**with_time)
        return all(got is None or math.isclose(got, wanted, rel_tol=1e-6, abs_tol=1e-9) for got, wanted in pairs)

    looks = f"{formulas.metrics[metric].get('ScaleUnit', '')} {metric}"
    kind = next((growth for pattern, growth in KINDS if pattern.search(looks)), None)
    if kind:
        is_right = grows_by(*kind)
    else:
        is_right = grows_by(0, 0) or grows_by(1, 0) or grows_by(1, 1) or not formulas.events(metric)
    return None if is_right else f"{core} for a core, {socket} a socket, {system} two, {longer} in twice the time"


def faults_among(own, corrected):
    """{metric: what is wrong with it}, and how many were looked at."""
    load, faults = EvenLoad(own), {}
    types = {entry.get("Unit") for entry in own if "MetricExpr" in entry} & {"cpu_core", "cpu_atom"}
    for pmu in *types, None:
        formulas = Formulas(own, pmu, corrected)
        faults.update({name: fault for name in formulas.metrics if (fault := fault_of(load, formulas, name))})
    return faults, sum("MetricExpr" in entry for entry in own)


def models(catalog):
    for folder in sorted({path.parent for path in catalog.glob("*/*/**/*.json")}):
        arch, *model = folder.relative_to(catalog).parts
        yield f"{arch}/{'/'.join(model)}", entries(catalog, arch, "/".join(model))


def test_every_corrected_formula_keeps_the_rule(each_catalog):
    wrong, found, total = [], set(), 0
    for model, own in models(each_catalog):
        faults, n = faults_among(own, corrected=True)
        wrong += [f"{model}: {name}: {fault}" for name, fault in faults.items()]
        total += n
        if model == "x86/sapphirerapids":
            found = set(faults_among(own, corrected=False)[0])
    print(f"{total} metrics")
    assert not wrong, "\n".join(wrong)
    # Without the corrections, the rule has to find what is known to be wrong.
    assert found >= {f"tma_info_system_{name}" for name in ("core_frequency", "uncore_frequency", "cpus_utilized")}


def test_the_metrics_that_perf_generates_keep_the_rule(catalog_of, folder):
    wrong = []
    for path in sorted((folder / "perf-7.2-generated").glob("gen-*.json")):
        own = entries(catalog_of("7.3.8"), "x86", path.stem.removeprefix("gen-"))
        faults, n = faults_among(own + json.loads(path.read_text())["define"], corrected=True)
        wrong += [f"{path.name}: {name}: {fault}" for name, fault in faults.items()]
        assert n > 50
    assert not wrong, "\n".join(wrong)


def test_every_correction_is_for_a_formula_that_exists(catalog_of, folder):
    known = [entry for release in ("6.12", "7.3.8") for _, own in models(catalog_of(release)) for entry in own]
    for path in (folder / "perf-7.2-generated").glob("gen-*.json"):
        known += json.loads(path.read_text())["define"]
    assert set(corrections()) <= {(entry.get("MetricName"), entry.get("MetricExpr")) for entry in known}
