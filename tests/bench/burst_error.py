"""The error of multiplexed counts on quiet CPUs, and on one that tasks share, in the x86 guest with Zen 4."""
import statistics

from harness import scaling
from harness.scaling import Task
from harness.x86guest import X86Guest

ROUNDS = 2  # minutes
RARE_BURSTS = [[Task(20, 1, "user", seed)] for seed in range(4)]
RARE_BURSTS += [[Task(20, 0.5, "user", seed), Task(20, 0.5, "kernel", seed + 1)] for seed in (4, 6, 8)]
FIRST_BURSTS = {"1 s in each 10 s": [Task(1000, 10)], "0.1 s in each 20 s": [Task(100, 0.5, "user", 2)],
                "5 s in each 30 s": [Task(5000, 17, "user", 3)]}
IN_STEP = [Task(1000, 100, "user"), Task(1000, 100, "kernel")]


def joined(lists):
    return [error for errors in lists for error in errors]


def measure(bench):
    with X86Guest(bench.build, bench.new_folder(), "amdzen4", "6.12", sockets=1, cores=4, icount=True) as machine:
        rare = joined(scaling.measure_daemon(machine, RARE_BURSTS, spans=bench.rounds).cpus)
        loads = {**FIRST_BURSTS, "two busy cgroups on one CPU": IN_STEP}
        perf = scaling.measure_perf(machine, list(loads.values()), 4)
        ours = scaling.measure_daemon(machine, list(loads.values()), 4)

    print(f"  20 ms every 1 to 3 s, default metrics: {', '.join(f'{error:.1f}%' for error in sorted(rare))}")
    bench.target("median error in percent: 20 ms every 1 to 3 s", statistics.median(rare), at_most=5)
    bench.target("worst error in percent: 20 ms every 1 to 3 s", max(rare), at_most=10)

    print(f"  {'worst of four groups':34}{'CPUs: perf':>14}{'perfstatd':>14}{'cgroups: perf':>14}{'perfstatd':>14}")
    for title, *errors in zip(loads, perf.cpus, ours.cpus, perf.cgroups, ours.cgroups):
        print(f"  {title:34}" + "".join(f"{max(each):13.1f}%" for each in errors))
    bench.target("worst error in percent: a first burst", max(joined(ours.cpus[:-1])),
                 at_most=round(max(joined(perf.cpus[:-1])), 1))
    bench.target("worst error in percent: two busy cgroups", max(ours.cgroups[-1]), at_most=10)
