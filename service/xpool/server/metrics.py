"""The route that Prometheus reads."""

from typing import get_args

from fastapi import APIRouter
from fastapi.responses import PlainTextResponse
from prometheus_client import CollectorRegistry, Gauge, generate_latest

from xpool.execution.cluster.workers import Cluster
from xpool.jobs.runner import Runner
from xpool.jobs.store import JobStore
from xpool.schema.documents import Status


def router(runner: Runner, store: JobStore, cluster: Cluster) -> APIRouter:
    routes = APIRouter(tags=["health"])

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
