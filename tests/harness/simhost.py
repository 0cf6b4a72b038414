"""A simulated x86 host (rigs/simhost), and what a program has done to it."""
import functools
import platform
import subprocess
import sys

from . import RIGS
from .needs import need

SIMHOST = [sys.executable, RIGS / "simhost/simhost"]
TSC_HERTZ = {"sapphirerapids": 2.0e9, "skylakex": 2.1e9, "amdzen4": 2.4e9, "alderlake": 3.1872e9}
MODELS = list(TSC_HERTZ)


@functools.cache
def _trial():
    return subprocess.run([*SIMHOST, "skylakex", "--cores", "1", "--", "true"], capture_output=True, text=True)


class Simhost:
    """Takes simhost's own arguments, and serves one program: Simhost("skylakex", "--no-smt")."""

    def __init__(self, model="skylakex", *options):
        need(platform.machine() == "x86_64", "x86-64 for simhost")
        need(_trial().returncode == 0, f"a working simhost: {_trial().stderr}")
        self.arguments = [model, *options]

    def command(self, state=None):
        """The words that go before a command to run it on this host, with the logs kept in `state`, if any."""
        self.state = state
        return [*SIMHOST, *self.arguments, *(["--state", state] if state else []), "--"]

    def set_load(self, factor, share=1, swap_stalls=False):
        """Multiplies the rates, and every core group's running share. The swap makes the frontend the bottleneck."""
        (self.state / "load").write_text(f"{factor} {share} {swap_stalls:d}\n")

    def list_as_online(self, pid, cpus):
        """Changes only the simulated sysfs of that process: events on the other CPUs go on counting."""
        with open(f"/proc/{pid}/root/sys/devices/system/cpu/online", "r+b", buffering=0) as online:
            online.write(",".join(map(str, cpus)).ljust(64).encode())  # in one piece, so that it is never empty

    def open_events(self, cpu=None):
        """The fields of each event that is open now, which leaves out the planner's short-lived probes."""
        events = {}
        for number, line in enumerate((self.state / "opens.log").read_text().splitlines()):
            action, *words = line.split()
            fields = dict(word.split("=") for word in words)
            fields = {key: value if key == "pmu" else int(value, 0) for key, value in fields.items()}
            if action == "open":
                events[fields["fd"]] = {**fields, "line": number}  # which tells it from a later one just like it
            elif action == "close":
                del events[fields["fd"]]
        return [event for event in events.values() if cpu in (None, event["cpu"])]

    def open_configs(self, cpu=0):
        return sorted(event["config"] for event in self.open_events(cpu))

    def open_groups(self, cpu=0, pmu="cpu"):
        """The configs of each open group, the leader's first."""
        groups = {}
        for event in self.open_events(cpu):
            if event["pmu"] == pmu:
                groups.setdefault(event["fd"] if event["group"] < 0 else event["group"], []).append(event["config"])
        return list(groups.values())

    def reads(self):
        return (self.state / "reads.log").read_text().count("\n")
