"""The whole catalog is understood: events encode as in perf, and no model has a metric that we cannot read."""
import collections
import functools
import json
import re
import subprocess

import pytest
from formulas import entries
from harness import TOP
from harness.simhost import SIMHOST, Simhost

# The simulated host to use for each model of events.jsonl, and the identity to give it.
STAND_INS = {
    "sapphirerapids": ("sapphirerapids", None),
    "skylakex": ("skylakex", None),
    "alderlake": ("alderlake", None),
    "amdzen4": ("amdzen4", None),
    "amdzen3": ("amdzen4", "AuthenticAMD-25-1-1"),
    "arm/neoverse-n1": ("amdzen4", "0x00000000410fd0c0"),
    "arm/neoverse-n2-v2": ("amdzen4", "0x00000000410fd490"),
}
DEVICES = "/sys/bus/event_source/devices"

# The built-in nodes of the tree other than level 1, and the vendors' names for each.
DEEPER_NODES = {
    metric["MetricName"]: {way["Follows"] for way in metric["Ways"] if "Follows" in way}
    for metric in json.loads((TOP / "config/built-in-metrics.json").read_text())
    if metric["MetricName"] in ("stalled_frontend", "stalled_backend") or "_group" in metric.get("MetricGroup", "")
}


def posing_as(ctl, catalog, host, cpuid):
    """Another architecture's event codes need a wider field in the simulated sysfs, and Arm's formulas #slots."""
    tool = ctl(Simhost(host, "--cores", "2"), cpuid, catalog=catalog)
    if cpuid and not cpuid.startswith(("GenuineIntel", "AuthenticAMD")):
        widen = f"echo config:0-63 >{DEVICES}/cpu/format/event && echo 5 >{DEVICES}/cpu/caps/slots"
        tool.under += ["sh", "-c", f'{widen} && exec "$@"', "sh"]
    return tool


def terms(text):
    pairs = (term.partition("=") for term in text.split(","))
    return [(key, int(value, 0) if value else 1) for key, _, value in pairs]


@pytest.mark.parametrize("model", STAND_INS)
def test_events_are_encoded_as_perf_encodes_them(ctl, catalog, reference, model):
    rows = reference("events.jsonl")
    assert {row["model"] for row in rows} == set(STAND_INS)
    rows = [row for row in rows if row["model"] == model]
    listed = collections.defaultdict(list)
    for line in posing_as(ctl, catalog, *STAND_INS[model]).json("list", "events", "--all"):
        listed[line["name"].lower()].append(line)

    def agrees(row, line):
        pmu = "default_core|cpu" if row["pmu"] == "default_core" else rf"{row['pmu']}(_\d+)?"
        codes = all(int(line.get(key, "-1"), 0) == int(row[key], 0) for key in ("config", "config1") if key in row)
        return re.fullmatch(pmu, line["pmu"]) and codes and terms(line["terms"]) == terms(row["terms"])

    wrong = [row for row in rows if not any(agrees(row, line) for line in listed[row["name"]])]
    print(f"{model}: {len(rows) - len(wrong)} of {len(rows)} events agree")
    if wrong:
        shown = (f"{json.dumps(row)}\n    gave {listed[row['name']]}" for row in wrong[:10])
        pytest.fail(f"{len(wrong)} events differ, among them:\n" + "\n".join(shown), pytrace=False)


def identities(catalog, arch):
    """{model: the id of a CPU that the mapfile gives to it}"""
    lines = (catalog / arch / "mapfile.csv").read_text().splitlines()
    rows = [line.split(",") for line in lines if line.endswith(",core") and not line.startswith("#")]
    found = {}
    for pattern, _, model, _ in rows:
        text = pattern.replace("[[:xdigit:]]{4}", "0000").replace("[[:xdigit:]]+", "F0").replace("[[:xdigit:]]", "1")
        text = re.sub(r"\(([^|)]*)[^)]*\)", r"\1", text)  # the first alternative
        text = re.sub(r"\[(.)[^]]*\]", r"\1", text)  # the first of a class
        text = text.strip("^$").replace(".*", ",").replace("\\", "")
        found.setdefault(model, text + "-0" if arch == "x86" and text.count("-") == 2 else text)
    return found


def nearest_host(cpuid, own):
    if any(entry.get("Unit") == "cpu_core" for entry in own):
        return "alderlake"
    if not cpuid.startswith("GenuineIntel"):
        return "amdzen4"
    return "skylakex" if any(entry.get("AnyThread") == "1" for entry in own) else "sapphirerapids"


