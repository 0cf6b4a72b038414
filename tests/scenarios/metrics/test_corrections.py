"""Formulas of the catalog that are replaced because they are wrong."""
import pytest
from harness import metric
from harness.catalog import write_catalog
from harness.odd_host import values
from harness.simhost import Simhost
from pytest import approx

NAME, WRONG = "tma_info_system_core_frequency", "tma_info_system_turbo_utilization * TSC / 1e9 / duration_time"
TURBO = metric("tma_info_system_turbo_utilization", "1.25 + 0 * cycles")
TRUE_GHZ, CPUS = 2.5, 16


@pytest.fixture
def tool(ctl, tmp_path):
    def tool(*entries, **settings):
        return ctl(Simhost("sapphirerapids"), catalog=write_catalog(tmp_path, [TURBO, *entries]), **settings)

    return tool


def test_a_correction_reaches_the_metrics_that_build_on_it_and_explain_shows_it(tool):
    tool = tool(metric(NAME, WRONG), metric("twice", f"2 * {NAME}"), metrics=[NAME, "twice"])
    assert values(tool.stat()) == approx({NAME: TRUE_GHZ, "twice": 2 * TRUE_GHZ})
    for name in NAME, "twice":
        text, (line,) = tool.text("explain", name), tool.json("explain", name)
        assert line["originals"] == [f"{NAME} = {WRONG}"] and "TSC summed over all CPUs" in line["corrections"][0]
        assert line["originals"][0] in text and line["corrections"][0] in text


def test_a_pasted_copy_is_corrected_too(tool):
    assert values(tool(metrics=[], define=[metric(NAME, WRONG.replace(" ", ""))]).stat()) == approx({NAME: TRUE_GHZ})


@pytest.mark.parametrize("name, formula", [(NAME, f"{WRONG} + 0"), ("another_name", WRONG)])
def test_another_formula_or_name_is_left_alone(tool, name, formula):
    assert values(tool(metric(name, formula), metrics=[name]).stat()) == approx({name: CPUS * TRUE_GHZ}, rel=0.001)
