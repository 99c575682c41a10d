"""The formats that a result can have."""

from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar, cast

from xpool.schema.request import FormatName
from xpool.storage.paths import StoragePath
from xpool_kernels import PoolingError

Located = TypeVar("Located", bound=StoragePath)


@dataclass(frozen=True)
class Output:
    name: FormatName
    suffixes: tuple[str, ...]
    media_type: str

    @property
    def is_one_file(self) -> bool:
        """Then only one process can write it, from blocks that the workers have staged."""
        return self.suffixes != (".zarr",)

    @property
    def writer(self) -> Any:
        """Of a one-file format: a module with ``check(dataset, raster, codec)`` and
        ``write(dataset, raster, path, codec)``."""
        return import_module(f"xpool.formats.{self.name.removeprefix('geo')}.writer")


OUTPUTS = {
    output.name: output
    for output in (
        Output("zarr", (".zarr",), "application/vnd.zarr"),
        Output("netcdf", (".nc", ".nc4", ".netcdf", ".cdf"), "application/x-netcdf"),
        Output("geotiff", (".tif", ".tiff", ".geotiff"), "image/tiff; application=geotiff"),
        Output("ome-zarr", (".zarr",), "application/vnd.zarr"),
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
