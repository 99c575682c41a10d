"""What the service says about a job. ``base`` is its own URL, as the reader sees it."""

import json

from xpool.jobs.model import Job
from xpool.schema.documents import ADMIN, JobDocument, Link, Problem, ResultLink, Results
from xpool.schema.formats import FORMATS
from xpool.server.problems import problem_document

OGC_RELATIONS = "http://www.opengis.net/def/rel/ogc/1.0"


def job_document(job: Job, base: str) -> JobDocument:
    """The document takes the record's fields that have its own names, and ignores the others."""
    inputs = json.loads(job.spec.inputs.model_dump_json(exclude_unset=True))
    own = {"jobID": job.id, "processID": job.spec.process, "name": job.spec.inputs.name}
    derived = {"inputs": inputs, "result_gone": job.result_gone, "links": _links(job, base)}
    return JobDocument.model_validate(vars(job) | own | derived)


def results_document(job: Job, base: str) -> Results:
    if job.is_per_file:
        href = f"{base}jobs/{job.id}/files"
        listing = ResultLink(href=href, type="application/json", download=href)
        return Results(result=listing, target=job.target)
    format, href = FORMATS[job.format], f"{base}jobs/{job.id}/results/{job.result_name}"
    download = href if format.is_one_file else f"{href}.zip"
    result = ResultLink(href=href, type=format.media_type, download=download)
    return Results(result=result, target=job.target)


def failure_document(job: Job, base: str) -> Problem:
    """For a job that ended without a result. The standard leaves the types to each service."""
    status, cause = (409, job.cause or "other") if job.status == "failed" else (410, "dismissed")
    document = problem_document(status, no_result(job), type=f"urn:xpool:problem:{cause}")
    return document.model_copy(update={"instance": f"{base}jobs/{job.id}"})


def no_result(job: Job) -> str:
    return f"The job is {job.status}, and has no result. {job.message}"


def _links(job: Job, base: str) -> list[Link]:
    """Without url_for, which searches the routes for each link."""
    own = f"{base}jobs/{job.id}"
    links = [
        Link(href=own, rel="self"),
        Link(href=f"{own}/events", rel="monitor", type="text/event-stream"),
    ]
    if job.owner == ADMIN:
        links.append(Link(href=f"{base}dashboard/status", rel="related", type="text/html"))
    if job.status == "successful":
        links.append(Link(href=f"{own}/results", rel=f"{OGC_RELATIONS}/results"))
    return links
