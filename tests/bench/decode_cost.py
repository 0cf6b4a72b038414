"""Time and memory to decode a million IBS samples, beside perf report -D on the same file."""
import random
import statistics
import subprocess
import time

from harness.recording import FETCH_PMU, FINISHED_ROUND, OP_PMU, Event, fetch, file_form, load, record

ROUNDS, SAMPLES = 3, 1_000_000
PACKAGES = {"perf": "linux-perf", "time": "time"}
PEER, TEXT = "perf report -D", "decode"


def records(op_event, fetch_event, n_samples):
    """Three loads to one fetch. perf sorts and frees its queue at the end of each round."""
    rng = random.Random(1)
    for i in range(n_samples):
        latency = int(rng.expovariate(1 / 300))
        event, raw = (op_event, load(latency, rng.choice([1, 2, 3, 5]))) if i % 4 else (fetch_event, fetch(latency))
        yield event.sample(raw, cpu=i % 8, time=10**12 + 1000 * i)
        if i % 4096 == 4095:
            yield record(FINISHED_ROUND)


def write(path, n_samples):
    events = Event(OP_PMU, 1), Event(FETCH_PMU, 2)
    path.write_bytes(file_form(events, records(*events, n_samples)))


def check_decodes(command, marker, expected):
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        found = sum(marker in line for line in process.stdout)
    if found != expected:
        raise SystemExit(f"{command[0]} decoded {found} of {expected} op samples")


def cost_of(command):
    """Seconds, and peak resident MiB. A child of this process would count the memory that it inherits."""
    start = time.perf_counter()
    result = subprocess.run(
        ["time", "-f", "%M", *command], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=True
    )
    return time.perf_counter() - start, int(result.stderr.split()[-1]) / 1024


def commands_for(build, path):
    decode = [build / "perfstatctl", "decode", path]
    variants = {f"{TEXT} {flag}": [*decode, flag] for flag in ("--json", "--summary")}
    return {PEER: ["perf", "report", "-D", "-i", path], TEXT: decode, **variants}


def measure(bench):
    path = bench.folder / "perf.data"
    commands = commands_for(bench.build.folder, path)
    write(path, 10_000)
    for name in PEER, TEXT:
        check_decodes(commands[name], b"DcMissLat", 7500)
    _, small = cost_of(commands[TEXT])

    write(path, SAMPLES)
    rounds = [{name: cost_of(command) for name, command in commands.items()} for _ in range(bench.rounds)]

    ratios = {name: statistics.median(run[PEER][0] / run[name][0] for run in rounds) for name in commands}
    for name, ratio in ratios.items():
        seconds, memory = (statistics.median(run[name][i] for run in rounds) for i in (0, 1))
        print(f"  {name:17} {seconds:6.2f} s {memory:7.1f} MiB   {ratio:5.1f} times as fast as perf")
    print(f"  The file has {path.stat().st_size / 1e6:.0f} MB. decode of 10,000 samples: {small:.1f} MiB")
    bench.target("decode: perf report -D / perfstatctl", ratios[TEXT], at_least=5)
