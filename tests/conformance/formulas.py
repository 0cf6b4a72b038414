"""A second reader of the catalog, which shares nothing with perfstatd's."""
import json
import math
import re

from harness import TOP

TOKEN = re.compile(r"(?P<number>(?<![\w.])[\d.]+(?:e-?\d+)?(?![\w.]))|(?P<name>#?(?:[\w.:@?=]|\\.)+)")
QUERY = re.compile(r"\b(source_count|has_event|strcmp_cpuid_str|aggr_nr|event_scale)\(([^()]*)\)")
WORDS = {"if", "else", "min", "max", "d_ratio", "NaN"}


def entries(catalog, arch, model):
    """The objects in a model's files, completed from the architecture's standard ones."""

    def objects(folder):
        files = sorted(path for path in folder.glob("*.json") if path.name != "metricgroups.json")
        return [entry for path in files for entry in json.loads(path.read_text(encoding="utf-8"))]

    standard = {entry.get("EventName", entry.get("MetricName", "")).lower(): entry for entry in objects(catalog / arch)}
    own = objects(catalog / arch / model)
    return [{**standard[entry["ArchStdEvent"].lower()], **entry} if "ArchStdEvent" in entry else entry for entry in own]


def corrections():
    """{(name, original formula): the entry of config/corrections.json that replaces it}"""
    faults = json.loads((TOP / "config/corrections.json").read_text())
    return {(entry["MetricName"], original): entry
            for fault in faults for entry in fault["Metrics"] for original in entry["Replaces"]}


def names(formula):
    return {match["name"] for match in TOKEN.finditer(QUERY.sub("0", formula))} - WORDS - {None}


class Formulas:
    """The metrics among some entries, for one core type. They are evaluated as Python, without perf's NaN rules."""

    def __init__(self, entries, pmu=None, corrected=False):
        metrics = [entry for entry in entries if "MetricExpr" in entry and pmu in (None, entry.get("Unit"))]
        fixes = corrections() if corrected else {}
        self.metrics = {entry["MetricName"]: {**entry, **fixes.get((entry["MetricName"], entry["MetricExpr"]), {})}
                        for entry in metrics}

    def builds_on(self, name):
        """The metric, and all that it refers to."""
        if name not in self.metrics:
            return set()
        return {name}.union(*map(self.builds_on, names(self.metrics[name]["MetricExpr"])))

    def events(self, name):
        leaves = set().union(*(names(self.metrics[metric]["MetricExpr"]) for metric in self.builds_on(name)))
        return {leaf for leaf in leaves if leaf not in self.metrics and leaf[0] != "#" and leaf != "duration_time"}

    def displayed(self, metric, value_of, ask):
        """The metric after its ScaleUnit. value_of(name) gives events and literals, ask(function, name) the rest."""
        known = {}

        def value(name):
            if name not in self.metrics:
                return value_of(name)
            if name not in known:
                text = QUERY.sub(lambda match: repr(ask(match[1], match[2])), self.metrics[name]["MetricExpr"])
                functions = {"value": value, "d_ratio": lambda a, b: b and a / b, "NaN": math.nan}
                known[name] = eval(TOKEN.sub(translate, text).strip(), functions)
            return known[name]

        def translate(match):
            return match[0] if match["number"] or match[0] in WORDS else f"value({match[0]!r})"

        return value(metric) * float(re.match(r"[\d.]+(e-?\d+)?", self.metrics[metric].get("ScaleUnit", "1"))[0])
