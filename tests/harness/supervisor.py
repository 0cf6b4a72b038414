"""A stand-in for systemd's side of NOTIFY_SOCKET, with its descriptor store."""
import os
import select
import socket
import sys
import threading

from . import wait_for

# Moves the descriptors that it is given to 3 and up, and becomes the daemon.
LAUNCHER = """
import fcntl, os, sys
given = [int(fd) for fd in sys.argv[1].split()]
copies = [fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, 3 + len(given)) for fd in given]
for fd in given:
    os.close(fd)
for n, fd in enumerate(copies, 3):
    os.dup2(fd, n)
os.execvpe(sys.argv[2], sys.argv[2:], {**os.environ, "LISTEN_PID": str(os.getpid())})
"""


def hangs_up(fd):
    poll = select.poll()
    poll.register(fd, 0)
    return bool(poll.poll(0))


class Supervisor:
    """`messages` has each notification as a dict, and `store` the (name, descriptor) pairs."""

    def __init__(self, folder):
        self.path, self.messages, self.store = str(folder / "notify"), [], []
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.socket.bind(self.path)
        self.thread = threading.Thread(target=self._listen)
        self.thread.start()

    def close(self):
        self.socket.sendto(b"", self.path)
        self.thread.join()
        self.socket.close()
        for _, fd in self.store:
            os.close(fd)

    def _listen(self):
        while (received := socket.recv_fds(self.socket, 4096, 253))[0]:
            message = dict(line.split("=", 1) for line in received[0].decode().splitlines())
            if message.get("FDSTOREREMOVE") == "1":
                self.forget(message["FDNAME"])
            for fd in received[1]:
                if message.get("FDSTORE") == "1" and (message.get("FDPOLL") == "0" or not hangs_up(fd)):
                    self.store.append((message["FDNAME"], fd))
                else:
                    os.close(fd)
            self.messages.append(message)

    def forget(self, name):
        for entry in [entry for entry in self.store if entry[0] == name]:
            self.store.remove(entry)
            os.close(entry[1])

    def catch_up(self):
        """Returns once all that has been sent so far is dealt with."""
        mark = str(len(self.messages))
        self.socket.sendto(f"MARK={mark}".encode(), self.path)
        wait_for("the notifications", lambda: {"MARK": mark} in self.messages)

    def told(self, key):
        self.catch_up()
        return [message[key] for message in self.messages if key in message]

    def stored(self, name):
        self.catch_up()
        return [fd for stored_as, fd in self.store if stored_as == name]

    def options(self, **environment):
        """What start() needs to run a daemon under this supervisor, and hand it the store."""
        self.catch_up()
        # systemd promises no order.
        names, fds = [name for name, _ in self.store[::-1]], [fd for _, fd in self.store[::-1]]
        environment.update(NOTIFY_SOCKET=self.path, LISTEN_FDS=len(fds), LISTEN_FDNAMES=":".join(names))
        variables = [f"{key}={value}" for key, value in environment.items() if fds or not key.startswith("LISTEN")]
        launcher = [sys.executable, "-ISc", LAUNCHER, " ".join(map(str, fds))]
        return {"under": [*launcher, "env", *variables], "pass_fds": fds}
