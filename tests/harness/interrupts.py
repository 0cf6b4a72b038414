"""What a process does to other CPUs, and how often it wakes, by the kernel's own books."""
import ctypes
import ctypes.util
import fcntl
import functools
import os
import platform
import re
import struct
import subprocess
from pathlib import Path

from . import wait_for
from .needs import need

TRACEFS = "/sys/kernel/tracing"
PERF_EVENT_OPEN = {"x86_64": 298, "aarch64": 241}
TYPE_TRACEPOINT, ATTR_SIZE, SET_FILTER = 2, 64, 0x40082406
SOFTWARE_EVENTS = ["cpu-clock", "task-clock", "page-faults", "context-switches", "cpu-migrations", "minor-faults",
                   "major-faults", "alignment-faults"]
GROUP = "{" + ",".join(SOFTWARE_EVENTS) + "}"


@functools.cache
def tracepoint_id(name):
    """None if the kernel lacks it. A machine need not have tracefs mounted, so this has a mount of its own."""
    script = f"mountpoint -q {TRACEFS} || mount -t tracefs tracefs {TRACEFS}; cat {TRACEFS}/events/{name}/id"
    result = subprocess.run(["unshare", "--mount", "sh", "-c", script], capture_output=True)
    return int(result.stdout) if result.returncode == 0 else None


class Calls:
    """A context manager that counts the function calls which a process sends to another CPU.

    Each is an interrupt, unless that CPU is polling in its idle loop, which is why /proc/interrupts will not do.
    The scheduler's calls are left out: it wakes a scraper there, or balances the load on a tick that hit the process.
    `only` narrows them down further, as a filter on the tracepoint.
    """

    def __init__(self, pid, cpu, only=None):
        tracepoint = tracepoint_id("csd/csd_queue_cpu")
        need(tracepoint and platform.machine() in PERF_EVENT_OPEN, "the tracepoint csd:csd_queue_cpu")
        attr = struct.pack("IIQ", TYPE_TRACEPOINT, ATTR_SIZE, tracepoint).ljust(ATTR_SIZE, b"\0")
        libc = ctypes.CDLL(ctypes.util.find_library("c"), use_errno=True)
        self.fd = libc.syscall(PERF_EVENT_OPEN[platform.machine()], attr, pid, -1, -1, ctypes.c_ulong(0))
        assert self.fd >= 0, os.strerror(ctypes.get_errno())
        wanted = f"cpu == {cpu} && func.function != sched_ttwu_pending && func.function != nohz_csd_func"
        wanted += f" && {only}" if only else ""
        fcntl.ioctl(self.fd, SET_FILTER, wanted.encode() + b"\0")

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        os.close(self.fd)

    def count(self):
        return struct.unpack("Q", os.read(self.fd, 8))[0]


def at_a_sample(daemon, probe):
    """Returns the number of samples, and what probe() gave while that number held."""

    def attempt():
        samples, value = daemon.scrape().samples, probe()
        return daemon.scrape().samples == samples and (samples, value)

    return wait_for("a pause between samples", attempt)


def calls_per_sample(daemon, cpu, samples=5):
    with Calls(daemon.process.pid, cpu) as calls:
        first, before = at_a_sample(daemon, calls.count)
        daemon.scrape_at(first + samples)
        last, after = at_a_sample(daemon, calls.count)
    return (after - before) / (last - first)


def sleeps(pid):
    """How often the threads of a process have gone to sleep."""
    texts = [(thread / "status").read_text() for thread in Path(f"/proc/{pid}/task").iterdir()]
    return sum(int(re.search(r"^voluntary_ctxt_switches:\s+(\d+)", text, re.M)[1]) for text in texts)
