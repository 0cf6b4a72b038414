"""What other tools get to count of a command, on each x86 model, beside perf stat -a and no tool."""
from concurrent.futures import ThreadPoolExecutor

from harness import others
from harness.x86guest import MODELS, X86Guest

ROUNDS, TOOLS = 1, ["none", "perf", "perfstatd"]


def count(bench, model):
    with X86Guest(bench.build, bench.new_folder(), model, "6.1") as machine:
        guest = machine.run(others.SCRIPT, tools=" ".join(TOOLS))
    shares = {name: [others.coverage(guest, tool, job) for tool in TOOLS] for job, name in others.JOBS.items()}
    return {**shares, "perf record": [others.share_of_samples(guest, tool) for tool in TOOLS]}


def measure(bench):
    print(f"  {'':46}" + "".join(f"{tool:>11}" for tool in TOOLS))
    with ThreadPoolExecutor(2) as pool:
        for model, shares in zip(MODELS, pool.map(lambda model: count(bench, model), MODELS)):
            for name, row in shares.items():
                print(f"  {model:16}{name:30}" + "".join(f"{share:11.0%}" for share in row))
            # Even alone, perf 6.1 multiplexes some of these itself, and cannot open a generic group on a hybrid CPU.
            lowest = min(row[-1] / row[0] for row in shares.values() if row[0] > 0)
            bench.target(f"another tool's share of what it gets alone: {model}", lowest, at_least=0.33)
