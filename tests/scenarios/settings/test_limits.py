"""Past a limit the refusal is clear, and up to it the work is bounded: the kernel caps memory and CPU time."""
import itertools
import json
import string

import pytest
from harness import metric
from harness.needs import need_root
from harness.prometheus import promtool
from harness.simhost import Simhost

LEVELS = 60


@pytest.fixture
def run(build, tmp_path):
    """run(files, *words) runs perfstatctl. The first file is perfstatd.json, and the others are in conf.d."""

    def run(files, *words, status=0, host=None):
        (tmp_path / "conf.d").mkdir(exist_ok=True)
        for i, content in enumerate(files):
            path = tmp_path / (f"conf.d/{i}.json" if i else "perfstatd.json")
            path.write_text(content if isinstance(content, str) else json.dumps(content))
        under = [*build.cap(), *(host.command(tmp_path) if host else [])]
        return build.run("perfstatctl", *words, "--config", tmp_path / "perfstatd.json", status=status, under=under)

    return run


def chain(length, formula="m{0} + 1", first="duration_time"):
    return [metric("m0", first), *(metric(f"m{i}", formula.format(i - 1)) for i in range(1, length))]


def numbered(n, formula="duration_time", **keys):
    return [metric(f"m{i}", formula, **keys) for i in range(n)]


def long_sum(terms):
    """Of about 60 kB, and shallow."""
    terms = itertools.cycle(terms)
    groups = ("(" + "+".join(itertools.islice(terms, 100)) + ")" for _ in itertools.count())
    text = next(groups)
    while len(text) < 60_000:
        text += "+" + next(groups)
    return text


def names():
    return ("z" + "".join(letters) for letters in itertools.product(string.ascii_lowercase, repeat=3))


PAST = {
    "the file is larger than 4 MiB": lambda: ["{}" + " " * (4 << 20)],
    "larger than 16 MiB together": lambda: ["{}" + " " * (7 << 19)] * 5,
    "more than 200000 values": lambda: ['{"cpus": [' + "0," * 2_000_000 + "0]}"],
    "nested more than 32 deep": lambda: ["[" * 1_000_000],
    "unknown key 'k0'": lambda: [{f"k{i}": 1 for i in range(199_000)}],
    "more than 10000 items": lambda: [{"metrics": [f"m{i}" for i in range(150_000)]}],
    "longer than 256 KiB": lambda: [{"events": "a," * 2_000_000 + "a"}],
    "more than 8192 events": lambda: [{"events": ["a," * 100_000 + "a"] * 20}],
    "name is longer than 256 bytes": lambda: [[metric("m" * 257, "1")]],
    "longer than 65536 bytes": lambda: [[metric("m", "1" + " " * 65536)]],
    "is more than 4000 operations deep": lambda: [[metric("m", "cs" + "+1" * 4001)]],
    "nested too deeply": lambda: [[metric("m", "(" * 30_000 + "1" + ")" * 30_000)]],
    "refers to, the formula is more than 4000": lambda: [chain(4, "m{0}" + "+1" * 2000)],
    "'m200': metrics refer to each other more than 200 deep": lambda: [chain(5000, "m{0}")],
    "metrics refer to each other more than 200 deep": lambda: [chain(5000)[::-1]],
    "more than 10000 metrics are defined": lambda: [numbered(50_000)],
    "need more than 10000 metrics": lambda: [{"metrics": [f"n{i}" for i in range(5001)], "define": numbered(5000)}],
    "more than 1000000 operations": lambda: [numbered(65, long_sum("1"))],
    "the formulas have more than 1000000": lambda: [[metric("big", long_sum(["cs", "1"])), *numbered(9000, "big + 1")]],
}


@pytest.mark.parametrize("told", PAST)
def test_past_a_limit_the_refusal_names_it(run, told):
    assert told in run(PAST[told](), "plan", status=2).stderr


WITHIN = {
    "file size": lambda: ["{}" + " " * ((4 << 20) - 2)],
    "formula": lambda: [[metric("m", ("cs" + "+1" * 4000).ljust(65536))]],
    "references": lambda: [chain(200)],
    "references, users first": lambda: [chain(200)[::-1]],
    "metrics": lambda: [{"metrics": [], "define": numbered(10_000, MetricThreshold="m0 > m9999")}],
    "misspelt metrics": lambda: [{"metrics": [f"n{i}" for i in range(5000)], "define": numbered(5000, "misspelt")}],
    "misspelt events": lambda: [{"events": list(itertools.islice(names(), 8192))}],
    "names in formulas": lambda: [numbered(10, long_sum(names()))],
}


