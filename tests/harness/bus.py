"""A private message bus, and the daemon's clients on it."""
import contextlib
import ctypes
import json
import re
import subprocess

from . import PATIENCE, wait_for
from .build import ENVIRONMENT

NAME, PATH = "org.perfstatd.Daemon1", "/org/perfstatd/Daemon1"
CONFIG = """<busconfig>
  <listen>{}</listen>
  <policy context="default">
    <allow user="*"/> <allow own="*"/> <allow send_destination="*"/> <allow receive_sender="*"/>
  </policy>
</busconfig>"""


def plain(value):
    """busctl's JSON without its type annotations."""
    if isinstance(value, dict):
        return plain(value["data"]) if set(value) == {"type", "data"} else {k: plain(v) for k, v in value.items()}
    return [plain(item) for item in value] if isinstance(value, list) else value


@contextlib.contextmanager
def background(command, **options):
    with subprocess.Popen(command, env=ENVIRONMENT, text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


class Bus:
    def __init__(self, build, folder, kind="session"):
        self.build, self.folder, self.kind, self.running = build, folder, kind, contextlib.ExitStack()
        self.address = f"unix:path={folder}/bus"
        self.busctl = ["busctl", f"--address={self.address}", "--json=short"]
        # The other kind leads nowhere, so that no program can end up on one of this machine's own buses.
        addresses = {"session": f"unix:path={folder}/none", "system": f"unix:path={folder}/none", kind: self.address}
        self.env = ["env", *(f"DBUS_{kind.upper()}_BUS_ADDRESS={address}" for kind, address in addresses.items())]
        self.flags = ["--config", folder / "empty.json", "--bus", kind]
        (folder / "empty.json").write_text("{}")
        (folder / "bus.conf").write_text(CONFIG.format(self.address))

    def start(self):
        command = ["dbus-daemon", "--nofork", "--print-address", f"--config-file={self.folder}/bus.conf"]
        self.process = self.running.enter_context(background(command, stdout=subprocess.PIPE))
        assert self.process.stdout.readline()

    def stop(self):
        self.running.close()

    def run(self, *words, under=()):
        command = [*under, *self.busctl, *map(str, words)]
        return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)

    def wait_for_daemon(self):
        wait_for(NAME, lambda: self.run("get-property", NAME, PATH, NAME, "State").returncode == 0)

    def call(self, member, *arguments, interface=NAME):
        """Takes busctl's signature and arguments. Returns the answer, if the method has one."""
        result = self.run("call", "--", NAME, PATH, interface, member, *arguments)
        assert result.returncode == 0, result.stderr
        return plain(json.loads(result.stdout))[0] if result.stdout else None

    def error(self, member, *arguments, under=()):
        """The error of a call that has to fail, as "Name: message". Only busctl's debug log has the name."""
        words = "call", "--", NAME, PATH, NAME, member, *arguments
        result = self.run(*words, under=[*under, "env", "SYSTEMD_LOG_LEVEL=debug", "SYSTEMD_LOG_TARGET=console"])
        error = re.search(r"error-name=org\.perfstatd\.Error\.(\w+) error-message=(.*)", result.stderr)
        assert result.returncode != 0 and error, result.stdout + result.stderr
        return f"{error[1]}: {error[2]}"

    def properties(self):
        return self.call("GetAll", "s", NAME, interface="org.freedesktop.DBus.Properties")

    def wait_for_state(self, state):
        wait_for(f"the state {state}", lambda: self.properties()["State"] == state)

    def ctl(self, command, *arguments, status=0, under=()):
        words = command, *self.flags, *arguments
        return self.build.run("perfstatctl", *words, status=status, under=[*self.env, *under])

    def ctl_in_background(self, command, *arguments, **options):
        return background([*self.env, self.build.folder / "perfstatctl", command, *self.flags, *arguments], **options)

    @contextlib.contextmanager
    def changes(self):
        """Gives a function that returns the changed properties of each signal so far."""
        log = self.folder / "signals"
        command = [*self.busctl, "monitor", f"--match=type=signal,path={PATH}"]

        def signals():
            return [json.loads(line) for line in log.read_text().split("\n")[:-1]]

        def hears():
            self.run("emit", PATH, "org.example.Test", "Hello")
            return signals()

        with log.open("w") as out, background(command, stdout=out):
            wait_for("the monitor", hears)
            yield lambda: [plain(x["payload"])[1] for x in signals() if x["member"] == "PropertiesChanged"]

    @contextlib.contextmanager
    def client(self):
        """Gives libsystemd, and an sd_bus that is connected to this bus."""
        library, bus = ctypes.CDLL("libsystemd.so.0"), ctypes.c_void_p()
        library.sd_bus_new(ctypes.byref(bus))
        library.sd_bus_set_address(bus, self.address.encode())
        library.sd_bus_set_bus_client(bus, True)
        try:
            assert library.sd_bus_start(bus) >= 0
            yield library, bus
        finally:
            library.sd_bus_close_unref(bus)

    @contextlib.contextmanager
    def connection(self):
        """Gives call(member, signature, *ctypes_values). Unlike with busctl, all calls have the same sender."""
        with self.client() as (library, bus):

            def call(member, signature="", *values):
                words = (word.encode() for word in (NAME, PATH, NAME, member))
                assert library.sd_bus_call_method(bus, *words, None, None, signature.encode(), *values) >= 0

            yield call
