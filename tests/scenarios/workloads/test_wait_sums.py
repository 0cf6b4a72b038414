"""What the BPF program for waiting adds up, against the kernel's own books: schedstat and cpu.stat."""
import collections
import contextlib
import os
import signal
import subprocess
import time
import types
from pathlib import Path

import pytest
from harness import wait_for
from harness.contention import CPUS, Contention
from harness.needs import need
from pytest import approx

pytestmark = pytest.mark.alone

UNKNOWN, ROOT = 0xffffffff, 1
WAITING = "displaced", "unexplained", "throttled"
SPIN = "sh", "-c", "while :; do :; done"
Sum = collections.namedtuple("Sum", "kind victim cause seconds quota is_kernel_thread comm")


class Sums(list):
    def total(self, *kinds, **fields):
        return sum(item.seconds for item in self
                   if item.kind in kinds and all(getattr(item, key) == value for key, value in fields.items()))


class Program:
    def __init__(self, process):
        self.process = process

    def read(self):
        """What has been added up since the last call."""
        print(file=self.process.stdin, flush=True)
        sums = Sums()
        while line := self.process.stdout.readline().removesuffix("\n"):
            kind, victim, cause, seconds, quota, is_kernel_thread, comm = line.split(" ", 6)
            sums.append(Sum(kind, int(victim), int(cause), float(seconds), float(quota), is_kernel_thread == "1", comm))
        return sums


@pytest.fixture
def load(build):
    with contextlib.ExitStack() as stack:
        def load():
            process = stack.enter_context(subprocess.Popen(
                [build.folder / "tests/bench/wait-sums"], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                stderr=subprocess.PIPE, text=True, errors="replace"))
            if not process.stdout.readline():
                refusal = process.stderr.read()
                assert "verifier" not in refusal
                need(False, f"a build and a kernel with BPF: {refusal}")
            return Program(process)

        yield load


@pytest.fixture
def contention(tree):
    with Contention(tree) as contention:
        yield contention


def id_of(folder):
    return folder.stat().st_ino & 0xffffffff


def start_stopped_under(contention, prefix, command):
    contention.processes.append(subprocess.Popen([*prefix, "sh", "-c", 'kill -STOP $$; exec "$@"', "sh", *command]))
    return contention.processes[-1]


def start_stopped(contention, name, *command, cpu=CPUS[-1]):
    return start_stopped_under(contention, contention.joining(name, cpu), command)


def schedstat(process):
    """The seconds for which it has run, and waited."""
    return [int(word) / 1e9 for word in Path(f"/proc/{process.pid}/schedstat").read_text().split()[:2]]


def wait_until_stopped(processes):
    for process in processes:
        os.waitid(os.P_PID, process.pid, os.WSTOPPED)


def is_off_the_cpu(process):
    """A task is stopped a moment before that."""
    return Path(f"/proc/{process.pid}/syscall").read_text() != "running\n"


@contextlib.contextmanager
def running(program, processes):
    """Takes processes that are stopped. Afterwards the result has the sums, and each one's step in schedstat."""
    before, result = [schedstat(process) for process in processes], types.SimpleNamespace()
    program.read()
    for process in processes:
        process.send_signal(signal.SIGCONT)
    yield result
    for process in processes:
        process.send_signal(signal.SIGSTOP)
    wait_until_stopped(processes)
    wait_for("them to leave the CPU", lambda: all(map(is_off_the_cpu, processes)))
    result.sums = program.read()
    result.books = [[new - old for new, old in zip(schedstat(process), olds)]
                    for process, olds in zip(processes, before)]


