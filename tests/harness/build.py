"""The programs of one build folder."""
import os
import subprocess

from . import PATIENCE

# A sanitizer's report has to end the program, with a status that no test expects.
ENVIRONMENT = {
    **os.environ,
    "ASAN_OPTIONS": "exitcode=99",
    "UBSAN_OPTIONS": "exitcode=99:halt_on_error=1:print_stacktrace=1",
}


class Build:
    def __init__(self, folder):
        self.folder = folder

    def run(self, program, *arguments, status=0, under=(), input=""):
        """Runs a program to its end and checks its exit status. `under` is a command that wraps it."""
        result = subprocess.run(
            [*under, self.folder / program, *arguments],
            input=input,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            env=ENVIRONMENT,
            timeout=PATIENCE,
        )
        assert result.returncode == status, result.stderr
        return result
