"""perfstatctl list, explain, plan and stat, for people and as JSON."""
import json
import re

import pytest
from harness import metric
from harness.catalog import event, write_catalog
from harness.ctl import by_place
from harness.simhost import Simhost
from pytest import approx

LEVEL_1 = {"MetricGroup": "TopdownL1;tma_L1_group", "ScaleUnit": "100%"}
LEVEL_2 = {"MetricGroup": "TopdownL2;tma_L2_group;tma_stalled_group", "ScaleUnit": "100%"}
ENTRIES = [
    event("LOADS.ALL", 0x11, UMask="0x2"),
    event("LOADS.FAR", 0xB7, UMask="0x1", MSRIndex="0x1a6,0x1a7", MSRValue="0x10001"),
    event("ELSEWHERE", 1, Unit="NOSUCH"),
    metric("load_share", "LOADS.ALL / instructions if #smt_on else LOADS.FAR", MetricGroup="Memory",
           ScaleUnit="100%", BriefDescription="Loads among instructions"),
    metric("absent", "ELSEWHERE"),
    metric("tma_stalled", "0.5 + 0 * cycles", MetricThreshold="tma_stalled > 0.2", **LEVEL_1),
    metric("tma_working", "0.5 + 0 * cycles", MetricThreshold="tma_working > 0.7", **LEVEL_1),
    metric("tma_a_cause", "0.3 + 0 * cycles", **LEVEL_2),
]
EIGHT_EVENTS = "{r11,r12,r13,r14},{r15,r16,r17,r18}"  # twice what the host has counters for


@pytest.fixture
def tool(ctl, tmp_path):
    return ctl(Simhost(), catalog=write_catalog(tmp_path, ENTRIES))


def line_with(word, text):
    (line,) = [line for line in text.splitlines() if word in line]
    return line


def test_list_metrics_and_groups(tool):
    lines = {line["name"]: line for line in tool.json("list", "metrics")}
    expected = {"series": "load_share_ratio", "unit": "%", "available": True, "description": "Loads among instructions"}
    assert {key: lines["load_share"][key] for key in expected} == expected
    assert (lines["absent"]["available"], lines["absent"]["reason"]) == (False, "no_pmu")
    text = tool.text("list", "metrics", "LOAD_")
    assert "Loads among instructions" in text and "tma_stalled" not in text
    assert {"Essentials", "Memory", "TopdownL1"} <= set(tool.text("list", "groups").split())


def test_list_events(tool):
    lines = tool.json("list", "events", "loads.")
    codes = {line["name"].lower(): (line["pmu"], line["config"], line["config1"]) for line in lines}
    assert codes == {"loads.all": ("cpu", "0x211", "0x0"), "loads.far": ("cpu", "0x1b7", "0x10001")}
    offered, known = tool.text("list", "events").lower(), tool.text("list", "events", "--all").lower()
    assert "loads.all" in offered and "elsewhere" not in offered and "elsewhere" in known


def test_explain_shows_the_folded_formula_and_what_stands_in_the_way(tool):
    text = tool.text("explain", "Load_Share").lower()
    assert re.search(r"loads\.all / instructions$", text, re.M) and "corrected" not in text
    assert "nosuch" in tool.text("explain", "absent").lower()


def test_plan_foretells_the_daemon(start, ctl):
    settings = {"metrics": ["page_faults_per_second"], "events": [EIGHT_EVENTS], "scopes": ["system", "cpu"]}
    groups, metrics, summary = ctl(Simhost(), **settings).plan()
    host = Simhost()
    scrape = start(host=host, **settings).scrape()
    assert summary["descriptors"] == sum(group["descriptors"] for group in groups) == len(host.open_events())
    assert (summary["groups"], summary["descriptors_per_cpu"]) == (4, 12), "three of them are APERF"
    assert summary["coverage"] == approx(min(scrape.by("event", "perfstat_event_coverage_ratio").values()), abs=0.01)
    assert summary["series"] == sum(len(has) for name, has in scrape.families.items() if name.startswith("perfstat_"))
    assert metrics["page_faults_per_second"]["coverage"] == 1

    text = ctl(Simhost(), **settings).text("plan")
    assert all(word in text for word in ("r18", "50", str(summary["descriptors"]), str(summary["series"])))


