"""On each simulated host, `perfstatctl stat` gives the values and units that `perf stat` gives."""
import math

import pytest
from formulas import Formulas
from harness import metric
from harness.ctl import by_place, place
from harness.simhost import MODELS, TSC_HERTZ, Simhost

SCOPES = ["system", "socket", "cpu"]
CHA_BOXES = 4


def close(value, row):
    """Within 0.5%, or within a millionth for the values that are 0 or small differences."""
    return math.isclose(value, row["value"], rel_tol=0.005, abs_tol=1e-4 if row["unit"] == "%" else 1e-6)


def judge(ctl, catalog, model, kind, rows, per_second=False):
    """Measures the metrics of all rows in one run, and compares."""
    metrics = sorted({row["metric"] for row in rows})
    # Counts are whole numbers, so an event that runs for 1% of the time needs a long interval.
    lines = by_place(ctl(Simhost(model), catalog=catalog, metrics=metrics, scopes=SCOPES).stat(interval="1s"))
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


@pytest.mark.parametrize("model", MODELS)
def test_values_are_perfs(ctl, catalog, reference, model):
    judge(ctl, catalog, model, "values", [row for row in reference(f"hosts/{model}.jsonl") if "quirk" not in row])


@pytest.mark.parametrize("model", MODELS)
def test_values_that_grow_with_time_are_perfs(ctl, catalog, reference, model):
    judge(ctl, catalog, model, "values per second", reference(f"hosts/per-second/{model}.jsonl"), per_second=True)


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
    return {**literals, "#SMT_on": 1, "#has_pmem": 0, "duration_time": 1, "TSC": ticking * TSC_HERTZ[model]}


def spelt_out(event, as_perf):
    """The one event whose umask perf gets wrong, without the name that has a umask of its own."""
    return event.replace(r"RS.EMPTY\,umask\=1", rf"event\=0xa5\,umask\={7 if as_perf else 1}")


def corrected(ctl, catalog, model, pmu, rows):
    """The rows with their formulas evaluated here, by our rules, from the rates of single events."""
    formulas = Formulas(catalog, model, pmu)
    events = set().union(*(formulas.events(row["metric"]) for row in rows)) - {"TSC"}
    spellings = sorted({spelt_out(event, as_perf) for event in events for as_perf in (False, True)})
    unit = {"Unit": pmu} if pmu else {}
    define = [metric(f"rate{i}", f"{event} / duration_time", **unit) for i, event in enumerate(spellings)]
    rates = by_place(ctl(Simhost(model), catalog=catalog, metrics=[], define=define, scopes=SCOPES).stat())

    def evaluate(row, as_perf):
        values = surroundings(model, row, as_perf)
        for event in formulas.events(row["metric"]) - {"TSC"}:
            name = f"rate{spellings.index(spelt_out(event, as_perf))}"
            values[event] = rates[name, pmu, row["scope"], row["id"]]["value"]
        return formulas.displayed(row["metric"], values, CHA_BOXES)

    # By perf's rules the same rates have to give perf's value, which vouches for them and for the evaluator.
    assert [row for row in rows if not close(evaluate(row, as_perf=True), row)] == []
    return [{**row, "value": evaluate(row, as_perf=False)} for row in rows]


@pytest.mark.parametrize(
    "model, pmu", [("sapphirerapids", None), ("skylakex", None), ("alderlake", "cpu_core"), ("alderlake", "cpu_atom")]
)
def test_where_perf_errs_values_follow_the_scope_and_the_formula(ctl, catalog, reference, model, pmu):
    rows = [row for row in reference(f"hosts/{model}.jsonl") if "quirk" in row and row.get("pmu") == pmu]
    judge(ctl, catalog, model, f"corrected {pmu or 'cpu'} quirks", corrected(ctl, catalog, model, pmu, rows))
