"""Routes for probes."""

from fastapi import APIRouter, HTTPException

from xpool import __version__
from xpool.execution.cluster.workers import Cluster
from xpool.schema.documents import Health, Readiness
from xpool.server.problems import documented


def router(cluster: Cluster) -> APIRouter:
    routes = APIRouter(tags=["health"])

    @routes.head("/health", include_in_schema=False)
    @routes.get("/health")
    async def get_health() -> Health:
        """The process lives."""
        return Health(version=__version__)

    @routes.head("/ready", include_in_schema=False)
    @routes.get("/ready", responses=documented(503))
    async def get_readiness() -> Readiness:
        """A worker is there to run jobs."""
        if workers := len(cluster.running_workers()):
            return Readiness(workers=workers)
        raise HTTPException(
            503,
            "No Dask worker is connected, or Dask has paused them all for lack of memory. "
            "Jobs wait for one.",
        )

    return routes
