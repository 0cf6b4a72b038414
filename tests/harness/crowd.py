"""Clients of a test's daemon that never finish a request."""
import contextlib
import select
import socket
import ssl

from . import PATIENCE


def dial(daemon):
    host, _, port = daemon.address.rpartition(":")
    return socket.create_connection((host, int(port)), PATIENCE)


def was_closed(connection):
    """By the daemon; whatever it sent before stays unread."""
    poll = select.poll()
    poll.register(connection, select.POLLRDHUP)
    return bool(poll.poll(0))


def client_hello(context):
    out = ssl.MemoryBIO()
    with contextlib.suppress(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), out, server_hostname="127.0.0.1").do_handshake()
    return out.read()


class Crowd(contextlib.AbstractContextManager):
    """Takes the kind of each client: idle, trickling, or under TLS half_hello and whole_hello."""

    def __init__(self, daemon, kinds):
        self.daemon, self.kinds = daemon, kinds
        self.connections = [self._connect(kind) for kind in kinds]

    def __exit__(self, *exception):
        for connection in self.connections:
            connection.close()

    def _connect(self, kind):
        connection, context = dial(self.daemon), self.daemon.context
        if kind == "trickling":
            connection = context.wrap_socket(connection, server_hostname="127.0.0.1") if context else connection
            connection.sendall(b"GET /metrics HTTP/1.1\r\nHost: test\r\nX-Slow: ")
        elif kind != "idle":
            hello = client_hello(context)
            connection.sendall({"half_hello": hello[: len(hello) // 2], "whole_hello": hello}[kind])
        return connection

    def trickle(self):
        for kind, connection in zip(self.kinds, self.connections):
            if kind == "trickling":
                with contextlib.suppress(OSError):  # closed() tells
                    connection.send(b"x")

    def closed(self):
        """The indexes of those that the daemon has closed."""
        return [n for n, connection in enumerate(self.connections) if was_closed(connection)]

    def replenish(self):
        for n in self.closed():
            self.connections[n].close()
            self.connections[n] = self._connect(self.kinds[n])
