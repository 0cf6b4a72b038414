"""Hosts that differ from simhost's four models, put together from its building blocks."""
import pickle
import runpy
import sys
from types import SimpleNamespace

from . import RIGS
from .simhost import Simhost

sim = SimpleNamespace(**runpy.run_path(str(RIGS / "simhost/simhost")))

LAUNCHER = """
import pathlib, pickle, runpy, sys
state = pathlib.Path(sys.argv[2])
runpy.run_path(sys.argv[1])["run"](pickle.loads((state / "files").read_bytes()), sys.argv[3:], state)
"""
ARM_EVENTS = dict(cpu_cycles=0x11, inst_retired=0x08, br_mis_pred=0x10, br_retired=0x21, br_mis_pred_retired=0x22,
                  op_retired=0x3A, op_spec=0x3B, stall_slot_backend=0x3D, stall_slot_frontend=0x3E, stall_slot=0x3F,
                  stall_frontend=0x23, stall_backend=0x24)


class OddHost(Simhost):
    """Takes one of simhost's Host objects. A test may change `files` until it starts a program."""

    def __init__(self, host):
        super().__init__()
        self.files = sim.host_files(host)

    def command(self, state):
        self.state = state
        (state / "files").write_bytes(pickle.dumps(self.files))
        return [sys.executable, "-c", LAUNCHER, RIGS / "simhost/simhost", state]


def options(cores=1, **changes):
    usual = dict(cores=cores, no_smt=False, nmi_watchdog=False, offline=set(), ibs=False, signature=None)
    return SimpleNamespace(**{**usual, **changes})


def pmu(host, name):
    (found,) = [pmu for pmu in host.pmus if pmu.name == name]
    return found


def steady(rates):
    """simhost's rules for {config: events a second}."""
    return [sim.rate(sim.exact(config), "constant", float(rate)) for config, rate in rates.items()]


def arm(*types, more=lambda host: None):
    """Each core type is (MIDR, width, {event's name or code: rate}), and has two CPUs. more(host) adds PMUs."""
    host = sim.Host(options(no_smt=True), "ARM", 0, 0, 0, "", 3e9)
    for core in range(2 * len(types)):
        host.add_cpu(0, core, 1, 1)
    for n, (_, width, rates) in enumerate(types):
        cpus = host.cpus[2 * n : 2 * n + 2]
        rules = steady({ARM_EVENTS.get(event, event): rate for event, rate in rates.items()})
        host.add_pmu(
            f"armv8_pmuv3_{n}", sim.CORE, "event:0-15", [*rules, sim.rate(sim.OTHERS, "constant", 1e6)],
            [sim.needs(sim.exact(0x11), 0x3F | sim.FIXED0), sim.needs(sim.OTHERS, 0x3F)],
            generic=[0x11, 0x08, 0x04, 0x03, 0x21, 0x10, 0, 0, 0, 0], cpus=cpus,
            files={"cpus": sim.cpu_list(cpus), "caps/slots": hex(width)})
        files = host.pmus[-1].files
        for name in [name for name in files if name.startswith("events/")]:
            del files[name]
        files.update({f"events/{name}": f"event={code:#06x}" for name, code in ARM_EVENTS.items()})
    host.add_system_pmus("", "")
    more(host)

    odd = OddHost(host)
    odd.files["cpuinfo"] = "processor\t: 0\nCPU architecture: 8\n"
    for cpu in host.cpus:
        odd.files[f"devices/system/cpu/cpu{cpu.n}/regs/identification/midr_el1"] = f"{types[cpu.n // 2][0]:#018x}"
    return odd


def values(lines):
    """{metric: value} of the lines of `stat` that are about one place."""
    by_name = {line["metric"]: line["value"] for line in lines}
    assert len(by_name) == len(lines)
    return by_name
