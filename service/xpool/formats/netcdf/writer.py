"""Writing NetCDF4. The netCDF library lays the file out, and the chunks are then added to it
ready compressed, since its own deflate is several times slower."""

import json
import os
import re
import threading
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import h5py
import netCDF4
import numpy as np
import xarray as xr
import zstandard
from isal import isal_zlib
from xarray.backends import NetCDF4DataStore

from xpool.boxes import MIB, slabs, within
from xpool.formats.compression import Step
from xpool.formats.deferred_errors import DeferredIOError, DeferringFile
from xpool.formats.netcdf import hdf5
from xpool.formats.netcdf.additions import mark
from xpool.formats.netcdf.groups import NOT_A_COORDINATE, is_reserved
from xpool.formats.pieces import pieces
from xpool.formats.writer import FileWriter
from xpool.schema.request import Codec
from xpool_kernels import PoolingError
from xpool_kernels.dtypes import Array

# xarray names the byte order of every type that it writes.
warnings.filterwarnings("ignore", "endian-ness of dtype and endian kwarg do not match")

# The library crashes the process unless one lock covers opening, using and closing a file.
_LOCK = threading.RLock()
_METHODS = {None: "zlib", "deflate": "zlib", "zstd": "zstd", "none": None}


class NetcdfWriter(FileWriter):
    """Writes a result as one NetCDF4 file."""

    def check(self) -> list[str]:
        (dataset,) = self.levels
        if self.codec == "lz4":
            raise PoolingError(
                "NetCDF has no codec lz4. Use deflate, zstd or none, or format zarr."
            )
        if self.codec == "zstd" and not netCDF4.__has_zstandard_support__:
            raise PoolingError("This build of netCDF4 lacks the codec zstd. Use deflate or none.")
        for name, variable in dataset.variables.items():
            if kind := {"c": "complex", "V": "structured"}.get(variable.dtype.kind):
                raise PoolingError(
                    f"NetCDF cannot hold the {kind} variable {name!r}. Use format zarr."
                )
        for name in (*dataset.variables, *dataset.dims):
            if _legal(name) != name:
                raise PoolingError(f"NetCDF does not allow the name {name!r}. Use format zarr.")
        return []

    def write(self, path: Path, threads: int) -> None:
        """Dask-backed variables are written a few chunks at a time."""
        (dataset,) = self.levels
        deferred = _DeferringWriter()
        with _LOCK, _revealing_full_disk(path), closing(NetCDF4DataStore.open(path, "w")) as store:
            # Otherwise readers take an integer that equals NetCDF's default fill for missing.
            store.ds.set_fill_off()
            unlimited = dataset.encoding.get("unlimited_dims")
            _prepared(dataset, self.codec).dump_to_store(
                store, writer=deferred, unlimited_dims=unlimited
            )
        with (
            path.open("r+b") as stream,
            DeferredIOError() as errors,
            h5py.File(DeferringFile(stream, errors), "r+") as root,
        ):
            for name, data in deferred.arrays.items():
                _add_chunks(root.get(NOT_A_COORDINATE + name) or root[name], data, errors)
            mark(root)


def _prepared(dataset: xr.Dataset, codec: Codec | None) -> xr.Dataset:
    dataset = dataset.copy()
    dataset.attrs = _storable(dataset.attrs)
    for variable in dataset.variables.values():
        variable.attrs = _storable(variable.attrs)
        if variable.dtype == np.float16:
            variable.data = variable.data.astype(np.float32)
        if variable.chunks and variable.size and variable.dtype.kind in "biuf":
            sizes = [along[0] for along in variable.data.chunks]
            variable.encoding.update(compression=_METHODS[codec], complevel=1, chunksizes=sizes)
    return dataset


class _DeferringWriter:
    """Stands in for xarray's writer of arrays, and leaves Dask-backed numbers for later."""

    def __init__(self) -> None:
        self.arrays: dict[str, Any] = {}

    def add(self, source: Any, target: Any, region: object = None) -> None:
        if not hasattr(source, "dask"):
            target[...] = source
        elif source.ndim and source.size and source.dtype.kind in "iuf":
            self.arrays[target.variable_name] = source
        else:
            for box, values in pieces(source, [1] * source.ndim):
                target[box or ...] = values


def _add_chunks(stored: Any, data: Any, errors: DeferredIOError) -> None:
    chunk, steps = stored.chunks, hdf5.steps(stored)
    assert steps is not None
    if stored.shape != data.shape:  # Along an unlimited dimension.
        stored.resize(data.shape)
    for box, values in pieces(data, chunk):
        for part in slabs(box, chunk, 1):
            cells = values[within(part, box)].astype(stored.dtype, copy=False)
            if cells.shape != chunk:  # HDF5 stores a chunk at the edge in full.
                cells = np.pad(cells, [(0, short) for short in np.subtract(chunk, cells.shape)])
            stored.id.write_direct_chunk([axis.start for axis in part], _packed(cells, steps))
            errors.check()


def _packed(values: Array, steps: Sequence[Step]) -> Any:
    """At the lowest level: a higher one takes several times as long to save a few percent."""
    data: Any = np.ascontiguousarray(values).reshape(-1).view(np.uint8)
    for step in steps:
        match step["id"]:
            case "shuffle":
                data = np.ascontiguousarray(data.reshape(-1, step["elementsize"]).T).reshape(-1)
            case "zlib":
                data = isal_zlib.compress(data, 1)
            case "zstd":
                data = zstandard.compress(data, 1)
            case other:
                raise NotImplementedError(other)
    return data


@contextmanager
def _revealing_full_disk(path: Path) -> Iterator[None]:
    """The library calls a full disk an "HDF error" or a denial. One more write raises ENOSPC."""
    try:
        yield
    except (RuntimeError, PermissionError):
        with path.open("ab") as stream:
            stream.write(os.urandom(MIB))
        raise


def _storable(attrs: Mapping[Any, Any]) -> dict[str, Any]:
    """What Zarr and TIFF attributes hold and NetCDF's cannot becomes JSON text."""

    def storable(value: Any) -> Any:
        items = value if isinstance(value, list | tuple) else [value]
        plain = all(map(_is_number, items)) or all(isinstance(one, str) for one in items)
        if plain or isinstance(value, np.ndarray | bytes):
            return value
        return json.dumps(value, default=str)

    return {_legal(key): storable(value) for key, value in attrs.items() if not is_reserved(key)}


def _is_number(value: Any) -> bool:
    return isinstance(value, float | np.number) or (type(value) is int and abs(value) < 2**63)


def _legal(name: object) -> str:
    """The name with underscores for the characters that NetCDF forbids."""
    return re.sub(r"^(?!\w)(?![^\x00-\x7f])|[/\x00-\x1f\x7f]| $", "_", str(name))
