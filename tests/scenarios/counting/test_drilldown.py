"""`drilldown` on the built-in tree. tests/conformance/test_bottlenecks.py has the catalog's deeper ones."""
import pytest
from harness import wait_for
from harness.simhost import Simhost
from pytest import approx

BACKEND = ["topdown_backend_bound", "topdown_memory_bound"]
FRONTEND = ["topdown_frontend_bound", "topdown_fetch_latency"]


@pytest.fixture
def host():
    return Simhost("sapphirerapids")


def path_of(scrape):
    nodes = sorted(scrape.select("perfstat_system_bottleneck_ratio"), key=lambda series: series[0]["level"])
    return {labels["node"]: share for labels, share in nodes}


def wait_for_path(daemon, nodes):
    return wait_for(nodes, lambda: list(path_of(scrape := daemon.scrape())) == nodes and scrape)


def test_the_path_has_the_shares_of_the_whole_tree(start, ctl, host):
    whole = ctl(Simhost("sapphirerapids")).stat("-M", "Essentials,EssentialTopdownL2")
    shares = {line["metric"]: line["value"] / 100 for line in whole if line["metric"] in BACKEND}
    assert path_of(wait_for_path(start(host=host, drilldown=True), BACKEND)) == approx(shares, abs=0.02)


def test_it_follows_the_load_and_lets_the_old_branch_sleep(start, host):
    daemon = start(host=host, drilldown=True)
    assert wait_for_path(daemon, BACKEND).reason(FRONTEND[1]) == "dormant"
    host.set_load(1, swap_stalls=True)
    assert wait_for_path(daemon, FRONTEND).reason(BACKEND[1]) == "dormant"


def test_it_outlasts_a_reload_and_ends_with_its_setting(start, host):
    daemon = start(host=host, drilldown=True, window="1s")
    wait_for_path(daemon, BACKEND)
    daemon.reload(events=["cs"])
    wait_for_path(daemon, BACKEND)
    assert path_of(daemon.reload(drilldown=False)) == {}
