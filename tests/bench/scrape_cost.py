"""CPU time per sample and scrape, beside node_exporter's perf collector."""
from functools import partial

from harness.interrupts import GROUP
from meter import in_turn, megabytes, microseconds_per_sample, microseconds_per_scrape
from peers import EXPORTER_EVENTS, node_exporter
from sample_cost import METRICS

ROUNDS, INTERVAL, SAMPLES = 5, 0.1, 8
PACKAGES = {"prometheus-node-exporter": "prometheus-node-exporter"}
PEER, OURS = "node_exporter", "perfstatd"
WHOLE_PEER = f"{PEER} with its own series"
SAME_EVENTS = {"metrics": [], "events": ["{" + ",".join(EXPORTER_EVENTS) + "}"], "scopes": ["cpu"]}
GZIP = {"Accept-Encoding": "gzip"}


def cost_of(start, headers=None):
    with start() as server:
        return microseconds_per_scrape(server, INTERVAL, SAMPLES, headers), megabytes(server)


def unscraped(start):
    with start() as daemon:
        return microseconds_per_sample(daemon.process.pid, INTERVAL, SAMPLES), megabytes(daemon)


def measure(bench):
    peer, ours = partial(node_exporter, bench), partial(bench.daemon, INTERVAL, **SAME_EVENTS)
    larger = partial(bench.daemon, INTERVAL, metrics=METRICS, events=[GROUP] * 8)
    times, memory = in_turn(bench, {
        PEER: partial(cost_of, peer),
        OURS: partial(cost_of, ours),
        WHOLE_PEER: partial(cost_of, partial(peer, own_series=True)),
        f"{OURS}, sample alone": partial(unscraped, ours),
        f"{OURS}, 64 counters": partial(cost_of, larger),
        f"{PEER}, gzip": partial(cost_of, peer, GZIP),
        f"{OURS}, gzip": partial(cost_of, ours, GZIP),
    })
    times.show("us", against=PEER)
    memory.show("MB")
    for name in PEER, WHOLE_PEER:
        bench.target(f"sample and scrape: {name} / ours", times.ratio(name, OURS), at_least=4)
    bench.target("anonymous MB, 64 counters, scraped", memory.median(f"{OURS}, 64 counters"), at_most=2.5)
