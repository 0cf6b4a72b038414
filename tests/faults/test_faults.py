"""Each allocation and system call of the daemon fails in turn. driver.c says what has to hold then.

FAULTS=all adds the sweeps that take too long for every change.
"""
import concurrent.futures
import json
import os
import subprocess

import pytest
from harness import free_address
from harness.build import ENVIRONMENT
from harness.certificates import Certificate
from harness.needs import need_root
from harness.simhost import Simhost

LONG = pytest.mark.skipif(os.environ.get("FAULTS") != "all", reason="takes minutes; FAULTS=all runs it")
SETTINGS = {"interval": "1s", "window": "30s", "bus": "none", "reader": "syscall", "cpus": "all",
            "metrics": ["page_faults_per_second", "listed"], "scopes": ["system", "cpu"], "waiting": False}
CHANGES = {"events": ["{cs,cpu-clock}"],
           "define": [{"MetricName": "twice", "MetricExpr": "2 * page_faults_per_second"}]}
MODES = pytest.mark.parametrize("mode", [[], ["--lasting"]], ids=["once", "lasting"])
LASTING_IS_LONG = pytest.mark.parametrize("mode", [[], pytest.param(["--lasting"], marks=LONG)],
                                          ids=["once", "lasting"])


def write_catalog(folder):
    (folder / "x86/model").mkdir(parents=True)
    (folder / "x86/mapfile.csv").write_text("Family,Version,Filename,Type\nGenuineIntel-6-5[56],v1,model,core\n")
    (folder / "x86/model/metrics.json").write_text(json.dumps([{"MetricName": "listed", "MetricExpr": "faults + 1"}]))


@pytest.fixture
def drive(build, start, tmp_path):
    """drive(story, *flags, **settings) gives what the driver prints. A reload adds CHANGES and moves the listener."""
    need_root()
    # The kernel patches itself for the first and the last of these events, which would take most of the time.
    start(metrics=[], events=["page-faults", "cs"], interval="1h")

    def drive_share(share, shares, story, flags, under, settings):
        folder = tmp_path / str(share)
        write_catalog(folder / "catalog")
        files = [folder / "first.json", folder / "second.json"]
        for file, changes in zip(files, [{}, CHANGES]):
            own = {"listen": [f"127.0.1.{share}:{free_address().partition(':')[2]}"], "catalog": folder / "catalog"}
            file.write_text(json.dumps({**SETTINGS, **own, **changes, **settings}, default=str))
        command = [*under, "env", "PERF_CPUID=GenuineIntel-6-55-4", build.folder / "tests/faults/fault-driver",
                   f"--from={share}", f"--every={shares}", *flags, *files, *story.split()]
        return subprocess.run(command, env=ENVIRONMENT, input="", capture_output=True, text=True, errors="replace")

    def drive(story, *flags, shares=8, under=(), status=0, **settings):
        with concurrent.futures.ThreadPoolExecutor(shares) as pool:
            results = list(pool.map(lambda n: drive_share(n + 1, shares, story, flags, under, settings), range(shares)))
        output = "".join(result.stdout for result in results)
        print(f"\n{story}", *flags, f"\n{output}", end="")
        for result in results:
            assert result.returncode == status, result.stderr
        return output

    return drive


def inside(tree, name):
    return ["sh", "-c", 'echo $$ >"$0" && exec "$@"', tree.top / name / "cgroup.procs"]


@MODES
def test_start_sample_reload_and_scrape(drive, mode):
    drive("start work sample scrape reload sample gzip status", *mode)


@LASTING_IS_LONG
def test_restart_with_saved_state(drive, mode):
    drive("start work sample scrape : stop start", *mode, "--plan-as-one")


@LASTING_IS_LONG
def test_bus(drive, bus, mode):
    drive("start sample : ListMetrics GetMetrics Explain ReadCounters Pause Resume", *mode, shares=1, under=bus.env,
          bus="session")


