"""From a caller's xarray object to a dataset that says what its file would."""

import re
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from xpool.errors import VariableError
from xpool.formats.zarr.conventions import with_stated_place
from xpool.labels import fills, packing
from xpool.labels.attributes import without
from xpool.labels.decoding import ATTRIBUTES, RANGES
from xpool.labels.dims import with_own_dims
from xpool.labels.kinds import CLASS_ATTRIBUTES, enumeration, gap_flags
from xpool.labels.packing import find_packing
from xpool.labels.references import KEYS
from xpool.labels.roles import find_data
from xpool_kernels import PoolingError, checks
from xpool_kernels.dtypes import DType


def as_dataset(obj: xr.DataArray | xr.Dataset, decode: bool | None) -> xr.Dataset:
    if not isinstance(obj, xr.DataArray | xr.Dataset):
        raise PoolingError(
            f"Expected a DataArray or a Dataset, not {type(obj).__name__}. "
            "For plain arrays, use xpool_kernels."
        )
    decode = None if decode is None else checks.flag("decode", decode)
    dataset = obj.copy(deep=False) if isinstance(obj, xr.Dataset) else _of_array(obj)
    data = find_data(dataset)
    for name, variable in dataset.variables.items():
        if name in data:
            _complete(name, variable, dataset.coords.get("band"), decodes=decode is not False)
            _note_doubts(name, variable, is_undecided=decode is None)
        elif _is_derived(variable) and variable.dtype.kind == "f":
            # Longitudes that were turned to start elsewhere still have their old range.
            variable.attrs = without(variable.attrs, *RANGES)
    dataset = undecoded_data(dataset) if decode is False else dataset
    return with_stated_place(with_own_dims(dataset))


def undecoded_data(dataset: xr.Dataset) -> xr.Dataset:
    """With nothing left that would change the data's numbers. Labels are still decoded."""
    dataset, ignored = dataset.copy(deep=False), {*ATTRIBUTES, "default_fill"} - {"dtype"}
    for variable in (dataset.variables[name] for name in find_data(dataset)):
        variable.attrs = without(variable.attrs, *ignored, *gap_flags(variable))
        variable.encoding = without(variable.encoding, *ignored)
    return dataset


def name_of(array: xr.DataArray) -> Hashable:
    name = "data" if array.name is None else array.name
    while name in array.coords:
        name = f"{name}_"
    return name


def _of_array(array: xr.DataArray) -> xr.Dataset:
    dataset = array.to_dataset(name=name_of(array)).copy(deep=False)
    if "history" in array.attrs:
        dataset.attrs["history"] = array.attrs["history"]
    return dataset


def _is_derived(variable: xr.Variable) -> bool:
    """Without a file's encoding, it may have been through arithmetic with all its attributes."""
    return not variable.encoding.keys() - {*KEYS}


def _note_doubts(name: Hashable, variable: xr.Variable, *, is_undecided: bool) -> None:
    is_derived, encoding = _is_derived(variable), variable.encoding
    if is_derived:
        encoding["is_derived"] = True
    if is_undecided and variable.dtype.kind == "f":
        if is_derived:
            keys = [key for key in ATTRIBUTES if _may_be_left_over(key, variable.attrs)]
            encoding |= {"doubt": _doubt(name, keys)} if keys else {}
        elif not variable.chunks and (keys := [key for key in RANGES if key in variable.attrs]):
            # Arithmetic in place keeps even the encoding.
            encoding["doubt_of_range"] = _doubt(name, keys)


def _doubt(name: Hashable, keys: Sequence[str]) -> str:
    return (
        f"Variable {str(name)!r}: its {' and '.join(keys)} would change values that are not as a "
        "file gave them, and xarray keeps attributes through arithmetic. Pass decode=False to drop "
        "such attributes, or decode=True to apply them."
    )


