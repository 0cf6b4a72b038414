#!/usr/bin/python3
"""Time from start to first plan with the largest x86 catalog, beside parsing its JSON alone. Run it as root."""
import argparse
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

MODEL, CPUID = "cascadelakex", "GenuineIntel-6-55-7"
SIMHOST = Path(__file__).resolve().parents[1] / "rigs/simhost/simhost"


def milliseconds(command):
    environment = {**os.environ, "PERF_CPUID": CPUID}
    start = time.perf_counter()
    subprocess.run(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
    return (time.perf_counter() - start) * 1e3


def measure(options):
    files = sorted((options.catalog / "x86" / MODEL).glob("*.json"))
    if not files:
        raise SystemExit(f"{options.catalog} has no x86/{MODEL}")
    plan = [options.build / "perfstatctl", "plan", "--config", "/dev/null", "--catalog", options.catalog, "-M"]
    commands = {"parsing alone": [options.build / "tests/bench/parse-json", *files]}
    commands |= {f"plan {metrics}": [*plan, metrics] for metrics in ("Essentials", "TopdownL1")}
    commands["plan levels 1-3"] = [*plan, "TopdownL1,TopdownL2,TopdownL3"]
    rounds = [{name: milliseconds(command) for name, command in commands.items()} for _ in range(options.rounds)]

    megabytes = sum(file.stat().st_size for file in files) / 1e6
    print(f"{options.on}: {MODEL}, {megabytes:.1f} MB in {len(files)} files; medians of {options.rounds} rounds")
    for name in commands:
        ratio = statistics.median(times[name] / times["parsing alone"] for times in rounds)
        print(f"  {name:16} {statistics.median(times[name] for times in rounds):6.1f} ms   {ratio:.2f} times parsing")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--catalog", type=Path, default=Path("build/catalog"))
    parser.add_argument("--rounds", type=int, default=31)
    parser.add_argument("--on", help=argparse.SUPPRESS, default="real kernel")
    options = parser.parse_args()

    measure(options)
    # The whole benchmark runs again inside simhost, whose own start is then not timed.
    if options.on == "real kernel":
        sys.stdout.flush()
        again = [sys.executable, *sys.argv, "--on", "simhost skylakex"]
        subprocess.run([sys.executable, SIMHOST, "skylakex", "--", *again], check=True)


if __name__ == "__main__":
    main()
