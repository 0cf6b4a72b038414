"""CPU time per sample with each reader, beside a bare read() loop and perf stat. Nothing scrapes."""
import os
import time
from functools import partial
from pathlib import Path
from types import SimpleNamespace

from harness.interrupts import GROUP, SOFTWARE_EVENTS
from meter import in_turn, megabytes, microseconds_per_sample, running
from peers import perf_stat

ROUNDS, INTERVAL, SAMPLES = 7, 0.1, 8
PACKAGES = {"perf": "linux-perf"}
METRICS = ["page_faults_per_second", "context_switches_per_second"]
LOOP, PERF = "the loop", "perf stat"


def cost_of(program, groups):
    pid = program.process.pid
    cost = microseconds_per_sample(pid, INTERVAL, SAMPLES), megabytes(program)
    counters = sum("perf_event" in os.readlink(fd) for fd in Path(f"/proc/{pid}/fd").iterdir())
    if counters != groups * len(SOFTWARE_EVENTS) * os.cpu_count():
        raise SystemExit(f"{program.process.args} has {counters} counters open")
    return cost


def bare_loop(bench, groups):
    program = bench.build.folder / "tests/bench/bare-loop"
    with running([program, f"{INTERVAL * 1e3:.0f}ms", str(groups), ",".join(SOFTWARE_EVENTS)]) as process:
        time.sleep(1.5 * INTERVAL)
        return cost_of(SimpleNamespace(process=process), groups)


def perfstatd(bench, groups, reader):
    with bench.daemon(INTERVAL, reader=reader, metrics=METRICS, events=[GROUP] * groups) as daemon:
        return cost_of(daemon, groups)


def compare(bench, groups):
    print(f" {groups * len(SOFTWARE_EVENTS)} counters in {groups} groups on each CPU")
    times, memory = in_turn(bench, {
        LOOP: partial(bare_loop, bench, groups),
        "bpf": partial(perfstatd, bench, groups, "bpf"),
        "syscall": partial(perfstatd, bench, groups, "syscall"),
        PERF: partial(perf_stat, bench, ["-e", ",".join([GROUP] * groups)], INTERVAL, 2 * INTERVAL, "page-faults"),
    })
    times.show("us", against=LOOP)
    memory.show("MB")
    return times, memory


def measure(bench):
    times, memory = compare(bench, 8)
    for reader, bound in ("bpf", 1.15), ("syscall", 1.3):
        bench.target(f"sample, 64 counters: {reader} / the loop", times.ratio(reader, LOOP), at_most=bound)
        bench.target(f"sample, 64 counters: perf stat / {reader}", times.ratio(PERF, reader), at_least=12)
        bench.target(f"anonymous MB, 64 counters: {reader}", memory.median(reader), at_most=2.5)
    times, _ = compare(bench, 32)
    bench.target("sample, 256 counters: bpf / the loop", times.ratio("bpf", LOOP), at_most=0.7)
