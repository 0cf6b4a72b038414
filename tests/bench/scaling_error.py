"""The error of each minute's multiplexed counts under random loads, in the x86 guest, beside perf stat -a."""
import os
import random
import statistics

from harness import scaling
from harness.x86guest import X86Guest

ROUNDS = 2
MACHINES = {"amdzen4": "6.12", "skylakex": "6.1"}
LOADS_AT_ONCE = 7  # each on a CPU of its own


def draw_loads(dice):
    """An emulated CPU that waits for a real one seems to work meanwhile, so together they leave some room."""
    while True:
        loads = [scaling.draw_load(dice) for _ in range(LOADS_AT_ONCE)]
        if sum(task.percent for load in loads for task in load) <= 60 * os.cpu_count():
            return loads


def measure_model(bench, model, dice):
    found = {"perf": [], "CPUs": [], "cgroups": []}
    print(f"  {model:62}" + "".join(f"{name:>9}" for name in found))
    with X86Guest(bench.build, bench.new_folder(), model, MACHINES[model], sockets=1, cores=4) as machine:
        for _ in range(bench.rounds):
            loads, n_groups = draw_loads(dice), dice.randint(2, 4)
            perf, ours = (measure(machine, loads, n_groups) for measure in (scaling.measure_perf, scaling.measure_daemon))
            for load, *errors in zip(loads, perf.cpus, ours.cpus, ours.cgroups):
                print(f"  {n_groups} groups: {scaling.describe(load):52}" + "".join(f"{max(each):8.1f}%" for each in errors))
                for name, each in zip(found, errors):
                    found[name] += each

    for title, figure in ("median", statistics.median), ("worst", max):
        print(f"  {title:62}" + "".join(f"{figure(errors):8.1f}%" for errors in found.values()))
        for name in "CPUs", "cgroups":
            bench.target(f"{title} error in percent: {model}, {name}", figure(found[name]),
                         at_most=round(max(3, figure(found["perf"])), 1))


def measure(bench):
    seed = int(os.environ.get("SEED", random.randrange(1000)))
    print(f"  SEED={seed} repeats these loads. A row has the worst of its groups.")
    dice = random.Random(seed)
    for model in MACHINES:
        measure_model(bench, model, dice)
