"""The stage for an incident: services in cgroups of their own, their limits, their speed, and what `why` says."""
import contextlib
import json
import os
import signal
import subprocess
import time
from pathlib import Path

from . import free_address, wait_for
from .contention import CPUS, GREATEST_WEIGHT, Contention
from .needs import need

V1 = {"blkio": Path("/sys/fs/cgroup/blkio"), "memory": Path("/sys/fs/cgroup/memory")}
MB = 1 << 20


def own_cgroup(controller):
    lines = (line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines())
    return next(path for _, controllers, path in lines if controller in controllers.split(","))


def disk_of(path):
    """The folder in sysfs of the whole disk that has the file."""
    status = os.stat(path)
    number = status.st_rdev or status.st_dev
    folder = Path(f"/sys/dev/block/{os.major(number)}:{os.minor(number)}")
    need(folder.exists(), f"{path} to be on a block device")
    return folder.resolve().parent if (folder / "partition").exists() else folder.resolve()


class Scene(contextlib.ExitStack):
    """Files go to `folder`. Those that have to be on a disk are all the block device `disk`, if that is given.

    `pace` stretches all times, for an emulated machine.

    On a busy machine, a thread that wakes may wait a whole tick for a CPU whatever its weight, and `waiting` would
    be the true verdict. So services run in real time, unless `is_fair` is set for an incident that is about CPUs.
    """

    def __init__(self, tree, folder, disk=None, pace=1, weight=GREATEST_WEIGHT):
        super().__init__()
        self.tree, self.folder, self.disk, self.pace, self.weight = tree, Path(folder), disk, pace, weight
        self.services, self.tops, self.is_fair, self.asks_from = {}, {}, False, CPUS
        self.turn = 0.15  # seconds in which a service's speed is steady

    def __enter__(self):
        super().__enter__()
        self.callback(os.sched_setscheduler, 0, os.sched_getscheduler(0), os.sched_getparam(0))
        os.sched_setscheduler(0, os.SCHED_FIFO | os.SCHED_RESET_ON_FORK, os.sched_param(2))
        for controller, mount in V1.items():
            if mount.exists():  # below our own, so as to stay under this machine's limits
                self.tops[controller] = mount / own_cgroup(controller)[1:] / self.tree.top.name
                self.tops[controller].mkdir()
                self.callback(self.remove, self.tops[controller])
        self.contention = self.enter_context(Contention(self.tree, self.weight))
        self.callback(self.stop_all)
        return self

    @staticmethod
    def remove(top):
        for folder, _, _ in os.walk(top, topdown=False):
            os.rmdir(folder)

    def make(self, name):
        self.contention.make(name)
        for top in self.tops.values():
            (top / name).mkdir(parents=True, exist_ok=True)
        for parent in () if self.tops else reversed(Path(name).parents):
            (self.tree.top / parent / "cgroup.subtree_control").write_text("+io +memory")

    def path(self, name, controller=None):
        """As `why` names that cgroup, or its limits in that controller."""
        if controller in self.tops:
            return "/" + str((self.tops[controller] / name).relative_to(V1[controller]))
        return self.tree.path(name)

    def joining(self, name, cpus=CPUS):
        """The words that run a command in that cgroup."""
        self.make(name)
        tops = {self.tree.top, *self.tops.values()}
        if self.is_fair:  # in version 1, a new cpu cgroup has no time for real-time threads
            tops.add(self.contention.top)
        policy = ["--other", "0"] if self.is_fair else ["--rr", "1"]
        script = "".join(f"echo $$ >{top / name}/cgroup.procs; " for top in tops) + 'exec "$@"'
        return ["chrt", *policy, "taskset", "-c", ",".join(map(str, cpus)), "sh", "-ec", script, "sh"]

    def start(self, name, *command, cpus=CPUS, **options):
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, **options}
        process = subprocess.Popen([*self.joining(name, cpus), *map(str, command)], **options)
        self.services.setdefault(name, []).append(process)
        return process

    def counter(self, name):
        """In memory, so that it does not wait for the disk."""
        path = Path(f"/dev/shm/{self.tree.top.name}-{name.replace('/', '-')}")
        if not path.exists():
            path.write_bytes(bytes(8))
            self.callback(path.unlink)
        return path

    def load(self, name, steps):
        return [self.tree.build.folder / "tests/scenarios/stepped-load", self.counter(name), *steps.split()]

    def run(self, name, steps, cpus=CPUS, under=()):
        """Starts stepped-load, in place of whatever runs in that cgroup."""
        self.stop(name)
        before = self.done(name)
        process = self.start(name, *under, *self.load(name, steps), cpus=cpus)
        wait_for(f"{name} to begin", lambda: Path(f"/proc/{process.pid}/comm").read_text() == "stepped-load\n")
        if "done" in steps.split():
            wait_for(f"{name} to do some work", lambda: self.done(name) > before)
        return process

    def members(self, name, file="cgroup.procs"):
        return [int(word) for word in (self.tree.top / name / file).read_text().split()]

    def stop(self, name):
        """Ends all that is in that cgroup, which only this scene has put there."""
        def is_empty():
            for pid in self.members(name):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            return not self.members(name)

        for process in self.services.pop(name, ()):
            process.kill()
            wait_for(f"{name} to end", is_empty)
            process.wait()

    def stop_all(self):
        for name in list(self.services):
            self.stop(name)

    def pin(self, name, cpus):
        for tid in self.members(name, "cgroup.threads"):
            with contextlib.suppress(ProcessLookupError):
                os.sched_setaffinity(tid, cpus)

    def port(self):
        return int(free_address().rpartition(":")[2])

    def fifo(self):
        os.mkfifo(self.folder / "fifo")
        return self.folder / "fifo"

    def file(self, name, megabytes=1):
        """On the disk, and not in the page cache."""
        self.turn = 0.6  # a disk stalls now and then, and a limit lets work through in ten bursts a second
        if self.disk:
            return self.disk
        with (self.folder / name).open("wb") as file:
            for _ in range(megabytes):
                file.write(os.urandom(MB))
            file.flush()
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        return self.folder / name

    @property
    def device(self):
        return disk_of(self.disk or self.folder).name

    def limit_io(self, name, key, value):
        """`key` is as in io.max. A value of None lifts the limit."""
        self.make(name)
        number = (disk_of(self.disk or self.folder) / "dev").read_text().strip()
        if "blkio" in self.tops:
            file = f"blkio.throttle.{'read' if key[0] == 'r' else 'write'}_{key[1:]}_device"
            (self.tops["blkio"] / name / file).write_text(f"{number} {value or 0}")
        else:
            (self.tree.top / name / "io.max").write_text(f"{number} {key}={value or 'max'}")

    def limit_memory(self, name, megabytes, limit="max"):
        """Only cgroup2 has the limit "high"."""
        self.make(name)
        if "memory" in self.tops:
            (self.tops["memory"] / name / "memory.limit_in_bytes").write_text(str(megabytes * MB))
        else:
            (self.tree.top / name / f"memory.{limit}").write_text(str(megabytes * MB))

    def done(self, name):
        return int.from_bytes(self.counter(name).read_bytes(), "little")

    def speed(self, name, seconds=0.35, done=None):
        """Pieces of work in a second, by the load's own count or by the function `done`."""
        def next_progress():
            """A limit lets work through in bursts, so the time goes from the start of one to that of another."""
            count, deadline = self.done(name), time.monotonic() + 0.12
            while self.done(name) == count and time.monotonic() < deadline:
                time.sleep(0.0005)
            return count, time.monotonic()

        look = (lambda: (done(), time.monotonic())) if done else next_progress
        before, began = look()
        time.sleep(seconds * self.pace)
        after, ended = look()
        return (after - before) / (ended - began)

    def gain_from_cpus(self, name, seconds, done=None):
        """Its speed on all CPUs over that on one. The two take turns, so that a drift of the disk hits both."""
        speeds = {1: 0, len(CPUS): 0}
        for cpus in CPUS, CPUS[-1:], CPUS[-1:], CPUS:
            self.pin(name, cpus)
            speeds[len(cpus)] += self.speed(name, seconds, done)
        return speeds[len(CPUS)] / speeds[1]

    def why(self, *arguments, seconds=1.2, as_json=True):
        command = ["chrt", "--reset-on-fork", "--fifo", "2", "taskset", "-c", ",".join(map(str, self.asks_from)),
                   self.tree.build.folder / "perfstatctl", "why", "--config", "/dev/null", *["--json"] * as_json,
                   "--for", f"{seconds * self.pace}s", *map(str, arguments)]
        text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        return json.loads(text) if as_json else text

    def ask(self, name, **options):
        return self.why("--cgroup", self.tree.path(name), **options)
