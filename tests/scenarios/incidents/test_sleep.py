"""Workloads that sleep for their own reasons are blamed on nothing, and every thread's time is accounted for."""
import os
import random
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from harness import wait_for
from harness.contention import CPUS
from harness.needs import need_tools
from pytest import approx

pytestmark = pytest.mark.incident


def parts_of(answer, column):
    """Per second."""
    return next(item["parts"] for item in answer["columns"] if item["column"] == column)


def test_an_idle_pool_is_idle_though_it_never_wakes(scene):
    scene.run("service", "40 park")
    answer = scene.ask("service")
    assert (answer["verdict"], answer["culprits"]) == ("idle", [])
    assert parts_of(answer, "thread")[0] == {"state": "asleep", "value": approx(40, rel=0.01)}
    assert re.search(r"(39|40)\.\d in a futex", scene.ask("service", seconds=0.5, as_json=False))


@pytest.mark.parametrize("address", ["port", "path"])
def test_a_server_without_requests_does_not_wait_for_its_client(scene, address):
    address = scene.port() if address == "port" else scene.folder / "socket"
    scene.run("service", f"1 hear={address} answer")
    scene.run("client", f"1 ask={address} done sleep=100000")
    assert scene.ask("service")["verdict"] == "idle"
    assert scene.ask("client", seconds=0.5)["verdict"] == "idle"
    assert f"in a read, woken by {scene.path('client')}" in scene.ask("service", seconds=0.7, as_json=False)


MUSL_POOL = """
#include <pthread.h>
#include <unistd.h>
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t never = PTHREAD_COND_INITIALIZER;
static void *work(void *contends) {
    pthread_mutex_lock(&mutex);
    while (!contends)
        pthread_cond_wait(&never, &mutex);
    pause();
}
int main(int argc, char **argv) {
    for (int i = 0; i < 4; i++)
        pthread_create(&(pthread_t){ 0 }, 0, work, argv[1]);
    pause();
}
"""


def test_musls_condition_variables_are_told_from_its_mutexes(scene):
    need_tools("musl-gcc")
    command = ["musl-gcc", "-static", "-xc", "-", "-o", scene.folder / "pool"]
    subprocess.run(command, input=MUSL_POOL, text=True, check=True)
    scene.start("idle", scene.folder / "pool")
    scene.start("stuck", scene.folder / "pool", "contends")
    assert [scene.ask(name, seconds=0.6)["verdict"] for name in ("idle", "stuck")] == ["idle", "lock"]


ONE_WAY = """
import select, socket, sys, threading, time
listener = socket.create_server(("127.0.0.1", 0))
client = socket.create_connection(listener.getsockname())
server, _ = listener.accept()
def talk(end):
    while True:
        end.send(b".")
        time.sleep(0.02)
client.send(b"hello")
threading.Thread(target=talk, args=[client if sys.argv[1] == "logs" else server]).start()
events = select.epoll()
events.register(client, select.EPOLLIN)
time.sleep(0.2)
print(flush=True)
while True:
    if events.poll(0.1):
        client.recv(100)
"""


@pytest.mark.parametrize("traffic", ["logs", "subscription"])
def test_a_connection_that_goes_one_way_awaits_no_reply(scene, traffic):
    with scene.start("service", sys.executable, "-c", ONE_WAY, traffic, stdout=subprocess.PIPE).stdout as ready:
        ready.readline()
    assert scene.ask("service", seconds=0.8)["verdict"] == "idle"


def test_a_stopped_process_does_not_wait_for_its_last_call(scene):
    scene.run("service", f"1 sync={scene.file('log')} done").send_signal(signal.SIGSTOP)
    assert scene.ask("service", seconds=0.5)["verdict"] == "idle"


SELECTING_SERVER = """
import fcntl, select, socket, sys
client, _ = socket.create_server(("127.0.0.1", int(sys.argv[1]))).accept()
while select.select([client], [], []) and client.recv(1):
    with open(sys.argv[2]) as file:
        fcntl.flock(file, fcntl.LOCK_EX)
    client.send(b"!")
"""


