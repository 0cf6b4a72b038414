"""Incidents on Debian's kernels, whose limits are those of cgroup2, and whose structs differ from this machine's."""
import json
from pathlib import Path

from harness import TOP
from harness.incidents import INCIDENTS
from harness.machines import INTEL, on

HERE = Path(__file__).parent

# One for each way in which the BPF program or a limit's files depend on the kernel.
ON_EVERY_CHANGE = ["read_limit", "thrashing", "mutex", "record_lock", "file_lock_that_is_never_released",
                   "slow_server_behind_epoll", "slow_server_on_a_unix_socket"]

# These take an emulator's time, and so are too few for a storm.
NOT_IN_GUESTS = ["storm_of_calls", "storm_of_faults", "storm_of_forks"]


def run_incidents(machine, names):
    guest = machine.run(HERE / "guest_incidents.sh", tests=TOP / "tests", incidents=" ".join(names))
    print(guest.log("incidents"))
    assert [line.partition(":")[0] for line in guest.log("incidents").splitlines()] == names


@on(INTEL, "skylakex-6.12")
def test_some_incidents(machine):
    run_incidents(machine, ON_EVERY_CHANGE)


@on("skylakex-6.1", "skylakex-6.12")
def test_the_other_incidents(machine):
    run_incidents(machine, [name for name in INCIDENTS if name not in ON_EVERY_CHANGE + NOT_IN_GUESTS])


@on(INTEL, "skylakex-6.12")
def test_without_bpf_thrashing_is_told_from_reading_on_a_slow_disk(machine):
    guest = machine.run(HERE / "guest_pressure.sh")
    thrashing, reading = (json.loads(guest.log(name)) for name in ("thrashing", "reading"))
    assert (thrashing["verdict"], thrashing["memory_limit_holder"]) == ("memory", "/thrashing"), thrashing
    assert (reading["verdict"], reading["device"]) == ("disk", "slow"), reading


@on("arm-6.12")
def test_the_walk_through_under_systemd(machine):
    answer = machine.run(HERE / "guest_walk_through.sh").log("host")
    line = answer.partition("Held up most:\n")[2].partition("\n")[0]
    assert line.split()[:2] == ["/system.slice/demo.service", "(disk,"], answer
    assert "vda, under the I/O limit of 50 writes a second on /system.slice/demo.service" in line


@on("arm-6.1", "arm-6.12")
def test_the_calls_of_arm64(machine):
    guest = machine.run(HERE / "guest_sleeps.sh")
    locked, writer, sleeper = (json.loads(guest.log(name)) for name in ("locked", "writer", "sleeper"))
    assert (locked["verdict"], locked["culprits"][0]["cgroup"]) == ("lock", "/sleeps/holder")
    assert (writer["verdict"], writer["culprits"][0]["cgroup"]) == ("peer", "/sleeps/reader")
    (sleeps,) = (column["parts"] for column in sleeper["columns"] if column["column"] == "sleep")
    assert (sleeper["verdict"], sleeps[0]["call"]) == ("idle", "a timer")
