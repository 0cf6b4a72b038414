"""With the real catalog, one configuration serves every vendor."""
import pytest
from harness.essentials import check_essentials
from harness.simhost import MODELS, Simhost


@pytest.mark.parametrize("model", MODELS)
def test_essentials_are_physically_right_at_every_scope(start, catalog, model):
    check_essentials(start, model, catalog=catalog)


@pytest.mark.parametrize("level", [1, 2])
def test_topdown_levels_select_amds_pipeline_levels(ctl, catalog, level):
    def measured(group):
        return {line["metric"] for line in ctl(Simhost("amdzen4"), catalog=catalog).stat("-M", group)}

    assert measured(f"TopdownL{level}") == measured(f"PipelineL{level}") != set()


@pytest.mark.parametrize("model", MODELS)
def test_cycles_and_instructions_keep_their_names_beside_the_vendors(start, catalog, model):
    scrape = start(host=Simhost(model), catalog=catalog, metrics=["TopdownL1", "TopdownL2", "Essentials"]).scrape()
    assert scrape.count("cycles", "cpu", cpu=0) > 0 and scrape.count("instructions", "cpu", cpu=0) > 0
