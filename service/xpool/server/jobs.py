"""Routes that plan, submit, watch and stop jobs."""

import json
from typing import Annotated

from fastapi import APIRouter, Body, Header, HTTPException, Query, Request, Response

from xpool.documents import JobDocument, JobList, Link, PlanDocument, Status
from xpool.jobs.model import Job
from xpool.jobs.runner import Runner
from xpool.jobs.store import JobStore
from xpool.server.problems import documented
from xpool.spec import JobSpec

_GEOMETRY = {"window": 3, "stride": 2, "padding": 1}
SpecBody = Annotated[
    JobSpec,
    Body(
        openapi_examples={
            "pool": {
                "summary": "A 3x3 mean at stride 2",
                "value": {"inputs": {"source": "sst.nc", **_GEOMETRY}},
            },
            "target": {
                "summary": "An area-weighted mean, written to a NetCDF file",
                "value": {
                    "inputs": {
                        "source": "sst.nc",
                        "target": "coarse.nc",
                        "window": 4,
                        "weights": "area",
                    }
                },
            },
            "backward": {
                "summary": "The gradient, given an earlier job's result as grad",
                "value": {
                    "process": "backward",
                    "inputs": {"source": "sst.nc", "grad": "job:ID", **_GEOMETRY},
                },
            },
        }
    ),
]


def find_job(store: JobStore, job_id: str) -> Job:
    if job := store.get(job_id):
        return job
    raise HTTPException(404, f"There is no job {job_id!r}. GET /jobs lists them.")


def router(store: JobStore, runner: Runner) -> APIRouter:
    routes = APIRouter(tags=["jobs"], responses=documented(422))

    @routes.post("/plans", responses=documented(403, 409))
    def plan_job(spec: SpecBody) -> PlanDocument:
        """Check a job and show how it would be cut into blocks. Nothing runs."""
        return runner.plan(spec).document()

    @routes.post(
        "/jobs", status_code=201, responses=documented(403, 409), response_model_exclude_none=True
    )
    def submit_job(
        spec: SpecBody,
        request: Request,
        response: Response,
        idempotency_key: Annotated[
            str | None, Header(min_length=1, description="Sent again, it returns the same job.")
        ] = None,
    ) -> JobDocument:
        """Queue a job. What metadata can show to be wrong is refused here."""
        job = runner.submit(spec, idempotency_key)
        response.headers["Location"] = request.url_for("get_job", job_id=job.id).path
        return _document(job, request)

    @routes.get("/jobs", response_model_exclude_none=True)
    def list_jobs(
        request: Request,
        status: Annotated[list[Status] | None, Query(description="May be repeated.")] = None,
        limit: Annotated[int, Query(ge=1, le=1000)] = 100,
        before: Annotated[str | None, Query(description="Only jobs older than this one.")] = None,
    ) -> JobList:
        """List jobs, newest first."""
        jobs = store.page(status or [], before, limit + 1)
        links = [Link(href=str(request.url), rel="self")]
        if jobs[limit:]:
            following = request.url.include_query_params(before=jobs[limit - 1].id)
            links.append(Link(href=str(following), rel="next"))
        return JobList(jobs=[_document(job, request) for job in jobs[:limit]], links=links)

    @routes.get("/jobs/{job_id}", responses=documented(404), response_model_exclude_none=True)
    def get_job(job_id: str, request: Request) -> JobDocument:
        """A job's status and progress."""
        return _document(find_job(store, job_id), request)

    @routes.post(
        "/jobs/{job_id}/cancel", responses=documented(404), response_model_exclude_none=True
    )
    def cancel_job(job_id: str, request: Request) -> JobDocument:
        """Stop a job. One that has ended stays as it is."""
        runner.cancel(find_job(store, job_id))
        return get_job(job_id, request)

    @routes.delete("/jobs/{job_id}", responses=documented(404), response_model_exclude_none=True)
    def dismiss_job(job_id: str, request: Request) -> JobDocument:
        """Stop a job, and remove its result if the service keeps it. A target stays."""
        runner.dismiss(find_job(store, job_id))
        return get_job(job_id, request)

    return routes


def _document(job: Job, request: Request) -> JobDocument:
    links = [Link(href=str(request.url_for("get_job", job_id=job.id)), rel="self")]
    if job.status == "successful":
        href = str(request.url_for("get_results", job_id=job.id))
        links.append(Link(href=href, rel="http://www.opengis.net/def/rel/ogc/1.0/results"))
    return JobDocument(
        jobID=job.id,
        processID=job.spec.process,
        status=job.status,
        progress=job.progress,
        message=job.message,
        warnings=job.warnings,
        created=job.created,
        started=job.started,
        finished=job.finished,
        updated=job.updated,
        inputs=json.loads(job.spec.inputs.model_dump_json(exclude_unset=True)),
        links=links,
    )
