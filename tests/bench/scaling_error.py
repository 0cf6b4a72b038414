"""The error of multiplexed counts over 60 s under periodic loads, in the x86 guest, beside perf stat -a."""
from pathlib import Path

from harness.x86guest import X86Guest

ROUNDS = 1
LOADS = {"steady": "1000:100", "1 ms in 10 ms": "10:10", "50 ms in 100 ms": "100:50", "0.1 s in 1 s": "1000:10",
         "1 s in 10 s": "10000:10"}
COPIES = "abc"  # of the pinned event, each in a group that fills the counters


def measure(bench):
    groups = [f"{{cpu/event=0xc4,name={name}/,r{n}1b1,r{n}2b1}}" for n, name in enumerate(COPIES, 1)]
    events = ",".join(["cpu/event=0xc4,name=truth/D", *groups])
    with X86Guest(bench.build, bench.new_folder(), "skylakex", "6.1", sockets=1, cores=len(LOADS) // 2 + 1) as machine:
        guest = machine.run(Path(__file__).with_suffix(".sh"), events=events, loads=" ".join(LOADS.values()))

    rows = [line.split(";") for line in guest.log("perf").splitlines() if line.startswith("CPU")]
    before, after = guest.scrape("before"), guest.scrape("after")
    print(f"  {'worst of three groups':24}{'perf':>10}{'perfstatd':>11}")
    for cpu, load in enumerate(LOADS, 1):
        by_perf = {row[3]: float(row[1]) for row in rows if row[0] == f"CPU{cpu}"}
        ours = {name: after.count(name, "cpu", cpu=cpu) - before.count(name, "cpu", cpu=cpu)
                for name in ["truth", *COPIES]}
        errors = [100 * max(abs(counts[name] / counts["truth"] - 1) for name in COPIES) for counts in (by_perf, ours)]
        print(f"  {load:24}{errors[0]:9.1f}%{errors[1]:10.1f}%")
        bench.target(f"error in percent: {load}", errors[1], at_most=round(max(3, 2 * errors[0]), 1))