@pytest.mark.parametrize("what", WITHIN)
def test_up_to_a_limit_there_is_a_plan(run, what):
    assert "lowest expected coverage" in run(WITHIN[what](), "plan").stdout


def test_an_endless_file_is_refused(build):
    result = build.run("perfstatd", "--check", "--config", "/dev/zero", under=build.cap(), status=2)
    assert "larger than" in result.stderr


def test_series_are_counted_with_cgroups_at_their_limit(run):
    def settings(limit):
        return [{"metrics": [], "define": numbered(400), "cgroups": {"match": "/*", "limit": limit}}]

    assert "Each cgroup adds 402 series" in run(settings(49_000), "plan").stdout
    error = run(settings(50_000), "plan", status=2).stderr
    assert "more than 20000000 series" in error and "402 for each of up to 50000 cgroups" in error


def test_rules_may_be_larger_than_memory(build, tmp_path):
    config = tmp_path / "perfstatd.json"
    define = [metric("big", "+".join(["cs"] * 1000)), *numbered(100, "big")]
    config.write_text(json.dumps({"metrics": [], "define": define}))
    groupings = [f"--by={letter * 200}" for letter in "abcde"]
    counted = ["bash", "-o", "pipefail", "-c", '"$@" | wc --bytes', "bash", *build.cap(64)]
    assert int(build.run("perfstatctl", "rules", "--config", config, *groupings, under=counted).stdout) > 64 << 20


def doubling(formula):
    define = chain(LEVELS + 1, formula, "1 + 0 * faults")
    for i, entry in enumerate(define):
        entry["MetricThreshold"] = f"m{i} > m{i // 2} + m{i // 2}"
    return {"metrics": [], "define": define, "thresholds": True, "cgroups": {"match": "/perfstatd-test-none"}}


DOUBLING = {
    "m{0} + M{0}": 2.0**LEVELS,
    "max(m{0}, m{0} + 1)": LEVELS + 1,
    "(m{0} + d_ratio(m{0}, m{0}) if m{0} > 0 & m{0} else m{0} % 7)": LEVELS + 1,
}


@pytest.mark.parametrize("formula", DOUBLING)
def test_references_that_double_are_planned_explained_and_evaluated(build, run, start, formula):
    need_root()
    settings, top = doubling(formula), f"m{LEVELS}"
    explained = json.loads(run([settings], "explain", top, "--json").stdout)
    assert len(explained["references"]) == LEVELS and explained["available"]

    daemon = start(under=build.cap(), **settings)
    scrape = daemon.scrape_after(1)
    assert scrape.value(f"perfstat_system_{top}") == pytest.approx(DOUBLING[formula])
    assert f'perfstat_metric_info{{metric="{top}"' in scrape.text
    assert top in daemon.get("/").text


@pytest.mark.parametrize("formula", DOUBLING)
def test_prometheus_evaluates_the_rules_for_references_that_double(run, tmp_path, formula):
    rules, top = tmp_path / "rules", f"m{LEVELS}"
    run([doubling(formula)], "rules", "--range", "1m", "--output", rules, host=Simhost("skylakex", "--cores", "1"))
    for prefix in "cgroup_", "":
        (half,), (whole,) = (rules.glob(f"{prefix}m{level}-*.yml") for level in (LEVELS // 2, LEVELS))
        assert whole.stat().st_size < 2.1 * half.stat().st_size

    digest, labels = whole.stem.split("-")[1], '{event="page-faults",pmu="software"}'
    (tmp_path / "test.yml").write_text(json.dumps({"rule_files": [str(whole)], "tests": [{
        "interval": "30s",
        "input_series": [
            {"series": f"perfstat_system_events_total{labels}", "values": "0+600x2"},
            {"series": f"perfstat_system_observed_seconds_total{labels}", "values": "0+30x2"},
            {"series": f'perfstat_metric_info{{metric="{top}",formula="{digest}"}}', "values": "1+0x2"},
        ],
        "promql_expr_test": [{
            "expr": f"sum(fleet:perfstat_{top}:rate1m)",
            "eval_time": "1m",
            "exp_samples": [{"labels": "{}", "value": DOUBLING[formula]}],
        }],
    }]}))
    status, output = promtool("test", "rules", tmp_path / "test.yml")
    assert status == 0, output
