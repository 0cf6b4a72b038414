"""CPU time and memory beside another build, such as that of the last release. Name it with --against."""
from functools import partial

from harness.interrupts import GROUP
from large_host import METRICS as TOPDOWN
from meter import in_turn, megabytes, microseconds_per_sample, microseconds_per_scrape, simhost
from sample_cost import METRICS
from scrape_cost import GZIP

ROUNDS, INTERVAL, SAMPLES = 5, 0.1, 8
OURS, OTHER = "this build", "the other"


def costs(bench, build, settings):
    with bench.daemon(INTERVAL, build=build, **settings) as daemon:
        sample = microseconds_per_sample(daemon.process.pid, INTERVAL, SAMPLES)
        plain = microseconds_per_scrape(daemon, INTERVAL, SAMPLES)
        gzipped = microseconds_per_scrape(daemon, INTERVAL, SAMPLES, GZIP)
        return sample, plain, gzipped, megabytes(daemon)


def compare(bench, title, **settings):
    *times, memory = in_turn(bench, {OTHER: partial(costs, bench, bench.other_build, settings),
                                     OURS: partial(costs, bench, bench.build, settings)})
    for rounds, what, bound in zip(times, ["sample", "sample and scrape", "the same, gzip"], [1, 1.25, 1.25]):
        print(f" {title}: {what}")
        rounds.show("us", against=OTHER)
        bench.target(f"{title}: {what} / the other build", rounds.ratio(OURS, OTHER), at_most=bound)
    memory.show("MB")
    return memory


def measure(bench):
    if not bench.other_build:
        raise SystemExit("name the other build with --against")
    memory = compare(bench, "64 counters", metrics=METRICS, events=[GROUP] * 8)
    bench.target("64 counters: anonymous MB of both processes", memory.median(OURS), at_most=2.5)
    compare(bench, "512 simulated CPUs", under=simhost("sapphirerapids", 128), catalog=bench.catalog, metrics=TOPDOWN,
            scopes=["cpu"])
