"""perfstatctl why on real servers, whose clients measure the speed."""
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
from harness import wait_for
from harness.contention import CPUS
from harness.incidents import verdict_of
from harness.needs import need, need_tools

pytestmark = pytest.mark.incident

AS_NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]


class Lines:
    """Counts the lines that a client writes, one for each piece of work."""

    def __init__(self, scene, name):
        self.path = scene.counter(name)
        self.file = scene.enter_context(self.path.open("w"))

    def __call__(self):
        return self.path.read_bytes().count(b"\n")


def ask_for_a_while(scene, name):
    answer = scene.ask(name, seconds=2)
    answer.pop("columns")
    print(scene.ask(name, seconds=1, as_json=False))
    return answer


def check_cure(scene, speed, cure, least_gain=1.5):
    before = speed()
    cure()
    after = speed()
    print(f"{before:.0f} to {after:.0f} a second")
    assert after > least_gain * before


class Postgres:
    def __init__(self, scene):
        folders = sorted(Path("/usr/lib/postgresql").glob("*/bin/pgbench"))
        need(folders, "PostgreSQL")
        self.scene, self.programs, self.data, self.port = scene, folders[-1].parent, scene.folder / "data", scene.port()
        shutil.chown(scene.folder, 65534)
        subprocess.run([*AS_NOBODY, self.programs / "initdb", "--no-sync", "-U", "test", self.data], check=True,
                       capture_output=True, cwd="/")
        scene.start("db", *AS_NOBODY, self.programs / "postgres", "-D", self.data, "-p", self.port, "-k", scene.folder,
                    "-c", "listen_addresses=127.0.0.1", "-c", "autovacuum=off", "-c", "shared_memory_type=mmap",
                    "-c", "dynamic_shared_memory_type=mmap", cwd="/", stderr=subprocess.DEVNULL)
        scene.callback(self.stop)
        wait_for("PostgreSQL", lambda: subprocess.run(self.client("pg_isready"), capture_output=True).returncode == 0)
        self.sql("create table counts as select generate_series(1, 1000) id, 0 n; create index on counts (id)")

    def stop(self):
        """In good order, so that it removes its shared memory."""
        self.scene.stop("clients")
        (server,) = self.scene.services["db"]
        server.send_signal(3)
        server.wait()

    def client(self, program, host="127.0.0.1"):
        return [self.programs / program, "-h", host, "-p", str(self.port), "-U", "test"]

    def sql(self, query):
        command = [*self.client("psql"), "-XAtc", query, "postgres"]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    def bench(self, script, host="127.0.0.1"):
        self.scene.stop("clients")
        (self.scene.folder / "script").write_text(script)
        self.scene.start("clients", *self.client("pgbench", host), "-n", "-c", "16", "-T", "120", "-f",
                         self.scene.folder / "script", "postgres", stderr=subprocess.DEVNULL)
        before = self.done()
        wait_for("transactions", lambda: self.done() > before + 50)

    def done(self):
        return int(self.sql("select sum(n) from counts"))

    def speed(self):
        return self.scene.speed("db", 1, self.done)


UPDATE = "update counts set n = n + 1 where id = :id;\n"


def test_postgresql_under_an_io_limit(scene):
    postgres = Postgres(scene)
    scene.limit_io("db", "wiops", 100)
    postgres.bench("\\set id random(1, 1000)\n" + UPDATE)
    answer = ask_for_a_while(scene, "db")
    assert answer["verdict"] == "disk" and "waiting" not in answer["causes"], answer
    assert (answer["device"], answer["io_limit_holder"]) == (scene.device, scene.path("db", "blkio"))
    assert (scene.path("db"), "disk") in [(item["cgroup"], item["verdict"]) for item in scene.why()["services"]]
    assert scene.gain_from_cpus("db", 0.5, postgres.done) < 1.5
    check_cure(scene, postgres.speed, lambda: scene.limit_io("db", "wiops", None))


@pytest.mark.parametrize("over", ["tcp", "unix"])
def test_postgresql_under_a_row_lock(scene, over):
    postgres = Postgres(scene)
    host = "127.0.0.1" if over == "tcp" else scene.folder
    transaction = f"begin;\n{UPDATE}\\sleep 10 ms\ncommit;\n"
    postgres.bench("\\set id 1\n" + transaction, host)
    answer = ask_for_a_while(scene, "db")
    assert answer["verdict"] == "lock" and "waiting" not in answer["causes"] and answer["culprits"][0]["self"], answer
    assert scene.gain_from_cpus("db", 0.3, postgres.done) < 1.5
    check_cure(scene, postgres.speed, lambda: postgres.bench("\\set id :client_id + 1\n" + transaction, host))


