"""Scrapes a second of an unchanged sample under wrk, beside node_exporter."""
import re
import subprocess
from functools import partial

from meter import CPUS, in_turn
from peers import node_exporter
from scrape_cost import OURS, PEER, SAME_EVENTS

ROUNDS = 3
PACKAGES = {"wrk": "wrk", "prometheus-node-exporter": "prometheus-node-exporter"}


def rate_of(start):
    with start() as server:
        wrk = ["taskset", "-c", str(CPUS[-1]), "wrk", "-t1", "-c4", "-d1s", f"http://{server.address}/metrics"]
        report = subprocess.check_output(wrk, text=True)
    if "Non-2xx" in report or "Socket errors" in report:
        raise SystemExit(report)
    return (float(re.search(r"Requests/sec:\s+(\S+)", report)[1]),)


def measure(bench):
    (rates,) = in_turn(bench, {
        PEER: partial(rate_of, partial(node_exporter, bench)),
        OURS: partial(rate_of, partial(bench.daemon, 1, **SAME_EVENTS)),
    })
    rates.show("/s", against=PEER)
    bench.target("scrapes a second: perfstatd / node_exporter", rates.ratio(OURS, PEER), at_least=10)
