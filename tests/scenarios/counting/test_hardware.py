"""Hybrid cores, uncore PMUs and top-down groups, at all six scopes."""
from harness import metric
from harness.catalog import event, write_catalog
from harness.essentials import SCOPES
from harness.simhost import Simhost
from pytest import approx


def scopes_with(scrape, name):
    return {scope for scope in SCOPES if scrape.select(f"perfstat_{scope}_{name}")}


def test_each_scope_adds_up_though_core_ids_repeat(start):
    scrape = start(host=Simhost("amdzen4"), metrics=["ipc"], scopes=list(SCOPES)).scrape()
    for scope, places in zip(SCOPES, [1, 2, 2, 4, 8, 16]):
        series = scrape.select(f"perfstat_{scope}_events_total", event="cycles")
        assert [set(labels) for labels, _ in series] == [{"event", "pmu", *SCOPES[scope]}] * places
        assert sum(count for _, count in series) == approx(scrape.count("cycles"))
    for socket, cpus in (0, [1, 9]), (1, [5, 13]):
        threads = sum(scrape.count("cycles", "cpu", cpu=cpu) for cpu in cpus)
        assert scrape.count("cycles", "core", socket=socket, core=1) == approx(threads)


def test_each_core_type_has_its_own_events_formula_and_label(start, tmp_path):
    entries = [event("WORK", 0x11, Unit="cpu_core"), metric("cpus", "#num_cpus_online + 0 * WORK", Unit="cpu_core"),
               event("WORK", 0x22, Unit="cpu_atom"), metric("cpus", "-#num_cpus_online + 0 * WORK", Unit="cpu_atom")]
    host = Simhost("alderlake")
    scrape = start(host=host, catalog=write_catalog(tmp_path, entries), metrics=["cpus"]).scrape()
    assert (host.open_configs(0), host.open_configs(8)) == ([0x11], [0x22])
    assert scrape.by("pmu", "perfstat_system_cpus") == {"cpu_core": 8, "cpu_atom": -8}
    assert scrape.by("cpu", "perfstat_cpu_cpus", pmu="cpu_atom") == {str(cpu): -1 for cpu in range(8, 16)}


def test_uncore_boxes_are_summed_and_opened_once_a_socket(start, tmp_path):
    entries = [event("TICKS", 1, Unit="CHA"), metric("hertz", "TICKS / duration_time"),
               metric("boxes", "source_count(TICKS) + 0 * TICKS")]
    host = Simhost("sapphirerapids")
    scrape = start(host=host, catalog=write_catalog(tmp_path, entries), metrics=["hertz", "boxes"]).scrape()
    opened = sorted((e["pmu"], e["cpu"]) for e in host.open_events())
    assert opened == [(f"uncore_cha_{box}", cpu) for box in range(4) for cpu in (0, 4)]
    assert scrape.by("socket", "perfstat_socket_hertz") == approx({"0": 4 * 2.4e9, "1": 4 * 2.4e9}, rel=0.005)
    assert scrape.value("perfstat_system_hertz") == approx(8 * 2.4e9, rel=0.005)
    assert scrape.value("perfstat_system_boxes") == 4


def test_a_metric_appears_only_where_its_events_mean_something(start):
    define = [metric("l3", r"amd_l3@event\=4@"), metric("fabric", r"amd_df@event\=7@"),
              metric("mixed", r"amd_df@event\=7@ / cycles")]
    scrape = start(host=Simhost("amdzen4"), metrics=[], define=define, scopes=list(SCOPES)).scrape()
    assert scopes_with(scrape, "l3") == {"system", "node", "socket", "die"}
    assert scopes_with(scrape, "fabric") == scopes_with(scrape, "mixed") == {"system", "node", "socket"}


def test_a_mixed_metric_is_absent_where_only_part_of_the_socket_is_measured(start):
    define = [metric("mixed", r"power@energy\-pkg@ / cycles")]
    scrape = start(host=Simhost(), metrics=[], define=define, cpus="0-4,8-11").scrape()
    assert set(scrape.by("socket", "perfstat_socket_mixed")) == {"0"}
    assert not scrape.select("perfstat_system_mixed")


def test_topdown_events_are_led_by_slots_whatever_the_constraint(start):
    host = Simhost("sapphirerapids")
    share = metric("share", r"topdown\-retiring / topdown\-be\-bound", MetricConstraint="NO_GROUP_EVENTS")
    assert start(host=host, metrics=[], define=[share]).scrape().value("perfstat_system_share") > 0
    assert {group[0] for group in host.open_groups()} == {0x400}
