"""The emulated arm64 machine (rigs/guest): a script runs in it, and leaves files for Python to judge."""
import os
import shutil
import subprocess
from pathlib import Path

from . import RIGS, TOP
from .needs import IN_CI, need, need_tools
from .scrape import Scrape


def _run(*command):
    result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


class Guest:
    """Prepares the machine, which takes minutes the first time, and cross-builds the programs into `share`."""

    def __init__(self, build, share):
        release = Path("/etc/debian_version")
        need(release.exists() and release.read_text().startswith("12."), "Debian 12 to make the guest")
        need_tools("qemu-system-aarch64", "aarch64-linux-gnu-gcc", "mmdebstrap", "fakeroot", "depmod", "cpio", "mke2fs")
        toolchain = _run(RIGS / "guest", "prepare").splitlines()[-1]
        cross = build.folder / "guest"
        options = ["-DBUILD_TESTING=OFF", "-DCMAKE_INSTALL_PREFIX=/usr", f"-DPERFSTATD_WERROR={IN_CI}"]
        _run("cmake", "-S", TOP, "-B", cross, "--toolchain", toolchain, *options)
        _run("cmake", "--build", cross, "--parallel", str(os.cpu_count()))

        self.cross, self.share = cross, share
        share.chmod(0o755)  # for the guest's unprivileged users
        for program in cross / "perfstatd", cross / "perfstatctl":
            Path(shutil.copy(program, share)).chmod(0o755)
        shutil.copy(Path(__file__).with_suffix(".sh"), share)

    def install(self):
        """Puts what the Debian package has into `installed` in the share, for a script to copy to the root."""
        root = self.share / "installed"
        _run("env", f"DESTDIR={root}", "cmake", "--install", self.cross)
        drop_ins = root / "etc/systemd/system/perfstatd.service.d"
        drop_ins.mkdir(parents=True)
        shutil.copy(TOP / "units/cap-sys-admin.conf", drop_ins)

    def run(self, script, *options):
        """Boots with the rig's `options`, and runs a bash script in `share` with guest.sh's functions defined."""
        shutil.copy(script, self.share)
        shell = ["bash", "-euo", "pipefail", "-c", '. ./guest.sh; . "./$0"', script.name]
        _run(RIGS / "guest", "run", "--share", self.share, "--timeout", "600", *options, "--", *shell)

    def scrape(self, name):
        return Scrape((self.share / f"{name}.prom").read_text())

    def log(self, name):
        return (self.share / f"{name}.log").read_text()
