"""Counts that physical machines gave, and the values that perf printed for them."""
import json
import re

from formulas import Formulas, entries, names

CPU_IDS = {"arm64/arm/neoverse-n2-v2": "0x00000000410fd490"}  # these counts have the erratum of r0p0
LITERALS = {"#slots": 5, "#smt_on": 1, "#core_wide": 1}


def written_out(formulas, name):
    """The formula with those that it refers to in their places."""
    text = formulas.metrics[name]["MetricExpr"]
    for inner in names(text) & set(formulas.metrics):
        whole = f"({written_out(formulas, inner)})"
        text = re.sub(rf"(?<![\w.@]){re.escape(inner)}(?![\w.@])", lambda _: whole, text)
    return text


def test_published_counts_give_what_perf_printed(build, each_catalog, reference):
    wrong, n_values = [], 0
    for row in reference("hardware-counts.jsonl"):
        formulas = Formulas(entries(each_catalog, *row["model"].split("/", 1)), row["unit"], corrected=True)
        counts = {event.lower(): count for event, count in row["counts"].items()}
        for metric, printed in row["printed"].items():
            ids = {event: event.replace("\\", "") for event in formulas.events(metric) | {"duration_time"}}
            plain = {id: re.sub(r"^cpu_\w+@(.*)@$", r"\1", id).lower() for id in ids.values()}
            case = {"expr": written_out(formulas, metric), "literals": LITERALS, "cpuid": CPU_IDS.get(row["model"], ""),
                    "values": {id: counts[name] for id, name in plain.items() if name in counts}}
            answer = json.loads(build.run("perfstatctl", "eval", "--batch", input=json.dumps(case)).stdout)["value"]
            scale = float(re.match(r"[\d.]+", formulas.metrics[metric].get("ScaleUnit", "1"))[0])
            if isinstance(answer, str) or abs(answer * scale - printed) > 0.0501:
                wrong.append(f"{row['model']}: {metric} is {answer} times {scale}, and perf printed {printed}")
            n_values += 1
    print(f"{n_values - len(wrong)} of {n_values} values agree")
    assert not wrong, "\n".join(wrong)
