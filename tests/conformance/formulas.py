"""A second reader of the catalog, which shares nothing with perfstatd's."""
import json
import re

TOKEN = re.compile(r"(?P<number>[\d.]+(?:e-?\d+)?)|(?P<name>#?(?:[\w.:@?]|\\.)+)")
WORDS = {"if", "else", "min", "max", "d_ratio", "source_count", "has_event", "strcmp_cpuid_str"}


def entries(catalog, arch, model):
    """The objects in a model's files, completed from the architecture's standard ones."""

    def objects(folder):
        files = sorted(path for path in folder.glob("*.json") if path.name != "metricgroups.json")
        return [entry for path in files for entry in json.loads(path.read_text(encoding="utf-8"))]

    standard = {entry.get("EventName", entry.get("MetricName", "")).lower(): entry for entry in objects(catalog / arch)}
    own = objects(catalog / arch / model)
    return [{**standard[entry["ArchStdEvent"].lower()], **entry} if "ArchStdEvent" in entry else entry for entry in own]


def names(formula):
    return {match["name"] for match in TOKEN.finditer(formula)} - WORDS - {None}


class Formulas:
    """The metrics of one x86 model and core type. They are evaluated as Python, which lacks perf's NaN rules."""

    def __init__(self, catalog, model, pmu):
        metrics = [entry for entry in entries(catalog, "x86", model) if "MetricExpr" in entry]
        self.metrics = {entry["MetricName"]: entry for entry in metrics if pmu in (None, entry.get("Unit"))}

    def events(self, name):
        if name in self.metrics:
            return set().union(*map(self.events, names(self.metrics[name]["MetricExpr"])))
        return set() if name.startswith("#") or name == "duration_time" else {name}

    def displayed(self, metric, values, sources):
        """The metric after its ScaleUnit, from the `values` of events and literals."""

        def value(name):
            if name not in self.metrics:
                return values[name]
            code = TOKEN.sub(translate, self.metrics[name]["MetricExpr"])
            return eval(code, {"value": value, "source_count": lambda event: sources})

        def translate(match):
            return match[0] if match["number"] or match[0] in WORDS else f"value({match[0]!r})"

        return value(metric) * float(TOKEN.match(self.metrics[metric].get("ScaleUnit", "1"))["number"])
