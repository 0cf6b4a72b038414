"""What /proc says about a process."""
import contextlib
import os
import re
from pathlib import Path

# A web process has sockets, its pipe for the log, the files of the pages, and what its event loop is made of.
WEB_DESCRIPTORS = r"(socket|pipe):\[\d+\]|anon_inode:\[(eventpoll|eventfd|timerfd)\]|/memfd:perfstatd-page .*"


def parse_status(text):
    return {key: value.strip() for key, value in re.findall(r"^(\w+):(.*)", text, re.M)}


def status_of(pid):
    return parse_status(Path(f"/proc/{pid}/status").read_text())


def family_of(pid):
    """The process, and then its children."""
    return [pid, *map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split())]


def descriptors_of(pid):
    """What each one refers to, by its number. Some may be closing meanwhile, or the whole process."""
    links = {}
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        for fd in Path(f"/proc/{pid}/fd").iterdir():
            with contextlib.suppress(FileNotFoundError):
                links[int(fd.name)] = os.readlink(fd)
    return links


def assert_confined(status, descriptors):
    assert status["Name"] == "perfstatd-web" and "0" not in status["Uid"].split()
    assert {int(status[f"Cap{key}"], 16) for key in ("Prm", "Eff", "Inh", "Amb")} == {0}
    assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")
    assert len(descriptors) > 3
    assert [link for link in descriptors if not re.fullmatch(WEB_DESCRIPTORS, link)] == []
