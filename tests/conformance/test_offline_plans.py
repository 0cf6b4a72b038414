"""From a capture, and with no such CPU, plans are the same as on the host itself."""
import functools
import random

import pytest
from harness.simhost import MODELS, Simhost

HOSTS = [*([model] for model in MODELS), ["skylakex", "--no-smt", "--nmi-watchdog"],
         ["sapphirerapids", "--nmi-watchdog"]]
RAW = "r1234,r01d1,r02d1,r04d1,r08d1,r10d1,r53c4,{r11,r12,r13,r14,r15,r16,r17,r18,r19},cycles:u,cs,LLC-loads,ref-cycles"


@pytest.fixture(scope="module")
def captured(ctl, tmp_path_factory):
    @functools.cache
    def captured(catalog, *host):
        file = tmp_path_factory.mktemp("capture") / "host.json"
        ctl(Simhost(*host), catalog=catalog).run("capture", "-o", file)
        return file

    return captured


@pytest.fixture(scope="module")
def no_catalog(tmp_path_factory):
    return tmp_path_factory.mktemp("empty")


@pytest.mark.parametrize("host", HOSTS, ids=" ".join)
def test_plans_lists_and_rules_are_the_same(ctl, each_catalog, captured, host):
    settings = {"catalog": each_catalog, "scopes": ["system", "socket", "cpu"], "cgroups": {"match": "/**"}}
    live, offline = ctl(Simhost(*host), **settings), ctl(**settings)
    groups = [line["name"] for line in live.json("list", "groups")]
    assert len(groups) > 10
    jobs = [["plan", "--json"], ["plan", "--json", "-M", ",".join(groups)], ["plan", "--json", "-e", RAW],
            ["plan", "--json", "-M", "TopdownL1,TopdownL2,TopdownL3", "--thresholds", "--counter-budget", "3", "-C",
             "1-5"],
            *(["plan", "--json", "-M", group] for group in groups[::8]),
            ["list", "--json"], ["list", "events", "--json"], ["explain", "topdown_backend_bound"], ["rules"]]
    for job in jobs:
        here, there = (tool.text(*job, *flags).splitlines()
                       for tool, flags in ((live, []), (offline, ["--host", captured(each_catalog, *host)])))
        assert [line for line in there if line[:1] != "#"] == [line for line in here if line[:1] != "#"] != [], job


@pytest.mark.parametrize("model", MODELS)
def test_drawn_selections_are_the_same_if_the_host_had_no_catalog(ctl, catalog, captured, no_catalog, model):
    live, offline = ctl(Simhost(model), catalog=catalog), ctl(catalog=catalog)
    host = "--host", captured(no_catalog, model)
    groups, events = ([line["name"] for line in offline.json("list", kind, *host)] for kind in ("groups", "events"))
    jobs = [["-M", "Essentials,TopdownL2,TopdownL3"]]
    for dice in map(random.Random, range(3)):
        jobs.append(["-M", ",".join(dice.sample(groups, 4)), "-e", ",".join(dice.sample(events, 12))])
    for job in jobs:
        assert offline.plan(*job, *host) == live.plan(*job), job


def test_the_vendors_files_lie_side_by_side(build, catalog, captured, tmp_path):
    (tmp_path / "conf.d").mkdir(), (tmp_path / "library.d").mkdir()
    (tmp_path / "perfstatd.json").write_text(f'{{"catalog": "{catalog}", "metrics": ["tma_fb_full"]}}')
    files = {"sapphirerapids": ("spr", "GenuineIntel-6-8F"), "skylakex": ("skx", "GenuineIntel-6-55-[01234]")}
    n_metrics = {}
    for folder in "conf.d", "library.d":
        for model, (name, cpu_id) in files.items():
            (tmp_path / folder / f"{name}@{cpu_id}.json").symlink_to(catalog / f"x86/{model}/{name}-metrics.json")
        for model, (name, _) in files.items():
            flags = "--config", tmp_path / "perfstatd.json", "--host", captured(catalog, model)
            assert "valid" in build.run("perfstatd", "--check", *flags).stdout
            assert f"{folder}/{name}@" in build.run("perfstatctl", "explain", "tma_fb_full", *flags).stdout
            n_metrics[folder, model] = build.run("perfstatctl", "plan", "--json", *flags).stdout.count('{"metric":')
        for link in (tmp_path / folder).iterdir():
            link.unlink()
    assert all(n > 200 if folder == "conf.d" else n == 1 for (folder, _), n in n_metrics.items()), n_metrics
