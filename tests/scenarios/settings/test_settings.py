"""Settings files and flags: merging, checking, and what a mistake is answered with."""
import json
import re

import pytest
from harness import metric
from harness.simhost import Simhost


@pytest.fixture
def perfstatd(build, tmp_path):
    """Runs the daemon with `settings`, text or an object, as its file."""

    def run(settings, *flags, **options):
        config = tmp_path / "perfstatd.json"
        config.write_text(settings if isinstance(settings, str) else json.dumps(settings))
        return build.run("perfstatd", "--config", config, "--bus", "none", *flags, **options)

    return run


@pytest.fixture
def conf_d(tmp_path):
    (tmp_path / "conf.d").mkdir()
    return tmp_path / "conf.d"


@pytest.mark.parametrize(
    "third_line, told",
    [
        ('"intervall": "1s"', ["intervall", r"\binterval\b"]),
        ('"interval": "1ms"', ["interval", "10 ?ms"]),
        ('"interval": "soon"', ["interval", "soon"]),
        ('"thresholds": "yes"', ["thresholds", "true"]),
        ('"scopes": ["sockt"]', ["sockt", "socket"]),
        ('"cpus": "3-1"', ["cpus", "3-1"]),
        ('"events": ["{cycles"]', ["events", r"\{cycles"]),
        ('"define": [{"MetricName": "m", "MetricExpr": "a >= b"}]', ["column 4", r"\^"]),
        ('"cgroups": {"matsh": "/a"}', ["matsh", "match"]),
        ('"ibs": {"fech": true}', ["fech", "fetch"]),
        ('"ibs": true', ["ibs: expected an object"]),
        ('"ibs": {"op": 1}', ["ibs: op: expected true or false"]),
        ('"ibs": {"period": 65535}', ["ibs: period", "65536 to 4294967296"]),
        ('"ibs": {"period": 4294967297}', ["ibs: period", "65536 to 4294967296"]),
        ('"interval" "1s"', []),
    ],
)
def test_a_wrong_setting_is_told_with_its_file_and_line(perfstatd, third_line, told):
    error = perfstatd("{\n  /* a comment */\n  " + third_line + "\n}\n", "--check", status=2).stderr
    for pattern in [r"perfstatd\.json:3\b", *told]:
        assert re.search(pattern, error)


def test_a_wrong_setting_in_conf_d_names_that_file(perfstatd, conf_d):
    (conf_d / "10-typo.json").write_text('{"metrcs": []}')
    assert re.search(r"10-typo\.json:1\b.*metrics", perfstatd({}, "--check", status=2).stderr)


@pytest.mark.parametrize(
    "flags, told",
    [
        (["--intervall", "1s"], "intervall"),
        (["--interval", "soon"], "soon"),
        (["--interval", "2s", "--window", "1s"], "window"),
        (["--listen", "127.0.0.1:99999"], "99999"),
    ],
)
def test_a_wrong_flag_is_bad_usage(perfstatd, flags, told):
    assert told in perfstatd({}, "--check", *flags, status=2).stderr


def test_a_named_file_has_to_exist(build, tmp_path):
    assert "absent.json" in build.run("perfstatd", "--config", tmp_path / "absent.json", "--check", status=2).stderr


def test_a_cycle_of_metrics_is_named(perfstatd):
    cycle = [metric("hen", "egg + 1"), metric("egg", "chick + 1"), metric("chick", "hen + 1")]
    assert re.search(r"hen\W+egg\W+chick\W+hen", perfstatd({"define": cycle}, "--check", status=2).stderr)


def test_conf_d_merges_in_name_order_and_flags_come_last(perfstatd, conf_d):
    main = {"interval": "1s", "scopes": ["cpu"], "metrics": ["ipc"], "events": ["cs"], "define": [metric("a", "1")]}
    (conf_d / "20-b.json").write_text('{"interval": "3s", "metrics": ["b"]} // the last file wins')
    earlier = {"interval": "2s", "scopes": ["socket"], "define": [metric("b", "2")]}
    (conf_d / "10-a.json").write_text(json.dumps(earlier))
    (conf_d / "30-c.json.disabled").write_text('{"interval": "4s"}')

    merged = json.loads(perfstatd(main, "--print-config", "-e", "r11,r12", "-e", "{r13,r14}").stdout)
    assert merged["interval"] == "3s"
    assert merged["scopes"] == ["socket"]
    assert merged["metrics"] == ["ipc", "b"]
    assert merged["define"] == [metric("a", "1"), metric("b", "2")]
    assert ",".join(merged["events"]) == "r11,r12,{r13,r14}"


