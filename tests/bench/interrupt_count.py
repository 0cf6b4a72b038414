"""Interrupts that a sample sends to another CPU."""
from functools import partial

from harness.interrupts import GROUP, calls_per_sample
from meter import CPUS, in_turn

ROUNDS, GROUPS = 3, (1, 8, 32)


def count(bench, reader, groups):
    with bench.daemon(0.1, reader=reader, metrics=[], events=[GROUP] * groups, scopes=["system"]) as daemon:
        return (calls_per_sample(daemon, CPUS[-1]),)


def measure(bench):
    if len(CPUS) < 2:
        raise SystemExit("this needs two CPUs")
    (calls,) = in_turn(bench, {f"{reader}, groups: {n}": partial(count, bench, reader, n)
                               for reader in ("bpf", "syscall") for n in GROUPS})
    calls.show("per sample")
    most = max(calls.median(f"bpf, groups: {n}") for n in GROUPS)
    bench.target("interrupts per remote CPU and sample: bpf, 1 to 32 groups", most, at_most=1)
