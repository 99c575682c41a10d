"""Routes that describe the service and its processes, and that execute one."""

from collections.abc import Sequence
from typing import Annotated, Literal

from fastapi import APIRouter, Path, Query, Request, Response

from xpool.errors import listed
from xpool.schema.documents import JobDocument, Link
from xpool.schema.request import PROCESSES, Process
from xpool.server import page
from xpool.server.access import wants_page
from xpool.server.callers import TheCaller
from xpool.server.job_documents import OGC_RELATIONS
from xpool.server.jobs import IdempotencyKey, created
from xpool.server.ogc.documents import (
    Conformance,
    Execution,
    LandingPage,
    ProcessDescription,
    ProcessList,
)
from xpool.server.ogc.execution import as_delivery, as_spec
from xpool.server.ogc.processes import describe, summarise
from xpool.server.problems import OgcError, documented
from xpool.server.threads import PLANS

_CLASSES = ("core", "ogc-process-description", "json", "job-list", "dismiss")
_ProcessId = Annotated[str, Path(json_schema_extra={"enum": list(PROCESSES)})]


def ogc_router(subscriber_prefixes: Sequence[str]) -> APIRouter:
    routes = APIRouter(tags=["OGC API - Processes"])

    @routes.get("/", response_model=LandingPage, responses=documented(422))
    async def get_landing_page(
        request: Request, response: Response, f: Literal["json", "html"] | None = None
    ) -> LandingPage | Response:
        """The web page for a client that accepts text/html, and otherwise the landing page."""
        response.headers["Vary"] = "Accept"
        return page.index() if wants_page(request) else _landing_page(request)

    @routes.get("/conformance")
    async def get_conformance() -> Conformance:
        """The standard's conformance classes that the service meets."""
        base = "http://www.opengis.net/spec/ogcapi-processes-1/1.0/conf"
        classes = (*_CLASSES, "callback") if subscriber_prefixes else _CLASSES
        return Conformance(conformsTo=[f"{base}/{name}" for name in classes])

    @routes.get("/processes", responses=documented(422))
    async def list_processes(
        request: Request,
        limit: Annotated[int, Query(ge=1, le=10_000)] = 10,
        offset: Annotated[int, Query(ge=0)] = 0,
    ) -> ProcessList:
        """The kinds of job."""
        end = offset + limit
        links = [Link(href=str(request.url), rel="self")]
        if end < len(PROCESSES):
            links.append(Link(href=str(request.url.include_query_params(offset=end)), rel="next"))
        summaries = [summarise(one, str(request.base_url)) for one in PROCESSES[offset:end]]
        return ProcessList(processes=summaries, links=links)

    @routes.get("/processes/{process_id}", responses=documented(404, 422))
    async def get_process(process_id: _ProcessId, request: Request) -> ProcessDescription:
        """A process with its inputs and its output."""
        return describe(_find(process_id), str(request.base_url))

    @routes.post(
        "/processes/{process_id}/execution",
        status_code=201,
        responses=documented(404, 409, 422, 429, 503),
        response_model_exclude_none=True,
    )
    async def execute_process(
        process_id: _ProcessId,
        execution: Execution,
        caller: TheCaller,
        request: Request,
        response: Response,
        idempotency_key: IdempotencyKey = None,
    ) -> JobDocument:
        """Queue a job, as POST /jobs does. The answer is asynchronous, whatever is preferred."""
        spec = as_spec(_find(process_id), execution, str(request.base_url))
        delivery = as_delivery(execution, subscriber_prefixes, str(request.base_url))
        job = await PLANS.run(caller.submit, spec, idempotency_key, delivery)
        if "respond-async" in request.headers.get("prefer", "").lower():
            response.headers["Preference-Applied"] = "respond-async"
        return created(job, request, response)

    return routes


def _find(name: str) -> Process:
    if name in PROCESSES:
        return name
    raise OgcError(
        404, "no-such-process", f"There is no process {name!r}. Use {listed(PROCESSES)}."
    )


def _landing_page(request: Request) -> LandingPage:
    base, openapi = request.base_url, "application/vnd.oai.openapi+json;version=3.1"
    links = [
        Link(href=f"{base}?f=json", rel="self"),
        Link(href=str(base), rel="alternate", type="text/html"),
        Link(href=f"{base}openapi.json", rel="service-desc", type=openapi),
        Link(href=f"{base}docs", rel="service-doc", type="text/html"),
        Link(href=f"{base}conformance", rel=f"{OGC_RELATIONS}/conformance"),
        Link(href=f"{base}processes", rel=f"{OGC_RELATIONS}/processes"),
        Link(href=f"{base}jobs", rel=f"{OGC_RELATIONS}/job-list"),
    ]
    return LandingPage(title=request.app.title, description=request.app.summary, links=links)