@pytest.mark.parametrize("main, merged", [({}, ["Essentials", "TopdownL2"]), ({"metrics": "ipc"}, ["ipc", "TopdownL2"]),
                                          ({"metrics": []}, ["TopdownL2"])])
def test_a_drop_in_adds_to_the_metrics_even_if_they_are_the_default(perfstatd, conf_d, main, merged):
    (conf_d / "10-a.json").write_text('{"metrics": ["TopdownL2"]}')
    assert json.loads(perfstatd(main, "--print-config").stdout)["metrics"] == merged


def test_cgroups_merge_member_by_member(perfstatd, conf_d):
    main = {"cgroups": {"match": "/a", "exclude": "/a/b", "metrics": "ipc", "events": "cs", "limit": 5}}
    (conf_d / "10-a.json").write_text('{"cgroups": {"match": ["/c"], "metrics": "cpi", "events": "faults"}}')
    assert json.loads(perfstatd(main, "--print-config").stdout)["cgroups"] == {
        "match": ["/c"],
        "exclude": ["/a/b"],
        "metrics": ["ipc", "cpi"],
        "events": ["cs", "faults"],
        "limit": 5,
        "linger": "4m",
    }
    for off in (None, {"match": []}):
        (conf_d / "20-off.json").write_text(json.dumps({"cgroups": off}))
        assert json.loads(perfstatd(main, "--print-config").stdout)["cgroups"] is None


def test_ibs_merges_member_by_member(perfstatd, conf_d):
    def merged():
        return json.loads(perfstatd({"ibs": {"op": True, "period": 2**32}}, "--print-config").stdout)["ibs"]

    assert merged() == {"op": True, "fetch": False, "period": 2**32}
    (conf_d / "10-a.json").write_text('{"ibs": {"fetch": true, "period": 100015}}')
    assert merged() == {"op": True, "fetch": True, "period": 100000}
    (conf_d / "20-b.json").write_text('{"ibs": {"op": null, "period": null}}')
    assert merged() == {"op": False, "fetch": True, "period": 2**24}
    (conf_d / "30-off.json").write_text('{"ibs": null}')
    assert merged() == {"op": False, "fetch": False, "period": 2**24}


@pytest.mark.parametrize("window, linger", [("5s", "30s"), ("1m", "4m"), ("24h", "24h")])
def test_removed_cgroups_linger_for_some_windows(perfstatd, window, linger):
    printed = perfstatd({"cgroups": {"match": "/a"}}, "--print-config", "--window", window).stdout
    assert json.loads(printed)["cgroups"]["linger"] == linger
    assert perfstatd(printed, "--print-config").stdout == printed


def test_the_printed_defaults_are_a_settings_file(perfstatd):
    printed = perfstatd({}, "--print-config").stdout
    defaults = {
        "listen": ["127.0.0.1:10370"],
        "interval": "5s",
        "window": "1m",
        "metrics": ["Essentials"],
        "scopes": ["system", "socket"],
    }
    assert {key: json.loads(printed)[key] for key in defaults} == defaults
    assert perfstatd(printed, "--print-config").stdout == printed


def test_only_a_strict_check_fails_on_what_is_unavailable(perfstatd, tmp_path):
    on_host = Simhost().command(tmp_path)
    perfstatd({"metrics": ["ipc"]}, "--check", "--strict", under=on_host)
    partly = {"metrics": ["ipc", "no_such_metric"]}
    perfstatd(partly, "--check", under=on_host)
    assert "no_such_metric" in perfstatd(partly, "--check", "--strict", under=on_host, status=1).stderr
