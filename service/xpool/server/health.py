"""Routes for probes and for Prometheus."""

from typing import get_args

from fastapi import APIRouter, HTTPException
from fastapi.responses import PlainTextResponse
from prometheus_client import CollectorRegistry, Gauge, generate_latest

from xpool import __version__
from xpool.execution.cluster.workers import Cluster
from xpool.jobs.runner import Runner
from xpool.jobs.store import JobStore
from xpool.schema.documents import Health, Readiness, Status
from xpool.server.problems import documented


def router(store: JobStore, runner: Runner, cluster: Cluster) -> APIRouter:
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

    @routes.get("/metrics", response_class=PlainTextResponse)
    def get_metrics() -> PlainTextResponse:
        """Jobs, blocks, bytes, retries and workers, in Prometheus's text format."""
        now, counts = CollectorRegistry(), store.count_by_status()
        jobs = Gauge("xpool_jobs", "Jobs in the store.", ["status"], registry=now)
        for status in get_args(Status):
            jobs.labels(status).set(counts.get(status, 0))
        workers = Gauge("xpool_workers", "Dask workers connected and not paused.", registry=now)
        workers.set(len(cluster.running_workers()))
        text = generate_latest(now) + generate_latest(runner.metrics.registry)
        return PlainTextResponse(text, media_type="text/plain; version=0.0.4")

    return routes
