"""Writing NetCDF4. The netCDF library lays the file out, and the chunks are then added to it
ready compressed, since its own deflate is several times slower."""

import json
import os
import re
import threading
import warnings
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import netCDF4
import numpy as np
import xarray as xr
from xarray.backends import NetCDF4DataStore

from xpool.boxes import MIB, chunk_counts, grid, padded
from xpool.formats.compression import compress
from xpool.formats.deferred_errors import DeferredIOError, DeferringFile
from xpool.formats.netcdf.additions import mark
from xpool.formats.netcdf.groups import NOT_A_COORDINATE, is_reserved
from xpool.formats.writer import Encoder, FileWriter, Staged, write_outline
from xpool.schema.request import Codec
from xpool_kernels import PoolingError
from xpool_kernels.dtypes import Array, DType

# xarray names the byte order of every type that it writes.
warnings.filterwarnings("ignore", "endian-ness of dtype and endian kwarg do not match")

# The library crashes the process unless one lock covers opening, using and closing a file.
_LOCK = threading.RLock()
_METHODS = {"deflate": "zlib", "zstd": "zstd", "none": None}
_STORED_AS = {"bool": "int8", "float16": "float32"}


class NetcdfWriter(FileWriter):
    """Writes a result as one NetCDF4 file."""

    def check(self) -> list[str]:
        (dataset,) = self.levels
        if self.codec == "lz4":
            raise PoolingError(
                "NetCDF has no codec lz4. Use deflate, zstd or none, or format zarr.",
                option="codec",
            )
        if self.codec == "zstd" and not netCDF4.__has_zstandard_support__:
            raise PoolingError(
                "This build of netCDF4 lacks the codec zstd. Use deflate or none.", option="codec"
            )
        for name, variable in dataset.variables.items():
            if kind := {"c": "complex", "V": "structured"}.get(variable.dtype.kind):
                raise PoolingError(
                    f"NetCDF cannot hold the {kind} variable {name!r}. Use format zarr."
                )
        for name in (*dataset.variables, *dataset.dims):
            if _legal(name) != name:
                raise PoolingError(f"NetCDF does not allow the name {name!r}. Use format zarr.")
        return []

    def encoder(self, name: Hashable, chunk: tuple[int, ...]) -> Encoder:
        dtype = _stored_type(self.levels[0].variables[name])
        return partial(_encoded, chunk, dtype, (self.codec or "deflate") if chunk else "none")

    def write(self, path: Path, staged: Sequence[Mapping[Hashable, Staged]]) -> None:
        (dataset,), (arrays,) = self.levels, staged
        dataset = _prepared(dataset, arrays, self.codec or "deflate")
        chunked = {name: one for name, one in arrays.items() if one.chunks}
        with _LOCK, _revealing_full_disk(path), closing(NetCDF4DataStore.open(path, "w")) as store:
            # Otherwise readers take an integer that equals NetCDF's default fill for missing.
            store.ds.set_fill_off()
            unlimited = dataset.encoding.get("unlimited_dims")
            write_outline(dataset, store, chunked, unlimited_dims=unlimited)
        with (
            path.open("r+b") as stream,
            DeferredIOError() as errors,
            h5py.File(DeferringFile(stream, errors), "r+") as root,
        ):
            for name, array in chunked.items():
                stored = root.get(f"{NOT_A_COORDINATE}{name}") or root[name]
                _add_chunks(stored, dataset.variables[name].shape, array, errors)
            mark(root)


def _stored_type(variable: xr.Variable) -> DType:
    return np.dtype(_STORED_AS.get(variable.dtype.name, variable.dtype.name))


def _encoded(chunk: tuple[int, ...], dtype: DType, codec: Codec, cells: Array) -> bytes:
    """HDF5 stores a chunk at the edge in full."""
    data = padded(cells, chunk, dtype).reshape(-1, 1).view(np.uint8)
    return compress(np.ascontiguousarray(data.T) if codec == "deflate" else data, codec)


def _prepared(dataset: xr.Dataset, arrays: Mapping[Hashable, Staged], codec: Codec) -> xr.Dataset:
    dataset = dataset.copy()
    dataset.attrs = _storable(dataset.attrs)
    for name, variable in dataset.variables.items():
        variable.attrs = _storable(variable.attrs)
        if (array := arrays.get(name)) is None:
            if variable.dtype == np.float16:
                variable.data = variable.data.astype(np.float32)
            continue
        # As xarray marks them.
        variable.attrs |= {"dtype": "bool"} if variable.dtype == bool else {}
        dtype = _stored_type(variable)
        cell = bytes(dtype.itemsize) if variable.ndim else next(array.stored([()]))
        variable.data = np.broadcast_to(np.frombuffer(cell, dtype)[0], variable.shape)
        if variable.ndim and variable.size:
            filters = {"compression": _METHODS[codec], "shuffle": codec == "deflate"}
            variable.encoding.update(filters, complevel=1, chunksizes=array.chunks)
    return dataset


def _add_chunks(
    stored: Any, shape: tuple[int, ...], array: Staged, errors: DeferredIOError
) -> None:
    if stored.shape != shape:  # Along an unlimited dimension.
        stored.resize(shape)
    numbers = [*map(range, chunk_counts(shape, array.chunks))]
    for index, data in zip(grid(numbers), array.stored(grid(numbers)), strict=True):
        stored.id.write_direct_chunk(np.multiply(index, array.chunks).tolist(), data)
        errors.check()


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
