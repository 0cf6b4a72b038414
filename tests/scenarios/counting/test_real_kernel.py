"""Known work, counted by this machine's own kernel, with each reader."""
import os
import re
import subprocess
from pathlib import Path

import pytest
from harness import metric
from harness.needs import need
from pytest import approx

PAGES = 200_000
CPUS = sorted(os.sched_getaffinity(0))


def on_cpu(cpu):
    return ["taskset", "--cpu-list", str(cpu)]


def touch_pages(build, cpu):
    build.run("tests/scenarios/touch-pages", str(PAGES), under=on_cpu(cpu))


def faults_on_this_machine():
    return int(re.search(r"^pgfault (\d+)", Path("/proc/vmstat").read_text(), re.M)[1])


@pytest.mark.parametrize("cpu", [CPUS[0], CPUS[-1]], ids=["the daemon's CPU", "another CPU"])
def test_page_faults_show_on_their_cpu_whatever_the_daemons_affinity(start_with_reader, build, cpu):
    daemon = start_with_reader(under=on_cpu(CPUS[0]), cpus="all")
    at_start = faults_on_this_machine()
    before = daemon.scrape_after(1)
    touch_pages(build, cpu)
    after = daemon.scrape_after(1)
    # Other programs fault too, and the kernel's own total says how often. It leaves out faults that fail.
    others = faults_on_this_machine() - at_start - PAGES + PAGES // 100

    counted = after.count("page-faults", "cpu", cpu=cpu) - before.count("page-faults", "cpu", cpu=cpu)
    everywhere = after.count("page-faults") - before.count("page-faults")
    print(f"{PAGES} pages touched; {counted:.0f} faults on CPU {cpu}, {everywhere:.0f} on all")
    assert PAGES <= counted <= everywhere <= PAGES + others


def test_a_metric_on_page_faults_has_the_right_value(start_with_reader, build):
    cpu = CPUS[-1]
    # The window outlasts the test, so the gauges cover the same time as the counters.
    daemon = start_with_reader(window="120s", cpus="all", define=[metric("faulted_bytes", r"page\-faults * 4096")])
    touch_pages(build, cpu)
    scrape = daemon.scrape_after(1)

    faulted = scrape.value("perfstat_cpu_faulted_bytes", cpu=cpu)
    assert faulted >= PAGES * 4096
    assert faulted == approx(scrape.count("page-faults", "cpu", cpu=cpu) * 4096)
    per_second = scrape.value("perfstat_cpu_page_faults_per_second", cpu=cpu)
    assert per_second == approx(scrape.rate("page-faults", "cpu", cpu=cpu), rel=0.02)


@pytest.mark.parametrize("mount", ["mount -t tracefs tracefs /sys/kernel/tracing", ":"], ids=["mounted", "not mounted"])
def test_a_tracepoint_is_counted_with_or_without_tracefs(start_with_reader, mount):
    need("tracefs" in Path("/proc/filesystems").read_text(), "a kernel with tracefs")
    need(subprocess.run(["unshare", "--mount", "true"]).returncode == 0, "mount namespaces")
    event, runs = "sched:sched_process_exec", 20
    private_mounts = f'umount --quiet --lazy /sys/kernel/tracing /sys/kernel/debug; {mount}; exec "$@"'
    unshared = ["unshare", "--mount", "sh", "-c", private_mounts, "sh"]
    daemon = start_with_reader(under=unshared, cpus="all", events=[event])

    before = daemon.scrape()
    for _ in range(runs):
        subprocess.run(["true"], check=True)
    assert daemon.scrape_after(1).count(event) - before.count(event) >= runs
