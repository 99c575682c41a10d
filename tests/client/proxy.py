"""A reverse proxy that records requests, and fails on demand."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx


class Handler(BaseHTTPRequestHandler):
    """It leaves Host out, so the service's links lead past it."""

    def forward(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {name: value for name, value in self.headers.items() if name != "Host"}
        path = self.path.removeprefix("/prefix")
        return self.server.http.request(self.command, path, headers=headers, content=body)

    def answer(self, status, headers=(), body=b""):
        self.send_response(status)
        for name, value in {"content-length": len(body), **dict(headers)}.items():
            if name != "transfer-encoding":
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)
        self.server.sent += len(body)

    def relay(self):
        response = self.forward()
        self.answer(response.status_code, response.headers, response.content)

    def do_GET(self):
        self.server.seen.append(f"{self.command} {self.path}")
        (self.server.faults.pop(0) if self.server.faults else Handler.relay)(self)

    do_HEAD = do_POST = do_DELETE = do_GET

    def log_message(self, *arguments):
        pass


def break_off(handler):
    response = handler.forward()
    headers = {**response.headers, "content-length": len(response.content)}
    handler.answer(response.status_code, headers, response.content[: len(response.content) // 2])


def answering(*answer):
    return lambda handler: handler.answer(*answer)


@contextmanager
def proxy_to(url):
    """Each function in its ``faults`` handles one request."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}/prefix"
        server.seen, server.faults, server.sent = [], [], 0
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        with httpx.Client(base_url=url, timeout=60, trust_env=False) as server.http:
            try:
                yield server
            finally:
                server.shutdown()
