"""The table of formats. A format is one record here, and its code in ``xpool.formats``."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Literal

from xpool.errors import either
from xpool_kernels import PoolingError

HDF5 = (b"\x89HDF\r\n\x1a\n",)
TIFF = (b"II*\x00", b"MM\x00*", b"II+\x00", b"MM\x00+")
# It begins as any zip file does, so this stands for its first entry's name.
NPZ = (b"PK.npy",)
_UNWRITTEN = ".npz .zip .h5 .hdf .hdf5 .grib .grb .csv .png .jpg".split()  # noqa: SIM905


@dataclass(frozen=True)
class Format:
    """How a format is recognised, read and written. Its code is named, for `load`."""

    name: str
    title: str
    readers: Mapping[tuple[bytes, ...], str] = field(default_factory=dict)
    """By a file's first bytes: a function from the file and a group to a lazy dataset."""
    glances: Mapping[tuple[bytes, ...], str] = field(default_factory=dict, kw_only=True)
    """Likewise, where that is far quicker: a function from the file to a `Glance`."""
    takes_variables: bool = field(default=False, kw_only=True)
    """Its readers are also given the names that a job asks for."""
    suffixes: tuple[str, ...] = ()
    """The first is that of a result which the service names."""
    media_type: str = ""
    writer: str | None = None
    pyramid_writer: str | None = None
    additions: str | None = None
    """A function that names what others have added to a result's file, so that it is kept."""
    sidecars: tuple[str, ...] = ()
    """The endings of files beside a result that its readers take for parts of it."""
    is_image: bool = False
    """It holds nothing but planes."""
    packing: Literal["none", "by variable", "by band"] = "by variable"
    """The scales and offsets that it can hold."""

    @property
    def is_one_file(self) -> bool:
        """Then only one process can write it, from blocks that the workers have staged."""
        return self.suffixes != (".zarr",)

    def writer_for(self, process: str) -> str | None:
        return self.pyramid_writer if process == "pyramid" else self.writer


FORMATS = {
    one.name: one
    for one in (
        Format(
            "zarr",
            "Zarr",
            {(b"PK\x03\x04",): "zarr.reader:read"},
            (".zarr",),
            "application/vnd.zarr",
            writer="zarr.writer:ZarrWriter",
            pyramid_writer="zarr.multiscales:MultiscalesWriter",
            additions="zarr.additions:in_zip",
        ),
        Format(
            "ome-zarr",
            "OME-Zarr",
            suffixes=(".zarr",),
            media_type="application/vnd.zarr",
            pyramid_writer="zarr.ome_writer:OmeWriter",
            is_image=True,
            packing="none",
        ),
        Format(
            "netcdf",
            "NetCDF",
            {
                (b"CDF\x01", b"CDF\x02", b"CDF\x05"): "netcdf.netcdf3:read",
                HDF5: "netcdf.netcdf4:read",
            },
            (".nc", ".nc4", ".netcdf", ".cdf"),
            "application/x-netcdf",
            glances={HDF5: "netcdf.glance:glance"},
            writer="netcdf.writer:NetcdfWriter",
            additions="netcdf.additions:in_netcdf",
        ),
        Format(
            "geotiff",
            "GeoTIFF",
            {TIFF: "tiff.opening:read"},
            (".tif", ".tiff", ".geotiff"),
            "image/tiff; application=geotiff",
            glances={TIFF: "tiff.glance:glance"},
            writer="tiff.writer:GeoTiffWriter",
            pyramid_writer="tiff.cog:CogWriter",
            additions="tiff.additions:in_tiff",
            sidecars=(".ovr", ".aux.xml", ".msk", ".vat.dbf"),
            is_image=True,
            packing="by band",
        ),
        Format("vrt", "VRT", {(b"<VRTDataset",): "tiff.vrt:read"}),
        Format("grib", "GRIB", {(b"GRIB",): "grib.reader:read"}, takes_variables=True),
        Format(
            "npy",
            ".npy",
            {(b"\x93NUMPY",): "npy.reader:read"},
            (".npy",),
            "application/octet-stream",
            writer="npy.writer:NpyWriter",
            packing="none",
        ),
        Format("npz", ".npz", {NPZ: "npy.archives:read"}),
    )
}
WRITTEN = {name: one for name, one in FORMATS.items() if one.suffixes}


def load(name: str) -> Any:
    """On demand, since HDF5 and GDAL take long to import."""
    return resolve_name(f"xpool.formats.{name}")


def find_reader(head: bytes) -> tuple[Format, str] | None:
    """For a file that begins with these bytes."""
    readers = ((one, *reader) for one in FORMATS.values() for reader in one.readers.items())
    return next(((one, name) for one, starts, name in readers if head.startswith(starts)), None)


def find_glance(head: bytes) -> str | None:
    glances = (glance for one in FORMATS.values() for glance in one.glances.items())
    return next((name for starts, name in glances if head.startswith(starts)), None)


def choose_format(name: str | None, target: str | None, *, prefers_ome: bool = False) -> Format:
    """A result's: the one that is asked for, else the one that the target's suffix implies."""
    suffix = Path(target or "").suffix.lower()
    implied = next((one for one in WRITTEN.values() if suffix in one.suffixes), None)
    if suffix in _UNWRITTEN and name is None:
        raise PoolingError(
            f"A result cannot be a {suffix} file. End the target in {endings('pool')}.",
            option="target",
        )
    if implied and name and suffix not in FORMATS[name].suffixes:
        raise PoolingError(
            f"The target's suffix {suffix} means {implied.name}, but format is {name}. Change one.",
            option="format",
        )
    if implied and implied.is_one_file:
        return implied
    return FORMATS[name or ("ome-zarr" if prefers_ome else "zarr")]


def is_named_ome(target: str | None) -> bool:
    return Path(target or "").name.lower().endswith(".ome.zarr")


def endings(process: str) -> str:
    """Of the targets that the process can write, in words."""
    return either(one.suffixes[0] for one in WRITTEN.values() if one.writer_for(process))
