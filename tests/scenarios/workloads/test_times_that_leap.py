"""The kernel's files give times that cannot be true. Files of ours are mounted over them, in a namespace."""
import json
import os
import shlex
import subprocess
import tempfile
import time
from pathlib import Path

import pytest
from harness import wait_for
from harness.needs import need, need_root
from harness.scrape import assert_no_total_falls
from pytest import approx

YEARS = 584 * 365 * 86400
N_CPUS = os.sysconf("SC_NPROCESSORS_CONF")


def proc_stat(steal=0, user=0):
    """Times are seconds, for each CPU."""
    rows = (f"cpu{n} {round(100 * user):20} 0 0 0 0 0 0 {round(100 * steal):20} 0 0\n" for n in range(N_CPUS))
    return "cpu  0\n" + "".join(rows)


def pressure(seconds):
    return f"some avg10=0.00 total={round(1e6 * seconds):020}\n"


def cpu_stat(throttled=0, usage=0):
    return f"usage_usec {round(1e6 * usage):020}\nthrottled_usec {round(1e6 * throttled):020}\n"


class Fake:
    """A file that stands in for `target`, for a command that runs `under` it."""

    def __init__(self, folder, target, text):
        need_root()
        need(os.path.exists(target), f"a kernel with {target}")
        self.file = folder / "fake"
        self.file.write_text(text)
        self.under = ["unshare", "-m", "sh", "-c", 'mount --bind "$0" "$1" && shift && exec "$@"', self.file, target]

    def show(self, text):
        """In place, so that it is never empty."""
        with self.file.open("r+") as file:
            file.write(text)

    def showing(self, text):
        """The same, as a line of shell."""
        return f"printf %s {shlex.quote(text)} 1<>{self.file}"


def check_leaps(daemon, fake, text_for, total_of, n=1):
    """From 5000 s the time leaps forth and back, and takes a true step after each leap."""
    first = daemon.scrape()
    for seconds in YEARS, YEARS + 0.1, 100, 100.1, 3700, 3700.1:
        fake.show(text_for(seconds))
        last = daemon.scrape_after(2)
    assert total_of(last) == approx(0.3 * n, abs=0.01)
    assert_no_total_falls(first, last)
    assert daemon.log.count("cannot be true") == 1


@pytest.mark.parametrize("target, text_for, series, n", [
    ("/proc/stat", proc_stat, "steal", N_CPUS), ("/proc/pressure/cpu", pressure, "cpu_pressure", 1)],
    ids=["steal", "psi"])
def test_the_hosts_totals_leave_out_only_the_leaps(start, tmp_path, target, text_for, series, n):
    fake = Fake(tmp_path, target, text_for(5000))
    daemon = start(under=fake.under, waiting=True, cpus="all")
    check_leaps(daemon, fake, text_for, lambda scrape: scrape.value(f"perfstat_system_{series}_seconds_total"), n)


def test_so_does_a_cgroups_pressure(start, tree, tmp_path):
    tree.make("service")
    fake = Fake(tmp_path, tree.top / "service/cpu.pressure", pressure(5000))
    daemon = start(under=fake.under, waiting=True, **tree.settings("events"))
    check_leaps(daemon, fake, pressure, lambda scrape: scrape.value("perfstat_cgroup_cpu_pressure_seconds_total"))


def test_so_does_a_cgroups_throttling(start, tree, tmp_path):
    def text_for(seconds):
        return cpu_stat(seconds) + f"throttled_time {round(1e9 * seconds):020}\n"

    # With the cpu controller on version 1, the cgroup is not in that hierarchy, and the root stands above it.
    tree.make("service")
    if os.path.exists("/sys/fs/cgroup/cpu/cpu.shares"):
        fake = Fake(tmp_path, "/sys/fs/cgroup/cpu/cpu.stat", text_for(5000))
    else:
        fake = Fake(tmp_path, tree.top / "service/cpu.stat", text_for(5000))
    daemon = start(under=fake.under, waiting=True, **tree.settings("events"))
    fake.show(text_for(YEARS))
    assert daemon.scrape_after(2).value("perfstat_cgroup_throttled_seconds_total") == 0
    assert "cannot be true" in daemon.log


