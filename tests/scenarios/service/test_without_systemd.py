"""As in a container: no service manager and no bus, but a runtime directory."""
import json
import os
import stat
import tempfile
from pathlib import Path

import pytest
from harness import wait_for
from harness.bus import background
from harness.needs import need_root
from harness.scrape import assert_no_total_falls


@pytest.fixture
def runtime():
    need_root()
    with tempfile.TemporaryDirectory() as folder:  # tmp_path may be too long for a socket
        yield Path(folder)


@pytest.fixture
def inside(runtime):
    return ["env", f"RUNTIME_DIRECTORY={runtime}", f"DBUS_SYSTEM_BUS_ADDRESS=unix:path={runtime}/none"]


@pytest.mark.parametrize("end", ["stop", "kill"])
def test_totals_and_the_socket_outlast_the_process(start, build, tree, inside, end):
    tree.make("a")
    daemon = start(under=inside, **tree.settings("bpf"))
    tree.touch("a", 20000)
    before = daemon.scrape_after(2)
    getattr(daemon, end)()
    after = start(under=inside, **tree.settings("bpf")).scrape()
    assert_no_total_falls(before, after)
    assert tree.faults(after)["a"] >= 20000
    assert "running" in build.run("perfstatctl", "status", "--config", "/dev/null", under=inside).stdout


def test_perfstatctl_reaches_the_daemon(start, build, inside, runtime):
    daemon = start(under=inside, metrics=["page_faults_per_second"])

    def ctl(command, *arguments):
        return build.run("perfstatctl", command, "--config", "/dev/null", *arguments, under=inside).stdout

    def state():
        (name,) = [name for name, value in daemon.scrape().by("state", "perfstatd_state").items() if value == 1]
        return name

    assert stat.S_IMODE((runtime / "control").stat().st_mode) == 0o600
    assert "page_faults_per_second" in ctl("top") and state() == "running"
    ctl("reload"), ctl("watch", str(os.getpid()))
    with background([*inside, build.folder / "perfstatctl", "pause", "--config", "/dev/null", "--", "cat"], stdin=-1):
        wait_for("the pause", lambda: state() == "paused")
    wait_for("the end of the pause", lambda: state() == "running")
    for _ in range(20):  # more than it has room for at once
        assert json.loads(ctl("status", "--json"))


def test_a_second_daemon_leaves_the_first_alone(start, build, inside):
    start(under=inside, metrics=["page_faults_per_second"])
    second = start(under=inside, metrics=["context_switches_per_second"])
    assert "another daemon has it" in second.log
    second.stop()
    assert "page_faults_per_second" in build.run("perfstatctl", "top", "--config", "/dev/null", under=inside).stdout


@pytest.mark.parametrize("is_on", [True, False])
def test_settings_are_reloaded_when_they_change_if_that_is_set(start, is_on):
    daemon = start(auto_reload=is_on, metrics=[], interval="250ms")
    daemon.configure(events=["cs"])
    if is_on:
        wait_for("the new event",
                 lambda: daemon.scrape().select("perfstat_system_events_total", event="context-switches"))
    daemon.scrape_after(24)
    assert daemon.log.count("reloaded the settings") == is_on


def test_the_mount_of_the_cgroups_can_be_named(start, tree, tmp_path):
    tree.make("a")
    (tmp_path / "branch").mkdir()
    under = ["unshare", "-m", "sh", "-c", 'mount --bind "$0" "$1" && shift && exec "$@"', tree.top, tmp_path / "branch"]
    daemon = start(under=under, cgroups={"match": "/*", "mount": f"{tmp_path}/"})
    assert list(daemon.scrape().by("cgroup", "perfstat_cgroup_cpu_seconds_total")) == ["/a"]
    assert "cgroup2 is not mounted at /srv" in start(cgroups={"match": "/*", "mount": "/srv"}).log
