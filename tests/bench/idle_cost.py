"""Interrupts on an idle machine, in both guests, beside perf stat -a and no tool."""
from concurrent.futures import ThreadPoolExecutor

from harness import idle
from harness.machines import ARM
from harness.x86guest import X86Guest

ROUNDS, TOOLS = 1, ["none", "perf", "perfstatd"]

GENERIC = ["cycles", "instructions", "branches", "branch-misses", "cache-references", "cache-misses"]
ESSENTIALS = {
    "amdzen4": [*GENERIC, "{r1000001a0,r100001ea0,r7aa,rc1}"],
    "skylakex": [*GENERIC, "ref-cycles", "{topdown-slots-issued,topdown-slots-retired,topdown-fetch-bubbles}"],
}


def count(bench, machine):
    if machine == "arm64":
        with ARM["arm-6.1"](bench.build, bench.new_folder()) as guest:
            return idle.measure(guest, TOOLS, idle.ARM_SETTINGS, ["cycles", "instructions", *idle.ARM_RAW_EVENTS])
    with X86Guest(bench.build, bench.new_folder(), machine, "6.12", icount=True) as guest:
        return idle.measure(guest, TOOLS, {}, ESSENTIALS[machine])


def measure(bench):
    machines = ["arm64", *ESSENTIALS]
    with ThreadPoolExecutor() as pool:
        guests = dict(zip(machines, pool.map(lambda machine: count(bench, machine), machines)))
    print(f"  {'a second, mean of the CPUs':28}" + "".join(f"{tool:>11}" for tool in TOOLS) + "   lowest coverage")
    for machine, guest in guests.items():
        means = [sum(counts) / len(counts) for counts in (idle.interrupts(guest, tool) for tool in TOOLS)]
        coverage = min(guest.scrape("idle").by("event", "perfstat_event_coverage_ratio").values())
        print(f"  {machine:28}" + "".join(f"{mean:11.0f}" for mean in means) + f"{coverage:11.0%}")
        bench.target(f"interrupts added to the worst idle CPU: {machine}", idle.most_added(guest, "perfstatd"),
                     at_most=15)
