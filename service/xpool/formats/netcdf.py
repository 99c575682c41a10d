"""NetCDF 3 and 4."""

import json
import re
import threading
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import dask
import numpy as np
import xarray as xr

from xpool.formats.netcdf_groups import RESERVED
from xpool.spec import Codec
from xpool_kernels import PoolingError

# xarray names the byte order of every type that it writes.
warnings.filterwarnings("ignore", "endian-ness of dtype and endian kwarg do not match")

# The library crashes the process unless one lock covers opening, using and closing a file.
_LOCK = threading.RLock()


def check(dataset: xr.Dataset, dims: object, codec: Codec | None = None) -> list[str]:
    if codec == "lz4":
        raise PoolingError("NetCDF has no codec lz4. Use deflate, zstd or none, or format zarr.")
    for name, variable in dataset.variables.items():
        if kind := {"c": "complex", "V": "structured"}.get(variable.dtype.kind):
            raise PoolingError(f"NetCDF cannot hold the {kind} variable {name!r}. Use format zarr.")
    for name in (*dataset.variables, *dataset.dims):
        if _legal(name) != name:
            raise PoolingError(f"NetCDF does not allow the name {name!r}. Use format zarr.")
    return []


def write(dataset: xr.Dataset, dims: object, path: Path, codec: Codec | None = None) -> None:
    """Dask-backed variables are written a chunk at a time."""
    method = {"zstd": "zstd", "none": None}.get(codec or "deflate", "zlib")
    dataset = dataset.copy()
    dataset.attrs = _storable(dataset.attrs)
    for name, variable in dataset.variables.items():
        variable.attrs = _storable(variable.attrs)
        if variable.dtype == np.float16:
            variable.data = variable.data.astype(np.float32)
        if variable.chunks and variable.ndim and variable.size:
            sizes = [along[0] for along in variable.chunks]
            dataset[name].encoding.update(compression=method, complevel=1, chunksizes=sizes)
    # On a worker, Dask would otherwise hand the chunks to other processes.
    with _LOCK, dask.config.set(scheduler="synchronous"):
        dataset.to_netcdf(path, format="NETCDF4", engine="netcdf4")


def _storable(attrs: Mapping[Any, Any]) -> dict[str, Any]:
    """What Zarr and TIFF attributes hold and NetCDF's cannot becomes JSON text."""

    def storable(value: Any) -> Any:
        items = value if isinstance(value, list | tuple) else [value]
        plain = all(map(_is_number, items)) or all(isinstance(one, str) for one in items)
        if plain or isinstance(value, np.ndarray | bytes):
            return value
        return json.dumps(value, default=str)

    return {_legal(key): storable(value) for key, value in attrs.items() if key not in RESERVED}


def _is_number(value: Any) -> bool:
    return isinstance(value, float | np.number) or (type(value) is int and abs(value) < 2**63)


def _legal(name: object) -> str:
    """The name with underscores for the characters that NetCDF forbids."""
    return re.sub(r"^(?!\w)(?![^\x00-\x7f])|[/\x00-\x1f\x7f]| $", "_", str(name))
