"""A fleet under Prometheus 2, and then under Prometheus 3: pytest tests/fleet --build=build [--reference=FOLDER]"""
import contextlib
import tempfile
from pathlib import Path

import pytest
from harness.needs import need_root, need_tools

pytest.register_assert_rewrite("story")

from story import Fleet  # noqa: E402


@pytest.fixture(scope="session", params=["prometheus", "prometheus-3"])
def fleet(build, pytestconfig, request):
    """A Fleet whose story is over, and whose Prometheus still answers."""
    need_root()
    need_tools(request.param, "dbus-daemon", "busctl")
    # The folder of tmp_path may be too long for the bus's socket.
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as running:
        fleet = Fleet(build, Path(folder), pytestconfig.getoption("reference"), running, request.param)
        fleet.play()
        yield fleet
