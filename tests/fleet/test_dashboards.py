"""Every query of every dashboard, with its variables filled in as Grafana would, against the fleet."""
import re

import pytest
from dashboards import DASHBOARDS
from pytest import approx
from story import RACKS, RANGE, REAL

# Wide enough for any simulated host, and narrow enough to catch a percentage, gigahertz or megabytes.
RANGES = {"percentunit": (0, 1.001), "none": (0.05, 8), "hertz": (1e8, 1e10), "Bps": (1e7, 1e13), "watt": (5, 2000),
          "cps": (0, 1e7), "short": (0, 1000), "s": (0, 60), "bytes": (1e5, 1e10)}
# The load is steady, so nothing changes. A sample may be taken between a scrape's start and its answer.
SPECIAL = {"Change since $earlier earlier": (-0.01, 0.01), "Top-down change since $earlier earlier": (-0.01, 0.01),
           "Sample age": (-2, 60)}
PANELS = {(name, panel["title"]): panel for name, dashboard in DASHBOARDS.items() for panel in dashboard["panels"]}


def fill(query, instance=".+"):
    values = {"job": "perfstatd", "instance": instance, "earlier": "2s", "__rate_interval": f"{RANGE}s"}
    return re.sub(r"\$([a-z_]+)", lambda match: values[match[1]], query)


def graph(fleet, panel, target=0, instance=".+"):
    """A host that has missed a scrape is rightly missing from sums, so such moments are left out."""
    complete = "min(min_over_time(up[4s])) == 1"
    query = fill(panel["targets"][target]["expr"], instance)
    return fleet.prometheus.graph(f"({query}) and on () {complete}", fleet.steady)


@pytest.mark.parametrize("name, title", PANELS)
def test_a_panel_has_data_that_fits_its_unit(fleet, name, title):
    panel = PANELS[name, title]
    low, high = SPECIAL.get(title) or RANGES[panel["fieldConfig"]["defaults"]["unit"]]
    for instance in RACKS if name == "host" else [".+"]:
        for n, target in enumerate(panel["targets"]):
            lines = graph(fleet, panel, n, instance)
            assert lines, (instance, target)
            for labels, values in lines:
                assert all(low <= value <= high for value in values), (labels, values)
            legends = [re.sub(r"{{(\w+)}}", lambda key: has.get(key[1], ""), target["legendFormat"]).strip()
                       for has, _ in lines]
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


def test_a_host_without_a_pmu_shows_what_it_has(fleet):
    if REAL not in fleet.daemons:
        pytest.skip("this machine has a PMU")
    assert graph(fleet, PANELS["host", "Kernel events"], instance=REAL)
    assert not graph(fleet, PANELS["host", "IPC"], instance=REAL)
