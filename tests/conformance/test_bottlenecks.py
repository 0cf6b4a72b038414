"""The path that `why` and the daemon find step by step, against the one that the whole tree gives."""
import json
import re

import pytest
from formulas import entries
from harness import wait_for
from harness.odd_host import arm
from harness.simhost import MODELS, Simhost
from pytest import approx

USUAL = {"frontend_bound": 0.15, "bad_speculation": 0.15, "backend_bound": 0.2, "retiring": 0.7, "smt_contention": 0.2,
         "backend_bound_memory": 0.2, "backend_bound_cpu": 0.1, "frontend_bound_latency": 0.1,
         "frontend_bound_bandwidth": 0.2}  # for AMD, whose catalog has no thresholds
OVERLAPPING = "tma_l3_hit_latency", "tma_store_latency"


def whole_trees(ctl, catalog, model, swap_stalls=False):
    """{pmu: [(metric, share)]}, from every level at once, by the catalog's own thresholds."""
    host = Simhost(model)
    top, deeper = ("PipelineL1", "PipelineL2") if model == "amdzen4" else ("TopdownL1", "TopdownL2,TopdownL3,TopdownL4")
    tool = ctl(host, catalog=catalog)
    tool.under += ["sh", "-c", f'echo 1 1 {swap_stalls:d} >{host.state}/load; exec "$@"', "sh"]
    lines = tool.stat("-M", f"{top},{deeper}", "--thresholds", interval="4s")
    groups = {(entry["MetricName"], entry.get("Unit")): entry.get("MetricGroup", "").split(";")
              for entry in entries(catalog, "x86", model) if "MetricName" in entry}
    paths = {}
    for pmu in {line.get("pmu") for line in lines}:
        path, group = paths.setdefault(pmu, []), top
        while True:
            over = sorted(((line["metric"] not in OVERLAPPING, line["value"] / 100, line["metric"]) for line in lines
                           if line.get("pmu") == pmu and group in groups.get((line["metric"], pmu), ())
                           and line.get("threshold", line["value"] / 100 > USUAL.get(line["metric"], 0.1))),
                          reverse=True)
            if not over or (path and len(over) > 1 and over[1][0] and over[0][1] - over[1][1] < 0.05):
                break
            path.append((over[0][2], approx(over[0][1], abs=0.02)))
            group = f"{over[0][2]}_group"
    return paths


def paths_of(answer):
    return {part.get("pmu"): [(node["metric"], node["value"]) for node in part["path"]]
            for part in answer.get("core_types", [answer])}


def served_paths(scrape):
    paths = {}
    for labels, share in sorted(scrape.select("perfstat_system_bottleneck_ratio"), key=lambda x: x[0]["level"]):
        paths.setdefault(labels.get("pmu"), []).append((labels["node"], share))
    return paths


@pytest.mark.parametrize("model", MODELS)
def test_why_finds_the_path_of_the_whole_tree(ctl, each_catalog, model):
    expected = whole_trees(ctl, each_catalog, model)
    (answer,) = ctl(Simhost(model), catalog=each_catalog).json("why")
    print(model, paths_of(answer))
    assert all(expected.values()) and paths_of(answer) == expected
    event = re.fullmatch(r"perf record -g -e (\S+) -a -- sleep 10", answer["record"])[1]
    assert ctl(Simhost(model), catalog=each_catalog).stat("-e", event.removesuffix("pp").removesuffix(":"),
                                                          kind="event")


@pytest.mark.parametrize("model", MODELS)
def test_the_daemon_follows_a_change_of_load(ctl, start, catalog, model):
    host = Simhost(model)
    daemon = start(host=host, catalog=catalog, drilldown=True, window="1s", scopes=["system", "socket"])
    seen = []
    for swap_stalls in False, True:
        expected = whole_trees(ctl, catalog, model, swap_stalls)
        host.set_load(1, swap_stalls=swap_stalls)

        def has_the_path():
            scrape = daemon.scrape()
            assert scrape.select("perfstat_system_ipc"), "no window is emptied"
            return served_paths(scrape) == {pmu: path for pmu, path in expected.items() if path} and scrape

        wait_for(f"the path {expected}", has_the_path)
        seen.append({path[0][0].removeprefix("tma_") for path in expected.values() if path})
    assert seen == [{"backend_bound"}, {"frontend_bound"}]

    scrape = daemon.scrape_after(20)
    assert min(value for _, value in scrape.select("perfstat_metric_coverage_ratio", metric="ipc")) >= 0.3
    asleep = "backend_bound_memory" if model == "amdzen4" else "tma_memory_bound"
    assert scrape.select("perfstat_metric_available", metric=asleep, reason="dormant")
    assert not scrape.select(f"perfstat_system_{asleep}_ratio") and scrape.select("perfstat_socket_bottleneck_ratio")


