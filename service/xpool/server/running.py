"""Starting and stopping the service."""

import gc
import os
import socket
from collections.abc import Callable
from contextlib import ExitStack, closing

import uvicorn

from xpool.jobs.files import Files
from xpool.jobs.runner import Runner
from xpool.jobs.store import JobStore
from xpool.pipeline.workers import dask_cluster
from xpool.server.app import create_app
from xpool.server.logs import configure_logs
from xpool.server.settings import Settings
from xpool_kernels import PoolingError


def serve(settings: Settings, announce: Callable[[str], None]) -> None:
    """Run until a signal ends the process."""
    _hide_token_from_workers()
    configure_logs(settings.log_format)
    with ExitStack() as stack:
        # What can be refused comes first, before the seconds that workers take to start.
        listener = stack.enter_context(_listen(settings.host, settings.port))
        store = stack.enter_context(closing(JobStore(settings.state / "jobs.sqlite")))
        files = Files(settings.data, settings.state, settings.store_location, store)
        cluster = stack.enter_context(
            dask_cluster(settings.scheduler, settings.workers, settings.memory_limit)
        )
        runner = Runner(store, files, cluster, settings.limits, settings.retention)
        app = create_app(settings, store, files, runner, cluster, lambda: server.should_exit)
        server: uvicorn.Server = uvicorn.Server(
            uvicorn.Config(
                app,
                lifespan="off",
                log_config=None,
                access_log=False,
                proxy_headers=False,
                ws_max_size=settings.max_body,
                timeout_graceful_shutdown=3,
            )
        )
        stack.enter_context(runner.running(settings.max_jobs))

        url = _url(listener) + settings.root_path
        announce(f"xpool is serving at {url}")
        announce(f"The Dask dashboard is at {url}/dashboard/")
        # A full collection of all that was imported would hold every request up.
        gc.freeze()
        server.run([listener])


def _hide_token_from_workers() -> None:
    for name in [name for name in os.environ if name.upper() == "XPOOL_TOKEN"]:
        del os.environ[name]


def _url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://{f'[{host}]' if ':' in host else host}:{port}"


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise PoolingError(
            f"Cannot listen on {host}:{port}: {error.strerror}. Choose another --port."
        ) from error
    # Connections inherit this. Without it, each small answer waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
