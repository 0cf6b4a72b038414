"""How the catalog is found and read, and what happens without one."""
import json

import pytest
from harness import metric
from harness.catalog import event, write_catalog
from harness.simhost import Simhost

ANSWER = [metric("answer", "42")]


@pytest.mark.parametrize("known", [None, "GenuineIntel-6-55-[5-9]"], ids=["no catalog", "unknown CPU"])
def test_built_in_metrics_work_and_the_log_says_how_to_get_more(start, tmp_path, known):
    catalog = write_catalog(tmp_path, ANSWER, known) if known else tmp_path / "none"
    daemon = start(host=Simhost(), catalog=catalog, metrics=["ipc", "answer"])
    assert (daemon.scrape().reason("ipc"), daemon.scrape().reason("answer")) == ("ok", "unknown")
    assert "catalog import" in daemon.log
    assert ("GenuineIntel-6-55-4" if known else str(catalog)) in daemon.log


@pytest.mark.parametrize("text", ["", '[{"MetricName": "cut', "42", "[" * 100000], ids=["empty", "cut", "42", "deep"])
def test_a_damaged_file_is_named_and_the_rest_is_served(start, tmp_path, text):
    catalog = write_catalog(tmp_path, ANSWER)
    (catalog / "x86/tiny/a-damaged.json").write_text(text)
    daemon = start(host=Simhost(), catalog=catalog, metrics=["ipc", "answer"])
    assert "a-damaged.json" in daemon.log
    assert (daemon.scrape().reason("ipc"), daemon.scrape().reason("answer")) == ("ok", "ok")


def test_odd_entries_cost_only_themselves(start, tmp_path):
    odd = [{"Future": [1]}, metric("broken", "1 +"), metric("loop", "loop + 1"), metric("new", "7", Future={})]
    scrape = start(host=Simhost(), catalog=write_catalog(tmp_path, odd), metrics=["broken", "loop", "new"]).scrape()
    assert "ok" not in (scrape.reason("broken"), scrape.reason("loop"))
    assert scrape.value("perfstat_system_new") == 7


def test_an_arm_model_takes_standard_events_from_its_architecture(ctl, tmp_path):
    catalog = write_catalog(tmp_path, [{"ArchStdEvent": "stall"}], "0x00000000410fd0c0", "arm64")
    (catalog / "arm64/common.json").write_text(json.dumps([event("STALL", 0x3C), event("NOT_HERE", 0x3D)]))
    lines = ctl(Simhost(), "0x00000000414fd0c1", catalog=catalog).json("list", "events")
    configs = {line["name"].lower(): line.get("config") for line in lines}
    assert configs["stall"] == "0x3c" and "not_here" not in configs


def test_a_term_in_a_formula_replaces_the_events_own(start, tmp_path):
    entries = [event("RS.EMPTY", 0xA5, UMask="0x7", CounterMask="2"), metric("m", r"cpu@RS.EMPTY\,umask\=1@")]
    host = Simhost()
    start(host=host, catalog=write_catalog(tmp_path, entries), metrics=["m"])
    assert host.open_configs() == [0x20001A5]


def test_retirement_latency_is_the_catalogs_mean(start, tmp_path):
    entries = [event("A", 0x11, RetirementLatencyMean=12.5), event("B", 0x12), metric("a", "A:R"), metric("b", "B:R")]
    scrape = start(host=Simhost(), catalog=write_catalog(tmp_path, entries), metrics=["a", "b"]).scrape()
    assert scrape.value("perfstat_system_a") == 12.5
    assert scrape.reason("b") != "ok"
