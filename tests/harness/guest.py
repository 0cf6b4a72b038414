"""The emulated arm64 machine (rigs/guest): a script runs in it, and leaves files for Python to judge."""
import os
import shutil
import subprocess
from pathlib import Path

from . import RIGS, TOP
from .needs import IN_CI, need, need_tools
from .scrape import Scrape


def run_rig(*command):
    result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def need_debian_12():
    release = Path("/etc/debian_version")
    need(release.exists() and release.read_text().startswith("12."), "Debian 12 to make the guest")


class Share:
    """The folder in which a guest's script runs, and leaves its results."""

    def __init__(self, share):
        self.share = share
        share.chmod(0o755)  # for the guest's unprivileged users
        shutil.copy(Path(__file__).with_suffix(".sh"), share)

    @staticmethod
    def shell(script, **variables):
        """The command that runs a bash script of the share, with guest.sh's functions defined."""
        return ["env", *(f"{name}={value}" for name, value in variables.items()),
                "bash", "-euo", "pipefail", "-c", '. ./guest.sh; . "./$0"', script.name]

    def scrape(self, name):
        return Scrape((self.share / f"{name}.prom").read_text())

    def log(self, name):
        return (self.share / f"{name}.log").read_text()


class Guest(Share):
    """Prepares the machine, which takes minutes the first time, and cross-builds the programs into `share`."""

    def __init__(self, build, share):
        need_debian_12()
        need_tools("qemu-system-aarch64", "aarch64-linux-gnu-gcc", "mmdebstrap", "fakeroot", "depmod", "cpio", "mke2fs")
        toolchain = run_rig(RIGS / "guest", "prepare").splitlines()[-1]
        cross = build.folder / "guest"
        options = ["-DBUILD_TESTING=OFF", "-DCMAKE_INSTALL_PREFIX=/usr", f"-DPERFSTATD_WERROR={IN_CI}"]
        alone = ["flock", build.folder / "guest.lock"]  # other workers build into the same folder
        run_rig(*alone, "cmake", "-S", TOP, "-B", cross, "--toolchain", toolchain, *options)
        run_rig(*alone, "cmake", "--build", cross, "--parallel", str(os.cpu_count()))

        super().__init__(share)
        self.cross = cross
        for program in cross / "perfstatd", cross / "perfstatd-web", cross / "perfstatctl":
            Path(shutil.copy(program, share)).chmod(0o755)

    def install(self):
        """Puts what the Debian package has into `installed` in the share, for a script to copy to the root."""
        root = self.share / "installed"
        run_rig("env", f"DESTDIR={root}", "cmake", "--install", self.cross)
        drop_ins = root / "etc/systemd/system/perfstatd.service.d"
        drop_ins.mkdir(parents=True)
        shutil.copy(TOP / "units/cap-sys-admin.conf", drop_ins)

    def run(self, script, *options, **variables):
        """Boots with the rig's `options`, and runs the script."""
        shutil.copy(script, self.share)
        run_rig(RIGS / "guest", "run", "--share", self.share, "--timeout", "600", *options, "--",
                *self.shell(script, **variables))
