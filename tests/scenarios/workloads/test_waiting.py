"""Time spent not running, on the real kernel: perfstatctl why, and the daemon's series."""
import json
import signal
import subprocess

import pytest
from harness import wait_for
from harness.cgroups import Tree
from harness.contention import Contention, bystander, waited
from harness.needs import need
from harness.scrape import assert_no_total_falls
from pytest import approx

pytestmark = pytest.mark.alone


@pytest.fixture
def contention(tree):
    with Contention(tree) as contention:
        yield contention


@pytest.fixture
def why(ctl):
    def why(*subject):
        (answer,) = ctl().run("why", "--json", *map(str, subject)).stdout.splitlines()
        answer = json.loads(answer)
        need(not any("BPF" in spot for spot in answer["not_looked_at"]), f"a build and a kernel with BPF: {answer}")
        return answer

    return why


@pytest.fixture
def watch_waiting(tree, start):
    def watch_waiting(starter=start, **options):
        daemon = starter(**{**tree.settings("bpf"), "waiting": True, "window": "2s", **options})
        need("not known without BPF" not in daemon.log, f"a build and a kernel with BPF: {daemon.log}")
        return daemon

    return watch_waiting


def shares(answer):
    return {culprit["cgroup"]: culprit["share"] for culprit in answer["culprits"]}


def test_a_neighbour_is_named_and_a_busy_cgroup_on_another_cpu_is_not(contention, tree, build, why):
    contention.run("service"), contention.run("neighbour")
    with Tree(build) as elsewhere, bystander(elsewhere):
        answer = why("--cgroup", tree.path("service"))
    assert answer["verdict"] == "waiting" and answer["waiting"] == approx(0.5, abs=0.1)
    assert shares(answer)[tree.path("neighbour")] > 0.8 and elsewhere.path() not in shares(answer)


@pytest.mark.parametrize("limited", ["slice/service", "slice"])
def test_a_quota_is_blamed_on_nobody(contention, tree, why, limited):
    contention.limit(limited, 0.2)
    contention.run("slice/service")
    answer = why("--cgroup", tree.path("slice/service"))
    assert answer["verdict"] == "throttled" and answer["throttled"] == approx(0.8, abs=0.1)
    assert answer["culprits"] == []


def test_a_quota_comes_before_a_neighbour(contention, tree, ctl):
    contention.limit("service", 0.2)
    contention.run("service"), contention.run("neighbour")
    verdict, *evidence, next_step = ctl().text("why", "--cgroup", tree.top / "service").splitlines()
    assert verdict.startswith(f"{tree.path('service')} is throttled by a CPU quota")
    assert f"  The quota is 0.2 CPUs, on {tree.path('service')}." in evidence and "CPUQuota=" in next_step


def test_a_service_waits_for_its_own_threads(contention, tree, why):
    for _ in range(3):
        contention.run("service")
    answer = why("--cgroup", tree.path("service"))
    assert answer["verdict"] == "waiting" and answer["waiting"] == approx(2 / 3, abs=0.1)
    assert answer["culprits"][0]["self"] and shares(answer)[tree.path("service")] > 0.8


def test_an_idle_service_is_not_said_to_wait(contention, tree, why):
    contention.run("service", percent=0), contention.run("neighbour")
    answer = why("--cgroup", tree.path("service"))
    assert answer["verdict"] == "idle" and answer["culprits"] == []


def test_a_process_waits_too(contention, tree, why):
    contention.run("neighbour")
    answer = why("-p", contention.run("service").pid)
    assert answer["verdict"] == "waiting" and shares(answer)[tree.path("neighbour")] > 0.8


def test_a_command_keeps_its_status(contention, tree, why, ctl):
    contention.run("neighbour")
    answer = why("--", *contention.joining("service"), *contention.load(seconds=2))
    assert answer["verdict"] == "waiting" and shares(answer)[tree.path("neighbour")] > 0.8
    ctl().run("why", "--", "sh", "-c", "exit 7", status=7)
    assert "there is no cgroup" in ctl().run("why", "--cgroup", tree.path("typo"), status=2).stderr


def test_without_bpf_it_gives_the_verdict_and_says_what_is_missing(contention, tree, ctl):
    contention.run("service"), contention.run("neighbour")
    (answer,) = ctl(reader="syscall").json("why", "--cgroup", tree.path("service"))
    assert answer["verdict"] == "waiting" and answer["culprits"] == []
    assert any(spot.startswith("who runs while it waits") for spot in answer["not_looked_at"])


def test_waiting_is_the_kernels_and_no_total_falls(contention, tree, watch_waiting):
    contention.make("service"), contention.make("neighbour")
    daemon = watch_waiting()
    service = contention.run("service")
    contention.run("neighbour")
    early = daemon.scrape_after(10)
    daemon.reload(events=["cs"])
    daemon.scrape_after(20)
    service.send_signal(signal.SIGSTOP)
    late, path = daemon.scrape_after(3), tree.path("service")

    waiting = late.value("perfstat_cgroup_waiting_seconds_total", cgroup=path)
    print(f"waited {waiting:.3f} s, and {waited(service):.3f} s by schedstat")
    assert waiting == approx(waited(service), rel=0.1)
    assert late.value("perfstat_cgroup_cpu_pressure_seconds_total", cgroup=path) == approx(waiting, rel=0.2)
    assert late.value("perfstat_cgroup_throttled_seconds_total", cgroup=path) == 0
    assert late.value("perfstat_cgroup_displaced_seconds_total", cgroup=path,
                      culprit=tree.path("neighbour")) > 0.8 * waiting
    assert late.value("perfstat_system_waiting_seconds_total") > 1.8 * waiting
    assert_no_total_falls(early, late)


def test_totals_outlast_a_crash(contention, supervisor, watch_waiting):
    contention.run("service"), contention.run("neighbour")
    daemon = watch_waiting(**supervisor.options())
    before = daemon.scrape_after(10)
    daemon.kill()
    contention.stop()
    assert any(name == "perfstat_cgroup_displaced_seconds_total" and total > 0.2 for (name, *_),
               total in before.totals.items())
    assert_no_total_falls(before, watch_waiting(**supervisor.options()).scrape())


def test_a_cgroup_that_only_waits_is_in_top(contention, tree, serve, bus, watch_waiting):
    contention.make("service"), contention.make("neighbour")
    watch_waiting(serve)
    contention.run("service"), contention.run("neighbour")
    contention.starve("service")

    def row_that_never_ran():
        rows = map(json.loads, bus.ctl("top", "--cgroups", "--json").stdout.splitlines())
        return [row for row in rows if row["cgroup"] == tree.path("service") and row["cpus"] == 0
                and row.get("culprits")]

    (row,) = wait_for("an interval in which it did not run", row_that_never_ran)
    assert row["waiting"] > 0.5 and row["throttled"] == 0 and tree.path("neighbour") in json.dumps(row["culprits"][0])


def test_it_is_off_unless_asked_for(tree, start):
    tree.make("service")
    assert "waiting_seconds" not in start(**tree.settings("bpf")).scrape().text


def test_an_interrupt_gives_the_answer_so_far(build, ctl):
    command = ["timeout", "--preserve-status", "-s", "INT", "2", build.folder / "perfstatctl", "why", "--json"]
    result = subprocess.run([*command, "--config", ctl().config], capture_output=True, text=True, check=True)
    assert json.loads(result.stdout)["verdict"]
