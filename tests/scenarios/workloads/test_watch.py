"""Watch: the daemon counts a process and its threads, on the real kernel's page faults."""
import contextlib
import json
import os
import subprocess
import sys

import pytest
from harness import PATIENCE, free_address, metric, wait_for
from harness.bus import background
from harness.needs import need, need_tools
from harness.simhost import Simhost
from pytest import approx

FAULTS = [metric("touched", "page\\-faults"), metric("halved", "page\\-faults / 2", ScaleUnit="10things")]
NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]


@pytest.fixture
def counting(serve):
    """With this window a metric covers the whole test, however slow the machine is."""
    return lambda **options: serve(**{"define": FAULTS, "metrics": [], "interval": "50ms", "window": "10m", **options})


def watch(bus, pid, *metrics):
    bus.call("Watch", "ias", pid, len(metrics), *metrics)


def touched(bus, thread, cpu=-1):
    return bus.call("ComputeMetric", "sii", "touched", cpu, thread)


def faults(daemon, pid):
    return daemon.scrape_after(2).count("page-faults", "process", pid=pid)


def need_two_cpus():
    need(os.sched_getaffinity(0) >= {0, 1}, "CPUs 0 and 1")


def test_compute_metric_tells_two_threads_apart_on_each_cpu(bus, counting, threads):
    need_two_cpus()
    daemon = counting()
    first = threads.start("first", cpu=0)
    watch(bus, threads.pid)
    second = threads.start("second", cpu=1)
    daemon.scrape_after(2)

    threads.touch(first, 20000)
    threads.touch(second, 50000)
    os.sched_setaffinity(first, {1})
    threads.touch(first, 10000)
    assert faults(daemon, threads.pid) == approx(80000, rel=0.01)
    assert [touched(bus, first, cpu) for cpu in (-1, 0, 1)] == approx([30000, 20000, 10000], rel=0.01)
    assert [touched(bus, second, cpu) for cpu in (-1, 1)] == approx([50000, 50000], rel=0.01)
    assert "has not run on that CPU" in bus.error("ComputeMetric", "sii", "touched", 0, second)
    assert "no such CPU" in bus.error("ComputeMetric", "sii", "touched", 100000, second)

    threads.end(second)
    daemon.scrape_after(2)
    assert touched(bus, second) == approx(50000, rel=0.01)


def test_totals_have_the_briefest_threads_but_no_children(bus, counting, threads):
    daemon = counting()
    watch(bus, threads.pid)
    threads.brief(50, 2000)
    threads.fork(50000)
    assert faults(daemon, threads.pid) == approx(100000, rel=0.01)
    scrape = daemon.scrape()
    assert scrape.value("perfstat_process_touched", pid=threads.pid, comm="threads-at-work") == approx(100000, rel=0.01)
    assert scrape.value("perfstat_process_cpu_seconds_total", pid=threads.pid) > 0


def test_a_watch_ends_with_its_process_and_leaves_final_values_for_a_while(bus, counting, threads):
    daemon = counting(window="500ms")
    descriptors = daemon.open_counters()
    watch(bus, threads.pid)
    assert daemon.open_counters() > descriptors
    assert bus.properties()["Watches"] == [[threads.pid, "threads-at-work", 1]]

    threads.brief(1, 50000)
    threads.exit()
    assert faults(daemon, threads.pid) == approx(50000, rel=0.01)
    assert daemon.open_counters() == descriptors and bus.properties()["Watches"] == []
    wait_for("the series to go", lambda: "perfstat_process_" not in daemon.scrape().text)


