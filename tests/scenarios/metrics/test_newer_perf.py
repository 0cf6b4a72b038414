"""What newer releases of perf, and vendors, write: nothing is dropped or counted as something else in silence."""
import json

import pytest
from harness import metric
from harness.catalog import event, write_catalog
from harness.odd_host import OddHost, options, pmu, sim, values
from harness.simhost import TSC_HERTZ, Simhost
from pytest import approx


def rates(tool, *flags):
    return {line["event"]: line["count"] / line["duration"] for line in tool.stat(*flags, kind="event")}


@pytest.mark.parametrize("written, same", [
    ("cycles:X", "cycles"),
    ("cpu/legacy-hardware-config=1/", "instructions"),
    ("cpu/event=0x3c,config3=0/", "cycles"),
    ("software/cpu-clock,name=clock/", "cpu-clock"),
])
def test_newer_spellings_count_the_same(ctl, written, same):
    tool = ctl(Simhost(), cpus="0")
    assert list(rates(tool, "-e", written).values()) == approx(list(rates(tool, "-e", same).values()), rel=0.001)


def test_the_tool_pmu_has_the_times(ctl):
    define = [metric("one", "tool@duration_time@ / duration_time"), metric("none", "tool@user_time@ - user_time")]
    assert values(ctl(Simhost(), metrics=[], define=define).stat()) == {"one": 1, "none": 0}


@pytest.mark.parametrize("written, why", [
    ("cpu/event=1,config3=1/", "config3 other than 0"),
    ("cpu/legacy-hardware-config=99/", "no generic event"),
    ("msr/tsc,cpu=99/", "none of the CPUs"),
    ("msr/tsc,cpu=elsewhere/", "no PMU of this host"),
    ("tool/event=1/", "tool"),
])
def test_what_cannot_be_honoured_is_not_counted(start, written, why):
    daemon = start(host=Simhost(), metrics=[], events=[written])
    assert not daemon.scrape().select("perfstat_system_events_total") and why in daemon.log


@pytest.mark.parametrize("term, cpus", [("cpu=1", 1), ("cpu=2-4", 3), (r"cpu=1\,cpu\=5", 2), ("cpu=cpu_atom", 8)])
def test_a_cpu_term_keeps_an_event_to_those_cpus(ctl, term, cpus):
    define = [metric("ticking", rf"msr@tsc\,{term}@ / duration_time / {TSC_HERTZ['alderlake']}")]
    assert values(ctl(Simhost("alderlake"), metrics=[], define=define).stat()) == approx({"ticking": cpus}, rel=0.001)


def test_aggr_nr_is_the_number_of_counters_at_each_place(start):
    define = [metric("boxes", "aggr_nr(cha@event=1@) + 0 * cha@event=1@"), metric("cpus", "aggr_nr(r1) + 0 * r1"),
              metric("twice", "cpus + aggr_nr(r1) + #num_cores"), metric("more", "twice + #num_cores")]
    scrape = start(host=Simhost("sapphirerapids", "--cores", "3"), metrics=[], define=define).scrape()
    assert [scrape.value(f"perfstat_system_{name}") for name in ("boxes", "cpus", "more")] == [6, 12, 36]
    assert scrape.by("socket", "perfstat_socket_boxes") == {"0": 3, "1": 3}
    assert scrape.value("perfstat_metric_literal", metric="boxes") == 6


@pytest.mark.parametrize("field", ["offcore_rsp", "offmodule_rsp"])
def test_an_extra_register_is_set_or_the_event_is_refused(ctl, tmp_path, field):
    host = sim.sapphirerapids(options())
    files = pmu(host, "cpu").files
    files[f"format/{field}"] = files.pop("format/offcore_rsp")
    entries = [event("FAR", 0xD6, MSRIndex="0x3E0,0x3E1", MSRValue="0x12340001"), event("PLAIN", 1, MSRIndex="0x00"),
               event("FUTURE", 0xD6, MSRIndex="0x777", MSRValue="5"), event("WIDE", 2, UMask="1", UMaskExt="1")]
    lines = ctl(OddHost(host), catalog=write_catalog(tmp_path, entries)).json("list", "events")
    offered = {line["name"]: line["config1"] for line in lines if "terms" in line}
    assert offered == {"far": "0x12340001", "plain": "0x0"}


def test_common_metrics_are_imported_and_offered_on_any_host(build, ctl, tmp_path):
    source = write_catalog(tmp_path / "source", [metric("both", "1")], pattern="GenuineIntel-6-55")
    (source / "common/common").mkdir(parents=True)
    (source / "common/common/metrics.json").write_text(json.dumps([metric("both", "2"), metric("anywhere", "3")]))
    for _ in "new", "replaced":
        build.run("perfstatctl", "catalog", "import", source, tmp_path / "catalog")
    for model, both in ("skylakex", 1), ("amdzen4", 2):
        tool = ctl(Simhost(model), catalog=tmp_path / "catalog", metrics=["both", "anywhere"])
        assert values(tool.stat()) == {"both": both, "anywhere": 3}


@pytest.mark.parametrize("content, why", [
    ({"Header": {}, "Events": [event("LOST", 1)]}, "where perf's files have a list"),
    ([{"ArchStdEvent": "NO_SUCH"}], "no standard 'NO_SUCH'"),
])
def test_a_part_of_the_catalog_that_is_passed_over_is_named(start, tmp_path, content, why):
    catalog = write_catalog(tmp_path, [metric("kept", "1")])
    (catalog / "x86/tiny/vendor.json").write_text(json.dumps(content))
    daemon = start(host=Simhost(), catalog=catalog, metrics=["kept"])
    assert daemon.scrape().value("perfstat_system_kept") == 1
    assert [line for line in daemon.log.splitlines() if "vendor.json" in line and why in line]


@pytest.mark.parametrize("content, vendor", [
    ({"Header": {}, "Metrics": [{"MetricName": "a", "Formula": "b"}]}, "Intel's perfmon"),
    ({"$schema": "v1", "events": {}, "metrics": {"a": {"formula": "b"}}}, "Arm's telemetry"),
])
def test_a_vendors_own_file_is_refused_with_the_format_that_is_wanted(build, tmp_path, content, vendor):
    (tmp_path / "vendor.json").write_text(json.dumps(content))
    said = build.run("perfstatd", "--check", "--config", tmp_path / "vendor.json", status=2).stderr
    assert vendor in said and "MetricExpr" in said


@pytest.mark.parametrize("typed, meant", [
    ("ref-cycles/cycles", r"ref\-cycles / cycles"),
    ("cycles/ref-cycles", r"cycles / ref\-cycles"),
    ("cycles-ref-cycles", r"cycles - ref\-cycles"),
    ("cycles-instructions", "cycles - instructions"),
    ("1e-3*L1-dcache-load-misses", r"0.001 * L1\-dcache\-load\-misses"),
    ("power@energy-pkg@-power@energy-ram@", r"power@energy\-pkg@ - power@energy\-ram@"),
    (r"topdown\-fe-bound/slots", r"topdown\-fe\-bound / slots"),
])
def test_hyphens_in_an_events_name_need_no_backslash(ctl, typed, meant):
    tool = ctl(Simhost("sapphirerapids"), define=[metric("mine", typed)])
    assert tool.json("explain", "mine")[0]["formula"] == meant
