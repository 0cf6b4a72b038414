"""Which cgroups are exported, and under which labels."""
import json
import os
import re

import pytest
from harness.cgroups import unescape, wait_for_cgroups
from pytest import approx

PAGES = 5000
POD, CONTAINER = "0f1e2d3c-4b5a-6978-8796-a5b4c3d2e1f0", "0123456789abcdef" * 4


@pytest.mark.parametrize("globs, exclude, exported", [
    (["*.service"], [], {"a.service", r"b\x2dc.service"}),
    (["*/*.service"], [], {"x.slice/d.service"}),
    (["**/*.service"], [], {"a.service", r"b\x2dc.service", "x.slice/d.service", "x.slice/y.slice/e.service"}),
    (["**/*.service"], ["x.slice/**", "a*"], {r"b\x2dc.service"}),
    ([r"b\x2dc.service", "x.slice", "*.slice"], [], {r"b\x2dc.service", "x.slice"}),
    (["absent/*"], [], set()),
])
def test_globs(tree, start, globs, exclude, exported):
    tree.make("a.service", r"b\x2dc.service", "x.slice/d.service", "x.slice/y.slice/e.service")
    daemon = start(**tree.settings("bpf", *globs, exclude=[tree.path(glob) for glob in exclude]))
    assert set(tree.faults(daemon.scrape_after(1))) == exported
    assert ("none matches" in daemon.log) == (not exported)


def test_an_excluded_cgroup_still_counts_towards_its_parent(tree, attribute):
    tree.make("a/b")
    daemon = attribute(exclude=[tree.path("a/b")])
    tree.touch("a/b", PAGES)
    assert tree.faults(daemon.scrape_after(2)) == approx({"a": PAGES}, rel=0.01)


def test_at_the_limit_those_exported_stay_and_the_rest_are_counted(tree, attribute):
    tree.make("y", "z")
    daemon = attribute(limit=2, linger="200ms")
    tree.make("a", "b", "c")
    wait_for_cgroups(daemon, 2, left_out=3)
    for name in "a", "z":
        tree.touch(name, PAGES)
    assert tree.faults(daemon.scrape_after(2)) == approx({"y": 0, "z": PAGES}, rel=0.01)
    daemon.reload(interval="50ms")
    assert set(tree.faults(daemon.scrape_after(1))) == {"y", "z"}

    tree.remove("b", "c", "y")
    assert set(tree.faults(wait_for_cgroups(daemon, 2))) == {"a", "z"}


def test_any_bytes_may_be_in_a_path(tree, attribute):
    readable = [r"a\x2db.service", 'quote"d', "back\\", "{a=1},b #", "größe", "%s%n", "*", "n" * 255]
    # Whatever stands for a byte that is not UTF-8, another cgroup may be called just that.
    others = [b"\xff", b"\xfe", b"cut\xc3", b"\xed\xa0\x80", rb"\xff", b"%FF", "\ufffd".encode(), b"\t\r\x1b\x7f"]
    pages = {name: 1000 * n for n, name in enumerate([*readable, *map(os.fsdecode, others)], 3)}
    tree.make(*pages)
    daemon = attribute()
    for name in pages:
        tree.touch(name, pages[name])
    faults = tree.faults(daemon.scrape_after(2))  # which takes only UTF-8, and no series twice
    assert sorted(faults.values()) == approx(sorted(pages.values()), rel=0.01)
    assert [faults[name] for name in readable] == approx([pages[name] for name in readable], rel=0.01)


def test_units_pods_and_containers_are_told_from_the_path(tree, start):
    pod_slice = f"kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod{POD.replace('-', '_')}.slice"
    both = {"pod_uid": POD, "container_id": CONTAINER}
    known = {
        "plain": {},
        "podcast": {},
        "system.slice/nginx.service": {"unit": "nginx.service"},
        r"system.slice/a\x2db@1.service": {"unit": r"a\x2db@1.service"},
        f"system.slice/docker-{CONTAINER}.scope": {"unit": f"docker-{CONTAINER}.scope", "container_id": CONTAINER},
        f"docker/{CONTAINER}": {"container_id": CONTAINER},
        f"kubepods/besteffort/pod{POD}": {"pod_uid": POD},
        f"kubepods/besteffort/pod{POD}/{CONTAINER}": both,
        f"{pod_slice}/cri-containerd-{CONTAINER}.scope": {"unit": f"cri-containerd-{CONTAINER}.scope", **both},
        f"{pod_slice}/crio-{CONTAINER}.scope": {"unit": f"crio-{CONTAINER}.scope", **both},
    }
    tree.make(*known)
    series = start(**tree.settings("bpf", *known)).scrape_after(1).select("perfstat_cgroup_cpu_seconds_total")
    told = {unescape(has["cgroup"]): {key: unescape(has[key]) for key in set(has) - {"cgroup", "nested"}}
            for has, _ in series}
    assert told == {tree.path(name): labels for name, labels in known.items()}


@pytest.mark.parametrize("cgroups, told", [
    (["/a"], "cgroups"),
    ({"mtach": ["/a"]}, "mtach.*match"),
    ({"match": [1]}, "match"),
    ({"match": ["system.slice/*"]}, r"system\.slice"),
    ({"match": ["/a"], "exclude": ["/sys/fs/cgroup/a"]}, "exclude"),
    ({"match": ["/sys/fs/cgroup/unified/a"]}, "write '/a'"),
    ({"match": ["/a/**.service"]}, "must stand alone"),
    ({"match": ["/a"], "limit": 0}, "limit"),
    ({"match": ["/a"], "limit": 1.5}, "limit"),
    ({"match": ["/a"], "linger": "soon"}, "soon"),
    ({"match": ["/a"], "events": ["{cycles"]}, r"\{cycles"),
])
def test_a_wrong_setting_is_told_with_its_file_and_line(build, tmp_path, cgroups, told):
    config = tmp_path / "perfstatd.json"
    config.write_text("\n" + json.dumps({"cgroups": cgroups}))
    error = build.run("perfstatd", "--config", config, "--check", status=2).stderr
    assert "perfstatd.json:2" in error and re.search(told, error)
