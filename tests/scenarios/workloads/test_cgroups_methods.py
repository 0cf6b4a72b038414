"""Which method counts per cgroup, what it takes, and what no method can count."""
import os
import re
import subprocess
from pathlib import Path

import pytest
from harness import metric
from harness.cgroups import check_method, method_of, wait_for_cgroups
from harness.needs import need, need_tools
from harness.simhost import Simhost
from pytest import approx

PAGES = 10_000
CAP_BPF = 39
EVENTS = ["{page-faults,minor-faults,major-faults,context-switches}"]


def test_reader_auto_takes_bpf_if_it_is_built_in_and_the_log_says_so(tree, start, build):
    built_in = b"libbpf.so" in (build.folder / "perfstatd").read_bytes()
    tree.make("a")
    daemon = check_method(start(**tree.settings("bpf")), "bpf" if built_in else "events")
    assert re.search("cgroup.*BPF", daemon.log) and set(tree.faults(daemon.scrape_after(1))) == {"a"}


def test_without_the_capability_for_bpf_the_fallback_counts_and_says_why(tree, start):
    need_tools("setpriv")
    need(int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) <= 2, "perf_event_paranoid of 2 or less")
    tree.make("a")
    daemon = start(under=["setpriv", "--bounding-set=-bpf,-sys_admin"], **tree.settings("bpf"))
    tree.touch("a", PAGES)
    scrape = daemon.scrape_after(2)
    assert method_of(scrape) == "events" and re.search("cgroup.*BPF", daemon.log)
    assert tree.faults(scrape) == approx({"a": PAGES}, rel=0.01)


def test_cap_bpf_is_kept_only_where_it_may_be_used(attribute, method):
    status = Path(f"/proc/{attribute().process.pid}/status").read_text()
    assert int(re.search(r"CapPrm:\s+(\w+)", status)[1], 16) >> CAP_BPF & 1 == (method == "bpf")


def test_bpf_shares_the_hosts_counters(tree, start):
    settings = {**tree.settings("bpf"), "events": EVENTS}
    alone = start(**{key: value for key, value in settings.items() if key != "cgroups"}).open_counters()
    daemon = check_method(start(**settings), "bpf")
    tree.make(*map(str, range(100)))
    wait_for_cgroups(daemon, 100)
    assert daemon.open_counters() == alone


def test_the_fallback_keeps_to_the_descriptors_that_there_are(tree, start):
    limit = 1024 + 64 * os.cpu_count()
    made = limit // os.cpu_count()
    tree.make(*map(str, range(made)))
    daemon = start(under=["prlimit", f"--nofile={limit}"], **tree.settings("events", events=EVENTS, limit=made))
    states = daemon.scrape_after(1).by("state", "perfstatd_cgroups")
    assert 0 < states["exported"] < made == states["exported"] + states["left_out"]
    assert daemon.open_counters() < 0.9 * limit and "limit on open files" in daemon.log

    name, *_ = tree.faults(daemon.reload(interval="50ms"))
    tree.touch(name, PAGES)
    scrape = daemon.scrape_after(2)
    assert tree.faults(scrape)[name] == approx(PAGES, rel=0.01) and scrape.reason("page_faults_per_second") == "ok"


def test_without_cgroup2_the_host_is_counted_and_the_log_says_why(tree, start):
    need(subprocess.run(["unshare", "--mount", "true"]).returncode == 0, "mount namespaces")
    hidden = ["unshare", "--mount", "sh", "-c", 'umount --all --lazy --types cgroup2 && exec "$@"', "sh"]
    daemon = start(under=hidden, **tree.settings("bpf"))
    scrape = daemon.scrape_after(1)
    assert method_of(scrape) == "none" and re.search("cgroup2|v1", daemon.log)
    assert scrape.reason("page_faults_per_second") == "ok" and not tree.faults(scrape)


def test_an_uncore_metric_is_not_attributed_and_explain_says_so(tree, start, ctl):
    tree.make("a")
    settings = {**tree.settings("bpf"), "metrics": ["ipc", "memory_bandwidth"]}
    scrape = start(host=Simhost("skylakex", "--cores", "1"), **settings).scrape_after(2)
    assert method_of(scrape) == "events"  # simhost refuses BPF
    assert scrape.reason("memory_bandwidth") == "ok"
    assert scrape.by("metric", "perfstat_cgroup_metric_available") == {"ipc": 1, "memory_bandwidth": 0}
    assert scrape.value("perfstat_cgroup_ipc") == approx(scrape.value("perfstat_system_ipc"), rel=0.01)
    assert not [name for name in scrape.families if name.startswith("perfstat_cgroup_memory")]

    tool = ctl(Simhost("skylakex", "--cores", "1"), **settings)
    assert re.search(r"cgroup.*uncore|uncore.*cgroup", tool.text("explain", "memory_bandwidth"), re.I)
    assert "uncore" not in tool.text("explain", "ipc").lower()


@pytest.mark.parametrize("scope, factor", [("system", 2), ("cgroup", 3)])
def test_core_wide_is_false_for_cgroups(tree, start, scope, factor):
    tree.make("a")
    define = [metric("width", "(2 * cycles if #core_wide else 3 * cycles) / cycles")]
    daemon = start(host=Simhost("skylakex", "--cores", "1"), define=define, **tree.settings("bpf"))
    assert daemon.scrape_after(2).value(f"perfstat_{scope}_width") == approx(factor)
