"""Incidents with a known cause. Each sets a Scene, in which the cgroup "service" is slow, and says what is right.

check() asks `why`, removes the cause that it has named, and sees the service's own speed rise. A guest runs
them with: python3 -m harness.incidents BUILD DISK NAME...
"""
import dataclasses
import os
import subprocess
import sys
import tempfile
import time
import traceback
from pathlib import Path

from .build import Build
from .cgroups import Tree
from .contention import CPUS, USUAL_WEIGHT
from .scene import Scene

INCIDENTS = {}
ONLY_IN_GUESTS = []
ONE_CPU = CPUS[-1:]
LARGE_DISK = "/dev/large"  # a guest makes it
FEWEST_PIECES = 10  # of work, in a turn on one CPU or on all. With fewer, chance decides which is faster


@dataclasses.dataclass
class Truth:
    verdict: str
    cures: dict  # for each cause that has to be named, a function that removes it
    culprit: str = None  # the cgroup of the first
    facts: dict = dataclasses.field(default_factory=dict)  # other keys of the answer
    least_gain: float = 1.5
    lacks_cpus: bool = False  # or else gains from another CPU for its own reasons


def incident(function):
    INCIDENTS[function.__name__] = function
    return function


def in_guests(function):
    """An incident that changes the whole machine, or needs the controllers of cgroup2."""
    ONLY_IN_GUESTS.append(function.__name__)
    return incident(function)


def about_cpus(function):
    """An incident under the usual scheduler."""
    def set_scene(scene):
        scene.is_fair = True
        return function(scene)

    INCIDENTS[function.__name__] = set_scene


def instead(scene, steps, name="service", **options):
    """A cure that changes the program."""
    return lambda: scene.run(name, steps, **options)


@incident
def fsync(scene):
    scene.run("service", f"1 sync={scene.file('log')} done")
    return Truth("disk", {"disk": instead(scene, "1 spin=10 done")}, facts={"device": scene.device})


@incident
def write_limit(scene):
    scene.limit_io("service", "wiops", 100)
    scene.run("service", f"1 sync={scene.file('log')} done")
    return Truth("disk", {"disk": lambda: scene.limit_io("service", "wiops", None)}, scene.path("service", "blkio"),
                 {"device": scene.device, "io_limit": "100 writes a second"})


@incident
def read_limit(scene):
    scene.limit_io("service", "rbps", 512 << 10)
    scene.run("service", f"4 read={scene.file('table', 8)} done")
    return Truth("disk", {"disk": lambda: scene.limit_io("service", "rbps", None)}, scene.path("service", "blkio"),
                 {"io_limit": "512 KiB of reads a second"})


@incident
def asynchronous_reads_under_a_limit(scene):
    scene.limit_io("service", "riops", 100)
    scene.run("service", f"1 aread={scene.file('table', 8)} done")
    return Truth("disk", {"disk": lambda: scene.limit_io("service", "riops", None)}, scene.path("service", "blkio"))


@incident
def neighbour_on_the_disk(scene):
    table = scene.file("table", 32)
    scene.run("backup", f"8 stream={table} done")
    scene.run("service", f"1 read={table} done")
    return Truth("disk", {"disk": lambda: scene.stop("backup")}, scene.path("backup"), {"device": scene.device})


@incident
def herd_behind_one_write(scene):
    """Its threads queue for a CPU for most of the time that they want one."""
    scene.limit_io("service", "wiops", 50)
    scene.run("service", f"1 sync={scene.file('log')} meet done / 16 meet spin=30")
    return Truth("disk", {"disk": lambda: scene.limit_io("service", "wiops", None)}, scene.path("service", "blkio"))


@incident
def busy_herd_behind_one_read(scene):
    """Its threads queue for a good part of all the time. But the limit sets the pace, whatever they save."""
    scene.limit_io("service", "riops", 10)
    scene.run("service", f"1 meet read={scene.file('table')} meet done / 16 meet meet spin={1700 * len(CPUS)}")
    return Truth("disk", {"disk": lambda: scene.limit_io("service", "riops", None)}, scene.path("service", "blkio"))


@incident
def write_under_a_mutex(scene):
    """Seven threads wait for the lock, and only one for the disk."""
    scene.limit_io("service", "wiops", 100)
    scene.run("service", f"8 lock sync={scene.file('log')} unlock done")
    return Truth("disk", {"disk": lambda: scene.limit_io("service", "wiops", None)}, scene.path("service", "blkio"))


