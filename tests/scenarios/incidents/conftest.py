import tempfile

import pytest
from harness.contention import CPUS
from harness.needs import need
from harness.scene import Scene


@pytest.fixture
def scene(tree):
    """Its folder is not in /tmp, which may be in memory."""
    need(len(CPUS) > 1, "two CPUs")
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder, Scene(tree, folder) as scene:
        yield scene
