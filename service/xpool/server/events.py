"""A job's changes, as server-sent events."""

import asyncio
from collections.abc import AsyncIterable, Callable
from typing import Annotated

from fastapi import APIRouter, Depends, Request
from fastapi.sse import EventSourceResponse

from xpool.jobs.model import Job
from xpool.jobs.store import JobStore
from xpool.schema.documents import JobDocument
from xpool.server.jobs import find_job, job_document
from xpool.server.problems import documented
from xpool.server.threads import STATUS

_POLL_SECONDS = 0.2


def router(store: JobStore, is_stopping: Callable[[], bool]) -> APIRouter:
    routes = APIRouter(tags=["jobs"], responses=documented(404, 422))

    # As a dependency, it can still answer 404: the stream has not begun.
    async def existing(job_id: str) -> Job:
        return await STATUS.run(find_job, store, job_id)

    @routes.get(
        "/jobs/{job_id}/events",
        response_class=EventSourceResponse,
        response_model_exclude_none=True,
    )
    async def watch_job(
        job: Annotated[Job, Depends(existing)], request: Request
    ) -> AsyncIterable[JobDocument]:
        """The job's document, now and as it changes, until the job ends or the service stops."""
        yield job_document(job, request)
        while not job.has_ended and not is_stopping():
            await asyncio.sleep(_POLL_SECONDS)
            latest = await existing(job.id)
            if (latest.status, latest.updated) != (job.status, job.updated):
                job = latest
                yield job_document(job, request)

    return routes
