"""The error of each minute's multiplexed counts under random loads, in the x86 guest, beside perf stat -a."""
import os
import random
import statistics

from harness import scaling
from harness.x86guest import X86Guest

ROUNDS = 2
MACHINES = {"amdzen4": "6.12", "skylakex": "6.1"}
LOADS_AT_ONCE = 7  # each on a CPU of its own


def measure_model(bench, model, dice):
    found = {name: [] for name in ("CPUs: perf", "perfstatd", "cgroups: perf", "perfstatd ")}
    print(f"  {model:62}" + "".join(f"{name:>14}" for name in found))
    with X86Guest(bench.build, bench.new_folder(), model, MACHINES[model], sockets=1, cores=4, icount=True) as machine:
        for _ in range(bench.rounds):
            loads, n_groups = [scaling.draw_load(dice) for _ in range(LOADS_AT_ONCE)], dice.randint(2, 4)
            perf = scaling.measure_perf(machine, loads, n_groups)
            ours = scaling.measure_daemon(machine, loads, n_groups)
            for load, *errors in zip(loads, perf.cpus, ours.cpus, perf.cgroups, ours.cgroups):
                worst = "".join(f"{max(each):13.1f}%" for each in errors)
                print(f"  {n_groups} groups: {scaling.describe(load):52}{worst}")
                for name, each in zip(found, errors):
                    found[name] += each

    for title, summarise in ("median", statistics.median), ("worst", max):
        figures = [summarise(errors) for errors in found.values()]
        print(f"  {title:62}" + "".join(f"{figure:13.1f}%" for figure in figures))
        for subject, (perf, ours) in ("CPUs", figures[:2]), ("cgroups", figures[2:]):
            bench.target(f"{title} error in percent: {model}, {subject}", ours, at_most=round(max(3, perf), 1))


def measure(bench):
    seed = int(os.environ.get("SEED", random.randrange(1000)))
    print(f"  SEED={seed} repeats these loads. A row has the worst of its groups.")
    dice = random.Random(seed)
    for model in MACHINES:
        measure_model(bench, model, dice)