def test_a_server_in_select_is_judged_by_its_requests_too(scene):
    """It waits for the lock for a tenth of the time, and that is all that a request takes."""
    port = scene.port()
    scene.run("cron", f"1 flock={scene.folder}/lock done sleep=50000 release sleep=1000")
    scene.start("service", sys.executable, "-c", SELECTING_SERVER, port, scene.folder / "lock")
    scene.run("client", f"1 ask={port} done sleep=235000")
    assert scene.ask("service", seconds=1.5)["verdict"] == "lock"


def test_a_command_that_sleeps_and_then_works_is_not_made_faster_by_cpus(scene):
    work = " ".join(map(str, scene.load("command", "1 spin=100000 exit")))
    answer = scene.why("--", *scene.joining("command"), "sh", "-c", f"sleep 2; {work}", seconds=10)
    wall = {item["state"]: item["share"] for item in answer["wall"]}
    assert answer["verdict"] == "idle" and wall["running"] * answer["duration"] == approx(0.1, abs=0.02), answer
    assert wall["asleep"] * answer["duration"] == approx(2, abs=0.05)


def test_a_queue_between_threads_is_not_called_a_lock(scene):
    scene.run("service", "1 sleep=5000 post / 4 take done")
    answer = scene.ask("service")
    assert (answer["verdict"], answer["causes"], answer["culprits"]) == ("unknown", [], []), answer
    assert any(spot.startswith("locks that are built on") for spot in answer["not_looked_at"])


def test_a_light_service_is_judged_by_the_time_that_its_requests_take(scene):
    """It wants a CPU for a twentieth of the time. Its client sees the neighbour all the same."""
    scene.is_fair = True
    port = scene.port()
    scene.run("service", f"1 hear={port} spin=10000 answer", CPUS[-1:])
    scene.run("client", f"1 ask={port} done sleep=300000", CPUS[:1])
    scene.run("batch", "1 spin=1000", CPUS[-1:])
    scene.run("batch2", "1 spin=1000", CPUS[-1:])
    answer = scene.ask("service", seconds=2)
    assert answer["verdict"] == "waiting" and answer["culprits"][0]["cgroup"].startswith(scene.path("batch")), answer


def random_steps(rng, scene, index):
    """For one thread. The periods go from less than a cell, which is seen only in part, to many."""
    def time():
        return round(10 ** rng.uniform(1, 4.5))

    choices = [lambda: f"spin={time()}", lambda: f"sleep={time()}", lambda: f"lock sleep={time()} unlock",
               lambda: f"sync={scene.folder}/log{index}", lambda: f"flock={scene.folder}/lock spin={time()} release"]
    return " ".join(rng.choice(choices)() for _ in range(rng.randint(1, 4)))


@pytest.mark.parametrize("seed", range(2))
def test_the_states_of_each_thread_add_up_to_its_lifetime(scene, start, seed):
    """Each thread has a cgroup to itself. The kernel's schedstat says how much of that it has run and waited."""
    rng, scene.is_fair = random.Random(seed), True
    names = [f"thread{index}" for index in range(12)]
    for name in names:
        scene.make(name)
    # The threads would otherwise keep the daemon from its CPU between a sample's timestamp and its reading.
    daemon = start(**scene.tree.settings("bpf"), waiting=None, interval="250ms", under=["chrt", "--fifo", "1"])

    lives = {}
    for index, name in enumerate(names):
        steps = "spin=1000" if index == 0 else "park" if index == 1 else random_steps(rng, scene, index)
        process = scene.run(name, f"1 {steps}")
        lives[name] = process, steps

    def books(process):
        return [int(word) / 1e9 for word in Path(f"/proc/{process.pid}/schedstat").read_text().split()[:2]]

    first = daemon.scrape_after(2)
    scene.contention.limit(names[0], 0.1)
    time.sleep(3)
    scene.contention.lift(names[0])  # a throttling is booked when it ends
    last = daemon.scrape_after(1)
    for name, (process, steps) in lives.items():
        before, after = (scrape.by("state", "perfstat_cgroup_thread_seconds_total", cgroup=scene.path(name))
                         for scrape in (first, last))
        states = {state: after[state] - before.get(state, 0) for state in after}
        print(f"{sum(states.values()) / (last.sampled_at - first.sampled_at):.4f} of the time: {steps}")
        assert sum(states.values()) == approx(last.sampled_at - first.sampled_at, rel=0.01), (steps, states)
        assert states.get("user", 0) + states.get("kernel", 0) <= books(process)[0] + 0.01


