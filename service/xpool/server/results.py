"""Routes that serve results."""

import re
from functools import partial
from html import escape
from typing import Annotated, Any, Literal
from urllib.parse import quote

from fastapi import APIRouter, HTTPException, Query, Request, Response
from fastapi.responses import FileResponse, HTMLResponse

from xpool.formats.zarr.completeness import LostChunkError, may_be_absent
from xpool.jobs.model import Job
from xpool.schema.documents import FileOutcomes, ReadToken, Results
from xpool.schema.formats import FORMATS
from xpool.schema.templates import per_file_only
from xpool.server.callers import Caller, TheCaller
from xpool.server.downloads import confined, file_response, zip_response
from xpool.server.file_names import file_name
from xpool.server.job_documents import OGC_RELATIONS, failure_document, no_result, results_document
from xpool.server.problems import OgcError, documented, problem_response
from xpool.server.tokens import Tokens
from xpool.storage import open_store
from xpool.storage.faults import storage_faults
from xpool.storage.paths import StoragePath

_CONTENT = "/jobs/{job_id}/results/{path:path}"
_CHUNK = re.compile(r".+/(c(/\d+)*|\d+(\.\d+)*)")
_RAW: dict[int | str, dict[str, Any]] = {
    204: {"description": "For an OGC client that asked for a raw answer: Link names the result."}
}
_PARTS: dict[int | str, dict[str, Any]] = {
    **{one: {"content": {"*/*": {}}} for one in (200, 206)},
    304: {"description": "Not Modified"},
    **documented(412, 416),
}


def finished(caller: Caller, job_id: str) -> tuple[Job, StoragePath]:
    """Never 404 for a job that exists: a Zarr reader takes that for missing values."""
    job = caller.find_job(job_id)
    if job.status not in ("successful", "dismissed"):
        raise HTTPException(409, no_result(job))
    if job.is_per_file:
        raise HTTPException(409, per_file_only(str(job.target)))
    if (result := caller.result(job)) is None:
        raise _gone()
    return job, result


def router(tokens: Tokens) -> APIRouter:
    routes = APIRouter(tags=["results"], responses=documented(404, 409, 410, 422, 503))

    @routes.get(
        "/jobs/{job_id}/results",
        response_model=Results,
        response_model_exclude_none=True,
        responses=_RAW,
    )
    def get_results(
        job_id: str,
        caller: TheCaller,
        request: Request,
        response: Annotated[
            Literal["document"] | None, Query(description="For a job that was submitted as raw.")
        ] = None,
    ) -> Results | Response:
        """Where to read a successful job's result."""
        job, base = caller.find_job(job_id), str(request.base_url)
        if not job.has_ended:
            raise OgcError(404, "result-not-ready", no_result(job))
        if job.status != "successful":
            return problem_response(failure_document(job, base))
        if caller.result(job) is None:
            raise _gone()
        results = results_document(job, base)
        if job.raw and response is None:
            href, kind = results.result.href, results.result.type
            link = f'<{href}>; rel="{OGC_RELATIONS}/results"; type="{kind}"'
            return Response(status_code=204, headers={"Link": link})
        return results

    @routes.get("/jobs/{job_id}/files", response_model_exclude_none=True)
    def get_files(job_id: str, caller: TheCaller) -> FileOutcomes:
        """For a job with one result for each file, what became of each."""
        job = caller.find_job(job_id)
        if outcomes := caller.outcomes(job):
            return outcomes
        reason = f"is {job.status}. {job.message}" if job.is_per_file else "has one result."
        raise HTTPException(409, f"There is no list of files: the job {reason}")

    @routes.get("/jobs/{job_id}/read-token")
    def get_read_token(job_id: str, caller: TheCaller) -> ReadToken:
        """A Bearer token that reads this job's result, and nothing else."""
        job, _ = finished(caller, job_id)
        return ReadToken(token=tokens.for_result(job.id, caller.user))

    @routes.head(_CONTENT, include_in_schema=False)
    @routes.get(_CONTENT, response_class=FileResponse, responses=_PARTS)
    def read_result(job_id: str, path: str, caller: TheCaller, request: Request) -> Response:
        """The result's file, one key of its Zarr store, or that store as a zip."""
        job, location = finished(caller, job_id)
        result = open_store(location)
        format = FORMATS[job.format]
        name, _, key = path.partition("/")
        with storage_faults():
            if format.is_one_file and path == job.result_name:
                return file_response(result, request, format.media_type, file_name(caller, job))
            if not format.is_one_file and path == f"{job.result_name}.zip":
                check = partial(finished, caller, job_id)
                try:
                    return zip_response(result, request, f"{file_name(caller, job)}.zip", check)
                except LostChunkError as error:
                    raise HTTPException(410, str(error)) from error
            if name == job.result_name and (found := result.member(key.rstrip("/"))):
                if found.is_file():
                    return file_response(found, request, "application/octet-stream")
                if not format.is_one_file and found.names():
                    return _listing(found.path, request.url.path)
            is_chunk = name == job.result_name and _CHUNK.fullmatch(key)
            if is_chunk and not may_be_absent(confined(result), key):
                raise _gone()
        # If the result was removed meanwhile, a 404 would read as missing values.
        finished(caller, job_id)
        raise HTTPException(404, f"The result has no {path!r}.")

    return routes


def _gone() -> HTTPException:
    return HTTPException(410, "The job's result has been removed or replaced. Run the job again.")


def _listing(folder: StoragePath, url: str) -> HTMLResponse:
    """An index page, from which fsspec and wget learn what a store holds."""
    names = sorted(path.name + "/" * path.is_dir() for path in folder.iterdir())
    base = escape(url.rstrip("/"))
    return HTMLResponse(
        "".join(f'<a href="{base}/{quote(name)}">{escape(name)}</a><br>\n' for name in names)
    )
