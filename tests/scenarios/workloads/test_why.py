"""Verdicts of perfstatctl why where several causes compete, on the real kernel. See also test_waiting.py."""
import json
import subprocess
import threading
import time

import pytest
from harness import wait_for
from harness.contention import CPUS, Contention
from harness.needs import need
from pytest import approx

pytestmark = pytest.mark.alone


@pytest.fixture
def contention(tree):
    with Contention(tree) as contention:
        yield contention


@pytest.fixture
def why(build, ctl):
    """An interrupt cuts its five seconds short."""

    def why(*subject):
        command = ["timeout", "--preserve-status", "-s", "INT", "2.5", build.folder / "perfstatctl", "why", "--json",
                   "--config", ctl().config, *subject]
        answer = json.loads(subprocess.run(command, capture_output=True, text=True, check=True).stdout)
        need(not any(spot.startswith("who runs") for spot in answer["not_looked_at"]), f"BPF: {answer}")
        return answer

    return why


def wait_until_throttled(contention, name):
    stat = contention.top / name / "cpu.stat"
    wait_for(f"the quota of {name}", lambda: "nr_throttled 0\n" not in stat.read_text())


def test_a_small_quota_does_not_explain_a_full_host(contention, tree, why):
    contention.limit("small", 0.05)
    contention.run("small")
    for _ in range(8):
        contention.run("batch")
    wait_until_throttled(contention, "small")
    answer = why()
    assert answer["verdict"] == "waiting" and answer["throttled"] > 0

    # Whatever else runs on this machine may be a culprit too.
    ours = [culprit["cgroup"] for culprit in answer["culprits"] if culprit["cgroup"].startswith(tree.path())]
    assert ours[0] == tree.path("batch")


def test_a_pod_names_the_container_whose_quota_bites_now(contention, tree, why):
    contention.limit("pod", 0.03)
    contention.run("pod/app")
    wait_until_throttled(contention, "pod")
    contention.limit("pod", 1), contention.limit("pod/app", 0.05)
    wait_until_throttled(contention, "pod/app")

    answer = why("--cgroup", tree.path("pod"))
    assert answer["verdict"] == "throttled" and answer["cpus"] > 0.7 and answer["culprits"] == []
    assert (answer["quota_holder"], answer["quota_cpus"]) == (tree.path("pod/app"), 0.05)
    (held,) = (column for column in answer["columns"] if column["column"] == "held")
    assert held["parts"][0] == {"holder": tree.path("pod/app"), "quota": "0.05", "value": approx(held["value"])}


def test_a_name_with_a_line_break_stays_on_its_line(ctl):
    script = r'printf "a\nNext: b" >/proc/$$/comm; echo; sleep 2; true'
    with subprocess.Popen(["sh", "-c", script], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        printed = ctl().text("why", "-p", str(process.pid))
    assert printed.startswith(f"Process {process.pid} (a?Next: b) is idle")


def test_a_moment_gets_no_verdict_and_no_waiting_from_before_it(build, ctl):
    """On one CPU, the command has waited behind perfstatctl before it is measured."""
    command = ["taskset", "-c", str(CPUS[-1]), build.folder / "perfstatctl", "why", "--json", "--config", ctl().config]
    for _ in range(10):
        answer = json.loads(subprocess.run([*command, "--", "true"], capture_output=True, check=True).stdout)
        assert answer["waiting_seconds"] <= answer["duration"], "it has one thread"
        assert answer["duration"] >= 0.02 or answer["verdict"] == "unknown"


@pytest.mark.parametrize("starved_before, freed_after", [(0, 60), (6, 3)])
def test_a_starved_process_is_waiting_also_without_bpf(contention, ctl, starved_before, freed_after):
    """A wait is booked whole when it ends. That may be after the measurement, and it may have begun long before."""
    hogs = [contention.run(f"hog{n}") for n in range(8)]
    victim = contention.run("victim")
    contention.starve("victim")
    time.sleep(starved_before)
    release = threading.Timer(freed_after, lambda: [hog.kill() for hog in hogs])
    release.start()
    try:
        (answer,) = ctl(reader="syscall").json("why", "-p", str(victim.pid))
    finally:
        release.cancel()
    assert answer["verdict"] == "waiting" and 0.7 < answer["cpus"] < 1.05, answer


def test_a_process_on_a_cpu_that_is_left_out_is_not_idle(contention, why):
    need(len(CPUS) > 1, "two CPUs")
    answer = why("-C", str(CPUS[0]), "-p", str(contention.run("service").pid))
    assert answer["verdict"] == "unknown" and any("'cpus' leaves" in spot for spot in answer["not_looked_at"])


def test_cpus_that_are_not_there_are_refused(build, ctl):
    result = build.run("perfstatctl", "why", "--config", ctl().config, "-C", "1000", "--", "echo", "ran", status=2)
    assert "no CPU that is present" in result.stderr and not result.stdout
