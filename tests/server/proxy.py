"""A reverse proxy that shows a service under a path, and takes that path off as nginx does."""

import re
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress


class _Relay(socketserver.BaseRequestHandler):
    def handle(self):
        data = b""
        while b"\r\n\r\n" not in data:
            if not (more := self.request.recv(65536)):
                return
            data += more
        head, _, body = data.partition(b"\r\n\r\n")
        method, rest = head.decode("latin-1").split(" ", 1)
        if not rest.startswith(f"{self.server.prefix}/"):
            self.request.sendall(b"HTTP/1.1 421 Outside the prefix\r\nConnection: close\r\n\r\n")
            return
        head = f"{method} {rest.removeprefix(self.server.prefix)}"
        head = re.sub(r"(?im)^host:", "Host: inside.test\r\nX-Forwarded-Host:", head)
        if not re.search(r"(?im)^upgrade:", head):
            head = re.sub(r"(?i)\r\nconnection:[^\r]*", "", head) + "\r\nConnection: close"
        with socket.create_connection(("127.0.0.1", self.server.target)) as service:
            service.sendall(f"{head}\r\n\r\n".encode("latin-1") + body)
            threading.Thread(target=_pipe, args=(self.request, service), daemon=True).start()
            _pipe(service, self.request)


def _pipe(source, sink):
    with suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)


@contextmanager
def reverse_proxy(port, prefix):
    """The URL at which the service on that port is shown."""
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Relay) as server:
        server.prefix, server.target, server.daemon_threads = prefix, port, True
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_address[1]}{prefix}"
        server.shutdown()
