"""Variables that are read on demand, and datasets made of them."""

from collections.abc import Hashable, Iterable, Mapping
from math import prod
from typing import Any

import numpy as np
import xarray as xr

from xpool.boxes import MIB
from xpool.errors import TooLargeError
from xpool.formats.budget import reserve
from xpool_kernels import PoolingError

UNNAMED = "data"

# What planning may load of one source. A few bytes of metadata can declare any size.
_MOST_LOADED = 256 * MIB
_STRING_BYTES = 64
_SMALL_CELLS = 2**17
_FEW_BOUNDS = 2**13


def check_declared(size: int, what: str, fix: str) -> None:
    if size > _MOST_LOADED:
        raise TooLargeError(
            f"it has {what} of {size // MIB:,} MiB, and the limit is {_MOST_LOADED // MIB}. {fix}"
        )
    reserve(size)


def lacks_codec(name: str) -> PoolingError:
    return PoolingError(
        f"it needs the codec {name!r}, which is not installed. Install a package that has it "
        "wherever xpool runs, or save the data with a usual codec such as zstd or deflate."
    )


def check_labels(size: int) -> None:
    check_declared(size, "coordinates and text", "Split it, or save it without them.")


def loaded_bytes(name: Hashable, variable: xr.Variable) -> int:
    """The bytes that planning loads: all, if it is small or cannot be copied in blocks."""
    is_whole = (
        variable.dims == (name,)
        or variable.dtype.kind not in "biufc"
        or len({*variable.dims}) < variable.ndim
        or (variable.ndim < 2 and variable.size <= _SMALL_CELLS)
    )
    return variable.size * _cell_bytes(variable) if is_whole else 0


def check_chunk(name: str, variable: xr.Variable) -> None:
    """Small variables are read while planning, and a few cells can lie in a huge chunk."""
    if variable.size <= _SMALL_CELLS or loaded_bytes(name, variable):
        size = prod(variable.encoding.get("preferred_chunks", {}).values()) * _cell_bytes(variable)
        check_declared(size, f"{name!r} in chunks", "Save it with smaller chunks.")


def _cell_bytes(variable: xr.Variable) -> int:
    return _STRING_BYTES if variable.dtype.hasobject else variable.dtype.itemsize


def with_coordinates(variables: Mapping[str, xr.Variable], attrs: Mapping[str, Any]) -> xr.Dataset:
    """A dataset that knows its coordinates and its text, and decodes nothing else."""
    attrs = dict(attrs)
    named = str(attrs.pop("coordinates", "")).split()
    for variable in variables.values():
        if own := [n for n in str(variable.attrs.pop("coordinates", "")).split() if n in variables]:
            variable.encoding["coordinates"] = " ".join(own)
        named += own
        if variable.dtype.kind in "SUO":
            # It marks single characters, and Zarr cannot store it.
            variable.attrs.pop("_FillValue", None)
    # A dimension that anything else lies along does not count letters.
    shared = {*variables} | {
        dim for one in variables.values() for dim in one.dims[: -1 if one.dtype == "S1" else None]
    }
    texts = [n for n, one in variables.items() if one.dtype == "S1" and {*one.dims[-1:]} - shared]
    check_labels(sum(loaded_bytes(name, one) for name, one in variables.items()))
    for name, variable in variables.items():
        check_chunk(name, variable)
    joined = {**variables, **{name: _as_words(variables[name]) for name in texts}}
    axes = [name for name, one in joined.items() if one.dims == (name,)]
    bounds = {str(joined[name].attrs.get("bounds")) for name in axes} & joined.keys()
    # Now, while the file may still be open: a series compares them all.
    for name in (*axes, *(name for name in bounds if joined[name].size <= _FEW_BOUNDS)):
        joined[name].load()
    return unindexed(joined, joined.keys() & named, attrs)


def unindexed(
    variables: Mapping[Any, xr.Variable],
    coordinates: Iterable[Hashable],
    attrs: Mapping[Any, Any],
    encoding: Mapping[Any, Any] | None = None,
) -> xr.Dataset:
    """xarray takes longer to merge and index a file's variables than a reader does to find them."""
    names = {*coordinates, *(name for name, one in variables.items() if name in one.dims)}
    return xr.Dataset._construct_direct(
        {**variables}, names, None, {**attrs}, {}, {**(encoding or {})}
    )


def indexed(dataset: xr.Dataset) -> xr.Dataset:
    """An ordinary dataset, with an index for each dimension's coordinate."""
    whole = xr.Dataset(dataset.variables, attrs=dataset.attrs).set_coords([*dataset.coords])
    whole.encoding = dataset.encoding
    return whole


def _as_words(letters: xr.Variable) -> xr.Variable:
    *dims, along = letters.dims
    values, length = np.ascontiguousarray(letters.to_numpy()), letters.shape[-1]
    words = values.view(f"S{length}")[..., 0] if length else np.zeros(values.shape[:-1], "S1")
    return xr.Variable(dims, words, letters.attrs, letters.encoding | {"char_dim_name": along})


def default_dims(ndim: int) -> tuple[str, ...]:
    return (
        *(f"dim_{axis}" for axis in range(ndim - 4)),
        *("batch", "channel", "y", "x")[max(4 - ndim, 0) :],
    )
