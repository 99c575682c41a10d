"""From a caller's xarray object to a dataset that says what its file would."""

import re
from collections.abc import Hashable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from xpool.formats.conventions import with_stated_place
from xpool.labels import fills, packing
from xpool.labels.attributes import without
from xpool.labels.decoding import ATTRIBUTES, RANGES
from xpool.labels.dims import with_own_dims
from xpool.labels.kinds import CLASS_ATTRIBUTES
from xpool.labels.packing import find_packing
from xpool.labels.references import KEYS
from xpool.labels.roles import find_data
from xpool_kernels import PoolingError, checks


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
            _complete(variable, dataset.coords.get("band"))
        if not _is_derived(variable):
            continue
        if name not in data:
            # Longitudes that were turned to start elsewhere still have their old range.
            variable.attrs = without(variable.attrs, *RANGES)
        elif decode is None and (doubt := _doubt(name, variable.attrs)):
            variable.encoding["doubt"] = doubt
    dataset = undecoded_data(dataset) if decode is False else dataset
    return with_stated_place(with_own_dims(dataset))


def undecoded_data(dataset: xr.Dataset) -> xr.Dataset:
    """With nothing left that would change the data's numbers. Labels are still decoded."""
    dataset, ignored = dataset.copy(deep=False), {*ATTRIBUTES, "default_fill"} - {"dtype"}
    for variable in (dataset.variables[name] for name in find_data(dataset)):
        variable.attrs = without(variable.attrs, *ignored)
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
    """Floats without a file's encoding may have been through arithmetic, with their attributes."""
    return variable.dtype.kind == "f" and not variable.encoding.keys() - {*KEYS}


def _doubt(name: Hashable, attrs: Mapping[Any, Any]) -> str | None:
    keys = [key for key in ATTRIBUTES if _may_be_left_over(key, attrs)]
    if not keys:
        return None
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


def _complete(variable: xr.Variable, band: xr.DataArray | None) -> None:
    """Add what xarray and rioxarray know of a file, or could know, but do not apply."""
    encoding, source = variable.encoding, str(variable.encoding.get("source", ""))
    if "rasterio_dtype" in encoding:
        variable.attrs = _of_raster(source) | variable.attrs
    elif variable.ndim >= 2 and ("contiguous" in encoding or re.search(r"\.(nc\d?|cdf)$", source)):
        _mark_unwritten(variable)
    if band is not None and band.dtype.kind in "iu":
        variable.attrs = _of_bands(variable.attrs, band.to_numpy())


def _mark_unwritten(variable: xr.Variable) -> None:
    encoding = variable.encoding
    stored_type = np.dtype(encoding.get("dtype", variable.dtype))
    is_declared = "_FillValue" in encoding or "_FillValue" in variable.attrs
    fill = fills.netcdf_default(stored_type)
    if is_declared or fill is None or stored_type.itemsize == 1 or variable.dtype.kind not in "iuf":
        return
    cell = np.array([fill]).astype(variable.dtype)
    if packed := find_packing(encoding):  # As xarray has unpacked it.
        cell *= packed.scale
        cell += packed.offset
    encoding["default_fill"] = cell[0]


def _of_raster(source: str) -> dict[Any, Any]:
    """rioxarray leaves out a file's palette, attribute table and colours."""
    # Imported on demand, since the readers take long to load.
    from xpool.formats.detect import open_file

    with suppress(PoolingError, KeyError):
        if Path(source).is_file():
            attrs = open_file(Path(source), None, source)["data"].attrs
            return {
                key: attrs[key]
                for key in attrs.keys() & {*CLASS_ATTRIBUTES, "color_interpretation"}
            }
    return {}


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