@incident
def disk_among_idle_threads(scene):
    scene.limit_io("service", "riops", 100)
    scene.run("service", f"1 read={scene.file('table', 8)} done / 40 park")
    return Truth("disk", {"disk": lambda: scene.limit_io("service", "riops", None)}, scene.path("service", "blkio"))


def thrash(scene, holder, step=None, limit="max"):
    step = step or f"touch={scene.file('table', 12)}"
    scene.limit_memory(holder, 6, limit)
    scene.run("service", f"1 {step} done")
    while scene.done("service") < 4000:  # until it has had most pages once
        time.sleep(0.05)

    def cure():
        scene.limit_memory(holder, 200, limit)
        while scene.done("service") < 100000:
            time.sleep(0.05)

    return Truth("memory", {"memory": cure}, scene.path(holder, "memory"), {"memory_limit": "6 MiB"})


@incident
def thrashing(scene):
    return thrash(scene, "service")


@incident
def thrashing_under_a_parents_limit(scene):
    return thrash(scene, "")


@in_guests
def thrashing_under_memory_high(scene):
    return thrash(scene, "service", limit="high")


@in_guests
def swapping(scene):
    for command in "mkswap", "swapon":
        subprocess.run([command, scene.disk], check=True, capture_output=True)
    scene.callback(subprocess.run, ["swapoff", scene.disk], check=True)
    scene.callback(scene.stop, "service")  # first, or its pages would have no room to come back to
    scene.turn = 1.5  # it swaps out in batches
    return thrash(scene, "service", "heap=8")


