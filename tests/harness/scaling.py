"""How far multiplexed counts of instructions are from a pinned counter's, under loads in bursts, in the x86 guest."""
import collections
import math
from pathlib import Path

SCRIPT = Path(__file__).with_suffix(".sh")
PINNED = "cpu/event=0xc0,name=truth/D"

# One of a CPU's tasks, in a cgroup of its own. Without a seed it is strictly periodic.
Task = collections.namedtuple("Task", "burst_ms percent mode seed", defaults=["user", ""])
Errors = collections.namedtuple("Errors", "cpus cgroups")  # for each load: a list of errors, in percent


def log_uniform(random, least, most):
    return math.exp(random.uniform(math.log(least), math.log(most)))


def draw_load(random):
    """One to four tasks, with 0.5 to 100% of a CPU together. Each has bursts of 1 ms to 10 s, 30 s apart at most."""
    n, percent = random.randint(1, 4), log_uniform(random, 0.5, 100)
    return [Task(log_uniform(random, 1, min(10_000, 300 * percent / n)), percent / n, random.choice(["user", "kernel"]),
                 random.choice(["", random.randrange(1 << 30)])) for _ in range(n)]


def describe(load):
    return ", ".join(f"{task.burst_ms:.3g} ms {task.mode[0]}" for task in load) + \
        f" at {sum(task.percent for task in load):.2g}%"


def copies(n):
    """The names of that many copies of the pinned event, and a group for each. No two groups fit together."""
    names = [f"copy{i}" for i in range(1, n + 1)]
    return names, ",".join(f"{{cpu/event=0xc0,name={name}/,r{i}1b1,r{i}2b1}}" for i, name in enumerate(names, 1))


def run(machine, tool, loads, options, seconds, spans, keeps_watchdog=False):
    """Each load gets a CPU, from 1 on."""
    lines = [f"{cpu} {cpu}-{i} {100 * task.burst_ms / task.percent} {task.percent} {task.mode} {task.seed}"
             for cpu, load in enumerate(loads, 1) for i, task in enumerate(load)]
    return machine.run(SCRIPT, tool=tool, loads="\n".join(lines), options=options, seconds=seconds, spans=spans,
                       keeps_watchdog=keeps_watchdog)


def errors_of(counts, names):
    return [100 * abs(counts(name) / counts("truth") - 1) for name in names] if counts("truth") > 0 else []


def count_with_perf(machine, loads, options, seconds, place_of):
    """Gives {place: {event: count}}. place_of() takes a row of perf's CSV without its time, and gives all three."""
    guest, counts = run(machine, "perf", loads, options, seconds, 1), collections.defaultdict(dict)
    for line in guest.log("perf").splitlines():
        if line.count(";") > 4:
            place, event, count = place_of(line.split(";")[1:])
            counts[place][event] = 0 if "not counted" in count else float(count)
    return counts


def measure_perf(machine, loads, n_groups, seconds=60):
    """It counts the CPUs in one run, and the cgroups in another."""
    names, groups = copies(n_groups)
    events = f"-e {PINNED},{groups}"
    cgroups = [[f"test/{cpu}-{i}" for i in range(len(load))] for cpu, load in enumerate(loads, 1)]

    by_cpu = count_with_perf(machine, loads, f"-A {events}", seconds, lambda row: (row[0], row[3], row[1]))
    by_cgroup = count_with_perf(machine, loads, f"{events} --for-each-cgroup {','.join(sum(cgroups, []))}", seconds,
                                lambda row: (row[3], row[2], row[0]))
    return Errors([errors_of(by_cpu[f"CPU{cpu}"].get, names) for cpu in range(1, len(loads) + 1)],
                  [[error for cgroup in of_load for error in errors_of(by_cgroup[cgroup].get, names)]
                   for of_load in cgroups])


def measure_daemon(machine, loads, n_groups=None, seconds=60, spans=1):
    """Without `n_groups`, it has the default metrics, and the NMI watchdog is left on."""
    if n_groups:
        names, groups = copies(n_groups)
        guest = run(machine, "perfstatd", loads, f"-M page_faults_per_second -e {PINNED},{groups}", seconds, spans)
    else:
        names = ["instructions"]
        guest = run(machine, "perfstatd", loads, f"-M Essentials -e {PINNED}", seconds, spans, keeps_watchdog=True)
    scrapes = [guest.scrape(str(span)) for span in range(spans + 1)]

    def errors(scope, **labels):
        return [error for before, after in zip(scrapes, scrapes[1:]) for error in errors_of(
            lambda name: after.count(name, scope, **labels) - before.count(name, scope, **labels), names)]

    return Errors([errors("cpu", cpu=cpu) for cpu in range(1, len(loads) + 1)],
                  [[error for i in range(len(load)) for error in errors("cgroup", cgroup=f"/test/{cpu}-{i}")]
                   for cpu, load in enumerate(loads, 1)])
