"""The route that draws a job's source and result."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import NonNegativeInt

from xpool.execution.cluster.aside import call_aside, spare_memory
from xpool.execution.cluster.workers import Cluster
from xpool.inspection.preview.choosing import PreviewChoice, choose_planes
from xpool.inspection.preview.document import Preview
from xpool.inspection.preview.drawing import draw
from xpool.server.callers import Caller, TheCaller
from xpool.server.problems import documented
from xpool.server.results import finished
from xpool.server.threads import ThreadLimit
from xpool.sources.opening import Sources

_PREVIEWS = ThreadLimit(4)


def router(cluster: Cluster) -> APIRouter:
    routes = APIRouter(tags=["datasets"], responses=documented(403, 422, 503))

    @routes.get("/jobs/{job_id}/preview", responses=documented(404, 409, 410))
    async def preview_job(
        caller: TheCaller,
        job_id: str,
        variable: Annotated[str | None, Query(description="Default: the first.")] = None,
        index: Annotated[
            list[NonNegativeInt] | None,
            Query(description="Repeat it for each dimension of the slice. Default: 0."),
        ] = None,
        level: Annotated[int | None, Query(ge=0, description="Default: a pyramid's last.")] = None,
    ) -> Preview:
        """Pictures of one slice of a successful job's source and result."""
        return await _PREVIEWS.run(
            preview, caller, job_id, PreviewChoice(variable, index or (), level)
        )

    def preview(caller: Caller, job_id: str, choice: PreviewChoice) -> Preview:
        job, _ = finished(caller, job_id)
        planes = choose_planes(
            job.spec,
            job.format,
            partial(Sources(caller).open, job.spec.inputs.source, job.spec.inputs.group),
            partial(Sources(caller).open, f"job:{job.id}"),
            Sources(caller).open_grid,
            choice,
        )
        return call_aside(cluster, partial(draw, planes, spare_memory(cluster)))

    return routes
