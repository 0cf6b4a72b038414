"""Prometheus text, parsed."""
import math
import re

SAMPLE = re.compile(r"(\w+)(?:\{(.*)\})? (\S+)")
LABEL = re.compile(r'(\w+)="((?:[^"\\]|\\.)*)"')


class Scrape:
    """Queries take a family's name and any of its labels: scrape.value("perfstat_cpu_ipc", cpu=3)."""

    def __init__(self, text):
        self.text = text
        self.families = {}
        for line in text.split("\n"):
            if line and not line.startswith("#"):
                match = SAMPLE.fullmatch(line)
                assert match, f"not a sample: {line}"
                labels, value = frozenset(LABEL.findall(match[2] or "")), float(match[3])
                family = self.families.setdefault(match[1], {})
                assert labels not in family, f"served twice: {line}"
                assert math.isfinite(value), f"not a number: {line}"
                family[labels] = value

    def select(self, name, **labels):
        """Returns (labels, value) of each series that matches."""
        wanted = {(key, str(value)) for key, value in labels.items()}
        return [(dict(has), value) for has, value in self.families.get(name, {}).items() if wanted <= has]

    def value(self, name, **labels):
        series = self.select(name, **labels)
        assert len(series) == 1, f"{len(series)} series match {name} {labels}"
        return series[0][1]

    def by(self, label, name, **labels):
        """Returns {value of `label`: sample}, where that label tells the matching series apart."""
        series = self.select(name, **labels)
        values = {has[label]: value for has, value in series}
        assert len(values) == len(series), f"{label} does not identify a series of {name}"
        return values

    @property
    def samples(self):
        return self.value("perfstatd_samples_total")

    @property
    def sampled_at(self):
        """When the last sample began, as time.time() has it."""
        return self.value("perfstatd_last_sample_timestamp_seconds")

    @property
    def settings_hash(self):
        (hash,) = self.by("hash", "perfstatd_config_info")
        return hash

    @property
    def reader(self):
        (reader,) = self.by("reader", "perfstatd_reader_info")
        return reader

    @property
    def totals(self):
        """The counters that have to survive everything, by family and labels."""
        return {(name, *sorted(labels)): value for name, family in self.families.items()
                if name.startswith("perfstat_") and name.endswith("_total") for labels, value in family.items()}

    def count(self, event, scope="system", **labels):
        return self.value(f"perfstat_{scope}_events_total", event=event, **labels)

    def observed(self, event, scope="system", **labels):
        return self.value(f"perfstat_{scope}_observed_seconds_total", event=event, **labels)

    def rate(self, event, scope="system", since=None, **labels):
        """Events per observed second, from the start or from an earlier scrape. No test's clock is involved."""
        # The reads of two CPUs may be a millisecond apart, which shows in the system's counters over a short time.
        if scope == "system" and (cpus := self.select("perfstat_cpu_events_total", event=event, **labels)):
            return sum(self.rate(event, "cpu", since, **{**labels, "cpu": has["cpu"]}) for has, _ in cpus)
        count, seconds = self.count(event, scope, **labels), self.observed(event, scope, **labels)
        if since:
            count -= since.count(event, scope, **labels)
            seconds -= since.observed(event, scope, **labels)
        return count / seconds

    def reason(self, metric):
        """Why a metric is or is not available."""
        ((reason, available),) = self.by("reason", "perfstat_metric_available", metric=metric).items()
        assert available == (reason == "ok")
        return reason


def has_made_way(key, totals):
    """Whether it is a culprit or a holder whose place among the five that are named has gone to another."""
    def subject(key):
        return [part for part in key if part[0] not in ("culprit", "comm", "holder", "quota")]

    def is_named(key):
        return subject(key) != list(key) and ("culprit", "other") not in key and ("holder", "other") not in key

    if key in totals or not is_named(key):
        return False
    return sum(subject(other) == subject(key) and is_named(other) for other in totals) == 5


def assert_no_total_falls(*scrapes):
    """Takes scrapes in the order of time. A total that vanishes has fallen too."""
    totals = [scrape.totals for scrape in scrapes]
    assert totals[0]
    for n, (before, after) in enumerate(zip(totals, totals[1:]), 1):
        fallen = {key: (value, after.get(key)) for key, value in before.items()
                  if after.get(key, -1) < value and not has_made_way(key, after)}
        assert not fallen, f"in scrape {n}"
