"""Counters that are starved or count far too little, and shares that cannot be true, in each output."""
import json
import re
import subprocess

import pytest
from harness import metric, wait_for
from harness.catalog import write_catalog
from harness.needs import need_tools
from harness.simhost import Simhost

ALL_IS_WELL = "All that is asked for is being measured"
TOO_LITTLE = "far too little"
LOW = 1e-4  # simhost then counts about 100,000 cycles and instructions a second


def small_host():
    return Simhost("skylakex", "--cores", "1")


def with_load(tool, host, load):
    tool.under += ["sh", "-c", f'echo {load} >{host.state}/load; exec "$@"', "sh"]
    return tool


def ask_why(tool, *command):
    """simhost counts a task as a whole CPU, even one that sleeps."""
    return json.loads(tool.text("why", "--json", "--", *command))


@pytest.fixture
def busy_cpu(tree):
    """Keeps the real CPU 0 busy, which is what /proc/stat says of the simulated one too."""
    need_tools("taskset")
    tree.make("a")
    with tree.working(tree.join("a"), "spin", under=["taskset", "-c", "0"]) as process:
        yield process


def test_starvation_is_told_within_three_samples_and_ends_as_quickly(serve, bus, supervisor):
    host = small_host()
    daemon = serve(host=host, metrics=["ipc"], window="1m", **supervisor.options())
    assert ALL_IS_WELL in daemon.get("/").text

    host.set_load(1, share=0)
    scrape = daemon.scrape_after(3)
    assert scrape.value("perfstatd_state", state="degraded") == 1 and scrape.value("perfstatd_groups_starved") > 0
    page = daemon.get("/").text
    assert ALL_IS_WELL not in page and "starved" in page
    assert "starved" in bus.ctl("status").stdout and "starved" in supervisor.told("STATUS")[-1]

    host.set_load(1)
    scrape = daemon.scrape_after(2)
    assert scrape.value("perfstatd_state", state="running") == 1 and scrape.value("perfstatd_groups_starved") == 0
    assert ALL_IS_WELL in daemon.get("/").text and daemon.log.count("counters are starved") == 1


def test_the_daemon_withholds_the_metrics_of_low_counters_at_every_scope(serve, bus, tree, busy_cpu):
    host = small_host()
    daemon = serve(host=host, metrics=["ipc", "page_faults_per_second"], window="1s",
                   cgroups={"match": [tree.path("a")]})
    bus.ctl("watch", str(busy_cpu.pid))
    scopes = {"system": {}, "cpu": {"cpu": 0}, "cgroup": {}, "process": {}}

    def scrape_with(is_served):
        scrape = daemon.scrape()
        served = {bool(scrape.select(f"perfstat_{scope}_ipc", **labels)) for scope, labels in scopes.items()}
        return served == {is_served} and scrape

    wait_for("the gauges", lambda: scrape_with(True))
    host.set_load(LOW)
    scrape = wait_for("the gauges to go", lambda: scrape_with(False))
    assert scrape.reason("ipc") == "implausible" and scrape.reason("page_faults_per_second") == "ok"
    assert scrape.select("perfstat_cgroup_metric_available", metric="ipc", reason="implausible")
    assert TOO_LITTLE in bus.ctl("get", "ipc", status=1).stderr and TOO_LITTLE in daemon.get("/").text

    # The recording rules need these series, and the host's totals stand still with their observed time.
    assert not scrape.select("perfstat_metric_info", metric="ipc")
    assert not scrape.select("perfstat_cgroup_events_total", event="cycles")
    later = daemon.scrape_after(2)
    assert later.observed("cycles", "cpu", cpu=0) == scrape.observed("cycles", "cpu", cpu=0)

    host.set_load(1)
    assert wait_for("the gauges to return", lambda: scrape_with(True)).select("perfstat_metric_info", metric="ipc")


@pytest.mark.parametrize("load", [LOW, 1])
@pytest.mark.parametrize("target", ["-a", "-p"])
def test_stat_withholds_them_too(ctl, busy_cpu, target, load):
    host = small_host()
    words = ["-p", str(busy_cpu.pid)] if target == "-p" else ["-a"]
    text = with_load(ctl(host), host, load).text("stat", "-M", "ipc", "-I", "1s", "--count", "1", *words)
    (line,) = [line for line in text.splitlines() if line.split()[:1] == ["ipc"]]
    assert ("no value" in line, TOO_LITTLE in line) == (load == LOW, load == LOW)


@pytest.mark.parametrize("events, bounded, told", [
    ("instructions", "instructions", f"is not among the rows; the hardware counters have counted {TOO_LITTLE}"),
    ("cycles:u", "cycles:u", f"is not among the rows; the hardware counters have counted {TOO_LITTLE}"),
    ("instructions,branches", "branches", "branches cannot be trusted"),
    ("instructions,branches,branch-misses,r1,r2,r3,r4,r5", "r5", "r5 cannot be trusted"),
    ("branches", "branches", "no hardware event shows that the counters work")])
def test_dead_counters_pass_no_check(ctl, events, bounded, told):
    host = small_host()
    result = with_load(ctl(host), host, 0).run("diff", "--run", "true", "--run", "true", "-r", "4", "-e", events,
                                               "--fail-above", f"{bounded}=2%", status=2)
    assert told in result.stderr


def test_no_host_runs_a_command_on_nothing(ctl):
    host = small_host()
    told = with_load(ctl(host), host, 0).run("stat", "-a", "-e", "cycles", "true").stderr
    assert "no value" in told and TOO_LITTLE in told


