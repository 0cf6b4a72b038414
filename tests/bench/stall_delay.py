"""Missed samples and the slowest /healthz while something stalls, and how planning time grows."""
import concurrent.futures
import contextlib
import json
import signal
import subprocess
import tempfile
import time
from pathlib import Path

from harness.bus import Bus
from harness.crowd import Crowd
from harness.stalls import many_metrics, raw_events, stopped, unread_answers, unread_page, with_full_log
from meter import megabytes, simhost

ROUNDS, INTERVAL, SECONDS = 1, 0.1, 3


def observe(bench, what, daemon, work):
    """Asks for /healthz all the while that work() runs, and for SECONDS at the least."""
    def missed():
        return daemon.scrape_after(2).value("perfstatd_samples_missed_total")

    before, memory, slowest, end = missed(), megabytes(daemon), 0, time.monotonic() + SECONDS
    with concurrent.futures.ThreadPoolExecutor() as pool:
        job = pool.submit(work)
        while not job.done() or time.monotonic() < end:
            began = time.monotonic()
            daemon.get("/healthz")
            slowest = max(slowest, time.monotonic() - began)
            time.sleep(0.02)
        job.result()
    bench.target(f"{what}: samples missed", missed() - before, at_most=0)
    bench.target(f"{what}: slowest /healthz, s", slowest, at_most=0.5)
    bench.target(f"{what}: growth, MB", megabytes(daemon) - memory, at_most=64)


def hang_up_often(daemon):
    for _ in range(SECONDS * 30):
        daemon.process.send_signal(signal.SIGHUP)
        time.sleep(1 / 30)


def stall_the_bus(bench):
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        bus = Bus(bench.build, Path(folder))
        stack.callback(bus.stop)
        bus.start()
        daemon = stack.enter_context(bench.daemon(INTERVAL, bus.env, flags=["--bus", bus.kind], **many_metrics(2000)))
        bus.wait_for_daemon()
        names = [f"m{i}" for i in range(2000)]
        observe(bench, "a filter of 2,000 names", daemon,
                lambda: bus.call("GetMetrics", "a{sv}", 1, "metric", "as", len(names), *names))
        observe(bench, "100 unread D-Bus answers", daemon, lambda: stack.enter_context(unread_answers(bus, 100)))
        with unread_answers(bus, 20), stopped(bus.process):
            observe(bench, "a stopped bus, and a reload", daemon, daemon.reload_files)


def stall_the_web(bench):
    with bench.daemon(INTERVAL, **many_metrics(2000)) as daemon, contextlib.ExitStack() as stack:
        def leave_pages_unread():
            for _ in range(40):
                stack.enter_context(unread_page(daemon))
                time.sleep(INTERVAL)

        observe(bench, "40 unread pages", daemon, leave_pages_unread)
        observe(bench, "600 idle connections", daemon, lambda: stack.enter_context(Crowd(daemon, ["idle"] * 600)))


def stall_the_plan(bench):
    with with_full_log(bench.build, Path(tempfile.mkdtemp(dir=bench.folder))) as (daemon, _):
        observe(bench, "a full log, 30 reloads a second", daemon, lambda: hang_up_often(daemon))
    with bench.daemon(INTERVAL, simhost("skylakex", 1), metrics=[], events=["cycles"], scopes=["system"]) as daemon:
        observe(bench, "a reload adds 1,500 raw events", daemon, lambda: daemon.reload(events=raw_events(1500)))
    script = "mount -t tracefs tracefs /sys/kernel/tracing; ls /sys/kernel/tracing/events/syscalls"
    listing = subprocess.run(["unshare", "--mount", "sh", "-c", script], capture_output=True, text=True).stdout
    events = [f"syscalls:{name}" for name in listing.split() if name.startswith("sys_enter_")][:200]
    if len(events) < 200:
        raise SystemExit("this kernel has no tracepoints for system calls")
    with bench.daemon(INTERVAL, metrics=[], events=["page-faults"], scopes=["system"]) as daemon:
        observe(bench, "a reload adds 200 tracepoints", daemon, lambda: daemon.reload(events=events))
        observe(bench, "a reload removes them", daemon, daemon.reload)


def seconds_to_plan(bench, n):
    config = bench.folder / "plan.json"
    config.write_text(json.dumps({"metrics": [], "events": raw_events(n)}))
    began = time.monotonic()
    subprocess.run([*simhost("skylakex", 1), bench.build.folder / "perfstatd", "--config", config, "--check"],
                   stdout=subprocess.DEVNULL, check=True)
    return time.monotonic() - began


def measure(bench):
    none, few, many = (seconds_to_plan(bench, n) for n in (1, 1000, 8000))
    print(f"  --check of 1, 1,000 and 8,000 events in simhost: {none:.2f}, {few:.2f} and {many:.2f} s")
    bench.target("eight times the events: time to plan", (many - none) / (few - none), at_most=12)
    for stall in stall_the_bus, stall_the_web, stall_the_plan:
        stall(bench)
