"""Routes that plan, submit, list, watch and stop jobs."""

import asyncio
from collections.abc import AsyncIterable, Callable
from functools import partial
from itertools import islice
from typing import Annotated

from fastapi import APIRouter, Body, Depends, Header, Query, Request, Response
from fastapi.openapi.models import Example
from fastapi.sse import EventSourceResponse

from xpool.jobs.model import Job
from xpool.schema.documents import JobDocument, JobList, Link, PlanDocument
from xpool.schema.request import JobSpec
from xpool.server.callers import Caller, TheCaller, caller_of
from xpool.server.job_documents import job_document
from xpool.server.listing import JobFilters, matching_jobs
from xpool.server.problems import documented
from xpool.server.threads import LISTS, PLANS, STOPS

_POLL_SECONDS = 0.2
_POOL = {"source": "sst.nc", "window": 3, "stride": 2, "padding": 1}
_EXAMPLES: dict[str, Example] = {
    "pool": {"summary": "A 3x3 mean at stride 2", "value": {"inputs": _POOL}},
    "target": {
        "summary": "The same weighted by area, and written to a NetCDF file",
        "value": {"inputs": _POOL | {"target": "coarse.nc", "weights": "area"}},
    },
    "grid": {
        "summary": "Quarterly means on a 2.5° grid",
        "value": {
            "inputs": {"source": "sst.nc", "window": "QS", "resolution": 2.5, "weights": "area"}
        },
    },
    "backward": {
        "summary": "The gradient, given an earlier job's result as grad",
        "value": {"process": "backward", "inputs": _POOL | {"grad": "job:ID"}},
    },
}
SpecBody = Annotated[JobSpec, Body(openapi_examples=_EXAMPLES)]
IdempotencyKey = Annotated[
    str | None,
    Header(
        min_length=1,
        max_length=255,
        description="Sent again, it returns the same job, unless that has ended and has no result.",
    ),
]


def router(is_stopping: Callable[[], bool]) -> APIRouter:
    routes = APIRouter(tags=["jobs"], responses=documented(422))
    # A job's document leaves out the times that have not come yet.
    get = partial(routes.get, response_model_exclude_none=True)
    post = partial(routes.post, response_model_exclude_none=True)
    delete = partial(routes.delete, response_model_exclude_none=True)

    async def existing(job_id: str, request: Request) -> Job:
        return await (await caller_of(request)).poll_job(job_id)

    @get("/jobs/{job_id}", responses=documented(404))
    async def get_job(job_id: str, request: Request) -> JobDocument:
        """A job's status and progress."""
        return job_document(await existing(job_id, request), str(request.base_url))

    @routes.post("/plans", responses=documented(409, 503))
    async def plan_job(spec: SpecBody, caller: TheCaller) -> PlanDocument:
        """Check a job and show how it would be cut into blocks. Nothing runs."""
        return await PLANS.run(caller.dry_run, spec)

    @post("/jobs", status_code=201, responses=documented(409, 429, 503))
    async def submit_job(
        spec: SpecBody,
        caller: TheCaller,
        request: Request,
        response: Response,
        idempotency_key: IdempotencyKey = None,
    ) -> JobDocument:
        """Queue a job. What metadata can show to be wrong is refused here."""
        return created(await PLANS.run(caller.submit, spec, idempotency_key), request, response)

    @post("/jobs/{job_id}/cancel", responses=documented(404, 503))
    async def cancel_job(job_id: str, caller: TheCaller, request: Request) -> JobDocument:
        """Stop a job. One that has ended stays as it is."""
        await STOPS.run(caller.cancel, job_id)
        return await get_job(job_id, request)

    @delete("/jobs/{job_id}", responses=documented(404, 409, 503))
    async def dismiss_job(job_id: str, caller: TheCaller, request: Request) -> JobDocument:
        """Stop a job, and remove its result if the service keeps it. A target stays."""
        await STOPS.run(caller.dismiss, job_id)
        return await get_job(job_id, request)

    @get("/jobs")
    async def list_jobs(
        caller: TheCaller, request: Request, filters: Annotated[JobFilters, Query()]
    ) -> JobList:
        """List jobs, newest first."""
        return await LISTS.run(_page, caller, filters, request)

    # As a dependency, `existing` can still answer 404: the stream has not begun.
    @get("/jobs/{job_id}/events", responses=documented(404), response_class=EventSourceResponse)
    async def watch_job(
        job: Annotated[Job, Depends(existing)], request: Request
    ) -> AsyncIterable[JobDocument]:
        """The job's document, now and as it changes, until the job ends or the service stops."""
        yield job_document(job, str(request.base_url))
        while not job.has_ended and not is_stopping():
            await asyncio.sleep(_POLL_SECONDS)
            latest = await existing(job.id, request)
            if (latest.status, latest.updated) != (job.status, job.updated):
                job = latest
                yield job_document(job, str(request.base_url))

    return routes


def _page(caller: Caller, filters: JobFilters, request: Request) -> JobList:
    limit, base = filters.limit, str(request.base_url)
    jobs = list(islice(matching_jobs(caller, filters), limit + 1))
    links = [Link(href=str(request.url), rel="self")]
    if len(jobs) > limit:
        following = request.url.include_query_params(before=jobs[limit - 1].id)
        links.append(Link(href=str(following), rel="next"))
    return JobList(jobs=[job_document(job, base) for job in jobs[:limit]], links=links)


def created(job: Job, request: Request, response: Response) -> JobDocument:
    response.headers["Location"] = f"{request.base_url.path}jobs/{job.id}"
    return job_document(job, str(request.base_url))