def test_redis_with_its_one_thread_saturated(scene):
    need_tools("redis-server", "redis-benchmark", "redis-cli")
    port = str(scene.port())
    server = scene.start("redis", "redis-server", "--port", port, "--bind", "127.0.0.1", "--save", "", cwd=scene.folder)

    def redis(*words):
        return subprocess.run(["redis-cli", "-p", port, *words], capture_output=True, text=True).stdout

    def bench(loops):
        scene.stop("clients")
        scene.start("clients", "redis-benchmark", "-p", port, "-c", "4", "-n", "100000000", "eval",
                    f"for i = 1, {loops} do end redis.call('incr', 'done')", "0")
        before = done()
        wait_for("requests", lambda: done() > before + 10)

    def done():
        return int(redis("get", "done").strip() or 0)

    wait_for("redis", lambda: redis("ping") == "PONG\n")
    bench(400000)
    answer = ask_for_a_while(scene, "redis")
    assert verdict_of(answer) == "running" and [thread["tid"] for thread in answer["saturated"]] == [server.pid], answer
    assert scene.gain_from_cpus("redis", 0.3, done) < 1.5
    check_cure(scene, lambda: scene.speed("redis", 0.5, done), lambda: bench(100000))


UPSTREAM = """
import http.server, pathlib, sys, time
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        time.sleep(float(pathlib.Path(sys.argv[2]).read_text() or 0))
        self.send_response(204)
        self.end_headers()
    def log_message(self, *arguments):
        pass
http.server.ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""

CLIENTS = """
import contextlib, os, sys, threading, time, urllib.request
def ask():
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    while True:
        try:
            opener.open(sys.argv[1]).close()
            os.write(1, b"\\n")
        except OSError:
            time.sleep(0.05)
for _ in range(4):
    threading.Thread(target=ask).start()
"""

EIGHT_REQUESTS = """
import http.client, sys
for _ in range(8):
    connection = http.client.HTTPConnection("127.0.0.1", int(sys.argv[1]))
    connection.request("GET", "/")
    connection.getresponse().close()
