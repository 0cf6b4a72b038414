"""The programs that perfstatd is measured against."""
import contextlib
import re
import signal
import time
from types import SimpleNamespace

from harness import free_address, wait_for
from harness.daemon import Server
from harness.scrape import Scrape
from meter import CPUS, PINNED, after_a_sample, megabytes, running

# All that node_exporter's perf collector exports without a hardware PMU.
EXPORTER_EVENTS = ["page-faults", "context-switches", "cpu-migrations", "minor-faults", "major-faults"]


def perf_stat(bench, arguments, interval, seconds, expected, under=()):
    """Microseconds per sample, and megabytes. perf's interval stretches by its work, so its samples are counted."""
    output = bench.folder / "perf-stat.txt"
    output.write_text("")

    def samples():
        return len(set(re.findall(r"^ *(\d+\.\d{9}) ", output.read_text(), re.M)))

    command = [*under, "perf", "stat", "-a", "-A", "-I", f"{interval * 1e3:.0f}", "-o", output, *arguments]
    with running(command) as perf:
        wait_for("perf's first sample", lambda: perf.poll() is not None or output.stat().st_size and samples())
        if perf.poll() is not None:
            raise SystemExit(f"perf stat {' '.join(arguments)} has failed")
        before, first = after_a_sample(perf.pid), samples()
        if expected not in output.read_text():
            raise SystemExit(f"perf stat {' '.join(arguments)} does not show {expected}")
        time.sleep(seconds)
        after, last = after_a_sample(perf.pid), samples()
        return (after - before) / (last - first), megabytes(SimpleNamespace(process=perf))


@contextlib.contextmanager
def node_exporter(bench, own_series=False):
    """With `own_series` it also describes its process, as it does by default and as perfstatd always does."""
    address = free_address()
    command = [*PINNED, "prometheus-node-exporter", f"--web.listen-address={address}", "--collector.disable-defaults",
               "--collector.perf", f"--collector.perf.cpus={CPUS[0]}-{CPUS[-1]}"]
    command += [] if own_series else ["--web.disable-exporter-metrics"]
    with contextlib.redirect_stdout(None), Server(command, address, bench.folder / "node_exporter.log") as server:
        server.expected_status = -signal.SIGTERM
        wait_for("node_exporter", lambda: server.answers("/metrics"))
        yield server
        check_counts(Scrape(server.get("/metrics").text))


def check_counts(scrape):
    counts = {event: scrape.by("cpu", f"node_perf_{event.replace('-', '_')}_total") for event in EXPORTER_EVENTS}
    if any(len(by_cpu) < len(CPUS) for by_cpu in counts.values()) or not any(counts["context-switches"].values()):
        raise SystemExit(f"node_exporter's perf collector does not count: {counts}")
