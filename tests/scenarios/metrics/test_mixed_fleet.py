"""One set of settings for every CPU: captures, CpuId and the library."""
import json
import os
import shutil
import tempfile
from pathlib import Path

import pytest
from harness import TOP, metric
from harness.build import Build
from harness.needs import need_root, need_tools
from harness.simhost import Simhost

SPR, SKX = "GenuineIntel-6-8F", "GenuineIntel-6-55"


@pytest.fixture(scope="module")
def captures(ctl, tmp_path_factory):
    folder = tmp_path_factory.mktemp("captures")
    for model in "sapphirerapids", "skylakex", "amdzen4":
        ctl(Simhost(model, "--cores", "1")).run("capture", "-o", folder / model)
    return folder


def test_this_machine_is_planned_for_alike_by_any_user(build, ctl):
    need_root()
    need_tools("setpriv")
    job = ["plan", "--config", "/dev/null", "--json", "-e", "sched:sched_switch,cs,cycles,msr/tsc/"]
    with tempfile.TemporaryDirectory() as folder:
        ctl().run("capture", "-o", f"{folder}/host.json")
        for path in folder, f"{folder}/host.json", shutil.copy(build.folder / "perfstatctl", folder):
            os.chmod(path, 0o755)
        nobody = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
        offline = Build(Path(folder)).run("perfstatctl", *job, "--host", f"{folder}/host.json", under=nobody)
    assert offline.stdout == build.run("perfstatctl", *job).stdout and "sched:sched_switch" in offline.stdout


def test_a_capture_has_nothing_private(ctl, tmp_path):
    need_root()
    (tmp_path / "cpuinfo").write_text(Path("/proc/cpuinfo").read_text().replace("\n", "\nSerial\t: c0ffee42\n", 1))
    tool = ctl()
    tool.under += ["unshare", "-mu", "sh", "-c", 'hostname db-secret; mount --bind "$0" /proc/cpuinfo && exec "$@"',
                   tmp_path / "cpuinfo"]
    text = tool.text("capture")
    assert "c0ffee42" not in text and "db-secret" not in text and str(tmp_path) not in text
    places = ("/sys/bus/event_source/", "/sys/devices/system/", "/sys/firmware/acpi/tables/NFIT",
              "/sys/module/kvm_", "/tracepoints")
    others = {path for path in json.loads(text)["files"] if not path.startswith(places)}
    assert others <= {"/proc/cpuinfo", "/proc/sys/kernel/nmi_watchdog"}


def test_a_capture_of_version_1_stays_readable(ctl):
    capture = TOP / "tests/scenarios/metrics/capture-1.json"
    groups, metrics, _ = ctl().plan("--host", capture, "-M", "ipc,topdown_backend_bound")
    assert metrics["topdown_backend_bound"]["available"] and {group["pmu"] for group in groups} == {"cpu"}


@pytest.mark.parametrize("change, message", [
    (lambda text: text[:len(text) // 2], "host.json:"), (lambda text: "{}", "is not a capture"),
    (lambda text: text.replace("1", "2", 1), "of version 2, and this release reads only version 1"),
    (lambda text: text.replace('"general_counters":\t', '"general_counters": 99', 1), "general_counters is damaged"),
    (lambda text: text.replace("/sys/devices/system/cpu", "/x"), "cannot read")])
def test_a_bad_capture_is_refused(ctl, captures, tmp_path, change, message):
    (tmp_path / "host.json").write_text(change((captures / "amdzen4").read_text()))
    assert message in ctl().run("plan", "--host", tmp_path / "host.json", status=2).stderr


def test_settings_are_checked_for_another_host(build, ctl, captures):
    check = "perfstatd", "--check", "--strict", "--config", ctl(metrics=["memory_bandwidth",
                                                                         "topdown_memory_bound"]).config
    assert "valid" in build.run(*check, "--host", captures / "sapphirerapids").stdout
    assert "topdown_memory_bound is unavailable" in build.run(*check, "--host", captures / "skylakex", status=1).stderr


def test_rules_for_several_hosts_are_one_file(ctl, captures):
    text = ctl().text("rules", *(word for file in captures.iterdir() for word in ("--host", file)))
    names = [line.split()[3:5] for line in text.splitlines() if line.startswith("  - name: ")]
    assert len(names) == len(set(map(tuple, names))) and [name for name, _ in names].count("ipc") == 1
    assert [name for name, _ in names].count("topdown_retiring_ratio") == 3
    assert text.count("record: fleet:perfstat_memory_bandwidth_bytes_per_second:") == 1


def test_each_cpu_gets_its_own_definition(ctl, captures):
    define = [metric("x", "1 * cycles"), metric("x", "2 * cycles", CpuId=SPR), metric("x", "3 * cycles", CpuId=SKX),
              metric("only_intel", "cycles", CpuId="GenuineIntel-.*")]
    tool = ctl(define=define, metrics=["only_intel"])
    formulas = {file.name: tool.json("explain", "x", "--host", file)[0]["formula"] for file in captures.iterdir()}
    assert formulas["sapphirerapids"] == "2 * cycles" and formulas["skylakex"] == "3 * cycles"
    assert formulas["amdzen4"] in ("cycles", "1 * cycles")
    assert tool.plan("--host", captures / "amdzen4")[1]["only_intel"]["reason"] == "unsupported"

    both = ctl(define=[*define, metric("x", "4 * cycles", CpuId="GenuineIntel-6-(8F|CF)")])
    assert f"already defined for {SPR}" in both.run("plan", "--host", captures / "sapphirerapids", status=2).stderr
    assert "mapfile.csv" in ctl(define=[metric("x", "cycles", CpuId="Sapphire Rapids")]).run("plan", status=2).stderr


def test_the_library_is_measured_only_when_named(build, ctl, captures, tmp_path):
    tool = ctl(metrics=[])
    library = tool.config.with_name("library.d")
    library.mkdir()
    (library / "intel.json").write_text(json.dumps({"CpuId": SPR,
                                                    "define": [metric("x", "cycles", MetricGroup="Mine")]}))
    host = "--host", captures / "sapphirerapids"
    assert tool.plan(*host)[1] == {} and tool.plan(*host, "-M", "Mine")[1]["x"]["available"]
    assert "x" in {line["name"] for line in tool.json("list", *host)}

    (tmp_path / "all.json").write_text(build.run("perfstatd", "--config", tool.config, "--print-config").stdout)
    assert json.loads((tmp_path / "all.json").read_text())["library"][0]["CpuId"] == SPR
    assert build.run("perfstatd", "--config", tmp_path / "all.json",
                     "--print-config").stdout == (tmp_path / "all.json").read_text()
    (library / "more.json").write_text('{"interval": "1s"}')
    assert "'interval' belongs in conf.d" in tool.run("plan", status=2).stderr
