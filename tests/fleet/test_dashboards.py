"""Every query of every dashboard, with its variables filled in as Grafana would, against the fleet."""
import re

import pytest
from dashboards import DASHBOARDS, fill_variables
from pytest import approx
from story import RACKS, RANGE, REAL

# Wide enough for any simulated host, and narrow enough to catch a percentage, gigahertz or megabytes.
RANGES = {"percentunit": (0, 1.001), "none": (0.05, 8), "hertz": (1e8, 1e10), "Bps": (1e7, 1e13), "watt": (5, 2000),
          "cps": (0, 1e7), "short": (0, 1000), "s": (0, 60), "bytes": (1e5, 1e10), "ops": (1e6, 1e11),
          "suffix: cycles": (4, 2000)}
# The load is steady, so nothing changes. A sample may be taken between a scrape's start and its answer.
SPECIAL = {"Change since $earlier earlier": (-0.01, 0.01), "Top-down change since $earlier earlier": (-0.01, 0.01),
           "Sample age": (-2, 60),
           # A rate over a few scrapes may have one sample more than their time.
           "Where the hosts' time goes": (0, 1.25)}
# This fleet has no cgroups, so the panels about them are tested on made-up series.
PANELS = {(name, panel["title"]): panel for name, dashboard in DASHBOARDS.items() for panel in dashboard["panels"]
          if name not in ("workloads", "pods") and "service" not in panel["title"].lower()}


def fill(query, instance=".+"):
    return fill_variables(query, instance=instance, earlier="2s", __rate_interval=f"{RANGE}s")


def legend(target, labels):
    return re.sub(r"{{(\w+)}}", lambda key: labels.get(key[1], ""), target["legendFormat"]).strip()


def graph(fleet, panel, target=0, instance=".+"):
    return fleet.graph_of_all(fill(panel["targets"][target]["expr"], instance), looks_back="4s")


@pytest.mark.parametrize("name, title", PANELS)
def test_a_panel_has_data_that_fits_its_unit(fleet, name, title):
    panel = PANELS[name, title]
    low, high = SPECIAL.get(title) or RANGES[panel["fieldConfig"]["defaults"]["unit"]]
    for instance in RACKS if name == "host" else [".+"]:
        for n, target in enumerate(panel["targets"]):
            lines = graph(fleet, panel, n, instance)
            is_withheld = (instance, title) == ("skylakex", "Backend bound by CPU")  # its events count whole cores
            assert bool(lines) != is_withheld, (instance, target)
            for labels, values in lines:
                assert all(low <= value <= high for value in values), (labels, values)
            legends = [legend(target, labels) for labels, _ in lines]
            assert all(legends) and len(set(legends)) == len(legends), legends


@pytest.mark.parametrize("name", DASHBOARDS)
def test_the_variables_offer_the_job_and_every_host(fleet, name):
    variables = {variable["name"]: variable for variable in DASHBOARDS[name]["templating"]["list"]}
    assert variables["datasource"]["type"] == "datasource"
    for key, expected in {"job": {"perfstatd"}, "instance": set(fleet.daemons)}.items():
        selector, label = re.fullmatch(r"label_values\((.+), (\w+)\)", variables[key]["query"]).groups()
        assert set(fleet.prometheus.api(f"label/{label}/values", **{"match[]": fill(selector)})) == expected
    for panel in DASHBOARDS[name]["panels"]:
        assert panel["datasource"]["uid"] == "${datasource}"
        for target in panel["targets"]:
            assert set(re.findall(r"\$([a-z]+)", target["expr"])) <= set(variables)
            assert all("$job" in x and "$instance" in x for x in re.findall(r"{.*?}", target["expr"]))


def test_ipc_is_total_instructions_over_total_cycles(fleet):
    ((_, values),) = graph(fleet, PANELS["fleet", "IPC"])
    assert values == approx([fleet.ipc(RACKS)] * len(values), rel=0.001)


def test_the_top_down_mix_is_weighted_by_cycles(fleet):
    lines = graph(fleet, PANELS["fleet", "Top-down mix"])
    assert len(lines) == 4
    for labels, values in lines:
        pairs = [(share, fleet.scrapes[name].rate("cycles", **has) if has else fleet.rates[name, "cycles"])
                 for name in RACKS
                 for has, share in fleet.scrapes[name].select(f"perfstat_system_topdown_{labels['share']}_ratio")]
        expected = sum(share * cycles for share, cycles in pairs) / sum(cycles for _, cycles in pairs)
        assert values == approx([expected] * len(values), rel=0.005)


@pytest.mark.parametrize("title, expected", {
    "Mean miss latency": {"l2 local": 14, "dram local": 300, "dram remote": 600},
    "99th percentile of miss latency": {"l2 local": 15.92, "dram local": 382.72, "dram remote": 765.44},
    "Where L1 misses are served": {"l2 local": 4 / 8, "dram local": 3 / 8, "dram remote": 1 / 8},
    "Where the waiting goes": {"l2 local": 56 / 1556, "dram local": 900 / 1556, "dram remote": 600 / 1556},
    "DRAM latency by socket": {"amdzen4 socket 0": 375, "amdzen4 socket 1": 375},
    "Remote share of DRAM loads": {"amdzen4 socket 0": 0.25, "amdzen4 socket 1": 0.25},
    "Mean TLB refill latency": {"data page_walk": 40},
    "Mean fetch latency": {"l2": 20},
}.items())
def test_the_memory_panels_show_what_was_sampled(fleet, title, expected):
    panel = PANELS["memory", title]
    shown = {legend(panel["targets"][0], labels): values[-1] for labels, values in graph(fleet, panel)}
    assert shown == approx(expected, rel=0.01)


def test_a_host_without_a_pmu_shows_what_it_has(fleet):
    if REAL not in fleet.daemons:
        pytest.skip("this machine has a PMU")
    assert graph(fleet, PANELS["host", "Kernel events"], instance=REAL)
    assert not graph(fleet, PANELS["host", "IPC"], instance=REAL)
