"""Time to print a number, beside printf()."""
from meter import Rounds

ROUNDS = 5
NAMES = ["number_format()", "printf()"]


def measure(bench):
    runs = (bench.build.run("tests/bench/number-cost").stdout.split() for _ in range(bench.rounds))
    times = Rounds(dict(zip(NAMES, map(float, run))) for run in runs)
    times.show("ns", against=NAMES[0])
    bench.target("a number: printf() / ours", times.ratio(*reversed(NAMES)), at_least=3)
