"""What the default settings cost: a pipe ping-pong beside empty hooks, and 200 cgroups with 5,000 threads."""
import contextlib
import re
import subprocess
from functools import partial
from pathlib import Path

from harness import wait_for
from harness.cgroups import Tree
from harness.scene import Scene
from meter import CPUS, in_turn, megabytes, microseconds_per_sample

ROUNDS, INTERVAL, CGROUPS, THREADS = 25, 5, 200, 25
DEFAULTS = {"waiting": None, "window": "1m", "scopes": ["system", "socket"]}

# A quarter of the services have two threads that keep waking. The rest wake once in a few seconds.
BUSY = f"2 spin=20 sleep=100000 / {THREADS - 2} park"
QUIET = f"1 sleep=3000000 / {THREADS - 1} park"


def ping_pong(tree):
    under = ["taskset", "-c", str(CPUS[-1])]
    return float(tree.build.run("tests/bench/ping-pong", tree.top / "a", tree.top / "b", "60", under=under).stdout)


def against_nothing(tree, tool):
    """This machine's speed drifts by more than a tool costs. So each run has one without it on either side."""
    before = ping_pong(tree)
    with tool():
        with_tool = ping_pong(tree)
    without = (before + ping_pong(tree)) / 2
    return 100 * (with_tool / without - 1), with_tool - without


@contextlib.contextmanager
def empty_hooks(bench, *tracepoints):
    command = [bench.build.folder / "tests/bench/empty-hooks", *tracepoints]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline()
        yield


@contextlib.contextmanager
def default_daemon(bench, interval, **settings):
    with bench.daemon(interval, **{**DEFAULTS, **settings}) as daemon:
        if "without BPF" in daemon.log:
            raise SystemExit(daemon.log)
        yield daemon


def measure_switches(bench):
    with Tree(bench.build) as tree:
        tree.make("a", "b")
        tools = {
            "an empty program on sched_switch": partial(empty_hooks, bench, "sched_switch"),
            "and one on sched_waking": partial(empty_hooks, bench, "sched_switch", "sched_waking"),
            "perfstatd, without `waiting`": partial(default_daemon, bench, 0.25, waiting=False),
            "perfstatd": partial(default_daemon, bench, 0.25),
        }
        percent, nanoseconds = in_turn(bench, {name: partial(against_nothing, tree, tool)
                                               for name, tool in tools.items()})
    percent.show("% longer")
    nanoseconds.show("ns more for a switch")
    bench.target("percent that the defaults add to a ping-pong", percent.median("perfstatd"), at_most=5)


def kernel_megabytes(daemon):
    """Of its BPF maps and programs. Some kernels leave out what a map keeps with each thread."""
    infos = [Path(f"/proc/{daemon.process.pid}/fdinfo/{fd}").read_text()
             for fd, link in daemon.descriptors().items() if link in ("anon_inode:bpf-map", "anon_inode:bpf-prog")]
    return sum(int(re.search(r"memlock:\s+(\d+)", info)[1]) for info in infos) / 1e6


def measure_many_threads(bench):
    with Tree(bench.build) as tree, Scene(tree, bench.new_folder()) as scene:
        scene.is_fair = True
        names = [f"{n}.service" for n in range(CGROUPS)]
        for n, name in enumerate(names):
            scene.run(name, QUIET if n % 4 else BUSY)
        wait_for("the threads", lambda: all(len(scene.members(name, "cgroup.threads")) == THREADS for name in names))

        with default_daemon(bench, INTERVAL) as daemon:
            percent = microseconds_per_sample(daemon.process.pid, INTERVAL, 6) / INTERVAL / 1e4
            own, kernel = megabytes(daemon), kernel_megabytes(daemon)
    print(f"  {CGROUPS * THREADS} threads in {CGROUPS} cgroups: {percent:.3f}% of a CPU, {own:.1f} MB, "
          f"and {kernel:.1f} MB in the kernel")
    bench.target("percent of a CPU for 200 cgroups and 5,000 threads", percent, at_most=0.2)
    bench.target("its MB, without those in the kernel", own, at_most=8)


def measure(bench):
    measure_switches(bench)
    measure_many_threads(bench)