def test_quotas_at_two_levels_each_get_their_own_time(contention, tree, load):
    program = load()
    processes = [start_stopped(contention, name, *SPIN) for name in ("pod/app", "neighbour")]
    wait_until_stopped(processes)
    app = id_of(tree.top / "pod/app")
    if not contention.is_v1:
        (tree.top / "pod/cgroup.subtree_control").write_text("+cpu")

    # The first of each is the one that bites. In version 1 no quota may be larger than one above it.
    for quotas in {"pod/app": 0.1, "pod": 0.9}, {"pod": 0.1}, {"pod/app": 0.1, "pod": 0.9}:
        holder, *_ = quotas
        before = contention.throttled(holder)
        # The quotas are there only while it runs, or cpu.stat might count time in which nothing waits.
        with running(program, processes) as result:
            for name, cpus in quotas.items():
                contention.limit(name, cpus)
            wait_for("the quota to bite", lambda: contention.throttled(holder) > before + 0.4)
            for name in quotas:
                contention.lift(name)
        sums, (ran, waited), held = result.sums, result.books[0], contention.throttled(holder) - before

        assert sums.total("throttled", victim=app, cause=id_of(contention.top / holder)) == approx(held, rel=0.05)
        assert sums.total("throttled", victim=app) == approx(held, rel=0.05)
        assert sums.total("throttled", victim=app, quota=0.1) > 0
        assert sums.total(*WAITING, victim=app) == approx(waited, rel=0.02)
        assert sums.total("running", "stolen", victim=app) > 0.95 * ran
        assert sums.total("running", victim=app) < 1.05 * ran


def test_a_new_container_in_a_pod_that_was_throttled_before_gets_its_own_time(contention, tree, load):
    """Its clocks start at 0, far behind the pod's. The two quotas then bite in turn, the pod's while it sleeps."""
    program = load()

    def bite(process, holder, seconds):
        until = contention.throttled(holder) + seconds
        contention.limit(holder, 0.1)
        process.send_signal(signal.SIGCONT)
        wait_for("the quota to bite", lambda: contention.throttled(holder) > until)
        contention.lift(holder)
        process.send_signal(signal.SIGSTOP)
        wait_until_stopped([process])

    old = start_stopped(contention, "pod/old", *SPIN)
    wait_until_stopped([old])
    bite(old, "pod", 1.5)
    new = start_stopped(contention, "pod/new", *SPIN)
    wait_until_stopped([new])
    for _ in range(4):
        bite(new, "pod/new", 0.1)
        bite(old, "pod", 0.1)

    sums = program.read()
    held = sums.total("throttled", victim=id_of(tree.top / "pod/new"), cause=id_of(contention.top / "pod/new"))
    assert held == approx(contention.throttled("pod/new"), rel=0.05)


def test_a_task_that_is_moved_while_it_runs_leaves_its_time_behind(contention, tree, load):
    """At real-time priority, since another task that came on would end its stint."""
    tree.make("old", "new")
    process = start_stopped_under(contention, ["taskset", "-c", str(CPUS[-1])], SPIN)
    wait_until_stopped([process])
    with contextlib.suppress(PermissionError):
        os.sched_setscheduler(process.pid, os.SCHED_FIFO, os.sched_param(1))
    tree.move(process.pid, "old")
    with running(load(), [process]) as result:
        time.sleep(0.2)
        tree.move(process.pid, "new")
        time.sleep(0.1)
    slack = 0.02 + result.sums.total("stolen")  # the kernel charges at ticks, and does not tell when steal fell
    for name in "old", "new":
        assert result.sums.total("running", victim=id_of(tree.top / name)) == approx(tree.cpu_seconds(name), abs=slack)


