"""Which reader is used, and how much the daemon disturbs the machine."""
import os
import time
from pathlib import Path

import pytest
from harness.cgroups import check_method
from harness.interrupts import GROUP, Calls, calls_per_sample, sleeps
from harness.needs import need, need_root, need_tools
from harness.simhost import Simhost

CPUS = sorted(os.sched_getaffinity(0))
HERE, THERE = CPUS[0], CPUS[-1]
PINNED = ["taskset", "--cpu-list", str(HERE)]
WARNING = "'reader' is bpf, but counters are read with read()"
with_bpf = pytest.mark.parametrize("reader", ["bpf"], indirect=True)


def groups(n):
    return {"metrics": [], "events": [GROUP] * n, "cpus": "all"}


def assert_interrupts(daemon, expected):
    """A group whose clock seems to lag is read again. That happens on a busy machine, which gets several tries."""
    seen = []
    while expected not in seen:
        assert len(seen) < 8, seen
        seen.append(calls_per_sample(daemon, THERE, samples=3))


@pytest.fixture
def two_cpus():
    need(len(CPUS) > 1, "two CPUs")


@pytest.fixture(params=["no capability", "simhost"])
def refusing(request):
    """Options for start() with which BPF is refused."""
    if request.param == "simhost":
        return {"host": Simhost("skylakex", "--cores", "1")}
    need_root()
    need_tools("setpriv")
    need(int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) <= 2, "perf_event_paranoid of 2 or less")
    return {"under": ["setpriv", "--bounding-set=-bpf,-sys_admin"]}


@with_bpf
def test_auto_takes_bpf_from_two_groups_on(start_with_reader):
    daemon = start_with_reader(**groups(1))
    for n, expected in (1, "syscall"), (2, "bpf"), (8, "bpf"), (1, "syscall"):
        before = daemon.reload(reader="auto", **groups(n))
        after = daemon.scrape_after(2)
        assert after.reader == expected and after.count("context-switches") > before.count("context-switches")


@pytest.mark.parametrize("setting, state", [("auto", "running"), ("bpf", "degraded")])
def test_refused_bpf_is_a_fault_only_if_it_was_asked_for(serve, bus, refusing, setting, state):
    daemon = serve(reader=setting, **groups(2), **refusing)
    scrape = daemon.scrape_after(2)
    assert scrape.reader == "syscall" and scrape.count("cpu-clock") > 0
    assert bus.properties()["State"] == state
    assert daemon.log.count(WARNING) == (setting == "bpf")
    assert setting == "bpf" or "BPF" not in daemon.log


@pytest.mark.parametrize("setting, flags, status", [
    ("auto", ["--strict"], 0),
    ("bpf", [], 0),
    ("bpf", ["--strict"], 1),
])
def test_a_strict_check_fails_if_bpf_is_asked_for_and_refused(build, tmp_path, refusing, setting, flags, status):
    under = refusing.get("under") or refusing["host"].command(tmp_path)
    check = ["--config", "/dev/null", "-M", "page_faults_per_second", "--reader", setting, "--check", *flags]
    result = build.run("perfstatd", *check, under=under, status=status)
    assert (WARNING in result.stderr) == (setting == "bpf")


@pytest.mark.parametrize("n", [1, 3, 32])
def test_bpf_interrupts_a_cpu_once_and_read_once_for_each_group(start_with_reader, reader, two_cpus, n):
    daemon = start_with_reader(under=PINNED, **groups(n))
    assert_interrupts(daemon, 1 if reader == "bpf" else n)


@pytest.mark.parametrize("n", [1, 3])
def test_cgroups_take_no_further_interrupt(tree, start, two_cpus, n):
    tree.make("a", "b")
    daemon = check_method(start(under=PINNED, **{**tree.settings("bpf", "*"), **groups(n)}), "bpf")
    with tree.working(tree.join("a"), "tick=20", under=["taskset", "--cpu-list", str(THERE)]):
        assert_interrupts(daemon, 1)
    assert tree.faults(daemon.scrape_after(1)).keys() == {"a", "b"}


@pytest.mark.parametrize("with_cgroups", [False, True], ids=["host", "cgroups"])
def test_a_cpu_that_is_left_out_is_neither_interrupted_nor_run_on(start_with_reader, tree, two_cpus, with_cgroups):
    tree.make("a")
    cgroups = {"cgroups": {"match": [tree.path("a")]}} if with_cgroups else {}
    daemon = start_with_reader(**{**groups(3), "cpus": str(HERE)}, **cgroups)
    assert os.sched_getaffinity(daemon.process.pid) == os.sched_getaffinity(daemon.web_pid) == {HERE}
    daemon.scrape_after(2)
    with (Calls(daemon.process.pid, THERE, "func.function != flush_tlb_func") as calls,
          Calls(daemon.process.pid, THERE, "func.function == flush_tlb_func") as flushes):
        daemon.scrape_after(3)
        assert calls.count() == 0
        # It may have started on that CPU. The kernel forgets so at the first TLB flush that it sends there.
        assert flushes.count() <= 1
        daemon.reload(cpus="all")
        daemon.scrape_after(2)
        assert calls.count() > 0 and os.sched_getaffinity(daemon.process.pid) == set(CPUS)
    assert os.sched_getaffinity(daemon.web_pid) == set(CPUS)


def test_the_daemon_sleeps_until_the_next_sample(start_with_reader):
    pid = start_with_reader(interval="1h", **groups(2)).process.pid

    def sleeps_through_a_second():
        before = sleeps(pid)
        time.sleep(1.1)
        return sleeps(pid) == before

    # On a busy machine, the first try may still see the last scrape's connection being closed.
    assert sleeps_through_a_second() or sleeps_through_a_second()