@in_guests
def host_short_of_memory(scene):
    """Huge pages take most of the memory, and the service stays far below its own limit."""
    def leave(megabytes):
        free = os.sysconf("SC_AVPHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") >> 20
        Path("/proc/sys/vm/nr_hugepages").write_text(str((free - megabytes) // 2))

    def read_all():
        assert scene.start("service", "dd", f"if={LARGE_DISK}", "bs=1M", "status=none").wait() == 0

    def free_all():
        Path("/proc/sys/vm/nr_hugepages").write_text("0")

    scene.limit_memory("service", 1000)
    scene.callback(free_all)
    leave(220)
    scene.run("service", f"1 touch={LARGE_DISK} done")
    read_all()
    return Truth("memory", {"memory": lambda: [free_all(), read_all()]}, facts={"memory_limit_holder": "host"})


@incident
def mutex(scene):
    scene.run("service", "8 lock sleep=2000 unlock done sleep=100")
    return Truth("lock", {"lock": instead(scene, "8 sleep=2000 done sleep=100")}, scene.path("service"))


@incident
def mutex_around_work(scene):
    scene.run("service", "4 lock spin=2000 unlock done")
    return Truth("lock", {"lock": instead(scene, "4 spin=2000 done")}, scene.path("service"), least_gain=1.3)


@incident
def mutex_among_idle_threads(scene):
    scene.run("service", "3 lock sleep=5000 unlock done sleep=100 / 40 park")
    return Truth("lock", {"lock": instead(scene, "3 sleep=5000 done sleep=100")}, scene.path("service"))


@incident
def read_write_lock(scene):
    scene.run("service", "8 wrlock sleep=5000 rwunlock done sleep=1000")
    return Truth("lock", {"lock": instead(scene, "8 sleep=5000 done sleep=1000")}, scene.path("service"))


def contend_for_file(scene, kind):
    scene.run("cron", f"1 {kind}={scene.folder}/lock sleep=20000 release done sleep=1000")
    scene.run("service", f"1 {kind}={scene.folder}/lock release done sleep=2000")
    return Truth("lock", {"lock": lambda: scene.stop("cron")}, scene.path("cron"))


@incident
def file_lock(scene):
    return contend_for_file(scene, "flock")


@incident
def record_lock(scene):
    return contend_for_file(scene, "lockf")


@incident
def file_lock_that_is_never_released(scene):
    """The service has gone to sleep before `why` begins, and never wakes."""
    scene.run("cron", f"1 flock={scene.folder}/lock done park")
    scene.start("service", *scene.load("service", f"1 flock={scene.folder}/lock release done sleep=2000"))
    time.sleep(0.2 * scene.pace)
    return Truth("lock", {"lock": lambda: scene.stop("cron")}, scene.path("cron"))


def wait_for_server(scene, call, address):
    scene.run("server", f"1 hear={address} sleep=20000 answer")
    scene.run("service", f"1 {call}={address} done")

    def cure():
        scene.stop("service")
        scene.run("server", f"1 hear={(port := scene.port())} sleep=1000 answer")
        scene.run("service", f"1 {call}={port} done")

    return Truth("peer", {"peer": cure}, scene.path("server"))


@incident
def slow_server(scene):
    return wait_for_server(scene, "ask", scene.port())


@incident
def slow_server_behind_poll(scene):
    return wait_for_server(scene, "poll", scene.port())


@incident
def slow_server_behind_epoll(scene):
    return wait_for_server(scene, "epoll", scene.port())


@incident
def slow_server_on_a_unix_socket(scene):
    return wait_for_server(scene, "ask", f"{scene.folder}/socket")


@incident
def full_pipe(scene):
    fifo = scene.fifo()
    scene.run("logger", f"1 drain={fifo} sleep=10000")
    scene.run("service", f"1 write={fifo} done")
    return Truth("peer", {"peer": instead(scene, f"1 drain={fifo} sleep=500", "logger")}, scene.path("logger"))


@about_cpus
def softirqs_of_a_neighbour(scene):
    """In a network namespace of its own, the neighbour's packets are received on the service's CPU."""
    steer = ("mount -t sysfs sysfs /sys; ip link set lo up; "
             f'echo {1 << CPUS[-1]:x} >/sys/class/net/lo/queues/rx-0/rps_cpus; exec "$@"')
    scene.asks_from = CPUS[:-1]  # or the flood would stretch the time for which `why` itself has that CPU
    scene.run("sender", "1 flood=9 done", CPUS[:1], under=["unshare", "--net", "--mount", "sh", "-ec", steer, "sh"])
    scene.run("service", "1 loop=100000 done", ONE_CPU)
    return Truth("interrupts", {"interrupts": lambda: scene.stop("sender")}, least_gain=1.15, lacks_cpus=True,
                 facts={"interrupt_cpu": CPUS[-1], "interrupt_kind": "NET_RX"})


@incident
def saturated_thread_in_an_idle_pool(scene):
    pid = scene.run("service", "1 spin=2000 done / 40 park").pid
    return Truth("running", {"running": instead(scene, "1 spin=500 done / 40 park")}, facts={"saturated": [pid]})


@incident
def slow_reader_of_its_own_pipe(scene):
    """The writer waits for a peer all the time, but that is the service itself."""
    fifo = scene.fifo()
    scene.run("service", f"1 drain={fifo} spin=2000 done / 1 write={fifo}")
    return Truth("running", {"running": instead(scene, f"1 drain={fifo} spin=500 done / 1 write={fifo}")})


def storm(scene, step, name):
    scene.run("service", f"1 {step} done")
    return Truth("running", {"running": instead(scene, "1 loop=1000 done")}, facts={"storm": name})


@incident
def storm_of_calls(scene):
    return storm(scene, "call", "calls")


@incident
def storm_of_faults(scene):
    return storm(scene, "fault", "faults")


@incident
def storm_of_forks(scene):
    return storm(scene, "fork", "forks")


@about_cpus
def busy_neighbour(scene):
    scene.run("batch", "1 spin=1000 done", ONE_CPU)
    scene.run("service", "1 spin=1000 done", ONE_CPU)
    return Truth("waiting", {"waiting": lambda: scene.stop("batch")}, scene.path("batch"), lacks_cpus=True)


@about_cpus
def more_threads_than_cpus(scene):
    scene.run("service", "4 spin=1000 done", ONE_CPU)
    return Truth("waiting", {"waiting": lambda: scene.pin("service", CPUS)}, scene.path("service"), least_gain=1.3,
                 lacks_cpus=True)


@about_cpus
def quota(scene):
    scene.contention.limit("service", 0.2)
    scene.run("service", "1 spin=1000 done")
    return Truth("throttled", {"throttled": lambda: scene.contention.lift("service")},
                 facts={"quota_holder": scene.path("service"), "culprits": []})


@about_cpus
def quota_on_the_holder_of_a_mutex(scene):
    """Most threads wait for the lock, but they would meet the same quota without it."""
    scene.contention.limit("service", 0.2)
    scene.run("service", "8 lock spin=1000 unlock done")
    return Truth("throttled", {"throttled": lambda: scene.contention.lift("service")},
                 facts={"quota_holder": scene.path("service"), "culprits": []})


@incident
def slow_server_and_a_file_lock(scene):
    port = scene.port()
    scene.run("server", f"1 hear={port} sleep=30000 answer")
    scene.run("cron", f"1 flock={scene.folder}/lock sleep=42000 release done sleep=500")
    scene.run("service", f"1 ask={port} flock={scene.folder}/lock release done")
    cures = {"lock": lambda: scene.stop("cron"), "peer": instead(scene, "1 sleep=1000 done")}
    return Truth("peer", cures, scene.path("server"), least_gain=1.15)


@about_cpus
def slow_server_and_a_busy_neighbour(scene):
    """Its work takes many time slices, since the scheduler favours the first after a sleep."""
    port = scene.port()
    neighbours = ["batch1", "batch2", "batch3"]
    scene.run("server", f"1 hear={port} sleep=33000 answer", CPUS[:1])
    for name in neighbours:
        scene.run(name, "1 spin=1000 done", ONE_CPU)
    scene.run("service", f"1 ask={port} spin=30000 done", ONE_CPU)
    cures = {"waiting": lambda: [scene.stop(name) for name in neighbours],
             "peer": instead(scene, "1 spin=30000 done", cpus=ONE_CPU)}
    return Truth("waiting", cures, least_gain=1.2, lacks_cpus=True)


@incident
def disk_and_a_mutex(scene):
    """Half of its threads wait for each, and the service needs both."""
    scene.limit_io("service", "riops", 100)
    table = scene.file("table", 8)
    scene.run("service", f"2 read={table} done / 4 lock sleep=10000 unlock done sleep=100")
    cures = {"lock": instead(scene, f"2 read={table} done / 4 sleep=10000 done sleep=100"),
             "disk": lambda: scene.limit_io("service", "riops", None)}
    return Truth("disk", cures, scene.path("service", "blkio"))


@incident
def work_and_a_slow_server(scene):
    port = scene.port()
    scene.run("server", f"1 hear={port} sleep=5000 answer")
    scene.run("service", f"1 ask={port} spin=12000 done")
    cures = {"peer": instead(scene, "1 spin=12000 done"), "running": instead(scene, "1 spin=3000 done")}
    return Truth("running", cures, least_gain=1.2)


def verdict_of(answer):
    """With a PMU, a top-down finding says more of the same."""
    return "running" if answer["verdict"] == "bottleneck" else answer["verdict"]


def check(name, scene):
    """Returns a line with the figures."""
    truth = INCIDENTS[name](scene)
    answer = scene.ask("service")
    causes = ["running" if cause == "bottleneck" else cause for cause in answer["causes"]]
    answer.pop("columns")
    answer["saturated"] = [thread["tid"] for thread in answer["saturated"]]

    assert verdict_of(answer) == truth.verdict and set(truth.cures) <= set(causes), answer
    assert {key: answer.get(key) for key in truth.facts} == truth.facts, answer
    assert not truth.culprit or answer["culprits"][0]["cgroup"] == truth.culprit, answer

    figures, speed = [], scene.speed("service")
    if not truth.lacks_cpus and speed > 0:
        gain = scene.gain_from_cpus("service", seconds=max(scene.turn, FEWEST_PIECES / speed / scene.pace))
        assert gain < 1.5 and "waiting" not in causes, (gain, answer)
        figures.append(f"{gain:.2f} times with more CPUs")
    for cause, cure in truth.cures.items():
        cure()
        before, speed = speed, scene.speed("service")
        assert speed > truth.least_gain * before, (cause, before, speed, answer)
        figures.append(f"{before:.0f} to {speed:.0f} a second without {cause}")
    return f"{name}: {truth.verdict}; {'; '.join(figures)}"


def main(build, disk, *names):
    for name in names:
        with Tree(Build(Path(build))) as tree, tempfile.TemporaryDirectory(dir="/run") as folder:
            # Nothing else runs in a guest, and Linux 6.1 leaves a flood to ksoftirqd, which needs its share.
            with Scene(tree, folder, Path(disk), pace=2, weight=USUAL_WEIGHT) as scene:
                try:
                    print(check(name, scene), flush=True)
                except AssertionError:  # the test misses its line, and the others still run
                    print(f"FAILED {name}: {traceback.format_exc()}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
