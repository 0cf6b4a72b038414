"""The programs of one build folder."""
import os
import subprocess

from . import PATIENCE
from .needs import need_tools

# A sanitizer's report has to end the program, with a status that no test expects.
ENVIRONMENT = {
    **os.environ,
    "ASAN_OPTIONS": "exitcode=99",
    "UBSAN_OPTIONS": "exitcode=99:halt_on_error=1:print_stacktrace=1",
}


class Build:
    def __init__(self, folder):
        self.folder = folder

    @property
    def has_sanitizer(self):
        return b"__asan_init" in (self.folder / "perfstatd").read_bytes()

    def cap(self, mebibytes=256):
        """The words that run a command with so much memory, and 20 s of CPU time."""
        need_tools("prlimit")
        # AddressSanitizer reserves terabytes of address space, so that build runs with no cap on memory.
        return ["prlimit", "--cpu=20", *([] if self.has_sanitizer else [f"--as={mebibytes << 20}"])]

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
