"""Each built-in metric against the catalog of every CPU that it claims: events, widths and units."""
import pytest
from formulas import entries
from harness.odd_host import arm, values
from harness.simhost import Simhost
from pytest import approx
from test_models import identities, nearest_host

SHARES = "topdown_retiring,topdown_bad_speculation,topdown_frontend_bound,topdown_backend_bound"
ARM_WIDTHS = {"arm/neoverse-n2-v2": 5, "arm/neoverse-n3": 5, "arm/neoverse-v1": 8, "arm/neoverse-v3": 10,
              "ampere/ampereone": 4, "ampere/ampereonex": 4, "nvidia/t410": 10}


def test_arms_shares_are_the_same_with_and_without_the_catalog(ctl, each_catalog, tmp_path):
    models = identities(each_catalog, "arm64")
    with_level_1 = {model for model in models
                    if any(entry.get("MetricName") == "backend_bound"
                           for entry in entries(each_catalog, "arm64", model))}
    assert with_level_1 - set(ARM_WIDTHS) == {"hisilicon/hip08"}  # whose events only the catalog knows

    cpus = [(int(models[model], 16), width) for model, width in ARM_WIDTHS.items() if model in models]
    for midr, width in [*cpus, (0x410FD493, 5), (0x410FD4F0, 8)]:
        slots = width * 1e9
        rates = {"cpu_cycles": 1e9, "op_retired": 0.2 * slots, "op_spec": 0.3 * slots, "br_mis_pred": 1e7,
                 "stall_slot": 0.7 * slots, "stall_slot_frontend": 0.4 * slots, "stall_slot_backend": 0.3 * slots,
                 0x8162: 2e7, 0x1E1: slots, 0x1E2: 0.35 * slots}
        bare, full = (values(ctl(arm((midr, width, rates)), catalog=catalog).stat("-M", SHARES))
                      for catalog in (tmp_path, each_catalog))
        assert len(bare) == 4 and bare == approx(full, abs=0.01), hex(midr)


def test_amds_built_in_events_and_widths_are_the_catalogs(ctl, each_catalog, tmp_path):
    models = {"amdzen4": "AuthenticAMD-25-11-1", "amdzen5": "AuthenticAMD-26-2-1", "amdzen6": "AuthenticAMD-26-50-0"}
    for model, cpu_id in models.items():
        if not (each_catalog / "x86" / model).exists():
            continue
        bare, full = (values(ctl(Simhost("amdzen4"), cpu_id, catalog=catalog).stat("-M", f"{SHARES},{bandwidth}"))
                      for catalog, bandwidth in ((tmp_path, "memory_bandwidth"), (each_catalog, "umc_mem_bandwidth")))
        full["memory_bandwidth"] = full.pop("umc_mem_bandwidth")
        assert len(bare) == 5 and bare == approx(full, rel=0.005), model


@pytest.mark.parametrize("cpu_id", ["AuthenticAMD-23-31-0", "AuthenticAMD-25-1-1"])
def test_earlier_zens_have_the_fabrics_bandwidth_and_no_top_down(ctl, each_catalog, cpu_id):
    tool = ctl(Simhost("amdzen4"), cpu_id, catalog=each_catalog)
    lines = {line["metric"]: line for line in tool.stat("-M", f"{SHARES},memory_bandwidth,nps1_die_to_dram")}
    assert set(lines) == {"memory_bandwidth", "nps1_die_to_dram"}
    megabytes = lines["nps1_die_to_dram"]["value"] * 2**20 / 1e6
    assert lines["memory_bandwidth"]["value"] == approx(megabytes / lines["nps1_die_to_dram"]["duration"], rel=0.005)


def test_on_every_intel_model_the_shares_are_the_catalogs_own(ctl, each_catalog):
    """They have no formula of their own there, so that no width or event can be another model's."""
    n_models = 0
    for model, cpu_id in identities(each_catalog, "x86").items():
        own = entries(each_catalog, "x86", model)
        if not any(entry.get("MetricName") == "tma_retiring" for entry in own):
            continue
        lines = ctl(Simhost(nearest_host(cpu_id, own), "--cores", "1"), cpu_id, catalog=each_catalog).json(
            "explain", "EssentialTopdown")
        for line in lines:
            if line["reason"] == "ok":
                assert line["formula"] == line["metric"].replace("topdown_", "tma_"), model
        n_models += any(line["reason"] == "ok" for line in lines)
    assert n_models > 20


@pytest.mark.parametrize("model", ["sapphirerapids", "amdzen4"])
def test_level_2_has_one_name_and_the_vendors_value(ctl, each_catalog, tmp_path, model):
    bare, full = (values(ctl(Simhost(model), catalog=catalog).stat("-M", "EssentialTopdownL2", interval="1s"))
                  for catalog in (tmp_path, each_catalog))
    assert len(bare) == 8 and bare == approx(full, abs=1)
    own = {"sapphirerapids": "tma_memory_bound", "amdzen4": "backend_bound_memory"}[model]
    both = values(ctl(Simhost(model), catalog=each_catalog).stat("-M", f"topdown_memory_bound,{own}"))
    assert both["topdown_memory_bound"] == approx(both[own])


@pytest.mark.parametrize("cpu_id", ["AuthenticAMD-26-2-1", "AuthenticAMD-26-50-0"])
def test_later_zens_level_2_is_the_same_with_and_without_the_catalog(ctl, catalog_of, tmp_path, cpu_id):
    bare, full = (values(ctl(Simhost("amdzen4", "--cores", "1"), cpu_id, catalog=catalog).stat(
        "-M", "EssentialTopdownL2")) for catalog in (tmp_path, catalog_of("7.3.8")))
    assert len(bare) == 8 and bare == approx(full, abs=0.1)
