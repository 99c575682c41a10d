"""NetCDF 3 and 4."""

import json
import re
import threading
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import dask
import netCDF4
import numpy as np
import xarray as xr

from xpool.errors import listed
from xpool.formats.groups import descend
from xpool.formats.netcdf3 import check_complete
from xpool.formats.variables import on_demand, with_coordinates
from xpool.spec import Codec
from xpool_kernels import PoolingError

# xarray names the byte order of every type that it writes.
warnings.filterwarnings("ignore", "endian-ness of dtype and endian kwarg do not match")

# The library crashes the process unless one lock covers opening, using and closing a file.
_LOCK = threading.RLock()
_REFERENCES = ("coordinates", "bounds", "grid_mapping")
_RESERVED = {"_NCProperties", "_Netcdf4Dimid", "_Netcdf4Coordinates", "CLASS", "NAME"}
_RESERVED |= {"DIMENSION_LIST", "REFERENCE_LIST"}


def read(path: Path, group: str | None) -> xr.Dataset:
    check_complete(path)
    with _opened(path) as root:
        node = descend(root, group, lambda one: one.groups, _has_plane)
        found = _with_labels(node)
        odd = [name for name, one in found.items() if not _is_plain(one)]
        variables = {name: _variable(path, one) for name, one in found.items() if name not in odd}
        dataset = with_coordinates(variables, _attributes(root) | _attributes(node))
        dataset.encoding["unlimited_dims"] = {
            dim.name for one in found.values() for dim in one.get_dims() if dim.isunlimited()
        }
    if odd:
        dataset.encoding["warnings"] = [f"Left out {listed(odd)} (of a compound or ragged type)."]
    return dataset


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


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    with _LOCK, netCDF4.Dataset(path) as root:
        yield root


def _with_labels(node: Any) -> dict[str, Any]:
    """The group's variables, and those that label them from a group further up."""
    found = dict(node.variables)
    pending = list(found.values())
    while pending:
        variable = pending.pop()
        named = " ".join(str(getattr(variable, key, "")) for key in _REFERENCES).split()
        for name in (*variable.dimensions, *named):
            owner = node
            while owner is not None and name not in owner.variables:
                owner = owner.parent
            if name not in found and owner is not None and _fits(owner.variables[name], found):
                found[name] = owner.variables[name]
                pending.append(found[name])
    return found


def _fits(label: Any, variables: Mapping[str, Any]) -> bool:
    """A group may have a dimension of its own with the name of one further up."""
    sizes = {dim.name: dim.size for one in variables.values() for dim in one.get_dims()}
    return all(sizes.get(dim.name, dim.size) == dim.size for dim in label.get_dims())


def _has_plane(node: Any) -> bool:
    bounds = {str(getattr(one, "bounds", "")) for one in node.variables.values()}
    return any(
        one.ndim >= 2 and one.dtype != "S1" and name not in bounds
        for name, one in node.variables.items()
    )


def _is_plain(variable: Any) -> bool:
    odd = isinstance(variable.datatype, netCDF4.CompoundType | netCDF4.VLType)
    return variable.dtype is str or not odd


def _attributes(node: Any) -> dict[str, Any]:
    return {key: node.getncattr(key) for key in node.ncattrs()}


def _variable(path: Path, variable: Any) -> xr.Variable:
    dtype = np.dtype(object if variable.dtype is str else variable.dtype)
    attrs = _attributes(variable)
    if dtype.kind == "f" and variable.ndim >= 2 and not {"_FillValue", "missing_value"} & {*attrs}:
        # Cells that were never written hold this.
        attrs["_FillValue"] = dtype.type(netCDF4.default_fillvals[dtype.str[1:]])
    chunks = variable.chunking()
    reader = partial(_read, path, variable.group().path, variable.name)
    chunks = chunks if isinstance(chunks, list) else None
    return on_demand(reader, variable.dimensions, variable.shape, dtype, attrs, chunks)


def _read(path: Path, group: str, name: str, box: tuple[slice, ...]) -> Any:
    with _opened(path) as root:
        variable = (root if group == "/" else root[group]).variables[name]
        variable.set_auto_maskandscale(False)
        variable.set_auto_chartostring(False)
        return variable[box or ...]


def _storable(attrs: Mapping[Any, Any]) -> dict[str, Any]:
    """What Zarr and TIFF attributes hold and NetCDF's cannot becomes JSON text."""

    def storable(value: Any) -> Any:
        items = value if isinstance(value, list | tuple) else [value]
        plain = all(map(_is_number, items)) or all(isinstance(one, str) for one in items)
        if plain or isinstance(value, np.ndarray | bytes):
            return value
        return json.dumps(value, default=str)

    return {_legal(key): storable(value) for key, value in attrs.items() if key not in _RESERVED}


def _is_number(value: Any) -> bool:
    return isinstance(value, float | np.number) or (type(value) is int and abs(value) < 2**63)


def _legal(name: object) -> str:
    """The name with underscores for the characters that NetCDF forbids."""
    return re.sub(r"^(?!\w)(?![^\x00-\x7f])|[/\x00-\x1f\x7f]| $", "_", str(name))