@pytest.mark.parametrize("model", ["sapphirerapids", "skylakex"])
def test_while_the_window_holds_two_loads_the_path_is_that_of_one_of_them(ctl, start, catalog, model):
    old, new = ([name for name, _ in whole_trees(ctl, catalog, model, swap)[None]] for swap in (False, True))
    host = Simhost(model)
    daemon = start(host=host, catalog=catalog, drilldown=True, interval="250ms", window="3s")

    def has_path(wanted):
        scrape = daemon.scrape()
        path = [name for name, _ in served_paths(scrape).get(None, [])]
        assert path in (old[:len(path)], new[:len(path)])
        for name in path:
            assert scrape.value("perfstat_metric_coverage_ratio", metric=name) > 0.02
        return path == wanted

    for wanted, swap_stalls in (old, False), (new, True), (old, False):
        host.set_load(1, swap_stalls=swap_stalls)
        wait_for(f"the path {wanted}", lambda: has_path(wanted))


def test_only_the_stages_on_the_path_are_open(ctl, start, catalog):
    *groups, summary = [line for line in ctl(Simhost("sapphirerapids"), catalog=catalog, drilldown=True).json("plan")
                        if "metric" not in line]
    whole_tree = sum(len(group["events"]) for group in groups if group["pmu"] == "cpu")
    host = Simhost("sapphirerapids")
    daemon = start(host=host, catalog=catalog, drilldown=True)
    for swap_stalls, root in (False, "tma_backend_bound"), (True, "tma_frontend_bound"):
        host.set_load(1, swap_stalls=swap_stalls)
        wait_for("two levels", lambda: len(path := served_paths(daemon.scrape()).get(None, [])) >= 2
                 and path[0][0] == root)
        n_open = len(host.open_events(cpu=1))
        print(f"{n_open} of {whole_tree} descriptors are open, and the plan allows {summary['descriptors_per_cpu']}")
        assert n_open <= summary["descriptors_per_cpu"] < whole_tree / 2


def test_with_few_descriptors_its_nodes_give_way_to_the_other_metrics(start, catalog):
    scrape = start(host=Simhost("skylakex", "--cores", "1"), catalog=catalog, drilldown=True,
                   under=["prlimit", "--nofile=400"]).scrape()
    left_out = {labels["metric"] for labels, _ in scrape.select("perfstat_metric_available", reason="limit")}
    assert left_out and all(name.startswith("tma_") for name in left_out)


def test_on_a_neoverse_v3_it_goes_three_levels_down(ctl, each_catalog):
    slots = 10e9
    rates = {"cpu_cycles": 1e9, "op_retired": 0.2 * slots, "op_spec": 0.22 * slots, "stall_slot": 0.75 * slots,
             "stall_slot_frontend": 0.15 * slots, "stall_slot_backend": 0.6 * slots,
             0x24: 5e8, 0x8164: 4e8, 0x816A: 1e8, 0x8165: 2e7, 0x4005: 3e7, 0x8167: 3e8, 0x8168: 5e7}
    (answer,) = ctl(arm((0x410FD840, 10, rates)), catalog=each_catalog).json("why")
    shares = [approx(share, abs=0.01) for share in (0.6, 0.6 * 4 / 5, 0.6 * 3 / 5)]
    names = ["topdown_backend_bound", "topdown_memory_bound", "topdown_data_tlb_bound"]
    assert paths_of(answer) == {None: list(zip(names, shares))}, json.dumps(answer)
    assert answer["end"] == "leaf"
