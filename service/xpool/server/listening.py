"""The service's socket."""

import resource
import socket
from contextlib import suppress
from typing import Any

from xpool.server.problems import problem
from xpool_kernels import PoolingError

_BUSY = b"HTTP/1.1 503 Service Unavailable\r\nRetry-After: 1\r\nConnection: close\r\n"
_BUSY += b"Content-Type: application/problem+json\r\nContent-Length: %d\r\n\r\n%b"


class Listener(socket.socket):
    """A listening socket that leaves enough file descriptors for jobs, by refusing callers."""

    def __init__(self, host: str, port: int) -> None:
        try:
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            super().__init__(fileno=socket.create_server((host, port), family=family).detach())
        except OSError as error:
            raise PoolingError(
                f"Cannot listen on {host}:{port}: {error.strerror}. Choose another --port."
            ) from error
        # Connections inherit this. Without it, each small answer waits 40 ms to be acknowledged.
        self.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # A download holds two descriptors, and half of all are left for jobs.
        self._most = _raise_file_limit() // 4
        self._accepted: list[socket.socket] = []

    @property
    def url(self) -> str:
        host, port = self.getsockname()[:2]
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        return f"http://{f'[{host}]' if ':' in host else host}:{port}"

    def accept(self) -> tuple[socket.socket, Any]:
        connection, address = super().accept()
        if len(self._accepted) >= self._most:
            self._accepted = [one for one in self._accepted if one.fileno() >= 0]
        if len(self._accepted) >= self._most:
            _turn_away(connection)
            raise ConnectionAbortedError  # The event loop passes over this.
        self._accepted.append(connection)
        return connection, address


def _turn_away(connection: socket.socket) -> None:
    body = problem(503, "The service has too many connections. Try again.").body
    with connection, suppress(OSError):
        connection.send(_BUSY % (len(body), body), socket.MSG_DONTWAIT)
        # To close with a request unread would reset the connection, and lose the answer.
        connection.recv(2**16, socket.MSG_DONTWAIT)


def _raise_file_limit() -> int:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    # macOS names no hard limit, and may yet refuse more than 10240.
    for wanted in (2**16, 10240, hard):
        if soft < wanted <= hard:
            with suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
                return wanted
    return soft
