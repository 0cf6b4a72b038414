"""A short run of tests/soak/run."""
import subprocess

from harness import PATIENCE, TOP
from harness.cgroups import find_mount
from harness.needs import need_root


def test_nothing_grows_or_falls_and_a_stop_is_not_made_up_for(build):
    need_root()
    find_mount()
    command = [TOP / "tests/soak/run", "--build", build.folder, "--seconds", "8", "--stop", "3"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=3 * PATIENCE)
    print(result.stdout, result.stderr)
    assert result.returncode == 0 and "FAILED" not in result.stdout and "heap" in result.stdout
