"""The service, put together and run."""

import socket
from collections.abc import Callable
from contextlib import ExitStack, closing

import uvicorn
from fastapi import FastAPI
from fastapi.responses import RedirectResponse

from xpool import __version__
from xpool.jobs.files import Files
from xpool.jobs.runner import Runner
from xpool.jobs.store import JobStore
from xpool.pipeline.limits import Limits
from xpool.pipeline.workers import Cluster, dask_cluster
from xpool.server import health, jobs, results, uploads
from xpool.server.problems import answer_errors_as_problems
from xpool.server.settings import Settings
from xpool_kernels import PoolingError


def serve(settings: Settings, announce: Callable[[str], None]) -> None:
    """Run until a signal ends the process."""
    with ExitStack() as stack:
        # What can be refused comes first, before the seconds that workers take to start.
        listener = stack.enter_context(_listen(settings.host, settings.port))
        store = stack.enter_context(closing(JobStore(settings.state / "jobs.sqlite")))
        files = Files(
            [str(root) for root in settings.data], settings.state, str(settings.store_folder), store
        )
        cluster = stack.enter_context(
            dask_cluster(settings.scheduler, settings.workers, settings.memory_limit)
        )
        runner = Runner(store, files, cluster, Limits(), None)
        stack.enter_context(runner.running(settings.max_jobs))

        host, port = listener.getsockname()[:2]
        announce(f"xpool is serving at http://{f'[{host}]' if ':' in host else host}:{port}")
        announce(f"The Dask dashboard is at {cluster.dashboard_url}")
        app = _create_app(store, files, runner, cluster)
        config = uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=3)
        uvicorn.Server(config).run([listener])


def _create_app(store: JobStore, files: Files, runner: Runner, cluster: Cluster) -> FastAPI:
    app = FastAPI(
        title="xpool",
        summary="Spatial pooling, forward and backward, on Dask workers.",
        version=__version__,
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
    )
    answer_errors_as_problems(app)
    app.include_router(jobs.router(store, runner))
    app.include_router(results.router(store, files))
    app.include_router(uploads.router(files))
    app.include_router(health.router(cluster))
    app.add_api_route("/", lambda: RedirectResponse("docs"), include_in_schema=False)
    return app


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
