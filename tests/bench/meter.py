"""What the measures share: starting programs, reading their CPU time, and taking medians."""
import contextlib
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from harness import wait_for
from harness.cgroups import heap_bytes
from harness.daemon import Daemon, connect
from harness.processes import family_of
from harness.simhost import SIMHOST
from harness.supervisor import Supervisor

CPUS = sorted(os.sched_getaffinity(0))
PINNED = ["taskset", "-c", str(CPUS[0])]  # so that every program has the same counters to read from afar


class Bench:
    """What a measure is given. `rounds` is set anew for each."""

    def __init__(self, build, catalog, folder, other_build=None):
        self.other_build = other_build
        self.build, self.catalog, self.folder, self.rounds, self.verdicts = build, catalog, folder, 1, []

    def new_folder(self):
        return Path(tempfile.mkdtemp(dir=self.folder))

    @contextlib.contextmanager
    def daemon(self, interval, under=(), build=None, flags=(), **settings):
        """A perfstatd that has taken a sample, with the reader that was asked for. It saves its state."""
        settings = {"cpus": "all", "interval": f"{interval * 1e3:.0f}ms", **settings}
        folder = self.new_folder()
        with contextlib.ExitStack() as stack:
            supervisor = stack.enter_context(contextlib.closing(Supervisor(folder)))
            under = [*PINNED, "env", f"NOTIFY_SOCKET={supervisor.path}", *under]
            stack.enter_context(contextlib.redirect_stdout(None))
            daemon = stack.enter_context(Daemon(build or self.build, folder, *flags, under=under, **settings))
            daemon.wait_until_serving()
            if settings.get("reader", "auto") not in ("auto", daemon.scrape().reader):
                raise SystemExit(f"the daemon does not use the reader {settings['reader']}:\n{daemon.log}")
            yield daemon

    def target(self, what, figure, at_most=None, at_least=None):
        met = figure <= at_most if at_least is None else figure >= at_least
        bound = f"at most {at_most}" if at_least is None else f"at least {at_least}"
        self.verdicts.append((met, f"  {what:62} {figure:8.2f}   {bound:13} {'met' if met else 'MISSED'}"))


class Rounds(list):
    """For each round, the figures by name. A ratio is taken within a round, where the machine was much the same."""

    def median(self, name):
        return statistics.median(figures[name] for figures in self)

    def ratios(self, name, other):
        return [figures[name] / figures[other] for figures in self]

    def ratio(self, name, other):
        return statistics.median(self.ratios(name, other))

    def show(self, unit, against=None):
        for name in self[0]:
            line = f"  {name:40} {self.median(name):12,.2f} {unit}"
            if against not in (None, name):
                ratios = self.ratios(name, against)
                line += f"   {self.ratio(name, against):7.3f} times {against} ({min(ratios):.3f} to {max(ratios):.3f})"
            print(line)


def in_turn(bench, contenders):
    """Calls each function once a round. Each returns a tuple of figures; this gives a Rounds for each of those."""
    rounds = [{name: contender() for name, contender in contenders.items()} for _ in range(bench.rounds)]
    width = len(next(iter(rounds[0].values())))
    return [Rounds({name: figures[i] for name, figures in results.items()} for results in rounds) for i in range(width)]


def simhost(model, cores):
    """Without a state folder, where simhost would log each read."""
    return [*SIMHOST, model, "--cores", str(cores), "--"]


@contextlib.contextmanager
def running(command):
    with subprocess.Popen([*PINNED, *command], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()


def megabytes(program):
    """Anonymous memory, with that of its children."""
    return heap_bytes(program) / 1e6


def cpu_microseconds(pid):
    """Its children count too."""
    threads = [thread for member in family_of(pid) for thread in Path(f"/proc/{member}/task").iterdir()]
    return sum(int((thread / "schedstat").read_text().split()[0]) for thread in threads) / 1e3


def after_a_sample(pid):
    """Waits until the process has run and has then slept for 10 ms. Returns its CPU time."""
    start = last = cpu_microseconds(pid)

    def has_settled():
        nonlocal last
        before, last = last, cpu_microseconds(pid)
        return start < before == last and Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "S"

    wait_for(f"process {pid} to take a sample", has_settled)
    return last


def microseconds_per_sample(pid, interval, samples):
    """For a program that keeps to its interval. This process sleeps meanwhile, and so keeps no CPU awake."""
    before = after_a_sample(pid)
    time.sleep(samples * interval)
    return (cpu_microseconds(pid) - before) / samples


def microseconds_per_scrape(server, interval, samples, headers=None):
    """All that the server does in an interval with one scrape, on a connection that stays open as Prometheus's does."""
    pid, bodies = server.process.pid, set()
    with connect(server.address) as connection:

        def scrape():
            connection.request("GET", "/metrics", headers=headers or {})
            response = connection.getresponse()
            assert response.status == 200
            return hash(response.read())

        scrape()
        if isinstance(server, Daemon):
            after_a_sample(pid)
            scrape()
        start, before = time.monotonic(), cpu_microseconds(pid)
        for n in range(1, samples + 1):
            time.sleep(max(0, start + n * interval - time.monotonic()))
            bodies.add(scrape())
        time.sleep(0.005)  # a thread's time is brought up to date as it goes to sleep
        return (cpu_microseconds(pid) - before) / len(bodies)  # an answer that came from a cache is no scrape
