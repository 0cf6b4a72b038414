"""On each simulated host, `perfstatctl stat` gives the values and units of `perf stat`, where those are true."""
import collections
import math
import re

import pytest
from formulas import Formulas, corrections, entries
from harness import metric
from harness.ctl import by_place, place
from harness.essentials import cpus_of
from harness.simhost import MODELS, TSC_HERTZ, Simhost
from pytest import approx

SCOPES = ["system", "socket", "cpu"]
CHA_BOXES = 4


def close(value, row):
    """Within 0.5%, or within a millionth for the values that are 0 or small differences."""
    return math.isclose(value, row["value"], rel_tol=0.005, abs_tol=1e-4 if row["unit"] == "%" else 1e-6)


def is_share(row):
    """A node of Intel's top-down tree. Most of simhost's rates are arbitrary, so perf gives some as -20% or 220%."""
    return row["metric"].startswith("tma_") and not row["metric"].startswith("tma_info_") and row["unit"] == "%"


def within_range(rows):
    """The rows, with shares that miss 0 or 100% by up to a point at that bound; and the shares that miss by more."""
    kept, impossible = [], []
    for row in rows:
        if not is_share(row) or 0 <= row["value"] <= 100:
            kept.append(row)
        elif -1 <= row["value"] <= 101:
            kept.append({**row, "value": min(max(row["value"], 0), 100), "is_bounded": True})
        else:
            impossible.append(row)
    return kept, impossible


def judge(ctl, catalog, model, kind, rows, per_second=False):
    """Measures the metrics of all rows in one run, and compares."""
    metrics = sorted({row["metric"] for row in rows})
    # Counts are whole numbers, so an event that runs for 1% of the time needs a long interval.
    lines = by_place(ctl(Simhost(model), catalog=catalog, metrics=metrics, scopes=SCOPES).stat(interval="1s"))
    rows, impossible = within_range(rows)
    assert [place(row) for row in impossible if place(row) in lines] == []
    print(f"{model}: of the {kind}, {len(impossible)} shares cannot be true and are withheld,",
          f"and {sum('is_bounded' in row for row in rows)} are set to their bound")

    wrong, worst = [], 0
    for row in rows:
        line = lines.get(place(row))
        value = line and line["value"] / (line["duration"] if per_second else 1)
        if not line or not close(value, row) or line["unit"] != row["unit"]:
            wrong.append(f"{place(row)}: {row['value']} {row['unit']!r}, but got {value} {line and line['unit']!r}")
        elif abs(row["value"]) > 1e-6:
            worst = max(worst, abs(value / row["value"] - 1))
    print(f"{model}: {len(rows) - len(wrong)} of {len(rows)} {kind} agree, the worst of them within {worst:.4%}")
    assert rows
    if wrong:
        pytest.fail(f"{len(wrong)} values differ, among them:\n" + "\n".join(wrong[:30]), pytrace=False)


def sort_rows(catalog, model, rows):
    """{kind: rows}, where the kind is "same", "withheld", or "corrected" for a quirk or a listed correction."""
    own, fixes, kinds = entries(catalog, "x86", model), corrections(), collections.defaultdict(list)
    of_both_threads = {entry["EventName"] for entry in own if entry.get("AnyThread") == "1"}
    readers = {pmu: Formulas(own, pmu) for pmu in {row.get("pmu") for row in rows}}
    for row in rows:
        formulas = readers[row.get("pmu")]
        basis = {(name, formulas.metrics[name]["MetricExpr"]) for name in formulas.builds_on(row["metric"])}
        if row["metric"] == "tma_info_system_mem_pmm_read_latency":  # perf says 0 ns where there is no such memory
            kinds["withheld"].append(row)
        elif row["scope"] == "cpu" and formulas.events(row["metric"]) & of_both_threads:
            kinds["withheld"].append(row)
        else:
            kinds["corrected" if "quirk" in row or basis & set(fixes) else "same"].append(row)
    return kinds


@pytest.mark.parametrize("model", MODELS)
def test_values_are_perfs(ctl, catalog, reference, model):
    judge(ctl, catalog, model, "values", sort_rows(catalog, model, reference(f"hosts/{model}.jsonl"))["same"])


@pytest.mark.parametrize("model", MODELS)
def test_values_that_grow_with_time_are_perfs(ctl, catalog, reference, model):
    kinds = sort_rows(catalog, model, reference(f"hosts/per-second/{model}.jsonl"))
    judge(ctl, catalog, model, "values per second", kinds["same"], per_second=True)
    if kinds["corrected"]:  # these are rates, and the correction is to divide by the time
        judge(ctl, catalog, model, "corrected rates", kinds["corrected"])


@pytest.mark.parametrize("model", ["sapphirerapids", "skylakex"])
def test_what_cannot_be_corrected_is_withheld(ctl, catalog, reference, model):
    rows = reference(f"hosts/{model}.jsonl") + reference(f"hosts/per-second/{model}.jsonl")
    rows = sort_rows(catalog, model, rows)["withheld"]
    metrics = sorted({"ipc", *(row["metric"] for row in rows)})
    lines = by_place(ctl(Simhost(model), catalog=catalog, metrics=metrics, scopes=SCOPES).stat())
    print(f"{model}: {len(rows)} values are withheld")
    assert rows and ("ipc", None, "cpu", 0) in lines
    assert [place(row) for row in rows if place(row) in lines] == []


