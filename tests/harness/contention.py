"""Busy processes in cgroups, with quotas, on a host whose cpu controller is of either version."""
import contextlib
import os
import subprocess
from pathlib import Path

from . import wait_for
from .needs import need

CPUS = sorted(os.sched_getaffinity(0))
V1 = Path("/sys/fs/cgroup/cpu")
USUAL_WEIGHT, GREATEST_WEIGHT = 100, 10000  # as cgroup2 has them


class Contention:
    """A context manager. By default the tree has the greatest weight, so that a busy machine's work hardly counts."""

    def __init__(self, tree, weight=GREATEST_WEIGHT):
        self.weight = weight
        self.tree, self.is_v1, self.processes = tree, (V1 / "cpu.shares").exists(), []
        self.top = V1 / tree.top.name if self.is_v1 else tree.top

    def __enter__(self):
        if self.is_v1:
            self.top.mkdir()
            (self.top / "cpu.shares").write_text(str(round(self.weight * 262144 / GREATEST_WEIGHT)))
        else:
            need((self.top / "cpu.weight").exists(), "the cpu controller, enabled below the root cgroup")
            (self.top / "cpu.weight").write_text(str(self.weight))
            (self.top / "cgroup.subtree_control").write_text("+cpu")
        return self

    def __exit__(self, *exception):
        self.stop()
        for folder, _, _ in os.walk(self.top, topdown=False) if self.is_v1 else ():
            os.rmdir(folder)

    def stop(self):
        for process in self.processes:
            process.kill()
            process.wait()

    def make(self, name):
        for top in self.top, self.tree.top:
            (top / name).mkdir(parents=True, exist_ok=True)
        for parent in () if self.is_v1 else reversed(Path(name).parents):
            (self.top / parent / "cgroup.subtree_control").write_text("+cpu")

    def limit(self, name, cpus):
        self.make(name)
        (self.top / name / ("cpu.cfs_quota_us" if self.is_v1 else "cpu.max")).write_text(str(round(cpus * 100000)))

    def lift(self, name):
        (self.top / name / ("cpu.cfs_quota_us" if self.is_v1 else "cpu.max")).write_text("-1" if self.is_v1 else "max")

    def throttled(self, name):
        """Seconds, by its own quota."""
        books = dict(map(str.split, (self.top / name / "cpu.stat").read_text().splitlines()))
        return int(books["throttled_time"]) / 1e9 if self.is_v1 else int(books["throttled_usec"]) / 1e6

    def starve(self, name):
        """The least weight."""
        self.make(name)
        (self.top / name / ("cpu.shares" if self.is_v1 else "cpu.weight")).write_text("2")

    def joining(self, name, cpu=CPUS[-1]):
        """The words that run a command in that cgroup, on that CPU."""
        self.make(name)
        files = {top / name / "cgroup.procs" for top in (self.top, self.tree.top)}
        return ["taskset", "-c", str(cpu), "sh", "-ec", "".join(f"echo $$ >{file}; " for file in files) + 'exec "$@"',
                "sh"]

    def load(self, percent=100, seconds=120, period_ms=1000):
        return [self.tree.build.folder / "tests/bench/periodic-load", str(period_ms), str(percent), str(seconds)]

    def run(self, name, percent=100, cpu=CPUS[-1], period_ms=1000):
        process = subprocess.Popen([*self.joining(name, cpu), *self.load(percent, period_ms=period_ms)])
        self.processes.append(process)
        wait_for("the load", lambda: Path(f"/proc/{process.pid}/comm").read_text() == "periodic-load\n")
        return process


@contextlib.contextmanager
def bystander(tree):
    """Busy on another CPU than a Contention's, with the usual weight."""
    need(len(CPUS) > 1, "two CPUs")
    command = ["taskset", "-c", str(CPUS[0]), tree.build.folder / "tests/bench/periodic-load", "1000", "100", "120"]
    with subprocess.Popen(command) as process:
        try:
            tree.move(process.pid, "")
            yield
        finally:
            process.kill()


def waited(process):
    """Seconds, by the kernel's schedstat."""
    return int(Path(f"/proc/{process.pid}/schedstat").read_text().split()[1]) / 1e9


def stolen():
    """Seconds that the hypervisor has taken from all CPUs."""
    return int(Path("/proc/stat").read_text().split()[8]) / os.sysconf("SC_CLK_TCK")