def test_a_reused_pid_is_not_taken_for_the_process(build, bus, tmp_path):
    """In a pid namespace of our own, the next pid can be chosen. The pause makes the daemon attach anew."""
    need_tools("unshare")
    (tmp_path / "settings.json").write_text(json.dumps({"define": FAULTS, "metrics": [], "interval": "20ms"}))
    script = f"""
        ctl() {{ {build.folder}/perfstatctl "$1" --config /dev/null --bus session "${{@:2}}"; }}
        {build.folder}/perfstatd --config {tmp_path}/settings.json --bus session --listen {free_address()} &
        until ctl status >/dev/null 2>&1; do sleep 0.01; done
        sleep {PATIENCE} & pid=$!
        ctl watch $pid && ctl pause >/dev/null && kill $pid
        wait $pid
        echo $((pid - 1)) >/proc/sys/kernel/ns_last_pid
        while :; do /bin/true; done &
        (($! == pid)) && ctl resume || exit 1
        sleep 0.1
        ctl get touched --thread $pid 2>&1
        ctl watch $pid && until ctl get touched --thread $pid 2>/dev/null; do sleep 0.01; done
    """
    command = [*bus.env, "unshare", "--pid", "--fork", "--kill-child", "--mount-proc", "bash", "-c", script]
    result = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert result.returncode == 0, result.stderr
    refusal, answer = result.stdout.splitlines()
    assert "not being watched" in refusal and answer.startswith("touched on thread")


def test_reload_pause_and_reset_apply(bus, counting, threads):
    daemon = counting()
    worker = threads.start("worker")
    watch(bus, threads.pid)
    threads.touch(worker, 20000)

    daemon.reload(events=["minor-faults"])
    threads.touch(worker, 10000)
    assert faults(daemon, threads.pid) == approx(30000, rel=0.01)
    assert daemon.scrape().count("minor-faults", "process") == approx(10000, rel=0.01)

    bus.ctl("pause")
    assert "paused" in bus.error("ComputeMetric", "sii", "touched", -1, worker)
    threads.touch(worker, 40000)
    bus.ctl("resume")
    threads.touch(worker, 10000)
    assert faults(daemon, threads.pid) == approx(40000, rel=0.01)

    bus.ctl("reset")
    threads.touch(worker, 5000)
    assert faults(daemon, threads.pid) == approx(5000, rel=0.01) == touched(bus, worker)


def test_cpus_that_are_left_out_are_not_counted(bus, counting, threads):
    need_two_cpus()
    daemon = counting(cpus="0")
    inside, outside = threads.start("inside", cpu=0), threads.start("outside", cpu=1)
    watch(bus, threads.pid)
    threads.touch(inside, 20000)
    threads.touch(outside, 50000)
    assert faults(daemon, threads.pid) == approx(20000, rel=0.01)
    assert daemon.scrape().value("perfstat_process_partly_measured", pid=threads.pid) == 1
    assert "left out" in bus.error("ComputeMetric", "sii", "touched", 1, outside)


def test_the_commands(bus, counting, threads):
    daemon = counting()
    worker, pid = threads.start("worker"), str(threads.pid)
    bus.ctl("watch", pid, "-M", "halved,page_faults_per_second")
    threads.touch(worker, 20000)
    daemon.scrape_after(2)

    for flags, place in [(["--thread", str(worker)], {"scope": "thread", "id": worker}),
                         (["--thread", str(worker), "--cpu", "0"], {"scope": "thread", "cpu": 0}),
                         (["-p", pid], {"scope": "process", "id": threads.pid})]:
        line = json.loads(bus.ctl("get", "halved", "--json", *flags).stdout)
        assert place.items() <= line.items() and (line["value"], line["unit"]) == (approx(100000, rel=0.01), "things")
    assert f"on thread {worker} " in bus.ctl("get", "page_faults_per_second", "--thread", str(worker)).stdout
    assert f"process {pid} (threads-at-work)" in bus.ctl("status").stdout
    assert "not among" in bus.ctl("get", "touched", "--thread", str(worker), status=1).stderr

    bus.ctl("watch", pid)
    threads.touch(worker, 10000)
    assert faults(daemon, pid) == approx(30000, rel=0.01) == touched(bus, worker)
    bus.ctl("unwatch", pid)
    assert "perfstat_process_" not in daemon.scrape_after(1).text
    assert "not being watched" in bus.ctl("unwatch", pid, status=1).stderr
    assert "expected a pid" in bus.ctl("watch", "x", status=2).stderr