def test_the_states_of_a_short_command_add_up_to_its_lifetime(scene):
    """From its exec to its exit, with the shares that its steps have."""
    steps = f"1 spin=300000 sleep=500000 flock={scene.folder}/lock exit"
    scene.run("cron", f"1 flock={scene.folder}/lock done sleep=1600000 release park")
    answer = scene.why("--", *scene.joining("command"), *scene.load("command", steps), seconds=10)
    seconds = {part["state"]: part["value"] * answer["duration"] for part in parts_of(answer, "thread")}
    assert sum(seconds.values()) == approx(answer["duration"], rel=0.01), seconds
    assert seconds["user"] + seconds.get("kernel", 0) == approx(0.3, abs=0.03)
    assert seconds["asleep"] == approx(0.5, abs=0.03) and seconds["lock"] > 0.1


def test_for_sets_how_long_it_measures_and_refuses_nonsense(scene, build):
    assert scene.why(seconds=0.3)["duration"] == approx(0.3, abs=0.15)
    for typed in "soon", "1ms", "25h", "-3":
        result = build.run("perfstatctl", "why", "--config", "/dev/null", "--for", typed, status=2)
        assert "--for takes a duration" in result.stderr


def test_without_bpf_pressure_tells_of_disks_and_memory(scene, ctl):
    def why(name):
        (answer,) = ctl(reader="syscall").json("why", "--for", "1.2s", "--cgroup", scene.path(name))
        assert any(spot.startswith("locks, peers") for spot in answer["not_looked_at"])
        return answer

    scene.limit_io("reader", "riops", 100)
    scene.run("reader", f"1 read={scene.file('table', 8)} done")
    answer = why("reader")
    assert (answer["verdict"], answer["io_limit_holder"]) == ("disk", scene.path("reader", "blkio")), answer
    assert answer["device"] == scene.device

    scene.limit_memory("small", 6)
    scene.limit_io("small", "riops", 4000)
    scene.run("small", f"1 touch={scene.file('large', 12)} done")
    time.sleep(1)
    answer = why("small")
    assert (answer["verdict"], answer["memory_limit_holder"]) == ("memory", scene.path("small", "memory")), answer


def test_the_host_is_not_blamed_while_a_cgroup_fills_up_to_its_limit_again(scene):
    """One round of reclaim can free half of a cgroup's memory. Here a lower limit does that, for a moment."""
    scene.limit_memory("small", 6)
    scene.run("small", f"1 touch={scene.file('large', 12)} done")
    wait_for("it to have had most pages once", lambda: scene.done("small") > 8000)
    scene.limit_io("small", "riops", 100)
    for megabytes in 3, 6:
        scene.limit_memory("small", megabytes)
    answer = scene.ask("small")

    # On a host that is full too, nobody knows who has taken its pages.
    is_roomy = os.sysconf("SC_AVPHYS_PAGES") > os.sysconf("SC_PHYS_PAGES") / 2
    holders = [scene.path("small", "memory"), *[None] * (not is_roomy)]
    assert answer["verdict"] == "memory" and answer.get("memory_limit_holder") in holders, answer


def test_the_host_names_the_services_that_suffer_and_the_busiest_processes(scene):
    scene.limit_io("pod/db", "riops", 100)
    scene.run("pod/db", f"1 read={scene.file('table', 8)} done")
    scene.run("cache", "4 lock sleep=2000 unlock done sleep=100")
    batch = scene.run("batch", "1 spin=1000 done")
    answer = scene.why()
    ours = {item["cgroup"]: item["verdict"] for item in answer["services"] if item["cgroup"].startswith(scene.path(""))}
    assert ours == {scene.path("pod/db"): "disk", scene.path("cache"): "lock"}, answer
    assert {"pid": batch.pid, "comm": "stepped-load", "cpus": approx(1, abs=0.2)} in answer["processes"]


def test_a_server_that_never_answers_is_named_by_its_address(scene):
    """Like one on another host, it does nothing that would show its cgroup."""
    port = scene.port()
    scene.run("server", f"1 hear={port} park")
    scene.run("service", f"1 ask={port}")
    time.sleep(0.2)
    answer = scene.ask("service")
    assert answer["verdict"] == "peer" and answer["culprits"][0]["address"] == f"127.0.0.1:{port}", answer
