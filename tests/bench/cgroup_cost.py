"""What counting per cgroup costs with BPF, beside the kernel's cgroup events."""
import contextlib
import statistics
import time

from harness.cgroups import READERS, Tree, heap_bytes, method_of
from harness.interrupts import GROUP
from meter import microseconds_per_sample

ROUNDS, CGROUPS, INTERVAL_MS = 3, 1000, 250


@contextlib.contextmanager
def running(bench, tree, method, glob="*", exported=None):
    """A daemon with eight events. With no method, it counts them for the host only."""
    settings = tree.settings(method, glob, limit=exported) if method else {}
    settings.update(metrics=[], events=[GROUP], scopes=["system"], window=f"{3 * INTERVAL_MS}ms")
    with bench.daemon(INTERVAL_MS / 1e3, **settings) as daemon:
        scrape = daemon.scrape()
        if method and (method_of(scrape) != method or len(tree.faults(scrape)) != exported):
            raise SystemExit(f"the daemon does not count {exported} cgroups with {method}:\n{daemon.log}")
        yield daemon


def sample_microseconds(daemon):
    time.sleep(3 * INTERVAL_MS / 1e3)  # until the window is full
    return microseconds_per_sample(daemon.process.pid, INTERVAL_MS / 1e3, 6)


def costs_of(bench, tree, method, names):
    with running(bench, tree, method, exported=len(names)) as daemon:
        costs = {
            "perf descriptors": daemon.open_counters(),
            "us per sample, all idle": sample_microseconds(daemon),
        }
        for share in 10, 1:
            with contextlib.ExitStack() as tasks:
                for name in names[::share]:
                    tasks.enter_context(tree.working(tree.join(name), f"tick={INTERVAL_MS // 2}"))
                costs[f"us per sample, {100 // share}% running"] = sample_microseconds(daemon)
        return {**costs, "KiB of heap": heap_bytes(daemon) / 1024}


def report(rounds):
    def median(figure):
        return statistics.median(map(figure, rounds))

    print(f"{'':32}{'host only':>10}{'bpf':>10}{'events':>10}")
    for row in rounds[0][None]:
        line = f"{row:32}" + "".join(f"{median(lambda costs: costs[method][row]):10.0f}" for method in rounds[0])
        if "sample" in row:
            ratios = [costs["bpf"][row] / costs["events"][row] for costs in rounds]
            line += f"   bpf / events: {statistics.median(ratios):.3f} ({min(ratios):.3f} to {max(ratios):.3f})"
        print(line)


def measure(bench):
    names = [f"{n}.service" for n in range(CGROUPS)]
    with Tree(bench.build) as tree:
        tree.make(*names)
        with running(bench, tree, "bpf", names[0], exported=1) as daemon:
            with_one = daemon.open_counters()
        rounds = [{method: costs_of(bench, tree, method, names) for method in (None, *READERS)}
                  for _ in range(bench.rounds)]
    report(rounds)
    print(f"With one cgroup and not {CGROUPS}, bpf has {with_one} perf descriptors.")
