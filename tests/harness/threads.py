"""A process whose threads cause known numbers of page faults: scenarios/threads_at_work.c."""
import subprocess

from . import PATIENCE
from .build import ENVIRONMENT


class Threads:
    """A context manager. `under` is a command that runs the program."""

    def __init__(self, build, under=()):
        command = [*under, build.folder / "tests/scenarios/threads-at-work"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = subprocess.Popen(command, env=ENVIRONMENT, text=True, bufsize=1, **pipes)
        self.pid, self.tids = self.process.pid, []
        self.brief(1, 1)  # it is running, and past the faults of its start

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.kill()
        self.process.stdin.close()
        self.process.stdout.close()

    def _tell(self, *words):
        print(*words, file=self.process.stdin)
        return int(self.process.stdout.readline())

    def start(self, name, cpu=0):
        self.tids.append(self._tell("start", name, cpu))
        return self.tids[-1]

    def touch(self, tid, pages):
        self._tell("touch", self.tids.index(tid), pages)

    def end(self, tid):
        self._tell("end", self.tids.index(tid))

    def brief(self, threads, pages):
        self._tell("brief", threads, pages)

    def fork(self, pages):
        self._tell("fork", pages)

    def breed(self):
        self._tell("breed")

    def wake(self, pages):
        """Gives the number of threads that have been bred."""
        return self._tell("wake", pages)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def exit(self):
        self.process.stdin.close()
        assert self.process.wait(PATIENCE) == 0
