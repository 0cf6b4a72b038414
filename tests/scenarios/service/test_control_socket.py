"""Neither the clients on the daemon's own socket nor the loss of its file lock the operator out."""
import contextlib
import json
import os
import socket
import subprocess
import tempfile

import pytest
from harness import wait_for
from harness.bus import background
from harness.needs import need_root

LEASE_LIMIT = 64


@pytest.fixture
def runtime():
    need_root()
    with tempfile.TemporaryDirectory() as folder:  # tmp_path may be too long for a socket
        yield folder


@pytest.fixture
def inside(runtime):
    return ["env", f"RUNTIME_DIRECTORY={runtime}", f"DBUS_SYSTEM_BUS_ADDRESS=unix:path={runtime}/none"]


@pytest.fixture
def operator(build, inside):
    def operator(command, *arguments, status=0):
        return build.run("perfstatctl", command, "--config", "/dev/null", *arguments, under=inside, status=status)

    return operator


@pytest.fixture
def clients():
    with contextlib.ExitStack() as stack:
        yield stack


def connect_and_say_nothing(clients, runtime, n):
    for _ in range(n):
        client = clients.enter_context(socket.socket(socket.AF_UNIX))
        client.setblocking(False)  # a full queue then fails the test rather than holding it up
        client.connect(f"{runtime}/control")


def test_pauses_and_silent_clients_leave_room_and_no_pause_is_lost(start, build, inside, runtime, operator, clients):
    daemon = start(under=inside, metrics=[])
    pause = [*inside, build.folder / "perfstatctl", "pause", "--config", "/dev/null", "--", "sh", "-c", "echo; cat"]
    holders = [clients.enter_context(background(pause, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
               for _ in range(LEASE_LIMIT)]
    assert [holder.stdout.readline() for holder in holders] == ["\n"] * LEASE_LIMIT
    connect_and_say_nothing(clients, runtime, 300)

    assert len(json.loads(operator("status", "--json").stdout)["Pauses"]) == LEASE_LIMIT
    assert "64 pauses already" in operator("pause", status=1).stderr
    operator("resume")
    wait_for("the end of the pause", lambda: daemon.scrape().value("perfstatd_state", state="running"))


def test_silent_clients_that_take_the_last_descriptors_make_way(start, inside, runtime, operator, clients):
    daemon = start(under=inside, metrics=[], interval="1h")
    subprocess.run(["prlimit", f"--pid={daemon.process.pid}", f"--nofile={len(daemon.descriptors()) + 8}"], check=True)
    connect_and_say_nothing(clients, runtime, 30)
    operator("resume")
    assert "no room for another client" in daemon.log


def wait_for_socket(runtime):
    def accepts():
        with socket.socket(socket.AF_UNIX) as client:
            return client.connect_ex(f"{runtime}/control") == 0

    wait_for("the socket", accepts)


def test_a_deleted_socket_comes_back_even_in_a_pause(start, inside, runtime, operator):
    start(under=inside, metrics=[])
    operator("pause")
    os.unlink(f"{runtime}/control")
    wait_for_socket(runtime)
    operator("resume")


def test_a_socket_that_could_not_be_made_is_named_and_made_at_a_reload(start, inside, runtime, operator):
    os.mkdir(f"{runtime}/control")
    daemon = start(under=inside, metrics=[], interval="1h")
    assert f"cannot listen on {runtime}/control" in daemon.log
    assert f"cannot reach the daemon's socket {runtime}/control" in operator("status", status=1).stderr
    os.rmdir(f"{runtime}/control")
    daemon.reload_files()
    wait_for_socket(runtime)
    operator("resume")
