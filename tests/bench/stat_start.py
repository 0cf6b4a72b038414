"""Time for `stat -- true`, with and without top-down, beside perf stat."""
from meter import Rounds, simhost
from start_cost import milliseconds

ROUNDS, PACKAGES = 21, {"perf": "linux-perf"}


def measure(bench):
    ours = [bench.build.folder / "perfstatctl", "stat", "--config", "/dev/null", "--catalog", bench.catalog]
    jobs = [("real kernel", [], []), ("simhost", simhost("sapphirerapids", 4), []),
            ("simhost, TopdownL1", simhost("sapphirerapids", 4), ["-M", "TopdownL1"])]
    for title, under, flags in jobs:
        commands = {"perf": ["perf", "stat", *flags, "--", "true"], "perfstatctl": [*ours, *flags, "--", "true"]}
        print(f" {title}")
        times = Rounds(milliseconds(under, commands) for _ in range(bench.rounds))
        times.show("ms", against="perf")
        bench.target(f"stat -- true against perf: {title}", times.ratio("perfstatctl", "perf"), at_most=1)
