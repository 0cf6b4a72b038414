"""One parser for what `perf stat` and `perfstatctl stat` print with -x and -j."""
import csv
import json
import re

PLACES = {"-A": "cpu", "--per-socket": "socket", "--per-die": "die", "--per-core": "core", "--per-node": "node",
          "--per-thread": "thread"}
NUMBERS = "interval", "aggregate-number", "counter-value", "variance", "event-runtime", "pcnt-running", "metric-value"


def fields_for(flags):
    """By perf's rules, with the keys of -j as their names."""
    place = [name for flag, name in PLACES.items() if flag in flags]
    return [*["interval"] * ("-I" in flags), *place, *["aggregate-number"] * bool(set(place) - {"cpu", "thread"}),
            "counter-value", "unit", "event", *["cgroup"] * bool({"-G", "--for-each-cgroup"} & set(flags)),
            *["variance"] * ("-r" in flags), "event-runtime", "pcnt-running", "metric-value", "metric-unit"]


def _typed(row):
    for key in set(NUMBERS) & set(row):
        if re.fullmatch(r" *-?[\d.]+%?", str(row[key])):
            row[key] = float(str(row[key]).rstrip("%"))
    return row


def parse(text, flags):
    """Returns the events' rows, whose fields have to be exactly the expected ones, and {metric: [value, ...]}."""
    fields, lines = fields_for(flags), [line for line in text.splitlines() if line and not line.startswith("#")]
    if "-j" in flags:
        rows = [json.loads(line) for line in lines]
    else:
        cells = list(csv.reader(lines, delimiter=flags[flags.index("-x") + 1]))
        is_further = [not row[min(fields.index("event"), len(row) - 3)] for row in cells]
        rows = [dict(zip(fields[-2:], row[-2:])) if further else dict(zip(fields, row, strict=True))
                for row, further in zip(cells, is_further)]

    events, metrics = [_typed(row) for row in rows if "event" in row], {}
    assert all(list(row) == fields for row in events), (fields, events)
    for row in map(_typed, rows):
        if re.fullmatch(r"(\S+  )?\w+_\w+", row["metric-unit"]):
            metrics.setdefault(row["metric-unit"], []).append(row["metric-value"])
    return events, metrics
