"""The emulated x86 machine (rigs/x86guest), and what its counters have to show."""
import functools
import platform

from pytest import approx

from . import RIGS
from .guest import Guest, need_debian_12, run_rig
from .needs import need, need_tools

RIG = RIGS / "x86guest/x86guest"
MODELS = ["sapphirerapids", "skylakex", "alderlake", "amdzen4"]
SHARES = ["retiring", "bad_speculation", "frontend_bound", "backend_bound"]
USER, KERNEL = dict(zip(SHARES, [0.5, 0.1, 0.15, 0.25])), dict(zip(SHARES, [0.2, 0.05, 0.45, 0.3]))
USER_IPC, KERNEL_IPC = 2, 0.5


@functools.cache
def prepare():
    need(platform.machine() == "x86_64", "x86-64 for the x86 guest")
    need_debian_12()
    need_tools("dpkg-source", "ninja", "meson", "depmod", "cpio")
    run_rig(RIG, "prepare")


class X86Guest(Guest):
    """Runs this machine's own programs, which a script finds in $build. It has two sockets where the model can."""

    def __init__(self, build, folder, model, kernel, sockets=2, cores=1, icount=False):
        prepare()
        self.model, self.kernel = model, kernel
        self.sockets = 1 if model == "alderlake" else sockets
        rig = [RIG, "run", "--model", model, "--kernel", kernel, "--sockets", str(self.sockets), "--cores", str(cores)]
        super().__init__(folder, rig + ["--icount"] * icount, build=build.folder, model=model)

    @property
    def task_clock_error(self):
        """AMD's frequency for a task is cycles over its time. An emulated rotation stops the counters for long enough
        to show there, in perf's figure too."""
        return 0.15 if self.model == "amdzen4" else 0.03

    @property
    def core_types(self):
        """The labels of each, and its frequency."""
        if self.model == "alderlake":
            return [({"pmu": "cpu_core"}, 3e9), ({"pmu": "cpu_atom"}, 2.5e9)]
        return [({}, 3e9)]


def check_busy_loop(value, hertz, clock_error=0.03):
    """value(name) gives an essential of a loop in user mode. Its IPC tells what share went to the kernel."""
    in_kernel = (USER_IPC - value("ipc")) / (USER_IPC - KERNEL_IPC)
    assert -0.001 < in_kernel < 0.4
    assert value("effective_frequency") == approx(hertz, rel=clock_error)
    assert value("branch_miss_ratio") == approx(0.05, rel=0.01)
    assert value("cache_miss_ratio") == approx(0.25, rel=0.01)
    for name in SHARES:
        true = (1 - in_kernel) * USER[name] + in_kernel * KERNEL[name]
        print(f"{name}: {value(f'topdown_{name}'):.1%} where {true:.1%} is true, with {in_kernel:.0%} in the kernel")
        assert value(f"topdown_{name}") == approx(true, abs=0.03), name


def served(scrape, scope, **labels):
    """For check_busy_loop()."""
    suffixes = {"effective_frequency": "_hertz", **{f"topdown_{name}": "_ratio" for name in SHARES}}
    return lambda name: scrape.value(f"perfstat_{scope}_{name}{suffixes.get(name, '')}", **labels)


def stat_values(lines, pmu=None):
    """For check_busy_loop(), from the output of perfstatctl stat."""
    scales = {"%": 0.01, "GHz": 1e9}
    return {line["metric"]: line["value"] * scales.get(line["unit"], 1)
            for line in lines if "metric" in line and line.get("pmu") == pmu}.__getitem__
