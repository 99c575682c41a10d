"""Routes that take, list and remove files."""

import logging
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from typing import Annotated

from anyio import CancelScope
from fastapi import APIRouter, HTTPException, Query, Request
from starlette.requests import ClientDisconnect

from xpool.errors import UnavailableError
from xpool.jobs.files import ArrivingFile
from xpool.schema.documents import Upload, UploadList
from xpool.server.callers import Caller, TheCaller
from xpool.server.listing import Filters
from xpool.server.problems import documented
from xpool.server.threads import LISTS, STOPS, UPLOADS
from xpool.storage.faults import storage_faults

_log = logging.getLogger("xpool.uploads")
_BODY = {
    "required": True,
    "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}},
}
_HOW = "Send the file itself as the body, as curl --data-binary @FILE does."


def router() -> APIRouter:
    routes = APIRouter(tags=["uploads"], responses=documented(422, 503))

    @routes.post(
        "/uploads",
        status_code=201,
        responses=documented(400, 415),
        openapi_extra={"requestBody": _BODY},
    )
    async def upload_file(
        caller: TheCaller,
        request: Request,
        name: Annotated[str, Query(examples=["sst.nc"])] = "upload",
        temporary: Annotated[bool, Query(description="Remove it once its job has ended.")] = False,
    ) -> Upload:
        """Keep a file for use as a source. The body is the file; a Zarr store goes as a zip."""
        if request.headers.get("content-type", "").startswith("multipart/"):
            raise HTTPException(415, f"The body is a form. {_HOW}")
        await UPLOADS.run(caller.check_space, int(request.headers.get("content-length", 0)))
        try:
            with storage_faults():
                async with _new_upload(caller, name, temporary) as (source, file):
                    await _copy(request, caller, file)
        except UnavailableError as error:
            raise UnavailableError(f"The service could not keep the upload. {error}") from error
        _log.info("Uploaded %s", source, extra={"user": caller.user})
        return Upload(source=source, size=file.size)

    @routes.get("/uploads")
    async def list_uploads(caller: TheCaller, _: Annotated[Filters, Query()]) -> UploadList:
        """The uploads that the service keeps, newest first."""
        return UploadList(uploads=await LISTS.run(caller.uploads))

    @routes.delete("/uploads/{upload_id}", status_code=204, responses=documented(404, 409))
    async def remove_upload(upload_id: str, caller: TheCaller) -> None:
        """Remove an upload, unless a job that has not ended needs it."""
        if not await STOPS.run(caller.remove_upload, upload_id.removeprefix("upload:")):
            raise HTTPException(404, f"There is no upload {upload_id!r}.")

    return routes


async def _copy(request: Request, caller: Caller, file: ArrivingFile) -> None:
    def write(data: bytes) -> None:
        caller.check_space(len(data))
        file.write(data)

    try:
        async for data in request.stream():
            await UPLOADS.run(write, data)
    except ClientDisconnect:
        raise HTTPException(400, "The upload broke off. Send it again.") from None
    if not file.size:
        raise HTTPException(422, f"The body is empty. {_HOW}")


@asynccontextmanager
async def _new_upload(
    caller: Caller, name: str, temporary: bool
) -> AsyncIterator[tuple[str, ArrivingFile]]:
    """Opening and closing wait for a disk or a network, so threads do both."""
    stack = ExitStack()
    try:
        yield await UPLOADS.run(lambda: stack.enter_context(caller.new_upload(name, temporary)))
    except BaseException as error:
        with CancelScope(shield=True):
            await UPLOADS.run(stack.__exit__, type(error), error, error.__traceback__)
        raise
    await UPLOADS.run(stack.close)