def test_bad_requests_change_nothing(bus, counting, threads):
    daemon = counting()
    worker = threads.start("worker")
    watch(bus, threads.pid)
    descriptors = daemon.open_counters()
    for arguments, expected in [
        ([0, 0], "InvalidArgument"), ([-1, 0], "InvalidArgument"), ([2**31 - 1, 0], "NoSuchProcess"),
        ([worker, 0], f"InvalidArgument: {worker} is a thread of process {threads.pid}"),
        ([threads.pid, 1, "touchd"], "UnknownMetric"), ([threads.pid, 1, ""], "InvalidArgument"),
        ([threads.pid, 257, *["touched"] * 257], "Limit"),
    ]:
        assert bus.error("Watch", "ias", *arguments).startswith(expected)
    assert bus.error("GetMetrics", "a{sv}", 1, "scope", "s", "thread").startswith("InvalidArgument")
    assert daemon.open_counters() == descriptors


@pytest.mark.parametrize("bus", ["system"], indirect=True)
def test_watches_and_threads_are_privileged(bus, counting, threads):
    need_tools("setpriv")
    counting()
    watch(bus, threads.pid)
    for call in [("Watch", "ias", threads.pid, 0), ("Unwatch", "i", threads.pid),
                 ("ComputeMetric", "sii", "touched", -1, threads.pid),
                 ("GetMetrics", "a{sv}", 2, "scope", "s", "thread", "id", "i", threads.pid)]:
        assert bus.error(*call, under=NOBODY).startswith("AccessDenied")


def test_the_number_of_watches_is_bounded(build, bus, counting):
    counting(under=build.cap())
    with contextlib.ExitStack() as stack:
        *sleepers, extra = [stack.enter_context(background(["sleep", str(PATIENCE)])) for _ in range(33)]
        for sleeper in sleepers:
            watch(bus, sleeper.pid)
        assert bus.error("Watch", "ias", extra.pid, 0).startswith("Limit: 32 processes")
        sleepers[0].kill()
        sleepers[0].wait()
        watch(bus, extra.pid)


def test_descriptors_are_bounded_and_the_totals_stay_whole(bus, counting, threads):
    daemon = counting(under=["prlimit", "--nofile=250"])
    descriptors = daemon.open_counters()
    watch(bus, threads.pid)
    *_, last = [threads.start("worker") for _ in range(60)]
    threads.touch(last, 50000)
    assert faults(daemon, threads.pid) == approx(50000, rel=0.02)
    states = daemon.scrape().by("state", "perfstatd_watched_threads", pid=threads.pid)
    assert states["left_out"] > 0 and sum(states.values()) == 61
    assert daemon.open_counters() - descriptors <= 2 * 250 / 5
    assert bus.error("ComputeMetric", "sii", "touched", -1, last).startswith("Limit")

    bus.call("Unwatch", "i", threads.pid)
    assert bus.error("Watch", "ias", threads.pid, 0).startswith("Limit")
    assert daemon.open_counters() == descriptors


def test_any_name_makes_a_valid_label(bus, counting):
    daemon = counting()
    rename = r"""open("/proc/self/comm", "wb", 0).write(b'a"\\\n\xff) Z'); print(flush=True); input()"""
    with background([sys.executable, "-c", rename], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        watch(bus, process.pid)
        ((labels, _),) = daemon.scrape_after(1).select("perfstatd_watched_threads", state="counted")
        assert labels["comm"].startswith(r"a\"\\\n") and labels["comm"].endswith(") Z")
        assert bus.properties()["Watches"][0][2] == 1


def test_a_hybrid_cpu_has_a_value_for_each_core_type(bus, serve, threads):
    daemon = serve(host=Simhost("alderlake"), metrics=["ipc"], window="1m")  # the host leaves turns to the watch
    watch(bus, threads.pid)
    scrape = daemon.scrape_after(3)
    assert set(scrape.by("pmu", "perfstat_process_ipc")) == {"cpu_core", "cpu_atom"}
    assert bus.error("ComputeMetric", "sii", "ipc", -1, threads.pid).startswith("Ambiguous")
    for cpu in 0, 15:
        expected = bus.call("ComputeMetric", "sii", "ipc", cpu, -1)
        assert bus.call("ComputeMetric", "sii", "ipc", cpu, threads.pid) == approx(expected, rel=0.01)
