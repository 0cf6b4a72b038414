"""Options and fixtures of the black-box tests: pytest tests/scenarios --build=build"""
import contextlib
import functools
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

from harness import TOP  # noqa: E402
from harness.build import Build  # noqa: E402
from harness.bus import Bus  # noqa: E402
from harness.cgroups import READERS, Tree, check_method  # noqa: E402
from harness.ctl import Ctl  # noqa: E402
from harness.daemon import Daemon  # noqa: E402
from harness.machines import boot_order  # noqa: E402
from harness.needs import need, need_root, need_tools  # noqa: E402
from harness.supervisor import Supervisor  # noqa: E402
from harness.threads import Threads  # noqa: E402


def pytest_addoption(parser):
    parser.addoption("--build", type=Path, default=TOP / "build", help="the folder with perfstatd and perfstatctl")
    parser.addoption("--reference", type=Path, help="the folder with perf's answers, for the conformance tests")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    items.sort(key=boot_order)


@pytest.fixture(scope="session")
def build(pytestconfig):
    return Build(pytestconfig.getoption("build").resolve())


@pytest.fixture(scope="session")
def ctl(build, tmp_path_factory):
    """ctl(host=None, cpuid=None, **settings) gives a Ctl."""
    return functools.partial(Ctl, build, tmp_path_factory.mktemp("ctl"))


@pytest.fixture(scope="session")
def machine(build, tmp_path_factory, request):
    """The running Guest of a test that is marked with machines.on()."""
    with request.param(build, tmp_path_factory.mktemp("guest")) as guest:
        yield guest


@pytest.fixture
def start(build, tmp_path):
    """start(*flags, host=None, under=(), **settings) gives a Daemon that has taken its first sample.

    When the test ends, each one is stopped and has to exit with status 0.
    """
    with contextlib.ExitStack() as daemons:

        def start(*flags, **options):
            folder = Path(tempfile.mkdtemp(dir=tmp_path))
            daemon = daemons.enter_context(Daemon(build, folder, *flags, **options))
            daemon.wait_until_serving()
            return daemon

        yield start


@pytest.fixture(params=["bpf", "syscall"])
def reader(request):
    """Each way of reading the real kernel's counters."""
    need_root()
    return request.param


@pytest.fixture
def start_with_reader(start, reader):
    """Like start(), for a daemon that uses `reader`."""

    def start_with_reader(*flags, **options):
        daemon = start(*flags, reader=reader, **options)
        need("'reader' is bpf, but" not in daemon.log, f"a build and a kernel with BPF: {daemon.log}")
        assert daemon.scrape().reader == reader
        return daemon

    return start_with_reader


@pytest.fixture
def bus(build, request):
    """A private session bus that is running. An indirect parameter of "system" makes it pass for the system's."""
    need_root()
    need_tools("dbus-daemon", "busctl")
    # The folder of tmp_path may be too long for a socket, and is closed to other users.
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        bus = Bus(build, Path(folder), getattr(request, "param", "session"))
        with contextlib.closing(bus.running):
            bus.start()
            yield bus


@pytest.fixture
def serve(bus, start):
    """Like start(), for a daemon that answers on `bus`."""

    def serve(under=(), **options):
        daemon = start("--bus", bus.kind, under=[*bus.env, *under], **options)
        bus.wait_for_daemon()
        return daemon

    return serve


@pytest.fixture
def supervisor():
    need_root()
    with tempfile.TemporaryDirectory() as folder, contextlib.closing(Supervisor(Path(folder))) as supervisor:
        yield supervisor


@pytest.fixture
def threads(build):
    with Threads(build) as threads:
        yield threads


@pytest.fixture
def tree(build):
    """A cgroup of the test's own, which is removed with all that is below it."""
    need_root()
    with Tree(build) as tree:
        yield tree


@pytest.fixture(params=READERS)
def method(request):
    """Each way of counting per cgroup."""
    return request.param


@pytest.fixture
def attribute(tree, start, method):
    """attribute(*globs, options={}, **keys) starts a daemon for `tree`, with `options` as for start()."""

    def attribute(*globs, options=(), **keys):
        return check_method(start(**{**tree.settings(method, *globs, **keys), **dict(options)}), method)

    return attribute
