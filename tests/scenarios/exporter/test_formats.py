"""Independent parsers accept both formats of /metrics, and find the same in them."""
import importlib
import importlib.util
import re
import subprocess

import pytest
from harness import metric
from harness.hostile import NAMES, TEXT, hostile_settings
from harness.needs import need, need_tools
from harness.simhost import Simhost

OPENMETRICS = {"Accept": "application/openmetrics-text; version=1.0.0"}
SCOPES = ["system", "node", "socket", "die", "core", "cpu"]


def parse(module, text):
    need(importlib.util.find_spec("prometheus_client"), "python3-prometheus-client")
    parser = importlib.import_module(f"prometheus_client.{module}")
    return {family.name: family for family in parser.text_string_to_metric_families(text)}


def series(families):
    found = [(x.name, *sorted(x.labels.items())) for family in families.values() for x in family.samples]
    assert len(set(found)) == len(found), "a series is served twice"
    return set(found)


def promtool(*arguments, input=""):
    need_tools("promtool")
    return subprocess.run(["promtool", *arguments], input=input, capture_output=True, encoding="utf-8")


@pytest.fixture
def both_formats(start, tmp_path):
    """Starts a daemon, has all four parsers read it, and gives the families of the text and of OpenMetrics."""

    def both_formats(**options):
        daemon = start(interval="600s", **options)  # so both pages show the first sample
        text, openmetrics = daemon.get("/metrics").text, daemon.get("/metrics", OPENMETRICS).text
        assert openmetrics.endswith("\n# EOF\n") and not text.endswith("\n# EOF\n")

        checked = promtool("check", "metrics", input=text)
        assert (checked.returncode, checked.stdout + checked.stderr) == (0, "")
        # promtool reads OpenMetrics only to backfill, for which each sample needs a time.
        timed = tmp_path / "timed.txt"
        timed.write_text(re.sub(r"(?m)^[^#\n].*", r"\g<0> 1700000000", openmetrics), encoding="utf-8")
        stored = promtool("tsdb", "create-blocks-from", "openmetrics", timed, tmp_path / "blocks")
        assert stored.returncode == 0, stored.stderr

        plain, strict = parse("parser", text), parse("openmetrics.parser", openmetrics)
        assert series(plain) == series(strict)
        assert int(stored.stdout.splitlines()[1].split()[-2]) == len(series(strict)), stored.stdout
        assert {name: x.type for name, x in plain.items()} == {name: x.type for name, x in strict.items()}
        return plain, strict

    return both_formats


def test_on_this_machine(both_formats):
    _, families = both_formats(scopes=SCOPES)
    assert families["perfstatd_samples"].type == "counter"
    assert families["perfstatd_sample_age_seconds"].unit == "seconds"


def test_on_a_hybrid_host(both_formats):
    plain, strict = both_formats(host=Simhost("alderlake"), scopes=SCOPES)
    assert {x.labels["pmu"] for x in strict["perfstat_cpu_ipc"].samples} == {"cpu_core", "cpu_atom"}
    assert strict["perfstat_system_observed_seconds"].unit == "seconds"
    assert strict["perfstat_metric_coverage_ratio"].unit == "ratio"
    for name in "perfstat_cpu_ipc", "perfstat_cpu_events":
        assert [x.value for x in plain[name].samples] == [x.value for x in strict[name].samples]


def test_any_bytes_are_escaped_and_different_names_stay_apart(both_formats, tmp_path):
    for families in both_formats(**hostile_settings(tmp_path)):
        gauges = [x.value for name, family in families.items() if name.startswith("perfstat_system_")
                  and family.type == "gauge" and name != "perfstat_system_own" for x in family.samples]
        assert sorted(gauges) == [1000 + n for n in range(len(NAMES))]
        labels = {x.labels["metric"] for x in families["perfstat_metric_available"].samples if x.value}
        assert len(labels) == len(NAMES) + 1
        assert {"own", 'odd"name', "odd\nname", "oddµname", "odd name"} <= labels
        assert families["perfstat_system_own"].documentation.startswith(TEXT[: TEXT.index("\r")])


@pytest.mark.parametrize("name", ["events", "observed_seconds"])
def test_a_name_that_openmetrics_cannot_tell_from_a_counter_is_served_as_text(start, name):
    response = start(define=[metric(name, "7 + 0 * duration_time")]).get("/metrics", OPENMETRICS)
    assert response.getheader("Content-Type").startswith("text/plain; version=0.0.4")
    assert f"\nperfstat_system_{name} 7\n" in response.text and "# EOF" not in response.text
