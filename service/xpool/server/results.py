"""Routes that serve results."""

from html import escape
from pathlib import Path
from urllib.parse import quote

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import FileResponse, HTMLResponse

from xpool.documents import ResultLink, Results
from xpool.formats.outputs import OUTPUTS
from xpool.jobs.files import Files
from xpool.jobs.model import Job
from xpool.jobs.store import JobStore
from xpool.server.jobs import find_job
from xpool.server.problems import documented

_CONTENT = "/jobs/{job_id}/results/{path:path}"


def router(store: JobStore, files: Files) -> APIRouter:
    routes = APIRouter(tags=["results"], responses=documented(404, 409, 410, 422))

    def finished(job_id: str) -> tuple[Job, Path]:
        """Never 404 for a job that exists: a Zarr reader takes that for missing values."""
        job = find_job(store, job_id)
        if job.status not in ("successful", "dismissed"):
            raise HTTPException(409, f"The job is {job.status}, and has no result. {job.message}")
        if job.status == "dismissed" or not files.result(job).exists():
            raise HTTPException(
                410, "The job was dismissed or its result removed. Submit it again."
            )
        return job, files.result(job)

    @routes.get("/jobs/{job_id}/results", response_model_exclude_none=True)
    def get_results(job_id: str, request: Request) -> Results:
        """Where to read a successful job's result."""
        job, _ = finished(job_id)
        href = request.url_for("read_result", job_id=job.id, path=_name(job))
        link = ResultLink(href=str(href), type=OUTPUTS[job.format].media_type)
        return Results(result=link, target=job.target)

    @routes.head(_CONTENT, include_in_schema=False)
    @routes.get(_CONTENT, response_class=FileResponse)
    def read_result(job_id: str, path: str, request: Request) -> Response:
        """The result's file, or one key of its Zarr store. Ranges are supported."""
        job, result = finished(job_id)
        name, _, key = path.partition("/")
        found = _inside(result, key) if name == _name(job) else None
        if found is None:
            finished(job_id)
            raise HTTPException(404, f"The result has no {path!r}.")
        if found.is_dir():
            return _listing(found, request.url.path)
        if key:
            return FileResponse(found, media_type="application/octet-stream")
        filename = result.name if job.target else f"{job.id}{result.suffix}"
        return FileResponse(found, media_type=OUTPUTS[job.format].media_type, filename=filename)

    return routes


def _name(job: Job) -> str:
    return f"result{OUTPUTS[job.format].suffixes[0]}"


def _inside(result: Path, key: str) -> Path | None:
    try:
        path = (result / key).resolve(strict=True)
    except (OSError, RuntimeError, ValueError):
        return None
    return path if path.is_relative_to(result) else None


def _listing(folder: Path, url: str) -> HTMLResponse:
    """An index page, from which fsspec and wget learn what a store holds."""
    names = sorted(path.name + "/" * path.is_dir() for path in folder.iterdir())
    base = escape(url.rstrip("/"))
    return HTMLResponse(
        "".join(f'<a href="{base}/{quote(name)}">{escape(name)}</a><br>\n' for name in names)
    )