def test_dead_counters_leave_software_events_to_be_checked(ctl):
    host = small_host()
    text = with_load(ctl(host), host, 0).text("diff", "--run", "true", "--run", "true", "-r", "4", "-e",
                                              "instructions,major-faults", "--fail-above", "major-faults=1000000%")
    assert f"in 4, the hardware counted {TOO_LITTLE}" in text and "The check has passed" in text


def test_the_median_of_runs_says_how_many_have_no_value(ctl, tmp_path):
    host = small_host()
    tool = ctl(host)
    starve_after_first = f"test -e {tmp_path}/ran && echo 1 0 >{host.state}/load; touch {tmp_path}/ran"
    told = tool.run("stat", "-e", "instructions", "-r", "3", "--pre", starve_after_first, "true").stderr
    assert "no value in 2 of the runs" in told


def test_why_finds_no_bottleneck_in_low_counts(ctl):
    host = small_host()
    answer = ask_why(with_load(ctl(host), host, LOW), "sleep", "0.8")
    assert answer["path"] == [] and any(TOO_LITTLE in spot for spot in answer["not_looked_at"])


@pytest.fixture
def tree_catalog(tmp_path):
    """Below backend bound, one node is impossible, one is sound, and one misses 0 by a rounding error."""
    def node(name, share, group):
        return metric(name, f"{share} * cycles / cycles", MetricGroup=group, ScaleUnit="100%")

    below = "TopdownL2;tma_backend_bound_group"
    return write_catalog(tmp_path, [
        node("tma_backend_bound", "0 * instructions + 0.5", "TopdownL1"),
        node("tma_amx_busy", 2.2, below), node("tma_divider", 0.3, below), node("tma_rest", -0.005, below),
        node("tma_negative", "0 * r77 - 0.2", below), node("cpus_in_percent", 2.2, "Summary"),
        metric("tma_asleep", "r1234 / cycles", MetricGroup="TopdownL3;tma_rest_group", ScaleUnit="100%")])


def test_an_impossible_share_is_absent_and_no_step_of_the_drilldown(start, tree_catalog):
    daemon = start(host=small_host(), catalog=tree_catalog, drilldown=True, metrics=["cpus_in_percent"])
    scrape = wait_for("level 2", lambda: (scrape := daemon.scrape()).select(
        "perfstat_system_bottleneck_ratio", level=2) and scrape)
    assert set(scrape.by("node", "perfstat_system_bottleneck_ratio")) == {"tma_backend_bound", "tma_divider"}
    assert scrape.reason("tma_amx_busy") == scrape.reason("tma_negative") == "implausible"
    assert "perfstat_system_tma_amx_busy" not in scrape.text and "amx busy 220%" not in daemon.get("/").text
    assert scrape.value("perfstat_system_tma_rest_ratio") == 0
    assert scrape.value("perfstat_system_cpus_in_percent_ratio") == pytest.approx(2.2)


def test_an_impossible_share_is_no_finding_of_why_or_stat(ctl, tree_catalog):
    host = small_host()
    tool = ctl(host, catalog=tree_catalog)
    assert "above 100%" in tool.text("stat", "-M", "tma_amx_busy", "-I", "100ms", "--count", "1")
    until_level_2 = 'until grep -q "config=0x77 .* pid=$$ " "$0"; do kill -0 $PPID || exit; sleep 0.1; done'
    answer = ask_why(tool, "sh", "-c", until_level_2, host.state / "opens.log")
    assert [node["metric"] for node in answer["path"]] == ["tma_backend_bound", "tma_divider"]
    assert any(spot.startswith("tma_amx_busy, because") for spot in answer["not_looked_at"])


def test_a_dormant_stage_is_not_starved(start, tree_catalog):
    scrape = start(host=small_host(), catalog=tree_catalog, drilldown=True, metrics=[], window="1m").scrape_after(5)
    assert scrape.reason("tma_asleep") == "dormant"
    assert scrape.value("perfstatd_groups_starved") == 0 and scrape.value("perfstatd_state", state="running") == 1


@pytest.mark.parametrize("name, recorded", [("tma_amx_busy", None), ("tma_divider", 0.3), ("tma_rest", 0)])
def test_the_rules_record_no_impossible_share(ctl, tree_catalog, tmp_path, name, recorded):
    need_tools("promtool")
    rules = ctl(small_host(), catalog=tree_catalog, metrics=[name]).text("rules")
    formula = re.search(r'formula: "(\w+)"', rules)[1]
    series = {f'perfstat_metric_info{{metric="{name}",pmu="cpu",formula="{formula}"}}': "1x10",
              'perfstat_system_events_total{event="cycles",pmu="cpu"}': "0+6000x10",
              'perfstat_system_observed_seconds_total{event="cycles",pmu="cpu"}': "0+60x10"}
    samples = [] if recorded is None else [{"labels": "{}", "value": 100 * recorded}]
    percent = f"round(100 * sum(fleet:perfstat_{name}_ratio:rate5m))"
    query = {"expr": percent, "eval_time": "10m", "exp_samples": samples}
    inputs = [{"series": key, "values": values} for key, values in series.items()]
    (tmp_path / "rules.yml").write_text(rules)
    test = {"interval": "1m", "input_series": inputs, "promql_expr_test": [query]}
    (tmp_path / "test.yml").write_text(json.dumps({"rule_files": ["rules.yml"], "tests": [test]}))
    subprocess.run(["promtool", "test", "rules", tmp_path / "test.yml"], check=True)
