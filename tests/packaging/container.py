"""A fresh Debian system under systemd-nspawn, without a network. Whatever it writes is forgotten."""
import hashlib
import os
import re
import shutil
import subprocess
from pathlib import Path

from harness import PATIENCE, wait_for
from harness.scrape import Scrape

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "perfstatd"
PATH = "/usr/sbin:/usr/bin:/sbin:/bin"


def run(*command, status=0, **options):
    """Returns the standard output."""
    result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=900, **options)
    assert result.returncode == status, f"{command}\n{result.stdout}{result.stderr}"
    return result.stdout


def make_tree(packages):
    """A minimal system of this machine's release, kept for the next run."""
    release = re.search(r"^VERSION_CODENAME=(\w+)", Path("/etc/os-release").read_text(), re.M)[1]
    include = ",".join(sorted({"systemd", "systemd-sysv", "dbus", "curl", *packages}))
    tree = CACHE / f"{release}-{hashlib.sha256(include.encode()).hexdigest()[:12]}"
    if not tree.exists():
        fields = "deb $(REPO_URI) $(RELEASE) $(COMPONENT)"
        sources = run("apt-get", "indextargets", "--format", fields, "Identifier: Packages", "Origin: Debian")
        assert sources, "apt knows no Debian source: run apt-get update"
        options = "Acquire::Retries 3; " + run("apt-config", "dump", "Acquire::http", "Acquire::https")
        partial = tree.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        CACHE.mkdir(parents=True, exist_ok=True)
        run("unshare", "--mount", "mmdebstrap", "--variant=apt", f"--include={include}", f"--aptopt={options}",
            release, partial, *sorted(set(sources.splitlines())))
        partial.rename(tree)
    return tree


class Container:
    """A context manager. `binds` maps folders inside to folders of this machine, which are read-only there."""

    def __init__(self, tree, binds, log_file):
        command = [
            "systemd-nspawn", "--quiet", f"--directory={tree}", "--volatile=overlay", "--register=no", "--keep-unit",
            "--private-network", "--link-journal=no", "--resolv-conf=off", "--console=pipe", "--boot",
            "--system-call-filter=perf_event_open bpf", "--capability=CAP_PERFMON,CAP_BPF",
            *(f"--bind-ro={outside}:{inside}" for inside, outside in binds.items()),
        ]
        self.log_file, self.init = log_file, None
        with log_file.open("w") as log:
            self.process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log,
                                            env={**os.environ, "SYSTEMD_NSPAWN_UNIFIED_HIERARCHY": "1"})

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        try:
            if self.init:  # pytest shows this when the test fails
                print(self.sh("journalctl --no-pager --unit 'perfstatd*' --unit dbus"))
        finally:
            self.process.terminate()
            self.process.wait(PATIENCE)

    def find_init(self):
        assert self.process.poll() is None, self.log_file.read_text()
        for pid in Path(f"/proc/{self.process.pid}/task/{self.process.pid}/children").read_text().split():
            if os.path.exists(f"/proc/{pid}/root/run/dbus/system_bus_socket"):
                if not os.path.samefile(f"/proc/{pid}/root", "/"):
                    return pid

    def wait_until_booted(self):
        self.init = wait_for("the container's systemd", self.find_init)
        self.sh("systemctl start multi-user.target dbus.service")

    def sh(self, script, status=0):
        environment = {"PATH": PATH, "DEBIAN_FRONTEND": "noninteractive"}
        return run("nsenter", "--all", f"--target={self.init}", "bash", "-ec", script, status=status,
                   env=environment).strip()

    def show(self, name, unit="perfstatd.service"):
        return self.sh(f"systemctl show --value --property {name} {unit}")

    def scrape(self):
        return Scrape(self.sh("curl --silent --show-error --fail http://127.0.0.1:10370/metrics"))

    def leftovers(self):
        return self.sh("find / -xdev -iname '*perfstat*'; find /run -iname '*perfstat*'").split()
