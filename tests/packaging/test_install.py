"""cmake --install, from a clone that no longer exists, and the units that it installs."""
import re
import shutil

import pytest

from container import run
from harness import TOP
from harness.build import Build
from harness.daemon import Daemon
from harness.needs import need_root, need_tools

ZSH = "share/zsh/site-functions/_perfstatd"
FILES = {
    "bin/perfstatctl",
    "bin/perfstatd",
    "lib/systemd/system/perfstatd.service",
    "lib/systemd/system/perfstatd.socket",
    "lib/sysusers.d/perfstatd.conf",
    "libexec/perfstatd/perfstatd-web",
    "share/bash-completion/completions/perfstatctl",
    "share/bash-completion/completions/perfstatd",
    "share/dbus-1/interfaces/org.perfstatd.Daemon1.xml",
    "share/dbus-1/system.d/org.perfstatd.Daemon1.conf",
    "share/doc/perfstatd/examples/cap-sys-admin.conf",
    "share/doc/perfstatd/examples/perfstatd.json",
    "share/man/man1/perfstatctl.1",
    "share/man/man5/perfstatd.json.5",
    "share/man/man8/perfstatd.8",
    "share/perfstatd/grafana/fleet.json",
    "share/perfstatd/grafana/health.json",
    "share/perfstatd/grafana/host.json",
    "share/perfstatd/grafana/memory.json",
    "share/perfstatd/grafana/pods.json",
    "share/perfstatd/grafana/provisioning.yml",
    "share/perfstatd/grafana/verdicts.json",
    "share/perfstatd/grafana/workloads.json",
    "share/perfstatd/prometheus/alerts.yml",
    "share/perfstatd/prometheus/kubernetes.yml",
    ZSH,
}
SETTINGS = "etc/perfstatd/perfstatd.json"


def files_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir()}


def programs_of_unit(prefix):
    unit = (prefix / "lib/systemd/system/perfstatd.service").read_text()
    return set(re.findall(r"^Exec\w+=[-+]*(\S+)", unit, re.M))


def test_only_the_prefix_usr_writes_outside_itself(installed):
    assert files_in(installed / "prefix") == FILES
    assert files_in(installed / "opt") == {f"opt/perfstatd/{name}" for name in FILES}
    assert files_in(installed / "usr") == {f"usr/{name}" for name in FILES} | {SETTINGS}


def test_existing_settings_are_kept(installed):
    assert (installed / "edited" / SETTINGS).read_text() == "// mine\n"
    assert files_in(installed / "edited") == files_in(installed / "usr")


def test_the_unit_follows_the_prefix_and_not_destdir(installed):
    for folder, prefix in {"prefix": installed / "prefix", "usr/usr": "/usr"}.items():
        assert programs_of_unit(installed / folder) == {f"{prefix}/bin/perfstatd", f"{prefix}/bin/perfstatctl"}


def test_it_runs_without_the_checkout(installed, tmp_path):
    need_root()
    assert not (installed / "clone").exists()
    with Daemon(Build(installed / "prefix/bin"), tmp_path) as daemon:
        daemon.wait_until_serving()
        assert daemon.scrape_after(2).value("perfstat_system_context_switches_per_second") > 0


def test_the_man_page_makes_a_service_of_a_prefix(installed, boot):
    page = (TOP / "docs/man/perfstatd.8.scd").read_text()
    steps = re.search(r"```\nprefix=\S+\n(.*?)```", page, re.S)[1]
    system = boot({"/opt/perfstatd": installed / "opt/opt/perfstatd"})
    system.sh(f"prefix=/opt/perfstatd\n{steps}")
    assert system.scrape().count("context-switches") > 0
    assert re.search(r"State +running", system.sh("/opt/perfstatd/bin/perfstatctl status"))


def test_systemd_finds_no_fault_in_the_units(installed):
    need_tools("systemd-analyze")
    units = (installed / "prefix/lib/systemd/system").iterdir()
    # An unknown key or value is only a warning, with the exit status 0.
    said = run("sh", "-c", 'systemd-analyze verify --man=no "$@" 2>&1', "sh", *units)
    assert "perfstatd" not in said


@pytest.mark.parametrize("drop_in, limit", [(False, 2.0), (True, 2.3)])
def test_exposure(installed, tmp_path, drop_in, limit):
    need_tools("systemd-analyze")
    prefix, unit = installed / "prefix", tmp_path / "perfstatd.service"
    unit.write_text((prefix / "lib/systemd/system/perfstatd.service").read_text())
    if drop_in:
        (tmp_path / "perfstatd.service.d").mkdir()
        shutil.copy(prefix / "share/doc/perfstatd/examples/cap-sys-admin.conf", tmp_path / "perfstatd.service.d")

    report = run("systemd-analyze", "security", "--offline=true", "--no-pager", unit)
    score = float(re.search(r"Overall exposure level for perfstatd.service: ([\d.]+)", report)[1])
    print(f"\nexposure {'with' if drop_in else 'without'} the drop-in: {score} (at most {limit})")
    assert ("Service has administrator privileges" in report) == drop_in
    assert score <= limit
