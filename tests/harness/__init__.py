"""What the scenario and conformance tests share. They see the programs only as a user does."""
import atexit
import contextlib
import random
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


_claims = []


def _claim_port():
    """Yields ports that no other test process will get, below those that the kernel gives to clients."""
    lowest_ephemeral = int(Path("/proc/sys/net/ipv4/ip_local_port_range").read_text().split()[0])
    for port in random.sample(range(lowest_ephemeral // 2, lowest_ephemeral), 1000):
        claim = socket.socket(socket.AF_UNIX)
        _claims.append(claim)
        with contextlib.suppress(OSError):
            claim.bind(f"\0perfstatd-test-port-{port}")
            yield port


@atexit.register
def _release_ports(keep=0):
    while len(_claims) > keep:
        _claims.pop(0).close()


def free_address(ip="127.0.0.1"):
    ipv6 = ":" in ip
    _release_ports(keep=64)
    for port in _claim_port():
        with contextlib.suppress(OSError):
            socket.create_server((ip, port), family=socket.AF_INET6 if ipv6 else socket.AF_INET).close()
            return f"[{ip}]:{port}" if ipv6 else f"{ip}:{port}"
    raise OSError(f"cannot listen on {ip}")


def metric(name, formula, **keys):
    """An entry for the `define` setting."""
    return {"MetricName": name, "MetricExpr": formula, **keys}
