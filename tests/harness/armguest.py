"""The emulated arm64 machine (rigs/guest), and the programs built for it."""
import functools
import os
import shutil

from . import RIGS, TOP
from .guest import Guest, need_debian_12, run_rig
from .needs import IN_CI, need_tools

RIG = RIGS / "guest"


@functools.cache
def prepare(build):
    """Makes the machine and cross-builds the programs, which takes minutes the first time. Gives their folder."""
    need_debian_12()
    need_tools("qemu-system-aarch64", "aarch64-linux-gnu-gcc", "mmdebstrap", "fakeroot", "depmod", "cpio", "mke2fs")
    toolchain = run_rig(RIG, "prepare").splitlines()[-1]
    cross = build.folder / "guest"
    options = ["-DBUILD_TESTING=OFF", "-DCMAKE_INSTALL_PREFIX=/usr", f"-DPERFSTATD_WERROR={IN_CI}"]
    alone = ["flock", build.folder / "guest.lock"]  # other workers build into the same folder
    run_rig(*alone, "cmake", "-S", TOP, "-B", cross, "--toolchain", toolchain, *options)
    run_rig(*alone, "cmake", "--build", cross, "--parallel", str(os.cpu_count()))
    return cross


class ArmGuest(Guest):
    """Takes the rig's `options`. A script finds the programs in $build, and what the Debian package has in $package."""

    def __init__(self, build, folder, kernel, options):
        self.kernel, package = kernel, folder / "package"
        run_rig("env", f"DESTDIR={package}", "cmake", "--install", prepare(build))
        drop_ins = package / "etc/systemd/system/perfstatd.service.d"
        drop_ins.mkdir(parents=True)
        shutil.copy(TOP / "units/cap-sys-admin.conf", drop_ins)
        super().__init__(folder, [RIG, "run", "--kernel", kernel, *options], package=package, build=package / "usr/bin")
