"""The built-in metrics have one name and one meaning on every vendor."""
import pytest
from harness import metric
from harness.catalog import write_catalog
from harness.essentials import check_essentials
from harness.simhost import MODELS, Simhost

# Dashboards depend on these: the name, the series, and the unit that perfstatctl shows.
ESSENTIALS = {
    ("ipc", "ipc", ""),
    ("branch_miss_ratio", "branch_miss_ratio", "%"),
    ("cache_miss_ratio", "cache_miss_ratio", "%"),
    ("effective_frequency", "effective_frequency_hertz", "GHz"),
    ("context_switches_per_second", "context_switches_per_second", ""),
    ("cpu_migrations_per_second", "cpu_migrations_per_second", ""),
    ("page_faults_per_second", "page_faults_per_second", ""),
    ("topdown_retiring", "topdown_retiring_ratio", "%"),
    ("topdown_frontend_bound", "topdown_frontend_bound_ratio", "%"),
    ("topdown_backend_bound", "topdown_backend_bound_ratio", "%"),
    ("topdown_bad_speculation", "topdown_bad_speculation_ratio", "%"),
    ("memory_bandwidth", "memory_bandwidth_bytes_per_second", "MB/s"),
    ("package_power", "package_power", "W"),
}


@pytest.mark.parametrize("model", MODELS)
def test_names_and_units_are_pinned(ctl, model):
    lines = [line for line in ctl(Simhost(model)).json("list", "metrics") if "Essentials" in line["groups"]]
    assert {(line["name"], line["series"], line["unit"]) for line in lines} == ESSENTIALS


@pytest.mark.parametrize("model", MODELS)
def test_without_a_catalog_values_are_physically_right_at_every_scope(start, tmp_path, model):
    check_essentials(start, model, catalog=tmp_path / "none")


def test_a_built_in_metric_wins_over_the_catalogs_which_keep_referring_to_each_other(start, tmp_path):
    catalog = write_catalog(tmp_path, [metric("IPC", "100"), metric("twice", "2 * IPC")])
    scrape = start(host=Simhost(), catalog=catalog, metrics=["ipc", "twice"]).scrape()
    assert scrape.value("perfstat_system_ipc") < 4
    assert scrape.value("perfstat_system_twice") == 200


def test_topdown_selects_the_pipeline_group_where_the_catalog_has_no_other(start, tmp_path):
    levels = [metric(f"level{n}", f"r1{n} / cycles", MetricGroup=f"PipelineL{n}") for n in (1, 2)]
    scrape = start(host=Simhost("amdzen4"), catalog=write_catalog(tmp_path, levels), metrics=["TopdownL1"]).scrape()
    assert scrape.value("perfstat_system_level1") > 0
    assert not scrape.select("perfstat_system_level2")
