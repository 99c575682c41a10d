"""The formats that a result can have."""

from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, TypeVar, cast

import xarray as xr

from xpool.schema.request import FormatName, JobSpec
from xpool.storage.paths import StoragePath
from xpool_kernels import PoolingError

Located = TypeVar("Located", bound=StoragePath)


@dataclass(frozen=True)
class Output:
    name: FormatName
    suffixes: tuple[str, ...]
    media_type: str
    plain: str | None = None
    pyramid: str | None = None

    @property
    def is_one_file(self) -> bool:
        """Then only one process can write it, from blocks that the workers have staged."""
        return self.suffixes != (".zarr",)

    def writer(self, process: str) -> Any:
        return resolve_name(f"xpool.formats.{self.pyramid if process == 'pyramid' else self.plain}")


OUTPUTS = {
    output.name: output
    for output in (
        Output(
            "zarr",
            (".zarr",),
            "application/vnd.zarr",
            "zarr.writer:ZarrWriter",
            "zarr.multiscales:MultiscalesWriter",
        ),
        Output(
            "netcdf",
            (".nc", ".nc4", ".netcdf", ".cdf"),
            "application/x-netcdf",
            "netcdf.writer:NetcdfWriter",
        ),
        Output(
            "geotiff",
            (".tif", ".tiff", ".geotiff"),
            "image/tiff; application=geotiff",
            "tiff.writer:GeoTiffWriter",
            "tiff.cog:CogWriter",
        ),
        Output("ome-zarr", (".zarr",), "application/vnd.zarr", None, "zarr.ome_writer:OmeWriter"),
    )
}
_UNWRITTEN = (
    ".npy",
    ".npz",
    ".zip",
    ".h5",
    ".hdf",
    ".hdf5",
    ".grib",
    ".grb",
    ".csv",
    ".png",
    ".jpg",
)


def sidecar_of(file: Located) -> Located:
    """Where GDAL looks for what a GeoTIFF cannot hold itself."""
    return cast(Located, file.with_name(f"{file.name}.aux.xml"))


def choose_output(name: FormatName | None, target: str | None) -> Output:
    suffix = Path(target or "").suffix.lower()
    implied = next((one for one in OUTPUTS.values() if suffix in one.suffixes), None)
    if suffix in _UNWRITTEN and name is None:
        raise PoolingError(
            f"A result cannot be a {suffix} file. End the target in .zarr, .nc or .tif."
        )
    if implied and name and suffix not in OUTPUTS[name].suffixes:
        raise PoolingError(
            f"The target's suffix {suffix} means {implied.name}, but format is {name}. Change one."
        )
    return OUTPUTS[name] if name else implied or OUTPUTS["zarr"]


def choose_output_for(spec: JobSpec, source: xr.Dataset) -> Output:
    inputs = spec.inputs
    output = choose_output(inputs.format, inputs.target)
    if spec.process != "pyramid":
        return output
    if not output.pyramid:
        raise PoolingError(f"A pyramid cannot be {output.name}. End the target in .zarr or .tif.")
    like_source = source.encoding.get("ome") and inputs.zarr_format == 3
    if (
        inputs.format is None
        and output.name == "zarr"
        and (like_source or is_named_ome(inputs.target))
    ):
        return OUTPUTS["ome-zarr"]
    return output


def is_named_ome(target: str | None) -> bool:
    return Path(target or "").name.lower().endswith(".ome.zarr")