@functools.cache
def sysfs(host):
    """The names of the host's PMUs, with and without their number, and its events as PMU@NAME@ and NAME."""
    command = [*SIMHOST, host, "--cores", "2", "--", "sh", "-c", f"cd {DEVICES} && echo * */events/*"]
    paths = [path.split("/") for path in subprocess.check_output(command, text=True).split()]
    pmus = {name for path in paths for name in (path[0], re.sub(r"_\d+$", "", path[0]))}
    return pmus, {name for path in paths if len(path) == 3 for name in (f"{path[0]}@{path[2]}@", path[2])}


def is_true(line, arch, host, own):
    """Whether the host and the catalog bear out why a metric is said to be unavailable."""
    pmus, events = sysfs(host)
    claim = f"{line['reason']}: {line['detail']}"
    if match := re.fullmatch(r"no_pmu: .*has no PMU (\S+)", claim):
        return not {match[1], f"uncore_{match[1]}"} & pmus
    if match := re.match(r"unsupported: (\S+): no event of this name", claim):
        return match[1].lower() not in events | {entry.get("EventName", "").lower() for entry in own}
    if match := re.match(r"unsupported: .*=(\w+) does not fit the (\d+) bits", claim):
        return int(match[1], 0).bit_length() > int(match[2])
    if match := re.match(r"unsupported: (?:\w+@)?([\w.]+)[:@]R: .*retirement latency", claim):
        return not any("RetirementLatencyMean" in entry for entry in own if entry.get("EventName") == match[1])
    if match := re.fullmatch(r"unsupported: (\w+): it is defined only for another core type", claim):
        return line["pmu"] not in {entry.get("Unit") for entry in own if entry.get("MetricName") == match[1]}
    if re.match(r"unsupported: (\w+: )?no events for it", claim) and line["name"] in DEEPER_NODES:
        return not DEEPER_NODES[line["name"]] & {entry.get("MetricName") for entry in own}
    if claim.startswith("unsupported: no events for it") and line["name"].startswith("topdown_"):
        return not any(re.search("(Topdown|Pipeline)L1", entry.get("MetricGroup", ""), re.I) for entry in own)
    if claim.startswith("unsupported: no events for it") and line["name"] == "branch_miss_ratio":
        return not {"BR_RETIRED", "BR_MIS_PRED_RETIRED"} <= {entry.get("EventName") for entry in own}
    if claim.startswith("unsupported: no events for it") and line["name"] == "memory_bandwidth":
        return arch not in ("x86", "arm64")
    if claim.startswith("unsupported: no counter here tells how long"):
        return line["name"] == "effective_frequency" and arch != "x86"
    if claim.startswith("unsupported: this host has nothing"):  # no persistent memory, or no count of stalled cycles
        return line["name"] in ("tma_info_system_mem_pmm_read_latency", "stalled_cycles_per_instruction")
    if match := re.fullmatch(r"unsupported: ([\w-]+): PMU \S+ does not count it", claim):  # a generic event
        return match[1] not in events
    return False


@pytest.mark.parametrize("arch", ["x86", "arm64", "powerpc", "s390", "riscv"])
def test_every_metric_of_every_model_is_available_or_has_a_true_reason(ctl, each_catalog, arch):
    catalog = each_catalog
    reasons, wrong = collections.Counter(), []
    models = identities(catalog, arch)
    for model, cpuid in models.items():
        own = entries(catalog, arch, model)
        host = nearest_host(cpuid, own)
        lines = posing_as(ctl, catalog, host, cpuid).json("list", "metrics")

        def name(line):  # a metric with an AggregationMode is listed once for each instance
            return line["name"].lower() if line["name"].lower() in expected else line["name"].lower().rpartition("_")[0]

        expected = {entry["MetricName"].lower() for entry in own if "MetricExpr" in entry}
        wrong += [f"{model}: {missing} is not listed" for missing in expected - set(map(name, lines))]
        series = collections.Counter((line["series"], line.get("pmu")) for line in lines)
        wrong += [f"{model}: {shared} names two metrics" for shared, count in series.items() if count > 1]
        for line in lines:
            reasons[line["reason"]] += line["source"] == "catalog"
            if not re.fullmatch(r"[a-z0-9_]+(?<!_total)(?<!_count)(?<!_sum)(?<!_bucket)", line["series"]):
                wrong.append(f"{model}: {line['series']} is no name for a gauge")
            if not line["available"] and not is_true(line, arch, host, own):
                wrong.append(f"{model} on {host}: {line['name']} is {line['reason']}: {line['detail']}")
    print(f"{arch}: {sum(reasons.values())} metrics of {len(models)} models: {dict(+reasons)}")
    assert models
    if wrong:
        pytest.fail(f"{len(wrong)} faults, among them:\n" + "\n".join(wrong[:30]), pytrace=False)
