"""The program for waiting, where a task's state does not tell whether it waits."""
from pathlib import Path

from harness.machines import AMD, on
from pytest import approx

HERE = Path(__file__).parent


@on(AMD)
def test_a_thread_that_is_moved_in_its_sleep_does_not_wait(machine):
    """This kernel's schedstat says that it does."""
    awake, waiting, by_schedstat = map(float, machine.run(HERE / "guest_waits.sh").log("sleeper").split())
    print(f"awake for {awake:.3f} s; waiting for {waiting:.3f} s, and {by_schedstat:.3f} s by schedstat")
    assert 0 < waiting <= awake


@on(AMD)
def test_a_thread_that_is_preempted_as_it_falls_asleep_waits(machine):
    """It has marked itself as asleep by then, and its timer often goes off before it is back on the CPU."""
    guest = machine.run(HERE / "guest_preemption.sh")
    cgroup, before, after = guest.log("books").split()
    sums = map(str.split, guest.log("sums").splitlines())
    waiting = sum(float(seconds) for kind, victim, _, seconds, *_ in filter(None, sums)
                  if victim == cgroup and kind in ("displaced", "unexplained"))
    assert waiting == approx((int(after) - int(before)) / 1e9, rel=0.02)
    assert waiting > 0.1