@pytest.mark.parametrize("field, running", [("prev_steal_time_rq", 0.2), ("prev_steal_time", 0.15)])
def test_a_cgroups_running_time_is_without_steal(start, tree, tmp_path, field, running):
    """A quarter is stolen. Only a kernel whose run queues have the first field leaves that out of cpu.stat."""
    tree.make("service")
    texts = {"/proc/stat": proc_stat(), tree.top / "service/cpu.stat": cpu_stat(),
             "/sys/kernel/btf/vmlinux": "\0" * 8185 + field + "\0"}
    host, cgroup, types = (Fake(Path(tempfile.mkdtemp(dir=tmp_path)), *pair) for pair in texts.items())
    daemon = start(under=[*host.under, *cgroup.under, *types.under], waiting=True, interval="5m", window="5m",
                   **tree.settings("events"))

    # Both files have to change within one interval. The first sample comes early, and then none until the reload.
    daemon.scrape_at(1)
    host.show(proc_stat(steal=0.05, user=0.15)), cgroup.show(cpu_stat(usage=0.2))
    daemon.configure(interval="100ms", window="1s")
    daemon.reload_files()
    assert daemon.scrape_after(1).value("perfstat_cgroup_running_seconds_total") == approx(running)


def test_user_time_leaves_out_a_leap(start, tmp_path):
    fake = Fake(tmp_path, "/proc/stat", proc_stat(user=5000))
    daemon = start(under=fake.under, metrics=[], events=["user_time"], cpus="all")
    for seconds in YEARS, YEARS + 0.1, 100, 100.1:
        fake.show(proc_stat(user=seconds))
        last = daemon.scrape_after(3)
    assert last.value("perfstat_system_events_total", event="user_time") == approx(0.2e9 * N_CPUS, rel=0.01)


def test_bpfs_sums_are_held_against_the_number_of_threads(start, tmp_path):
    """The host claims to have one thread, while six wait for one CPU."""
    threads = Fake(tmp_path, "/proc/loadavg", "0 0 0 1/1 1\n")
    (tmp_path / "forks").mkdir()
    forks = Fake(tmp_path / "forks", "/proc/stat", proc_stat())
    began = time.monotonic()
    daemon = start(under=[*threads.under, *forks.under], waiting=True, cpus="all")
    need("not known without BPF" not in daemon.log, f"a build and a kernel with BPF: {daemon.log}")
    spin = ["taskset", "-c", str(min(os.sched_getaffinity(0))), "sh", "-c", "while :; do :; done"]
    spinners = [subprocess.Popen(spin) for _ in range(7)]
    try:
        wait_for("the warning", lambda: "cannot be true" in daemon.log)
        waited = daemon.scrape_after(3).value("perfstat_system_waiting_seconds_total")
    finally:
        for spinner in spinners:
            spinner.kill()
            spinner.wait()
    assert waited < 1.01 * (time.monotonic() - began) + 0.25


def is_said_to_be_left_out(answer):
    return any("cannot be true" in spot for spot in answer["not_looked_at"])


@pytest.mark.parametrize("steal", [YEARS, 100])
def test_why_does_not_blame_the_hypervisor(ctl, tmp_path, steal):
    fake, tool = Fake(tmp_path, "/proc/stat", proc_stat(5000)), ctl(reader="syscall")
    tool.under += fake.under
    answer = json.loads(tool.text("why", "--json", "--", "sh", "-c", fake.showing(proc_stat(steal))))
    assert answer["verdict"] != "stolen" and answer["stolen"] is None and is_said_to_be_left_out(answer)


def test_why_does_not_believe_a_threads_waiting(ctl, tmp_path):
    fake, tool = Fake(tmp_path, "/proc/self/schedstat", f"0 {YEARS}000000000 1\n"), ctl(reader="syscall")
    tool.under += ["unshare", "-m"]
    script = f"mount --bind {fake.file} /proc/$$/task/$$/schedstat && sleep 1"
    answer = json.loads(tool.text("why", "--json", "--", "sh", "-c", script))
    assert answer["verdict"] != "waiting" and answer["waiting"] is None and is_said_to_be_left_out(answer)


def test_why_takes_no_cgroup_for_idle_whose_running_time_falls(ctl, tree, tmp_path):
    fake, tool = Fake(tmp_path, tree.top / "cpu.stat", cpu_stat(usage=YEARS)), ctl(reader="syscall")
    command = [*fake.under, tool.build.folder / "perfstatctl", "why", "--config", tool.config, "--cgroup", tree.path()]

    def has_ended_while_it_falls():
        fake.show(cpu_stat(usage=YEARS - 1000 * time.monotonic()))
        return why.poll() is not None

    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as why:
        wait_for("the answer", has_ended_while_it_falls)
        answer = why.stdout.read()
    assert "cannot be true" in answer and "idle" not in answer and " nan " not in answer
