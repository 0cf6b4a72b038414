"""An emulated machine that boots once and then runs scripts, each of which leaves files for Python to judge."""
import json
import shlex
import shutil
import subprocess
import time
from pathlib import Path

from .needs import need
from .scrape import Scrape

SCRIPT_SECONDS = 600  # only a failing test waits this long
LIFETIME_SECONDS = 3600  # after which the rig ends a guest that was left behind


def run_rig(*command):
    result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def need_debian_12():
    release = Path("/etc/debian_version")
    need(release.exists() and release.read_text().startswith("12."), "Debian 12 to make the guest")


class Results:
    """What a script has left in its working folder."""

    def __init__(self, share):
        self.share = share

    def scrape(self, name):
        return Scrape((self.share / f"{name}.prom").read_text())

    def log(self, name):
        return (self.share / f"{name}.log").read_text()

    def lines(self, name):
        return [json.loads(line) for line in (self.share / f"{name}.jsonl").read_text().splitlines()]


class Guest:
    """A context manager. `rig` is the command that boots it, and every script gets the `variables`.

    The guest sees `folder` at the same path, and guest_loop.sh takes the scripts from there.
    """

    def __init__(self, folder, rig, **variables):
        self.folder, self.rig, self.variables, self.jobs = folder, rig, variables, 0
        folder.chmod(0o755)  # for the guest's unprivileged users
        for name in "guest.sh", "guest_loop.sh":
            shutil.copy(Path(__file__).with_name(name), folder)

    def __enter__(self):
        # To a guest, time in which it waits for one of this machine's CPUs is time in which its own stand still.
        # One with --icount does not notice, and gives way to the others.
        priority = [] if "--icount" in self.rig else ["nice", "-n", "-10"]
        command = [*priority, *self.rig, "--share", self.folder, "--timeout", str(LIFETIME_SECONDS), "--",
                   "bash", "guest_loop.sh"]
        with (self.folder / "rig.log").open("w") as log:
            self.process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        return self

    def __exit__(self, *exception):
        self.process.terminate()
        self.process.wait()

    @property
    def refuses_counter_times(self):
        """This release of Debian's lacks bpf_perf_event_read_value(). It is known once a script has run."""
        return Results(self.folder).log("release").startswith("6.12.122+")

    def run(self, script, **variables):
        """Runs a bash script in a new folder, with guest.sh's functions defined, and gives its Results."""
        self.jobs += 1
        job, draft = self.folder / str(self.jobs), self.folder / "draft"
        draft.mkdir(0o755)
        settings = [f"{name}={shlex.quote(str(value))}" for name, value in {**self.variables, **variables}.items()]
        (draft / "job.sh").write_text("\n".join([*settings, ". ../guest.sh", f". ./{script.name}", ""]))
        (draft / "job.log").touch()
        shutil.copy(script, draft)
        draft.rename(job)  # so that the guest never sees a part of it

        results, began = Results(job), time.monotonic()
        while not (job / "job.status").exists():
            assert self.process.poll() is None, results.log("job") + Results(self.folder).log("rig")
            if time.monotonic() - began > SCRIPT_SECONDS:
                self.__exit__()
                raise TimeoutError(f"{script.name} has not ended after {SCRIPT_SECONDS} s: {results.log('job')}")
            time.sleep(0.1)
        assert (job / "job.status").read_text() == "0\n", results.log("job")
        return results
