"""The stored numbers that mark missing cells."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from xpool_kernels.dtypes import Array, DType

# CF's two, then those that rioxarray, Open Data Cube, ESRI and NASA's HDF5 products use.
ATTRIBUTES = (
    *("_FillValue", "missing_value", "nodata", "nodatavals", "fill_value", "NODATA_value"),
    *("FillValue", "MissingValue", "CodeMissingValue"),
)
# What a NetCDF variable without a _FillValue holds where it was never written.
_NETCDF_DEFAULTS = {
    "i1": -127,
    "u1": 255,
    "i2": -32767,
    "u2": 65535,
    "i4": -2147483647,
    "u4": 4294967295,
    "i8": -9223372036854775806,
    "u8": 18446744073709551614,
    "f4": 9.969209968386869e36,
    "f8": 9.969209968386869e36,
}
_HUGE = 1e19
# Huge markers are often printed with six digits. GDAL matches any within four float32 steps.
_PRINTED, _GDAL = 1e-5, 4 * 2.0**-23


def numbers(attrs: Mapping[Any, Any], key: str) -> list[Any]:
    """An attribute's numbers. Some writers store them as text, such as "-9999" or "0, 100"."""
    value = attrs.get(key)
    if isinstance(value, str):
        words = value.strip("[](){}").replace(",", " ").split()
        try:
            return [int(w) if re.fullmatch(r"-?\d+", w) else float(w.rstrip("f")) for w in words]
        except ValueError:
            return []
    values = np.ravel([] if value is None else value)
    return values.tolist() if values.dtype.kind in "biufc" else []


def declared(attrs: Mapping[Any, Any]) -> list[Any]:
    return [one for key in ATTRIBUTES for one in numbers(attrs, key)]


def netcdf_default(dtype: DType) -> Any:
    """None for a type that NetCDF lacks."""
    value = _NETCDF_DEFAULTS.get(dtype.str[1:])
    return None if value is None else dtype.type(value)


def is_sentinel(value: Any) -> bool:
    """Whether a store's value for unwritten cells is one that nobody means as data."""
    return float(value) <= -999 or float(value) >= _HUGE


def matches(raw: Array, fill: Any, *, like_gdal: bool) -> Array:
    """The cells that hold the marker, though it or they have been through another precision."""
    if raw.dtype.kind != "f" or not np.isfinite(fill):
        return np.asarray(raw == fill)
    reach = abs(float(fill)) * (_PRINTED if abs(float(fill)) >= _HUGE else _GDAL * like_gdal)
    if not reach:
        return np.asarray(raw == fill)
    most = float(np.finfo(raw.dtype).max)
    return (raw >= max(float(fill) - reach, -most)) & (raw <= min(float(fill) + reach, most))
