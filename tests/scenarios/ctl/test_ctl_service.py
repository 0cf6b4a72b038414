"""perfstatctl status, get and top, which ask a running daemon."""
import json
import os
import pty
import re
import select
import termios

import pytest
from harness import PATIENCE, metric, wait_for
from harness.simhost import Simhost
from pytest import approx

BAR = r"\[(R*)(S*)(F*)(B*) *\]"


@pytest.fixture
def daemon(serve):
    return serve(host=Simhost("sapphirerapids", "--cores", "1"), define=[metric("lost", "no_such_event")])


def test_status_shows_the_properties_and_what_is_missing(daemon, bus):
    properties, shown = bus.properties(), json.loads(bus.ctl("status", "--json").stdout)
    assert shown.pop("SamplesTaken") >= properties.pop("SamplesTaken")
    assert shown == properties

    text = bus.ctl("status").stdout
    assert re.search(rf"^State +{properties['State']}$", text, re.M) and re.search(r"^Missing +lost$", text, re.M)
    assert "no_such_event" in text and daemon.address in text and properties["ConfigHash"] in text
    bus.ctl("pause", "--for", "1h")
    assert re.search(r"^Paused .*s left", bus.ctl("status").stdout, re.M)


def test_get_shows_a_value_or_why_there_is_none(daemon, bus):
    scrape = daemon.scrape()
    line = json.loads(bus.ctl("get", "ipc", "--cpu", "3", "--json").stdout)
    assert (line["scope"], line["id"]) == ("cpu", 3)
    assert line["value"] == approx(scrape.value("perfstat_cpu_ipc", cpu=3), rel=0.005)
    percent = re.search(r" ([\d.]+) +% ", bus.ctl("get", "topdown_retiring").stdout)[1]
    assert float(percent) == approx(100 * scrape.value("perfstat_system_topdown_retiring_ratio"), rel=0.01)

    for arguments, status, reason in [
        (["ipx"], 1, "'ipc'"), (["lost"], 1, "no_such_event"), (["ipc", "--cpu", "99"], 1, "CPU 99"),
        (["ipc", "--thread", "1"], 1, "thread 1"), (["ipc", "--cpu", "x"], 2, "--cpu"),
    ]:
        result = bus.ctl("get", *arguments, status=status)
        assert reason in result.stderr and not result.stdout


def test_get_shows_each_core_type_of_a_hybrid(serve, bus):
    scrape = serve(host=Simhost("alderlake", "--cores", "1"), metrics=["ipc"]).scrape()
    lines = map(json.loads, bus.ctl("get", "ipc", "--json").stdout.splitlines())
    assert {x["pmu"]: x["value"] for x in lines} == approx(scrape.by("pmu", "perfstat_system_ipc"), rel=0.005)


def test_top_prints_one_plain_frame_into_a_pipe(daemon, bus):
    scrape, text = daemon.scrape(), bus.ctl("top").stdout
    assert text.count("perfstatd is") == 1 and "\033" not in text
    system, *cpus = re.findall(BAR, text)
    assert len(cpus) == 4
    for letters, name in zip(system, ["retiring", "bad_speculation", "frontend_bound", "backend_bound"]):
        share = scrape.value(f"perfstat_system_topdown_{name}_ratio")
        assert len(letters) == approx(share * len("".join(system)), abs=1.1)
    assert bus.ctl("top", "--count", "2").stdout.count("perfstatd is") == 2
    assert {json.loads(line)["scope"] for line in bus.ctl("top", "--json").stdout.splitlines()} == {"system", "cpu"}


def test_top_shows_the_last_interval_and_get_the_window(serve, bus):
    define = [metric("span", "duration_time")]
    daemon = serve(host=Simhost("skylakex", "--cores", "1"), metrics=[], define=define, window="3s")
    daemon.scrape_at(20)
    span = json.loads(bus.ctl("top", "--json").stdout.splitlines()[0])["value"]
    stalled = 0.1 * daemon.scrape().value("perfstatd_samples_missed_total")
    assert span - stalled < 1 and json.loads(bus.ctl("get", "span", "--json").stdout)["value"] > 1.9


@pytest.mark.parametrize("ending", ["q", "SIGTERM"])
def test_top_redraws_on_a_terminal_and_leaves_it_as_it_was(daemon, bus, ending):
    keyboard, terminal = pty.openpty()
    modes, screen = termios.tcgetattr(terminal), bytearray()

    def shows(text, times=1):
        while select.select([keyboard], [], [], 0)[0]:
            screen.extend(os.read(keyboard, 65536))
        return screen.count(text) >= times

    with open(keyboard), open(terminal), bus.ctl_in_background("top", stdin=terminal, stdout=terminal) as top:
        wait_for("two frames", lambda: shows(b"q quits", 2))
        assert b"RRR" in screen and termios.tcgetattr(terminal) != modes
        if ending == "q":
            os.write(keyboard, b"q")
        else:
            top.terminate()
        wait_for("the cursor and the normal screen", lambda: shows(b"\033[?25h") and shows(b"\033[?1049l"))
        assert top.wait(PATIENCE) == 0 and termios.tcgetattr(terminal) == modes


def test_without_a_daemon_or_a_bus_each_command_says_so(bus):
    commands = ["status"], ["top"], ["get", "ipc"], ["reload"], ["reset"], ["resume"], ["pause", "--", "echo", "ran"]
    for reason in "perfstatd is not running", "cannot reach the session bus":
        for command in commands:
            result = bus.ctl(*command, status=1)
            assert reason in result.stderr and not result.stdout
        bus.stop()


def test_bus_none_does_not_reach_a_daemon_on_the_system_bus(build, serve, bus, tmp_path):
    serve(metrics=[])
    env = ["env", f"RUNTIME_DIRECTORY={tmp_path}/mistyped", f"DBUS_SYSTEM_BUS_ADDRESS={bus.address}"]
    build.run("perfstatctl", "--bus", "system", "status", under=env)
    assert "mistyped" in build.run("perfstatctl", "--bus", "none", "pause", under=env, status=1).stderr
