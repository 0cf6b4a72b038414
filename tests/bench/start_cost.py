"""Time from start to first plan with the largest x86 catalog, beside parsing its JSON alone."""
import json
import subprocess

from meter import Rounds, simhost

ROUNDS = 31
MODEL, CPUID = "cascadelakex", "GenuineIntel-6-55-7"
METRICS = ["Essentials", "TopdownL1", "TopdownL1,TopdownL2,TopdownL3"]

# The clock is read inside simhost, whose own start is then not timed.
STOPWATCH = """
import json, subprocess, sys, time
for command in json.load(sys.stdin):
    start = time.perf_counter()
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
    print((time.perf_counter() - start) * 1e3)
"""


def milliseconds(under, commands):
    stopwatch = [*under, "/usr/bin/python3", "-c", STOPWATCH]
    lines = subprocess.check_output(stopwatch, input=json.dumps(list(commands.values()), default=str), text=True)
    return dict(zip(commands, map(float, lines.split())))


def measure(bench):
    files = sorted((bench.catalog / "x86" / MODEL).glob("*.json"))
    if not files:
        raise SystemExit(f"{bench.catalog} has no x86/{MODEL}")
    plan = [bench.build.folder / "perfstatctl", "plan", "--config", "/dev/null", "--catalog", bench.catalog, "-M"]
    commands = {"parsing alone": [bench.build.folder / "tests/bench/parse-json", *files]}
    commands |= {metrics: [*plan, metrics] for metrics in METRICS}

    for host, under in {"real kernel": [], "simhost skylakex": simhost("skylakex", 4)}.items():
        print(f" {host}: {MODEL}, {sum(file.stat().st_size for file in files) / 1e6:.1f} MB")
        as_that_cpu = [*under, "env", f"PERF_CPUID={CPUID}"]
        Rounds(milliseconds(as_that_cpu, commands) for _ in range(bench.rounds)).show("ms", against="parsing alone")
