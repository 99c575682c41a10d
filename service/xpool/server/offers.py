"""The files as which a result can be saved.

xarray opens no zipped store by its bare name, so a small Zarr result is offered as NetCDF too.
"""

from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from fastapi import APIRouter, HTTPException, Response
from pydantic import BaseModel, Field

from xpool.errors import format_bytes
from xpool.execution.cluster.aside import call_aside, spare_memory
from xpool.execution.cluster.workers import Cluster
from xpool.formats.writer import FileWriter
from xpool.jobs.model import Job
from xpool.schema.formats import FORMATS, load
from xpool.schema.request import FormatName
from xpool.server.callers import Caller, TheCaller
from xpool.server.downloads import spooled_response
from xpool.server.file_names import file_name
from xpool.server.problems import documented
from xpool.server.results import finished
from xpool.server.threads import ThreadLimit
from xpool.sources.opening import Sources
from xpool.storage.faults import storage_faults
from xpool_kernels import PoolingError

_OFFERS, _CONVERSIONS = ThreadLimit(4), ThreadLimit(1)
_NETCDF = FORMATS["netcdf"]
# The whole file passes through the service's memory.
_MOST_CONVERTED = 64 * 2**20
# The values, the file, and the worker's answer.
_COPIES = 3


class Download(BaseModel):
    href: str = Field(description="Relative to the service's URL.")
    name: str = Field(description="The file's, as it is saved.")
    format: FormatName = Field(description="A store comes as a zip.")


class Downloads(BaseModel):
    downloads: list[Download] = Field(description="First the one that is easiest to open.")


def router(cluster: Cluster) -> APIRouter:
    routes = APIRouter(tags=["results"], responses=documented(404, 409, 410, 422, 503))

    @routes.get("/jobs/{job_id}/downloads")
    async def list_downloads(caller: TheCaller, job_id: str) -> Downloads:
        """The files as which a successful job's result can be saved."""
        return await _OFFERS.run(downloads, caller, job_id)

    @routes.get(
        "/jobs/{job_id}/downloads/netcdf",
        response_class=Response,
        responses={200: {"content": {_NETCDF.media_type: {}}}},
    )
    async def download_as_netcdf(caller: TheCaller, job_id: str) -> Response:
        """A small Zarr result as a NetCDF file, which a worker writes now."""
        return await _CONVERSIONS.run(as_netcdf, caller, job_id)

    def downloads(caller: Caller, job_id: str) -> Downloads:
        job, _ = finished(caller, job_id)
        name, zipped = file_name(caller, job), "" if FORMATS[job.format].is_one_file else ".zip"
        href = f"jobs/{job.id}/results/{job.result_name}{zipped}"
        found = [Download(href=href, name=f"{name}{zipped}", format=job.format)]
        with suppress(PoolingError, HTTPException):
            _netcdf_writer(caller, job, spare_memory(cluster))
            href = f"jobs/{job.id}/downloads/netcdf"
            found.insert(0, Download(href=href, name=_netcdf_name(name), format="netcdf"))
        return Downloads(downloads=found)

    def as_netcdf(caller: Caller, job_id: str) -> Response:
        job, _ = finished(caller, job_id)
        writer = _netcdf_writer(caller, job, spare_memory(cluster))
        content = call_aside(cluster, partial(_written, writer))
        # The chunks of a result that was removed meanwhile may have read as missing values.
        finished(caller, job_id)
        with storage_faults():
            return spooled_response(
                content, _NETCDF.media_type, _netcdf_name(file_name(caller, job))
            )

    return routes


def _netcdf_name(name: str) -> str:
    return f"{name.removesuffix('.zarr')}{_NETCDF.suffixes[0]}"


def _netcdf_writer(caller: Caller, job: Job, memory: int) -> FileWriter:
    """It holds the result's metadata, and reads the values only when it writes."""
    if job.format != "zarr" or job.spec.process == "pyramid":
        raise HTTPException(409, "Only a Zarr result without levels is converted to NetCDF.")
    result = Sources(caller).open(f"job:{job.id}")
    if result.nbytes > (most := min(_MOST_CONVERTED, memory // _COPIES)):
        raise HTTPException(
            409,
            f"The result has {format_bytes(result.nbytes)}, and at most {format_bytes(most)} "
            "are converted. Download it as a zip, or run the job with format netcdf.",
        )
    writer: FileWriter = load(str(_NETCDF.writer))([result], None)
    writer.check()
    return writer


@storage_faults()
def _written(writer: FileWriter) -> bytes:
    """For a worker."""
    with TemporaryDirectory(prefix="xpool-") as folder:
        writer.write(path := Path(folder, "result.nc"), [{}])
        return path.read_bytes()