def surroundings(model, row, as_perf):
    """The literals and the TSC of one second. perf takes them from the whole machine, and we from the scope."""
    packages, cores, cpus = (1, 12, 16) if model == "alderlake" else (2, 8, 16)
    share = 16 if row["scope"] == "cpu" else packages if row["scope"] == "socket" else 1
    ticking = cpus // share
    if not as_perf:
        packages, cores, cpus = 1 if share > 1 else packages, max(cores // share, 1), ticking
        if "pmu" in row and row["scope"] != "cpu":
            ticking = cpus = 8
    literals = {"#num_packages": packages, "#num_dies": packages, "#num_cores": cores, "#num_cpus_online": cpus}
    constants = {"#SMT_on": 1, "#has_pmem": 0, "#core_wide": 1, "#target_cpu": 1, "#system_tsc_freq": TSC_HERTZ[model]}
    return {**literals, **constants, "duration_time": 1, "TSC": ticking * TSC_HERTZ[model]}


def spelt_out(event, as_perf):
    """The one event whose umask perf gets wrong, without the name that has a umask of its own."""
    return event.replace(r"RS.EMPTY\,umask\=1", rf"event\=0xa5\,umask\={7 if as_perf else 1}")


def corrected(ctl, catalog, model, pmu, rows):
    """The rows with their formulas evaluated here, by our rules, from the rates of single events."""
    readers = {as_perf: Formulas(entries(catalog, "x86", model), pmu, not as_perf) for as_perf in (False, True)}
    events = set().union(*(formulas.events(row["metric"]) for row in rows for formulas in readers.values())) - {"TSC"}
    spellings = sorted({spelt_out(event, as_perf) for event in events for as_perf in (False, True)})
    unit = {"Unit": pmu} if pmu else {}
    define = [metric(f"rate{i}", f"{event} / duration_time", **unit) for i, event in enumerate(spellings)]
    rates = by_place(ctl(Simhost(model), catalog=catalog, metrics=[], define=define, scopes=SCOPES).stat(interval="1s"))

    def evaluate(row, as_perf):
        values = surroundings(model, row, as_perf)
        for event in readers[as_perf].events(row["metric"]) - {"TSC"}:
            name = f"rate{spellings.index(spelt_out(event, as_perf))}"
            values[event] = rates.get((name, pmu, row["scope"], row["id"]), {}).get("value")

        def ask(function, event):
            if function == "source_count":
                return CHA_BOXES
            if event.startswith("cstate_core"):
                return values["#num_cores"]
            return values["#num_packages"] * (CHA_BOXES if re.match("UNC_CHA", event) else 1)

        return readers[as_perf].displayed(row["metric"], values.__getitem__, ask)

    # By perf's rules the same rates have to give perf's value, which vouches for them and for the evaluator.
    assert [row for row in rows if not close(evaluate(row, as_perf=True), row)] == []
    return [{**row, "value": evaluate(row, as_perf=False)} for row in rows]


@pytest.mark.parametrize("model, pmu", [
    ("sapphirerapids", None), ("skylakex", None), ("alderlake", None), ("alderlake", "cpu_core"),
    ("alderlake", "cpu_atom"),
])
def test_where_perf_errs_values_follow_the_scope_and_the_correction(ctl, catalog, reference, model, pmu):
    rows = sort_rows(catalog, model, reference(f"hosts/{model}.jsonl"))["corrected"]
    rows = [row for row in rows if row.get("pmu") == pmu]
    ours = corrected(ctl, catalog, model, pmu, rows)
    print(f"{model}: {sum(not close(own['value'], row) for own, row in zip(ours, rows))} values differ from perf's")
    judge(ctl, catalog, model, f"corrected {pmu or 'cpu'} values", ours)


@pytest.mark.parametrize("model", ["sapphirerapids", "skylakex"])
def test_corrected_values_are_the_simulated_hosts_own(ctl, each_catalog, model):
    """This one relies on no formula, only on what simhost's CPUs do."""
    names = [f"tma_info_system_{name}" for name in ("core_frequency", "uncore_frequency", "cpus_utilized", "power")]
    known = {line["name"] for line in ctl(Simhost(model), catalog=each_catalog).json("list", "metrics")}
    wanted = [name for name in [*names, "cpu_utilization", "C6_Core_Residency", "package_power"] if name in known]
    scopes = ["system", "socket", "core"]
    lines = ctl(Simhost(model), catalog=each_catalog, metrics=wanted, scopes=scopes).stat()
    got = {(line["metric"], line["scope"], line.get("socket"), line["id"]): line["value"] for line in lines}

    for scope, sockets in ("system", (0, 1)), ("socket", (1,)):
        cpus = [rates for labels, rates in cpus_of(model) if labels["socket"] in sockets]
        busy = sum(rates["ref"] / rates["tsc"] for rates in cpus)
        value = {name: got[name, scope, None, sockets[0]] for name in wanted}
        cores = [value for (name, at, socket, _), value in got.items()
                 if (name, at) == ("C6_Core_Residency", "core") and socket in sockets]

        assert value[names[0]] == approx(sum(rates["cycles"] for rates in cpus) / busy / 1e9, rel=0.005)
        assert value[names[1]] == approx(2.4, rel=0.005)
        assert value[names[2]] == approx(busy, rel=0.005)
        assert value.get(names[3], value["package_power"]) == approx(value["package_power"], rel=0.005)
        assert value["cpu_utilization"] == approx(100 * busy / len(cpus), rel=0.005)
        assert value["C6_Core_Residency"] == approx(sum(cores) / len(cores), rel=0.005)
        # simhost has a core in C6 for 6 to 30% of the time in which both of its threads are idle.
        idle = 100 * sum(rates["idle"] / rates["tsc"] for rates in cpus) / len(cpus)
        assert 0.06 * idle < value["C6_Core_Residency"] < 0.3 * idle
