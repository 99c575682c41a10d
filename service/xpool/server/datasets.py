"""Routes that look at data: folders, a source's variables, and pictures of a job."""

from fastapi import APIRouter

from xpool.jobs.files import Files
from xpool.jobs.store import JobStore
from xpool.pipeline.workers import Cluster


def router(store: JobStore, files: Files, cluster: Cluster) -> APIRouter:
    return APIRouter(tags=["datasets"])
