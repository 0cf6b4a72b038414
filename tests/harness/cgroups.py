"""cgroups that a test makes, known work in them, and what the daemon holds for them."""
import collections
import contextlib
import ctypes
import ctypes.util
import os
import re
import subprocess
import tempfile
from pathlib import Path

from . import PATIENCE, wait_for
from .build import ENVIRONMENT
from .needs import need
from .processes import family_of, status_of

READERS = {"bpf": "auto", "events": "syscall"}  # the `reader` setting that gives each method
Holdings = collections.namedtuple("Holdings", "descriptors map_entries watches")


def find_mount():
    mounts = [line.split() for line in Path("/proc/self/mountinfo").read_text().splitlines()]
    folders = [Path(words[4]) for words in mounts if words[words.index("-") + 1] == "cgroup2"]
    need(folders and os.access(folders[0], os.W_OK), "a writable cgroup2 mount")
    need(re.search(r"^perf_event\s+[1-9]", Path("/proc/cgroups").read_text(), re.M) is None, "perf_event on cgroup2")
    return folders[0]


class Tree:
    """A context manager for a new cgroup. Methods take names below it, such as "a/b", or "" for itself."""

    def __init__(self, build):
        self.build, self.top = build, Path(tempfile.mkdtemp(prefix="perfstatd-test-", dir=find_mount()))
        self.top.chmod(0o755)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for folder, _, _ in os.walk(self.top, topdown=False):
            os.rmdir(folder)

    def path(self, name=""):
        """As the settings and the `cgroup` label have it."""
        return f"/{self.top.name}/{name}".rstrip("/")

    def make(self, *names):
        for name in names:
            (self.top / name).mkdir(parents=True)

    def remove(self, *names):
        for name in names:
            (self.top / name).rmdir()

    def settings(self, method, *globs, **keys):
        """For start(): page faults on the host, and in the cgroups that match, by default all below the top."""
        cgroups = {"match": [self.path(glob) for glob in globs or ["*", "*/**"]], **keys}
        return {"metrics": ["page_faults_per_second"], "cpus": "all", "reader": READERS[method], "cgroups": cgroups}

    def join(self, name):
        """The step of cgroup-load."""
        return f"join={self.top / name}"

    def move(self, pid, name):
        (self.top / name / "cgroup.procs").write_text(str(pid))

    def work(self, *steps, under=()):
        self.build.run("tests/bench/cgroup-load", *steps, under=under)

    def touch(self, name, pages, under=()):
        self.work(self.join(name), f"touch={pages}", under=under)

    @contextlib.contextmanager
    def working(self, *steps, under=()):
        """Gives the process once it has reached a `spin` or a `tick`. Leaving lets it go on to its end."""
        command = [*under, self.build.folder / "tests/bench/cgroup-load", *steps]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=ENVIRONMENT) as process:
            assert process.stdout.readline()
            yield process
            process.stdin.close()
            assert process.wait(PATIENCE) == 0

    def cpu_seconds(self, name):
        """By the scheduler's own books."""
        return int(re.search(r"usage_usec (\d+)", (self.top / name / "cpu.stat").read_text())[1]) / 1e6

    def faults(self, scrape):
        """The page faults of each exported cgroup, by name."""
        counts = scrape.by("cgroup", "perfstat_cgroup_events_total", event="page-faults")
        return {unescape(path).removeprefix(self.path()).removeprefix("/"): count for path, count in counts.items()}


def unescape(label):
    return re.sub(r"\\(.)", lambda match: "\n" if match[1] == "n" else match[1], label)


def method_of(scrape):
    (method,) = scrape.by("method", "perfstatd_cgroup_method_info")
    return method


def check_method(daemon, method):
    used = method_of(daemon.scrape())
    need(method != "bpf" or used != "events", f"a build and a kernel with BPF: {daemon.log}")
    assert used == method
    return daemon


def wait_for_cgroups(daemon, exported, removed=0, left_out=0):
    """Returns the first scrape with these numbers."""
    wanted = {"exported": exported, "removed": removed, "left_out": left_out}
    return wait_for(wanted, lambda: (scrape := daemon.scrape()).by("state", "perfstatd_cgroups") == wanted and scrape)


def count_map_entries(map_id):
    library = ctypes.CDLL(ctypes.util.find_library("bpf"))
    fd, key, count = library.bpf_map_get_fd_by_id(map_id), ctypes.create_string_buffer(512), 0
    assert fd >= 0
    while library.bpf_map_get_next_key(fd, key if count else None, key) == 0:
        count += 1
    os.close(fd)
    return count


def holdings(daemon):
    """What the daemon has in the kernel. Sockets are left out, because scrapes come and go."""
    infos = []
    for fd, link in daemon.descriptors().items():
        if not link.startswith(("socket:", "/proc/", "/sys/devices/")):  # or read during a sample
            with contextlib.suppress(FileNotFoundError):
                infos.append(Path(f"/proc/{daemon.process.pid}/fdinfo/{fd}").read_text())
    text = "".join(infos)
    maps = {int(map_id) for map_id in re.findall(r"^map_id:\s+(\d+)", text, re.M)}
    return Holdings(len(infos), sum(map(count_map_entries, maps)), text.count("inotify wd:"))


def heap_bytes(daemon):
    pids = family_of(daemon.process.pid)
    return 1024 * sum(int(status_of(pid)["RssAnon"].split()[0]) for pid in pids)
