"""How much of a command other tools get to count, in the x86 guest."""
from pathlib import Path

SCRIPT = Path(__file__).with_suffix(".sh")
JOBS = {"plain": "perf stat", "topdown": "perf stat -M TopdownL1", "group": "perf stat, a group of four"}


def coverage(guest, tool, job):
    """The lowest of perf stat's events. On Alder Lake the command runs on a P-core."""
    rows = [line.split(",") for line in guest.log(f"{tool}-{job}").splitlines() if not line.startswith("#")]
    counted = [row for row in rows if len(row) > 4 and row[2] and "atom" not in row[2] and "supported" not in row[0]]
    return min(0 if "not counted" in row[0] else float(row[4]) / 100 for row in counted)


def share_of_samples(guest, tool):
    """Of those that perf record takes when it is alone."""
    return int(guest.log(f"{tool}-record")) / int(guest.log("none-record"))