def test_stat_prints_each_interval_and_a_summary_of_the_total_counts(ctl):
    tool = ctl(Simhost(), metrics=[], define=[metric("twice", "2 * cycles", ScaleUnit="1e-3kc")], events=["cycles"])
    lines = tool.json("stat", "--count", "3", "-I", "1s", "--summary")
    *counts, total = [line for line in lines if "event" in line]
    *values, whole = [line for line in lines if "metric" in line]
    assert [line.get("summary", False) for line in [*values, whole]] == [False, False, False, True]
    assert total["summary"] and total["count"] == approx(sum(line["count"] for line in counts), rel=0.005)
    assert whole["duration"] == approx(sum(line["duration"] for line in values), rel=0.005)
    assert (whole["value"], whole["unit"]) == (approx(total["count"] / 500, rel=0.005), "kc")


def test_stat_gives_each_line_the_duration_of_its_own_counts(ctl):
    """The CPUs are read one after another, so their intervals differ. On simhost the rates do not."""
    tool = ctl(Simhost(), metrics=[], define=[metric("twice", "2 * cycles")], events=["cycles"])
    rates = {}
    for line in tool.json("stat", "--count", "3", "-I", "50ms", "--scopes", "system,cpu"):
        count = line["count"] if "event" in line else line["value"] / 2
        if "metric" in line or line["scope"] == "cpu":
            rates.setdefault((line["scope"], line["id"]), []).append(count / line["duration"])
    assert len(rates) == 17
    for first, *others in rates.values():
        assert others == approx([first] * len(others), rel=1e-5)


def test_stat_scales_multiplexed_counts_unless_told_not_to(tool):
    def rate(*flags):
        (line,) = [line for line in tool.stat(*flags, kind="event") if line["event"] == "r11"]
        return line["count"] / line["duration"], line["coverage"]

    alone, _ = rate("-e", "r11")
    assert rate("-e", EIGHT_EVENTS) == approx((alone, 0.5), rel=0.1)
    assert rate("-e", EIGHT_EVENTS, "--no-scale") == approx((alone / 2, 0.5), rel=0.1)


def test_stat_tells_places_apart(tool):
    lines = tool.stat("-M", "load_share", "--scopes", "socket,core")
    assert len({(line["socket"], line["id"]) for line in lines if line["scope"] == "core"}) == 8
    sockets = by_place([line for line in lines if line["scope"] == "socket"])
    assert set(sockets) == {("load_share", None, "socket", 0), ("load_share", None, "socket", 1)}


def test_stat_shows_topdown_as_a_tree_with_crossed_thresholds_marked(tool):
    text = tool.text("stat", "--count", "1", "-I", "50ms", "-M", "TopdownL1,TopdownL2")
    stalled, cause, working = (line_with(name, text) for name in ("tma_stalled", "tma_a_cause", "tma_working"))
    assert text.splitlines().index(cause) == text.splitlines().index(stalled) + 1
    assert cause.index("tma_") > stalled.index("tma_") == working.index("tma_")
    assert re.search(r"\b50(\.0*)? *%", working)
    assert "threshold" in stalled and "threshold" not in working + cause


@pytest.mark.parametrize("arguments, nearest", [
    (["stat", "--count", "1", "-M", "load_shore"], "load_share"),
    (["stat", "--count", "1", "-M", "TopdwnL1"], "TopdownL1"),
    (["stat", "--count", "1", "-e", "loads.al"], "loads.all"),
    (["explain", "lod_share"], "load_share"),
])
def test_a_misspelt_name_is_an_error_with_a_suggestion(tool, arguments, nearest):
    assert nearest.lower() in tool.run(*arguments, status=2).stderr.lower()