"""


def test_nginx_before_a_slow_upstream(scene):
    need_tools("nginx")
    port, upstream, delay, done = scene.port(), scene.port(), scene.folder / "delay", Lines(scene, "clients")
    folders = "".join(f"{name}_temp_path {scene.folder}; " for name in "client_body proxy fastcgi uwsgi scgi".split())
    (scene.folder / "nginx.conf").write_text(f"""
        daemon off; user root; pid {scene.folder}/pid; worker_processes 2; events {{}}
        http {{ access_log off; {folders}
            server {{ listen 127.0.0.1:{port}; location / {{ proxy_pass http://127.0.0.1:{upstream}; }} }} }}""")
    delay.write_text("0.1")
    scene.start("upstream", sys.executable, "-c", UPSTREAM, upstream, delay)
    nginx = shutil.which("nginx", path="/usr/sbin:/usr/bin")
    scene.start("nginx", nginx, "-e", "stderr", "-c", scene.folder / "nginx.conf")
    scene.start("clients", sys.executable, "-c", CLIENTS, f"http://127.0.0.1:{port}/", stdout=done.file)
    wait_for("requests", lambda: done() > 8)

    answer = ask_for_a_while(scene, "nginx")
    assert answer["causes"] == ["peer"] and answer["culprits"][0]["cgroup"] == scene.path("upstream"), answer
    assert scene.gain_from_cpus("nginx", 0.3, done) < 1.5
    check_cure(scene, lambda: scene.speed("nginx", 0.5, done), lambda: delay.write_text("0.02"))

    scene.stop("clients")
    time.sleep(0.1)
    assert scene.ask("nginx", seconds=0.5)["verdict"] == "idle"


@pytest.mark.parametrize("client", ["curl", "wget", "python"])
def test_a_client_that_connects_for_each_request(scene, client):
    """They wait in a poll of several descriptors, in select, and in a read."""
    need_tools("curl", "wget")
    port, delay = scene.port(), scene.folder / "delay"
    delay.write_text("0.1")
    scene.start("server", sys.executable, "-c", UPSTREAM, port, delay)
    url = f"http://127.0.0.1:{port}/"
    wait_for("the server", lambda: subprocess.run(["curl", "-s", "--noproxy", "*", url]).returncode == 0)
    command = {"curl": ["curl", "-s", "--noproxy", "*", *[url] * 8], "wget": ["wget", "-qO-", "--no-proxy", *[url] * 8],
               "python": [sys.executable, "-c", EIGHT_REQUESTS, port]}[client]

    answer = scene.why("--", *scene.joining("client"), *command, seconds=10)
    (seconds,) = (item["share"] * answer["duration"] for item in answer["wall"] if item["state"] == "peer")
    assert answer["verdict"] == "peer" and answer["culprits"][0]["cgroup"] == scene.path("server"), answer
    assert seconds > 0.65, "the server has slept for 0.8 s"


def test_dd_with_one_large_sync_under_a_limit(scene):
    """The kernel may count all of it at once, before `why` has looked."""
    def write():
        return scene.why("--", *scene.joining("dd"), "dd", "if=/dev/zero", f"of={scene.folder}/out", "bs=1M", "count=8",
                         "conv=fsync", seconds=10)

    scene.limit_io("dd", "wbps", 5 << 20)
    answer = write()
    assert (answer["verdict"], answer["io_limit_holder"]) == ("disk", scene.path("dd", "blkio")), answer
    scene.limit_io("dd", "wbps", None)
    assert write()["duration"] < answer["duration"] / 2


def test_make_with_more_jobs_than_cpus(scene):
    need_tools("make", "cc")
    scene.is_fair = True
    (scene.folder / "unit.c").write_text("".join(f"int f{n}(int x) {{ return x * {n}; }}\n" for n in range(150)))
    rules = "all: $(addprefix job,$(shell seq 12))\njob%:\n\t@cc -O2 -c -o /dev/null unit.c\n"
    (scene.folder / "Makefile").write_text(rules)

    def make(jobs, cpus):
        return scene.why("--", *scene.joining("make", cpus), "make", "-s", "-C", scene.folder, f"-j{jobs}", seconds=60)

    crowded, spread = make(6, CPUS[-1:]), make(6, CPUS)
    scene.is_fair = False
    alone = make(1, CPUS)
    print(f"{crowded['duration']:.2f} s on one CPU, {spread['duration']:.2f} s on all")
    assert crowded["verdict"] == "waiting" and crowded["culprits"][0]["self"], crowded
    assert spread["duration"] < crowded["duration"] / 1.3
    assert verdict_of(alone) == "running" and "waiting" not in alone["causes"], alone


PYTHON_SERVICE = """
import http.server, pathlib, sys, threading, time
lock = threading.Lock()
class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    def do_GET(self):
        with lock if pathlib.Path(sys.argv[2]).exists() else threading.Lock():
            time.sleep(0.02)
        self.send_response(204)
        self.end_headers()
    def log_message(self, *arguments):
        pass
http.server.ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""


def test_a_python_service_behind_a_lock_of_its_own(scene):
    """Its lock looks like a queue. Only a request that the thread has been seen to wait for is evidence."""
    port, uses_lock, done = scene.port(), scene.folder / "lock", Lines(scene, "clients")
    uses_lock.touch()
    scene.start("service", sys.executable, "-c", PYTHON_SERVICE, port, uses_lock)
    scene.start("clients", sys.executable, "-c", CLIENTS, f"http://127.0.0.1:{port}/", stdout=done.file)
    wait_for("requests", lambda: done() > 8)

    answer = ask_for_a_while(scene, "service")
    words = scene.ask("service", as_json=False)
    assert answer["verdict"] in ("lock", "unknown") and set(answer["causes"]) <= {"lock"}, answer
    assert re.search(r"in a futex, woken by its own threads|waits for a lock", words) and "more CPUs" not in words
    assert scene.gain_from_cpus("service", 0.3, done) < 1.5
    check_cure(scene, lambda: scene.speed("service", 0.5, done), uses_lock.unlink)
    assert "lock" not in scene.ask("service")["causes"]
    assert scene.ask("clients")["culprits"][0]["cgroup"] == scene.path("service")
