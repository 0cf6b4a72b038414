"""Time per sample and scrape, and memory, with ten times the CPUs, metrics or cgroups."""
import contextlib
from functools import partial

from harness import metric
from harness.cgroups import Tree, wait_for_cgroups
from harness.interrupts import GROUP
from large_host import INTERVAL, topdown
from meter import in_turn, megabytes, microseconds_per_scrape, simhost

ROUNDS, SAMPLES = 3, 3


def with_metrics(bench, n):
    define = [metric(f"m{i}", f"(instructions + {i}) / cycles") for i in range(n)]
    return bench.daemon(INTERVAL, simhost("sapphirerapids", 4), define=define, metrics=[f"m{i}" for i in range(n)],
                        scopes=["cpu"])


@contextlib.contextmanager
def with_cgroups(bench, n):
    """On the real kernel. A process runs in every tenth of them."""
    names = [f"{i}.service" for i in range(n)]
    with Tree(bench.build) as tree, contextlib.ExitStack() as tasks:
        tree.make(*names)
        for name in names[::10]:
            tasks.enter_context(tree.working(tree.join(name), f"tick={INTERVAL * 500:.0f}"))
        with bench.daemon(INTERVAL, **tree.settings("bpf", "*", limit=n), events=[GROUP], scopes=["system"]) as daemon:
            wait_for_cgroups(daemon, n)
            yield daemon


def with_cpus(bench, n):
    return topdown(bench, n // 4)


def cost_of(bench, start, n):
    with start(bench, n) as daemon:
        return microseconds_per_scrape(daemon, INTERVAL, SAMPLES), megabytes(daemon)


def measure(bench):
    for what, start, n in ("CPUs", with_cpus, 20), ("metrics", with_metrics, 50), ("cgroups", with_cgroups, 100):
        few, many = f"{n} {what}", f"{10 * n} {what}"
        times, memory = in_turn(bench, {few: partial(cost_of, bench, start, n),
                                        many: partial(cost_of, bench, start, 10 * n)})
        times.show("us", against=few)
        memory.show("MB", against=few)
        bench.target(f"ten times the {what}: time", times.ratio(many, few), at_most=11)
        bench.target(f"ten times the {what}: memory", memory.ratio(many, few), at_most=11)
