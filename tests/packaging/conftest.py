"""The packages and installations under test, each made once: pytest tests/packaging --build=build"""
import contextlib
import os
import re
import shutil

import pytest

from harness import TOP, metric
from harness.catalog import write_catalog
from harness.needs import need, need_root, need_tools

pytest.register_assert_rewrite("container")

from container import Container, make_tree, run  # noqa: E402


@pytest.fixture(scope="session")
def packages(tmp_path_factory):
    """The folder that has them, which a container sees as /mnt."""
    return tmp_path_factory.mktemp("packages")


@pytest.fixture(scope="session")
def make_package(build, packages):
    def make_package(script, *arguments):
        environment = {**os.environ, "JOBS": "2", "PERFSTATCTL": build.folder / "perfstatctl"}
        made = run(TOP / "packaging" / script, "--output", packages, *arguments, env=environment).split()
        (package,) = [packages / path for path in made if "dbgsym" not in path]
        return package

    return make_package


@pytest.fixture(scope="session")
def deb(make_package):
    need_tools("dh", "scdoc")
    return make_package("build-deb")


@pytest.fixture(scope="session")
def rpm(make_package):
    need_tools("rpmbuild", "scdoc")
    return make_package("build-rpm")


@pytest.fixture(scope="session")
def kernel_tree(tmp_path_factory):
    """Linux 6.99.1, whose catalog has one metric for any x86 CPU."""
    tree = tmp_path_factory.mktemp("linux")
    (tree / "Makefile").write_text("VERSION = 6\nPATCHLEVEL = 99\nSUBLEVEL = 1\n")
    write_catalog(tree / "tools/perf/pmu-events/arch", [metric("from_catalog", "faults / duration_time")])
    return tree


@pytest.fixture(scope="session")
def catalog_deb(make_package, kernel_tree):
    need_tools("dh")
    return make_package("build-catalog", "deb", kernel_tree)


@pytest.fixture(scope="session")
def catalog_rpm(make_package, kernel_tree):
    need_tools("rpmbuild")
    return make_package("build-catalog", "rpm", kernel_tree)


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    """A clone is built, installed in several ways into the folders of this one, and deleted with its build."""
    need_tools("git", "scdoc")
    need((TOP / ".git").exists(), "a git repository to clone")
    folder = tmp_path_factory.mktemp("installed")
    clone, objects = folder / "clone", folder / "clone/build"
    run("git", "clone", "--quiet", TOP, clone)
    run("cmake", "-S", clone, "-B", objects, "-DBUILD_TESTING=OFF")
    run("cmake", "--build", objects, "--parallel", "2")

    run("cmake", "--install", objects, "--prefix", folder / "prefix")
    (folder / "edited/etc/perfstatd").mkdir(parents=True)
    (folder / "edited/etc/perfstatd/perfstatd.json").write_text("// mine\n")
    for name, prefix in {"usr": "/usr", "edited": "/usr", "opt": "/opt/perfstatd"}.items():
        run("cmake", "--install", objects, "--prefix", prefix, env={**os.environ, "DESTDIR": folder / name})
    shutil.rmtree(clone)
    return folder


@pytest.fixture(scope="session")
def tree(deb):
    """There is no network inside, so it has what the .deb depends on already, and rpm."""
    need_root()
    need_tools("mmdebstrap", "systemd-nspawn", "nsenter")
    return make_tree(["rpm", *re.findall(r"(?:^|, )([\w.+-]+)", run("dpkg-deb", "--field", deb, "Depends"))])


@pytest.fixture
def boot(tree, packages, tmp_path):
    """boot(binds={}) gives a Container that has finished booting."""
    with contextlib.ExitStack() as stack:

        def boot(binds={}):
            container = stack.enter_context(Container(tree, {"/mnt": packages, **binds}, tmp_path / "console.log"))
            container.wait_until_booted()
            return container

        yield boot
