"""What could hold the daemon up. Each lasts while its context does."""
import contextlib
import ctypes
import os
import signal
import socket

from . import metric
from .bus import NAME, PATH
from .daemon import Daemon


def many_metrics(n):
    """Settings for large pages and answers."""
    return {"define": [metric(f"m{i}", f"page\\-faults + {i}") for i in range(n)],
            "metrics": [f"m{i}" for i in range(n)], "scopes": ["system", "socket", "core", "cpu"]}


def raw_events(n):
    return [f"cpu/event=0xc4,umask={i % 250},cmask={i // 250}/" for i in range(n)]


@contextlib.contextmanager
def unread_answers(bus, n):
    """Calls GetMetrics({}) n times, and reads no answer."""
    words = [word.encode() for word in (NAME, PATH, NAME, "GetMetrics")]
    with bus.client() as (library, handle):
        for _ in range(n):
            call = ctypes.c_void_p()
            assert library.sd_bus_message_new_method_call(handle, ctypes.byref(call), *words) >= 0
            assert library.sd_bus_message_append(call, b"a{sv}", 0) >= 0
            assert library.sd_bus_send(handle, call, ctypes.byref(ctypes.c_uint64())) >= 0
            library.sd_bus_message_unref(call)
        assert library.sd_bus_flush(handle) >= 0
        yield


@contextlib.contextmanager
def stopped(process):
    process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        process.send_signal(signal.SIGCONT)


def unread_page(daemon):
    """A connection that has asked for /metrics, and takes next to nothing of it."""
    host, _, port = daemon.address.rpartition(":")
    connection = socket.socket()
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 256)  # which keeps the sender's buffer small
    connection.connect((host, int(port)))
    connection.sendall(b"GET /metrics HTTP/1.1\r\nHost: test\r\n\r\n")
    return connection


@contextlib.contextmanager
def with_full_log(build, folder, **settings):
    """Gives a daemon whose standard error is a full pipe, and the other end of that."""
    os.mkfifo(pipe := folder / "log")
    with open(os.open(pipe, os.O_RDWR | os.O_NONBLOCK), "r+b", buffering=0) as end:
        with Daemon(build, folder, under=["sh", "-c", 'exec "$@" 2>"$0"', pipe], **settings) as daemon:
            daemon.wait_until_serving()
            while end.write(b"\n" * 4096) or end.write(b"\n"):
                pass
            yield daemon, end
