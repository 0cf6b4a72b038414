"""What tools cost an idle machine in interrupts, in either guest."""
import json
from pathlib import Path

SCRIPT = Path(__file__).with_suffix(".sh")

# On the arm64 guest's seven counters these make three groups.
ARM_RAW_EVENTS = [f"r{code:x}" for code in range(0x1, 0xe) if code != 0x8]
ARM_SETTINGS = {"metrics": ["ipc"], "events": ARM_RAW_EVENTS}


def measure(machine, tools, settings, events=()):
    """`events` are those with which perf does the same job."""
    return machine.run(SCRIPT, tools=" ".join(tools), settings=json.dumps(settings), events=",".join(events),
                       seconds=10)


def interrupts(guest, tool):
    """A second, by CPU."""
    return [float(line) for line in guest.log(f"idle-{tool}").split()]


def most_added(guest, tool):
    return max(with_it - without for with_it, without in zip(interrupts(guest, tool), interrupts(guest, "none")))