def _may_be_left_over(key: str, attrs: Mapping[Any, Any]) -> bool:
    numbers = np.array(fills.numbers(attrs, key))
    if key in packing.ATTRIBUTES:
        return bool((numbers != ("scale" in key)).any())
    if key in ("_FillValue", "missing_value", *RANGES):
        return bool((numbers == numbers).any())
    # Open Data Cube's objects never have an encoding. Arithmetic gives only 0 by chance.
    return 0 in numbers


def _complete(
    name: Hashable, variable: xr.Variable, band: xr.DataArray | None, *, decodes: bool
) -> None:
    """Add what xarray and rioxarray know of a file, or could know, but do not apply."""
    encoding, source = variable.encoding, str(variable.encoding.get("source", ""))
    file_type = np.dtype(encoding.get("dtype", variable.dtype))
    variable.attrs = enumeration(file_type) | variable.attrs
    if "rasterio_dtype" in encoding:
        variable.attrs = _as_in_raster(variable.attrs, source)
    elif variable.ndim >= 2 and variable.dtype.kind in "iuf":
        is_netcdf = "contiguous" in encoding or re.search(r"\.(nc\d?|cdf)$", source)
        _mark_gaps(variable, file_type, may_be_unwritten=bool(is_netcdf))
    if band is not None and band.dtype.kind in "iu":
        variable.attrs = _of_bands(variable.attrs, band.to_numpy())
    if decodes and "band" not in variable.dims and fills.numbers(variable.attrs, "scales")[1:]:
        raise VariableError(
            f"Variable {str(name)!r} has a scale for each band, but no band coordinate to say "
            "which it is. Keep that coordinate, or pass decode=False."
        )


def _mark_gaps(variable: xr.Variable, file_type: DType, *, may_be_unwritten: bool) -> None:
    encoding = variable.encoding
    is_declared = "_FillValue" in encoding or "_FillValue" in variable.attrs
    has_default = may_be_unwritten and not is_declared and file_type.itemsize > 1
    gaps = [fill] if has_default and (fill := fills.netcdf_default(file_type)) is not None else []
    packed = find_packing(encoding)
    flags = fills.numbers(variable.attrs, "flag_values") if packed else []
    cells = np.array(gaps + flags, variable.dtype)
    if packed:  # As xarray has unpacked them.
        cells *= packed.scale
        cells += packed.offset
    encoding |= {"default_fill": cells} if cells.size else {}


def _as_in_raster(attrs: dict[Any, Any], source: str) -> dict[Any, Any]:
    """rioxarray leaves out a file's classes and colours, and keeps a range that is out of date."""
    # Imported on demand, since the readers take long to load.
    import rasterio

    from xpool.formats.detect import open_file

    with suppress(PoolingError, KeyError, OSError):
        if Path(source).is_file():
            own = open_file(Path(source), None, source)["data"].attrs
            unseen = own.keys() & {*CLASS_ATTRIBUTES, "color_interpretation"}
            with rasterio.open(source, driver="GTiff") as raster:
                stale = {*RANGES} & raster.tags(1).keys() - own.keys()
            return {key: own[key] for key in unseen} | without(attrs, *stale)
    return attrs


def _of_bands(attrs: Mapping[Any, Any], numbers: Any) -> dict[Any, Any]:
    """The lists for all of a file's bands, cut to those that were selected."""
    chosen = dict(attrs)
    for key, shared in (("scales", "scale_factor"), ("offsets", "add_offset")):
        listed = np.array(fills.numbers(attrs, key))
        if listed.size and numbers.min() >= 1 and numbers.max() <= listed.size:
            del chosen[key]
            chosen[key if numbers.ndim else shared] = listed[numbers - 1]
    named = np.array(str(attrs.get("color_interpretation", "")).split())
    if named.size > 1 and numbers.min() >= 1 and numbers.max() <= named.size:
        chosen["color_interpretation"] = " ".join(np.ravel(named[numbers - 1]))
    return chosen
