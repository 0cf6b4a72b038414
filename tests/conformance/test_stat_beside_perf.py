"""Hardware events, units and metrics in perf's formats, from perf itself and from us on a simulated host."""
import subprocess

import pytest
from harness import PATIENCE
from harness.needs import need_tools
from harness.perf_formats import parse
from harness.simhost import Simhost
from pytest import approx


@pytest.fixture(params=[["-x", ";"], ["-j"]], ids=["csv", "json"])
def both(build, catalog, request):
    need_tools("perf")

    def both(*flags):
        flags = [*request.param, *flags]
        tools = ["perf", "stat"], [build.folder / "perfstatctl", "stat", "--config", "/dev/null", "--catalog", catalog]
        results = [subprocess.run([*Simhost("sapphirerapids").command(), *tool, *flags, "sleep", "0.5"], check=True,
                                  capture_output=True, text=True, timeout=PATIENCE) for tool in tools]
        return [parse(result.stderr, flags) for result in results]

    return both


@pytest.mark.parametrize("flags", [[], ["--per-socket"]], ids=str)
def test_units_and_the_ratios_beside_events(both, flags):
    events = "power/energy-pkg/,uncore_imc/cas_count_read/,cycles,instructions,branches,branch-misses"
    (perfs, _), (ours, _) = both("-a", *flags, "-e", events)
    assert len(ours) == len(perfs) == 6 * (1 + len(flags))
    for perf, our in zip(perfs, ours):
        assert all(our.get(key) == perf.get(key) for key in ("socket", "aggregate-number", "unit", "event"))
        assert our["counter-value"] / our["event-runtime"] == approx(perf["counter-value"] / perf["event-runtime"],
                                                                     rel=0.02)
        if our["event"] in ("instructions", "branch-misses"):
            assert (our["metric-value"], our["metric-unit"]) == (approx(perf["metric-value"], rel=0.02),
                                                                 perf["metric-unit"])


@pytest.mark.parametrize("flags", [[], ["-a"], ["-a", "--per-socket"], ["-a", "-A"]], ids=str)
def test_metrics(both, flags):
    (_, perfs), (_, ours) = both(*flags, "-M", "TopdownL1")
    assert len(perfs) == 4
    for name, values in perfs.items():
        assert ours[name] == approx(values, abs=0.2)
