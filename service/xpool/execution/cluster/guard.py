"""A guard for the HTTP port of a Dask scheduler or worker, which Dask's TLS leaves open.

As a ``--preload``, it lets only ``/health`` through without the cluster's key.
"""

import hmac
from collections.abc import Collection
from typing import Any

from tornado.httputil import HTTPMessageDelegate, HTTPServerRequest
from tornado.routing import Router
from tornado.web import Application, ErrorHandler

from xpool.execution.cluster.keys import dashboard_password
from xpool_kernels import PoolingError

PASSWORD_HEADER = "X-Xpool-Cluster"


def dask_setup(node: Any) -> None:
    guard_http(node, open_paths=["/health"])


def guard_http(node: Any, open_paths: Collection[str] = ()) -> None:
    if not (password := dashboard_password(node.security)):
        raise PoolingError("The guard needs a key. Set distributed.comm.tls.client.key.")
    node.http_server.request_callback = _Guard(node.http_application, password, open_paths)


class _Guard(Router):
    """A router that refuses requests without the cluster's password."""

    def __init__(self, app: Application, password: str, open_paths: Collection[str]) -> None:
        self._app, self._password, self._open_paths = app, password.encode(), open_paths

    def find_handler(self, request: HTTPServerRequest, **options: Any) -> HTTPMessageDelegate:
        # Taken out, since Bokeh copies a request's headers into its page.
        given = request.headers.pop(PASSWORD_HEADER, "").encode()
        if hmac.compare_digest(given, self._password) or request.path in self._open_paths:
            return self._app.find_handler(request, **options)
        return self._app.get_handler_delegate(request, ErrorHandler, {"status_code": 403})
