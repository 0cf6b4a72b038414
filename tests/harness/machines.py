"""The guests that the tests use. Each boots once, and runs all the tests that are marked with its name."""
from functools import partial

import pytest

from .armguest import ArmGuest
from .x86guest import MODELS, X86Guest

KERNELS = ["6.1", "6.12"]

# With --icount the guest's clock ignores the load on this machine, and so do the counts. Without it, a counter can
# jump when it overflows, be it ours or perf's; but a busy loop takes only its own time.
ARM = {f"arm-{kernel}": partial(ArmGuest, kernel=kernel, options=["--icount", "--cpus", "3"]) for kernel in KERNELS}
ARM_NUMA = "arm-numa"
X86 = {f"{model}-{kernel}": partial(X86Guest, model=model, kernel=kernel) for model in MODELS for kernel in KERNELS}
INTEL, AMD, AMD_ICOUNT = "sapphirerapids-6.1", "amdzen4-6.12", "amdzen4-icount"

MACHINES = {
    **ARM,
    ARM_NUMA: partial(ArmGuest, kernel="6.12", options=["--cpus", "8,sockets=2,cores=2,threads=2", "--nodes", "2"]),
    **X86,
    AMD_ICOUNT: partial(X86[AMD], icount=True),
}

# These follow this machine's clock, so CI runs them one after another, with only the guests of --icount beside them.
IN_TURN = [ARM_NUMA, INTEL, AMD]
ON_EVERY_CHANGE = ["arm-6.1", AMD_ICOUNT, *IN_TURN]


def on(*names):
    """Marks a test, or a module, to run with each of these as the fixture `machine`."""
    cases = []
    for name in names:
        marks = [pytest.mark.guest, pytest.mark.xdist_group("in-turn" if name in IN_TURN else name)]
        if name not in ON_EVERY_CHANGE:
            marks.append(pytest.mark.matrix)
        cases.append(pytest.param(MACHINES[name], id=name, marks=marks))
    return pytest.mark.parametrize("machine", cases, indirect=True)


def boot_order(test):
    """A key that puts the tests of one machine in a row."""
    if not test.get_closest_marker("guest"):
        return -1
    return list(MACHINES.values()).index(test.callspec.params["machine"])
