"""A web server on loopback that serves a folder in ranges, and misbehaves on demand."""

import re
import threading
from contextlib import contextmanager
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

PAGE = b"<!DOCTYPE html><html><body>Sign in</body></html>"


class Handler(BaseHTTPRequestHandler):
    """It has no HEAD, as a signed URL has none."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def setup(self):
        super().setup()
        self.server.connections += 1

    def do_GET(self):
        self.server.seen.append(self.path)
        self.server.logins.add(self.headers["Authorization"])
        self.file = self.server.folder / unquote(urlsplit(self.path).path).lstrip("/")
        self.server.behave(self)

    def serve(self):
        self.answer(*self.usual())

    def usual(self, content=None):
        if not self.file.is_file():
            return 403 if self.file.is_dir() else 404, {"Content-Type": "text/html"}, PAGE
        data, status = content or self.file.read_bytes(), self.file.stat()
        headers = {
            "ETag": f'"{status.st_mtime_ns}"',
            "Last-Modified": formatdate(status.st_mtime, usegmt=True),
        }
        if not (asked := re.fullmatch(r"bytes=(\d*)-(\d*)", self.headers["Range"] or "")):
            return 200, headers, data
        first, last = asked.groups()
        span = (
            slice(int(first), int(last) + 1 if last else None) if first else slice(-int(last), None)
        )
        if not (span := range(len(data))[span]):
            return 416, {"Content-Range": f"bytes */{len(data)}"}, b""
        headers["Content-Range"] = f"bytes {span[0]}-{span[-1]}/{len(data)}"
        return 206, headers, data[span.start : span.stop]

    def answer(self, status, headers=(), body=b""):
        """A header of None is left out."""
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **dict(headers)}.items():
            if value is not None:
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 64

    def handle_error(self, *arguments):
        """Readers hang up on answers that they do not need."""

    def only(self, pattern, behave):
        """For the paths that match. The others are served as usual."""
        self.behave = lambda one: (behave if re.search(pattern, one.path) else Handler.serve)(one)


def answering(status, **headers):
    return lambda handler: handler.answer(status, headers)


@contextmanager
def web_server(folder, tls=None):
    folder.mkdir(exist_ok=True)
    with Server(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.url = f"http{'s' if tls else ''}://127.0.0.1:{server.server_port}"
        server.folder, server.behave = folder, Handler.serve
        server.seen, server.logins, server.connections = [], set(), 0
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
