"""The parts of what a 512-CPU host costs, and the series that it serves."""
import os
from functools import partial

from harness.interrupts import GROUP
from meter import CPUS, in_turn, megabytes, microseconds_per_sample, microseconds_per_scrape, simhost
from scrape_cost import GZIP

ROUNDS, INTERVAL, SAMPLES = 5, 0.1, 8
HOST, HOSTS, SCRAPE_INTERVAL = simhost("sapphirerapids", 128), 10_000, 15
SCOPES = ["system"], ["system", "socket"], ["system", "socket", "core"], ["system", "socket", "cpu"]


def real(bench, reader, cpus):
    """Sixteen counters in two groups, as Essentials have on Sapphire Rapids."""
    with bench.daemon(INTERVAL, reader=reader, cpus=cpus, metrics=[], events=[GROUP] * 2, scopes=["system"]) as daemon:
        return microseconds_per_sample(daemon.process.pid, INTERVAL, SAMPLES)


def remote_cpu(bench, reader):
    return ((real(bench, reader, "all") - real(bench, reader, str(CPUS[0]))) / (os.cpu_count() - 1),)


def simulated(bench, scopes):
    with bench.daemon(INTERVAL, HOST, catalog=bench.catalog, scopes=scopes, window=f"{3e3 * INTERVAL:.0f}ms") as daemon:
        alone = microseconds_per_sample(daemon.process.pid, INTERVAL, SAMPLES)
        return alone, microseconds_per_scrape(daemon, INTERVAL, SAMPLES, GZIP) - alone, megabytes(daemon)


def series(bench, cores, metrics, scopes):
    plan = ["plan", "--config", "/dev/null", "--catalog", bench.catalog, "-M", metrics, "--scopes", ",".join(scopes)]
    summary = bench.build.run("perfstatctl", *plan, under=simhost("sapphirerapids", cores)).stdout.splitlines()[-1]
    return int(summary.partition(" series")[0].split()[-1])


def measure(bench):
    if len(CPUS) < 2:
        raise SystemExit("this needs two CPUs")
    print(" Real kernel: what another CPU adds to a sample")
    in_turn(bench, {reader: partial(remote_cpu, bench, reader) for reader in ("bpf", "syscall")})[0].show("us")

    print(" Essentials on 512 simulated CPUs: the daemon's own work")
    figures = in_turn(bench, {",".join(scopes): partial(simulated, bench, scopes) for scopes in SCOPES[1::2]})
    for rounds, unit in zip(figures, ["us per sample", "us per scrape, with gzip", "MB"]):
        rounds.show(unit)

    print(f" Series of one host, and samples a second from {HOSTS:,} that are scraped every {SCRAPE_INTERVAL} s")
    for cores, metrics in (16, "Essentials"), (128, "Essentials"), (128, "Essentials,TopdownL2"):
        for scopes in SCOPES:
            n = series(bench, cores, metrics, scopes)
            rate = n * HOSTS / SCRAPE_INTERVAL
            print(f"  {4 * cores:3} CPUs  {metrics:21} {','.join(scopes):19} {n:7,} {rate:12,.0f}")
