"""What the scenario and conformance tests share. They see the programs only as a user does."""
import socket
import time
from pathlib import Path

TOP = Path(__file__).resolve().parents[2]
RIGS = TOP / "tests/rigs"
PATIENCE = 60  # seconds; only a failing test waits this long


def wait_for(what, probe):
    """Returns the first true result of probe()."""
    deadline = time.monotonic() + PATIENCE
    while not (result := probe()):
        assert time.monotonic() < deadline, f"waited {PATIENCE} s for {what}"
        time.sleep(0.01)
    return result


def free_address(ip="127.0.0.1"):
    ipv6 = ":" in ip
    with socket.create_server((ip, 0), family=socket.AF_INET6 if ipv6 else socket.AF_INET) as probe:
        port = probe.getsockname()[1]
    return f"[{ip}]:{port}" if ipv6 else f"{ip}:{port}"


def metric(name, formula, **keys):
    """An entry for the `define` setting."""
    return {"MetricName": name, "MetricExpr": formula, **keys}
