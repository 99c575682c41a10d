"""The route that takes files."""

from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Request
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect

from xpool.documents import Upload
from xpool.jobs.files import Files
from xpool.server.problems import documented

_BODY = {
    "required": True,
    "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}},
}
_HOW = "Send the file itself as the body, as curl --data-binary @FILE does."


def router(files: Files) -> APIRouter:
    routes = APIRouter(tags=["uploads"], responses=documented(400, 415, 422))

    @routes.post("/uploads", status_code=201, openapi_extra={"requestBody": _BODY})
    async def upload_file(
        request: Request, name: Annotated[str, Query(examples=["sst.nc"])] = "upload"
    ) -> Upload:
        """Keep a file for use as a source. The body is the file; a Zarr store goes as a zip."""
        if request.headers.get("content-type", "").startswith("multipart/"):
            raise HTTPException(415, f"The body is a form. {_HOW}")
        with files.new_upload(name) as (source, file):
            try:
                async for data in request.stream():
                    await run_in_threadpool(file.write, data)
            except ClientDisconnect:
                raise HTTPException(400, "The upload broke off. Send it again.") from None
            if not (size := file.tell()):
                raise HTTPException(422, f"The body is empty. {_HOW}")
        return Upload(source=source, size=size)

    return routes