@pytest.mark.parametrize("arguments, message", [
    (["stat", "--csv"], "unknown flag '--csv'\n"),
    (["plan", "--repeat", "3"], "plan takes no --repeat\n"),
    (["stat", "--sumary"], "unknown flag '--sumary'; did you mean '--summary'?\n"),
    (["stat", "--thread", "0"], "stat takes no --thread\n"),
    (["stat", "--inter", "1s"], "unknown flag '--inter'; did you mean '--interval'?\n"),
    (["stat", "--count"], "--count needs a value\n"),
    (["stat", "--summary=yes"], "--summary takes no value\n"),
    (["--count", "1", "stat"], "--count goes after the command\n"),
    (["plan", "-r", "3"], "plan takes no -r\n"),
    (["status", "--listen", ":1"], "status takes no --listen\n"),
    (["-M", "ipc", "top"], "top takes no --metrics\n"),
    (["watch", "1", "-e", "cycles"], "watch takes no -e\n"),
    (["why", "-p", "1", "-p", "2"], "--pid may be given only once\n"),
    (["stat", "--per-core=yes"], "--per-core takes no value\n"),
    (["help", "explan"], "did you mean 'explain'?\n"),
    (["plan", "--log-level", "loud"], "not 'loud'\n"),
])
def test_a_flag_is_named_and_only_a_close_one_is_suggested(build, arguments, message):
    assert build.run("perfstatctl", *arguments, status=2).stderr.endswith(message)


@pytest.mark.parametrize("words", [["top", "--help"], ["top", "-h"], ["help", "top"], ["--help", "top"]], ids=" ".join)
def test_a_command_has_a_help_of_its_own(build, words):
    text = build.run("perfstatctl", *words).stdout
    assert text.startswith("Usage: perfstatctl top [--cgroups] [--count N]\nShow the daemon's values live")
    assert re.search(r"--count N +stop after N", text) and "--repeat" not in text and "--listen" not in text


@pytest.mark.parametrize("words", [["-x", "x=3"], ["-page_faults", "page_faults=3"], ["-e + 0", "e=3"], ["-3"],
                                   ["--", "-e", "e=3"]], ids=" ".join)
def test_a_formula_may_begin_with_a_minus(build, words):
    assert build.run("perfstatctl", "eval", *words).stdout == "-3\n"


def test_a_key_that_is_like_no_other_gets_no_suggestion(build, tmp_path):
    (tmp_path / "settings.json").write_text('{"otlp": {}}')
    result = build.run("perfstatd", "--check", "--config", tmp_path / "settings.json", status=2)
    assert result.stderr.endswith("'otlp'\n")


@pytest.mark.parametrize("flags, under", [(["--log-level", "debug"], []), ([], ["env", "SYSTEMD_LOG_LEVEL=debug"])])
def test_debug_messages_show_what_was_opened_and_refused(start, flags, under):
    log = start(*flags, under=under, metrics=[], events=["page-faults", "software/config=999/"]).log
    assert "opened type 1, config 0x2," in log and "the kernel refused type 1, config 0x3e7," in log
    assert "planned a group on software" in log
    assert "opened type" not in start(metrics=[], events=["page-faults"]).log


def test_tables_go_by_the_width_of_characters(build, tmp_path):
    define = [metric("a", "1", ScaleUnit="1次数"), metric("b", "1", ScaleUnit="1abcd")]
    (tmp_path / "settings.json").write_text(json.dumps({"define": define, "metrics": [], "interval": "10ms"}))
    lines = build.run("perfstatctl", "stat", "--count", "1", "--config", tmp_path / "settings.json").stdout.splitlines()
    assert lines[1].replace("次数", "abcd").replace(" a ", " b ") == lines[2]
