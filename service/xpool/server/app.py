"""The service's routes and guards, put together."""

from collections.abc import Callable
from functools import partial

from fastapi import FastAPI

from xpool import __version__
from xpool.execution.cluster.workers import Cluster
from xpool.jobs.files import ACCESS_FOLDER, Files
from xpool.jobs.runner import Runner
from xpool.jobs.store import JobStore
from xpool.server import (
    dashboard,
    datasets,
    docs,
    health,
    jobs,
    offers,
    page,
    previews,
    results,
    sessions,
    uploads,
)
from xpool.server.access import Access, Policy
from xpool.server.addresses import PublicAddress
from xpool.server.bodies import BodyLimits
from xpool.server.callers import Caller
from xpool.server.ogc.routes import ogc_router
from xpool.server.problems import answer_errors_as_problems
from xpool.server.settings import Settings
from xpool.server.tokens import Tokens
from xpool_kernels import PoolingError


def create_app(
    settings: Settings,
    policy: Policy,
    tokens: Tokens,
    store: JobStore,
    files: Files,
    runner: Runner,
    cluster: Cluster,
    is_stopping: Callable[[], bool],
) -> FastAPI:
    browsers = sessions.Sessions(tokens, settings.state / ACCESS_FOLDER)
    app = FastAPI(
        title="xpool",
        summary="Spatial pooling, forward and backward, on Dask workers.",
        version=__version__,
        docs_url=None,
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
    )
    answer_errors_as_problems(app)
    app.state.caller_for = partial(Caller, store, files, runner)
    for router in (
        jobs.router(is_stopping),
        results.router(tokens),
        offers.router(cluster),
        uploads.router(),
        datasets.router(),
        previews.router(cluster),
        ogc_router(settings.allow_subscriber),
        sessions.router(tokens, browsers, policy.takes_token, settings.users is not None),
        health.router(store, runner, cluster),
        dashboard.router(cluster),
        docs.router(),
        page.router(),
    ):
        app.include_router(router)
    docs.describe_guards(app, has_token=policy.takes_token)
    _check_prefix(app, settings.root_path)

    # A request meets the last of these first.
    app.add_middleware(Access, policy, tokens, browsers)
    app.add_middleware(BodyLimits, settings.max_body, settings.max_upload)
    # Without a token, Host is all that keeps other sites out, and no header may replace it.
    app.add_middleware(PublicAddress, settings.root_path, trusts_proxy=not policy.is_local)
    return app


def _check_prefix(app: FastAPI, prefix: str) -> None:
    """A proxy may take the prefix off, so no route may look as if it still had it."""
    if prefix:
        paths = [*app.openapi()["paths"], "/docs", "/static", "/dashboard"]
        if prefix.split("/")[1] in {path.split("/")[1] for path in paths}:
            raise PoolingError(
                f"--root-path cannot be {prefix!r}, which begins like a route. Try /xpool{prefix}."
            )
