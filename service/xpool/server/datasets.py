"""Routes that look at data: folders, and a source's variables."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import Field

from xpool.inspection.describe import Description, describe
from xpool.server.callers import TheCaller
from xpool.server.folders import Folder
from xpool.server.problems import documented
from xpool.server.threads import PLANS
from xpool.sources.opening import Sources

_NO_NUL = r"^[^\x00]*$"
_Name = Annotated[str, Field(min_length=1, pattern=_NO_NUL)]


def router() -> APIRouter:
    routes = APIRouter(tags=["datasets"], responses=documented(403, 422, 503))

    @routes.get("/folders")
    async def get_folder(
        caller: TheCaller,
        path: Annotated[str, Query(pattern=_NO_NUL, description="Default: the top.")] = "",
        prefix: Annotated[
            str, Query(pattern=_NO_NUL, description="Of names, in any letter case.")
        ] = "",
    ) -> Folder:
        """What a folder in the data roots holds."""
        return await PLANS.run(caller.folder, path, prefix)

    @routes.get("/datasets")
    async def describe_dataset(
        caller: TheCaller,
        source: Annotated[list[_Name], Query(description="As in a job. Repeat it for a series.")],
        group: str | None = None,
        dims: Annotated[
            list[str] | None, Query(description="Repeat it for each dimension.")
        ] = None,
    ) -> Description:
        """A source's variables, and which of them a job would pool."""
        return await PLANS.run(lambda: describe(Sources(caller).open(source, group), dims))

    return routes
