#!/usr/bin/python3
"""CPU time per sample of perfstatd, beside a bare read() loop over the same groups. Run it as root."""
import argparse
import os
import statistics
import subprocess
import time
from pathlib import Path

EVENTS = "cpu-clock,task-clock,page-faults,context-switches,cpu-migrations,minor-faults,major-faults,alignment-faults"
GROUPS = 8


def usage(pid):
    """Nanoseconds on a CPU, and how often the process has gone to sleep: once for each sample."""
    sleeps = Path(f"/proc/{pid}/status").read_text().split("\nvoluntary_ctxt_switches:")[1].split()[0]
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]), int(sleeps)


def microseconds_per_sample(command, seconds):
    # On one CPU, so that both programs have the same groups to read from afar.
    with subprocess.Popen(["taskset", "-c", "0", *command], stderr=subprocess.DEVNULL) as process:
        try:
            time.sleep(0.7)
            counters = sum("perf_event" in os.readlink(fd) for fd in Path(f"/proc/{process.pid}/fd").iterdir())
            if counters != GROUPS * len(EVENTS.split(",")) * os.cpu_count():
                raise SystemExit(f"{command[0]} has {counters} counters open")
            before = usage(process.pid)
            time.sleep(seconds)
            after = usage(process.pid)
        finally:
            process.terminate()
    return (after[0] - before[0]) / (after[1] - before[1]) / 1e3


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--interval", default="100ms")
    parser.add_argument("--seconds", type=float, default=2)
    parser.add_argument("--rounds", type=int, default=15)
    options = parser.parse_args()

    commands = {
        "bare read() loop": [options.build / "tests/bench/bare-loop", options.interval, str(GROUPS), EVENTS],
        "perfstatd": [options.build / "perfstatd", "--config", "/dev/null", "--bus", "none", "--listen", "127.0.0.1:0",
                      "-I", options.interval, "-C", "all", "-M", "page_faults_per_second,context_switches_per_second",
                      "-e", ",".join(["{" + EVENTS + "}"] * GROUPS)],
    }
    rounds = [{name: microseconds_per_sample(command, options.seconds) for name, command in commands.items()}
              for _ in range(options.rounds)]

    print(f"64 counters in {GROUPS} groups on each of {os.cpu_count()} CPUs, every {options.interval}; "
          f"medians of {options.rounds} rounds")
    for name in commands:
        ratios = [costs[name] / costs["bare read() loop"] for costs in rounds]
        print(f"{name:18} {statistics.median(costs[name] for costs in rounds):6.1f} us per sample   "
              f"{statistics.median(ratios):.2f} times the loop ({min(ratios):.2f} to {max(ratios):.2f})")


if __name__ == "__main__":
    main()