def test_totals_stay_whole_with_hundreds_of_cgroups_on_a_cpu(contention, tree, load):
    service = "perl", "-e", "while (1) { select undef, undef, undef, rand 0.1; $n++ for 1 .. 5000 }"
    names = [f"c{number}" for number in range(300)]
    processes = [start_stopped(contention, name, *service) for name in names]
    wait_until_stopped(processes)
    with running(load(), processes) as result:
        time.sleep(1.5)
    sums, books = result.sums, result.books

    by_victim = collections.defaultdict(Sums)
    for item in sums:
        by_victim[item.victim].append(item)
    for name, (_, waited) in zip(names, books):
        assert by_victim[id_of(tree.top / name)].total(*WAITING) == approx(waited, rel=0.02, abs=0.001)
    assert sum(by_victim[id_of(tree.top / name)].total("running") for name in names) == approx(
        sum(ran for ran, _ in books), rel=0.05)
    assert sums.total("displaced", cause=UNKNOWN) > 0, "there were more pairs than room, and that is told"
    assert UNKNOWN not in by_victim


@pytest.mark.parametrize("is_loaded_first", [True, False])
def test_a_quota_that_is_gone_holds_no_short_process(contention, tree, load, is_loaded_first):
    program = load() if is_loaded_first else None
    contention.limit("jobs", 0.05)
    first = contention.run("jobs")
    wait_for("the quota to bite", lambda: contention.throttled("jobs") > 0)
    contention.lift("jobs")
    first.kill(), first.wait()
    contention.run("neighbour")
    time.sleep(0.2)  # longer than the quota's period
    program = program or load()
    before = contention.throttled("jobs")

    program.read()
    short_processes = "for i in $(seq 50); do /bin/true & done; wait"
    subprocess.run([*contention.joining("jobs"), "sh", "-c", short_processes], check=True)
    sums, jobs = program.read(), id_of(tree.top / "jobs")
    assert contention.throttled("jobs") == before
    assert sums.total("throttled", victim=jobs) == 0
    assert sums.total("displaced", victim=jobs, cause=id_of(tree.top / "neighbour")) > 0


def test_a_thread_that_is_moved_in_its_sleep_does_not_wait(build, load):
    """test_guest_waits.py has the same on a kernel whose schedstat counts the sleep."""
    need(len(CPUS) > 1, "two CPUs")
    load()
    output = subprocess.check_output([build.folder / "tests/bench/moved-sleeper", str(CPUS[-1]), str(CPUS[0])])
    awake, waiting, _ = map(float, output.split())
    assert 0 < waiting <= awake


def test_a_neighbour_that_switches_often_does_not_get_the_blame_for_a_busy_one(contention, tree, build, load):
    for name in "chatty/ping", "chatty/pong":
        (tree.top / name).mkdir(parents=True)
    ping_pong = build.folder / "tests/bench/ping-pong", tree.top / "chatty/ping", tree.top / "chatty/pong", "1000000"
    processes = [start_stopped(contention, name, *SPIN) for name in ("service", "busy")]
    wait_until_stopped(processes)
    contention.processes.append(subprocess.Popen([*contention.joining("chatty"), *ping_pong]))
    with running(load(), processes) as result:
        time.sleep(1)
    contention.stop()
    wait_for("the other end to exit", lambda: "populated 0" in (tree.top / "chatty/cgroup.events").read_text())

    busy_ran, _ = result.books[1]
    assert result.sums.total("displaced", victim=id_of(tree.top / "service"),
                             cause=id_of(tree.top / "busy")) == approx(busy_ran, rel=0.2)


def test_a_culprit_in_the_root_cgroup_has_its_name(contention, tree, load):
    need(id_of(tree.top.parent) == ROOT, "the host's root cgroup")
    service, stranger = start_stopped(contention, "service", *SPIN), contention.run("neighbour")
    wait_until_stopped([service])
    (tree.top.parent / "cgroup.procs").write_text(str(stranger.pid))
    with running(load(), [service]) as result:
        time.sleep(0.3)
    sums, (_, waited) = result.sums, result.books[0]
    assert 0 < sums.total("displaced", victim=id_of(tree.top / "service"), cause=ROOT, comm="periodic-load",
                          is_kernel_thread=False) < waited * 1.02
    assert all(bool(item.comm) == (item.cause == ROOT) for item in sums if item.kind == "displaced")
