"""Servers that a test starts on loopback: perfstatd, and the part that it shares with any other."""
import contextlib
import gzip
import http.client
import json
import os
import signal
import subprocess
import time
from pathlib import Path

from . import PATIENCE, free_address, wait_for
from .build import ENVIRONMENT
from .processes import descriptors_of, family_of
from .scrape import Scrape


def connect(address, context=None):
    """Speaks TLS if it is given an SSLContext."""
    if context:
        return contextlib.closing(http.client.HTTPSConnection(address, timeout=PATIENCE, context=context))
    return contextlib.closing(http.client.HTTPConnection(address, timeout=PATIENCE))


def ask(connection, path, headers=None, method="GET"):
    """Returns the response, with its body as it came as `body`, and unpacked as `text`."""
    connection.request(method, path, headers=headers or {})
    response = connection.getresponse()
    response.body = response.read()
    packed = response.getheader("Content-Encoding") == "gzip"
    response.text = (gzip.decompress(response.body) if packed else response.body).decode()
    return response


def get(address, path, headers=None, context=None):
    with connect(address, context) as connection:
        return ask(connection, path, headers)


class Server:
    """A context manager: leaving it sends SIGTERM, and any exit status but 0 fails the test."""

    context, headers = None, None  # the SSLContext and the headers that get() uses by default

    def __init__(self, command, address, log_file, pass_fds=()):
        self.address, self.log_file, self.expected_status = address, log_file, 0
        with log_file.open("w") as log:
            self.process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stderr=log, env=ENVIRONMENT, pass_fds=pass_fds
            )

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.process.terminate()
        try:
            self.process.wait(PATIENCE)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()
        print(self.log)  # pytest shows it when the test fails
        assert self.process.returncode == self.expected_status, self.log

    def stop(self):
        self.process.terminate()
        assert self.process.wait(PATIENCE) == 0, self.log

    def kill(self):
        self.expected_status = -signal.SIGKILL
        self.process.kill()
        self.process.wait()

    @property
    def log(self):
        return self.log_file.read_text(errors="replace")

    @property
    def pids(self):
        """Its own, and those of its children."""
        return family_of(self.process.pid)

    def cpu_seconds(self):
        ticks = [Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13] for pid in self.pids]
        return sum(int(user) + int(system) for user, system in ticks) / os.sysconf("SC_CLK_TCK")

    def get(self, path, headers=None):
        return get(self.address, path, self.headers if headers is None else headers, self.context)

    def answers(self, path):
        assert self.process.poll() is None, self.log
        try:
            return self.get(path).status == 200
        except ConnectionRefusedError:
            return False


class Daemon(Server):
    """perfstatd on the real kernel, or on the Simhost `host`. `under` is a command that execs it."""

    def __init__(self, build, folder, *flags, host=None, under=(), pass_fds=(), context=None, headers=None, **settings):
        self.context, self.headers = context, headers
        settings.setdefault("interval", "100ms")
        settings.setdefault("window", settings["interval"])
        settings.setdefault("scopes", ["system", "socket", "cpu"])
        # It follows all of this machine's cgroups and threads, and so whatever other tests do. None leaves it unset.
        if settings.setdefault("waiting", False) is None:
            del settings["waiting"]
        settings.setdefault("listen", [free_address()])
        # With a file of its own, the daemon ignores whatever this machine has in /etc.
        self.config, self.settings = folder / "perfstatd.json", settings
        self.configure()
        wrappers = [*under, *(host.command(folder) if host else ())]
        command = [*wrappers, build.folder / "perfstatd", "--config", self.config, "--bus", "none", *flags]
        super().__init__(command, settings["listen"][0], folder / "perfstatd.log", pass_fds)

    def configure(self, **changes):
        """Writes the settings that the daemon started with, but for these changes."""
        self.config.write_text(json.dumps({**self.settings, **changes}, default=str))

    def reload(self, **changes):
        """Reloads by signal with settings that differ from those in force. Returns the first scrape under them."""
        old = self.scrape().settings_hash
        self.configure(**changes)
        self.process.send_signal(signal.SIGHUP)
        return wait_for("new settings", lambda: (scrape := self.scrape()).settings_hash != old and scrape)

    def reload_files(self, outcome="reloaded"):
        """Reloads by signal when only what the settings point to may differ, and waits for this in the log."""
        before = self.log.count(outcome)
        self.process.send_signal(signal.SIGHUP)
        wait_for(f"'{outcome}' in the log", lambda: self.log.count(outcome) > before)

    def errors(self, cause):
        """As of now: /metrics is written once a sample, so this waits for the next one."""
        return self.scrape_after(1).value("perfstatd_errors_total", cause=cause)

    @property
    def web_pid(self):
        return wait_for("the web process", lambda: self.pids[1:])[0]

    def descriptors(self):
        """The collector's."""
        return descriptors_of(self.process.pid)

    def open_counters(self):
        """How many descriptors of the real kernel's counters the daemon has."""
        return sum("[perf_event]" in link for link in self.descriptors().values())

    def wait_until_serving(self):
        wait_for("/metrics", lambda: self.answers("/metrics"))
        self.scrape_at(1)

    def scrape(self):
        response = self.get("/metrics")
        assert response.status == 200
        return Scrape(response.text)

    def scrape_at(self, sample):
        """The first scrape that shows this many samples, or more."""
        return wait_for(f"sample {sample}", lambda: (scrape := self.scrape()).samples >= sample and scrape)

    def scrape_after(self, samples):
        """Waits for this many samples that begin after the call. The second one's interval lies wholly after it."""
        now, shown = time.time(), self.scrape().samples
        scrape = self.scrape_at(shown + 1)
        # A scrape does not wait for a sample that is under way, so the next one to show may have been read already.
        is_new = scrape.samples == shown + 1 and scrape.sampled_at >= now
        last = shown + samples + (not is_new)
        return scrape if scrape.samples >= last else self.scrape_at(last)
