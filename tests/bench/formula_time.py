"""Mean time to evaluate a formula of the Sapphire Rapids catalog."""
from meter import Rounds

ROUNDS = 3
WAYS = {"together": "across CPUs, as the daemon does", "singly": "one CPU at a time"}


def run(bench):
    lines = bench.build.run("tests/bench/formula-cost", bench.catalog).stdout.splitlines()
    return {words[0]: float(words[1]) for words in map(str.split, lines)}


def measure(bench):
    runs = [run(bench) for _ in range(bench.rounds)]
    print(" {formulas:.0f} formulas, of {instructions} instructions on average".format(**runs[0]))
    times = Rounds({label: figures[way] for way, label in WAYS.items()} for figures in runs)
    times.show("ns")
    bench.target("ns per formula", times.median(WAYS["together"]), at_most=50)
