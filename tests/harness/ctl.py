"""The commands of perfstatctl that need no daemon."""
import json
import tempfile
from pathlib import Path


class Ctl:
    """Runs them on the real kernel or on the Simhost `host`, with the settings given here and no others."""

    def __init__(self, build, parent, host=None, cpuid=None, **settings):
        folder = Path(tempfile.mkdtemp(dir=parent))
        self.build, self.config = build, folder / "perfstatd.json"
        self.config.write_text(json.dumps({"scopes": ["system"], **settings}, default=str))
        self.under = [*(host.command(folder) if host else []), *(["env", f"PERF_CPUID={cpuid}"] if cpuid else [])]

    def run(self, command, *arguments, status=0):
        words = command, "--config", self.config, *arguments
        return self.build.run("perfstatctl", *words, status=status, under=self.under)

    def text(self, *arguments):
        return self.run(*arguments).stdout

    def json(self, *arguments):
        return [json.loads(line) for line in self.text(*arguments, "--json").splitlines()]

    def stat(self, *arguments, kind="metric", interval="200ms"):
        """The metric lines, or the event lines, of one interval."""
        return [line for line in self.json("stat", "--count", "1", "-I", interval, *arguments) if kind in line]

    def plan(self, *arguments):
        """Returns the groups, the metrics by name, and the summary."""
        *lines, summary = self.json("plan", *arguments)
        assert summary["summary"]
        return [x for x in lines if "group" in x], {x["metric"]: x for x in lines if "metric" in x}, summary


def by_place(lines):
    """The metric lines of `stat`, by (metric, pmu, scope, id)."""
    places = {place(line): line for line in lines}
    assert len(places) == len(lines), "a value is printed twice"
    return places


def place(line):
    return line["metric"], line.get("pmu"), line["scope"], line["id"]
