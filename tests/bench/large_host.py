"""Top-down levels 1 and 2 for each of 224 simulated CPUs, beside perf stat. Only the programs' own work counts."""
from functools import partial

from meter import in_turn, megabytes, microseconds_per_sample, microseconds_per_scrape, simhost
from peers import perf_stat
from scrape_cost import GZIP

ROUNDS, INTERVAL, SAMPLES = 3, 0.2, 4
PACKAGES = {"perf": "linux-perf"}
CORES, METRICS = 56, ["TopdownL1", "TopdownL2"]
PERF, SCRAPED = "perf stat", "sample and scrape"


def topdown(bench, cores):
    return bench.daemon(INTERVAL, simhost("sapphirerapids", cores), catalog=bench.catalog, metrics=METRICS,
                        scopes=["cpu"])


def perfstatd(bench, meter):
    with topdown(bench, CORES) as daemon:
        if len(daemon.scrape().select("perfstat_cpu_tma_memory_bound_ratio")) != 4 * CORES:
            raise SystemExit(f"the daemon does not serve level 2 for every CPU:\n{daemon.log}")
        return meter(daemon), megabytes(daemon)


def measure(bench):
    host = simhost("sapphirerapids", CORES)
    ours = partial(perfstatd, bench)
    times, memory = in_turn(bench, {
        PERF: partial(perf_stat, bench, ["-M", ",".join(METRICS)], INTERVAL, INTERVAL, "tma_memory_bound", host),
        SCRAPED: partial(ours, lambda daemon: microseconds_per_scrape(daemon, INTERVAL, SAMPLES)),
        f"{SCRAPED}, gzip": partial(ours, lambda daemon: microseconds_per_scrape(daemon, INTERVAL, SAMPLES, GZIP)),
        "sample alone": partial(ours, lambda daemon: microseconds_per_sample(daemon.process.pid, INTERVAL, SAMPLES)),
    })
    times.show("us", against=PERF)
    memory.show("MB")
    bench.target("224 simulated CPUs: perf stat / perfstatd", times.ratio(PERF, SCRAPED), at_least=30)
    bench.target("224 simulated CPUs: anonymous MB", memory.median(SCRAPED), at_most=6)
