"""The program for waiting, on a kernel whose schedstat is wrong about a thread that is moved in its sleep."""
from pathlib import Path

from harness.machines import AMD, on

SCRIPT = Path(__file__).with_name("guest_waits.sh")


@on(AMD)
def test_a_thread_that_is_moved_in_its_sleep_does_not_wait(machine):
    awake, waiting, by_schedstat = map(float, machine.run(SCRIPT).log("sleeper").split())
    print(f"awake for {awake:.3f} s; waiting for {waiting:.3f} s, and {by_schedstat:.3f} s by schedstat")
    assert 0 < waiting <= awake