def test_cgroups(drive, tree):
    tree.make("a", "b")
    drive("start work sample scrape : reload sample scrape", under=inside(tree, "a"),
          cgroups={"match": [tree.path("*")]})


@LONG
@MODES
@pytest.mark.parametrize("reader", ["syscall", "bpf"])
def test_cgroups_through_a_restart(drive, tree, mode, reader):
    tree.make("a", "b")
    drive("start work sample scrape : stop start sample scrape", *mode, under=inside(tree, "a"), reader=reader,
          cgroups={"match": [tree.path("*")]})


@LASTING_IS_LONG
def test_joining_the_bus_and_reloading(drive, bus, mode):
    drive("start sample Reload", *mode, "--plan-as-one", shares=1, under=bus.env, bus="session")


@LASTING_IS_LONG
def test_watches(drive, bus, mode):
    drive("start : Watch work sample scrape ComputeMetric GetProcess", *mode, shares=1, under=bus.env, bus="session")


@LASTING_IS_LONG
@pytest.mark.parametrize("end", ["reload work sample", "Unwatch"])
def test_what_becomes_of_a_watch(drive, bus, mode, end):
    drive(f"start Watch : {end}", *mode, shares=1, under=bus.env, bus="session")


@LASTING_IS_LONG
def test_tls_and_a_password(drive, tmp_path, mode):
    authority = Certificate(tmp_path, "authority")
    (tmp_path / "password").write_text("secret")
    drive("start : reload sample scrape", *mode, auth={"user": "user", "password_file": tmp_path / "password"},
          tls=authority.issue("server", "serverAuth,clientAuth").setting(client_ca=authority.path))


@LASTING_IS_LONG
def test_a_look_at_the_web_configuration(drive, tmp_path, mode):
    (tmp_path / "web.yml").write_text("http_server_config: {headers: {<<: {X-Frame-Options: deny}}}")
    drive("start : sample sample scrape", *mode, shares=2, web_config_file=tmp_path / "web.yml", auto_reload=True)


@LASTING_IS_LONG
def test_ibs_and_hardware_counters(drive, mode):
    drive("start sample scrape", *mode, under=Simhost("amdzen4", "--cores", "1", "--ibs").command(), cpus="0-1",
          metrics=["ipc", "memory_bandwidth"], ibs={"op": True, "fetch": True})


@LASTING_IS_LONG
@pytest.mark.parametrize("reader", ["syscall", pytest.param("bpf", marks=LONG)])
def test_waiting_of_cgroups(drive, tree, mode, reader):
    tree.make("a", "b/c")
    drive("start work sample scrape status reload sample stop start", *mode, "--plan-as-one", reader=reader,
          waiting=True, under=inside(tree, "a"), cgroups={"match": [tree.path("**")]})


@LASTING_IS_LONG
def test_waiting_by_bpf(drive, mode):
    """The story is short, because each run waits for the kernel's verifier."""
    drive("start work sample", *mode, "--plan-as-one", reader="bpf", waiting=True)


@LASTING_IS_LONG
def test_drilldown(drive, mode):
    drive("start sample sample scrape status reload sample", *mode, "--plan-as-one", cpus="0", metrics=["ipc"],
          drilldown=True, under=Simhost("sapphirerapids", "--cores", "1").command())


def test_planning_for_drilldown(drive):
    drive("start", cpus="0", metrics=["ipc"], drilldown=True, under=Simhost("sapphirerapids", "--cores", "1").command())


@pytest.mark.parametrize("kind, complaint", [
    ("crash", "Aborted"), ("memory", "memory has leaked"), ("descriptor", "descriptors have leaked"),
    ("total", "falls from"), ("sampling", "sampling has stopped"), ("series", "after recovery the page has"),
    ("log", "is logged again and again")])
def test_the_driver_notices(drive, kind, complaint):
    assert complaint in drive("start work sample scrape : sample", "--lasting", "--sabotage", kind, shares=1, status=1)
