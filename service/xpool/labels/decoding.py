"""CF decoding: from stored numbers to the values that they mean, and back."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from xpool.recipe import Recipe, mapped, stored
from xpool_kernels import PoolingError
from xpool_kernels.dtypes import Array, DType, as_cell, is_integer, limits, mean_type

PACKING = ("scale_factor", "add_offset")
RANGES = ("valid_range", "valid_min", "valid_max")
ATTRIBUTES = ("_FillValue", "missing_value", "_Unsigned", "dtype", *PACKING, *RANGES)
_UNBOUNDED = (-np.inf, np.inf)


@dataclass(frozen=True)
class Decoding:
    """Unpacked integers stay integers, with every missing cell set to ``nodata``."""

    raw_type: DType
    """As stored, but with the sign that ``_Unsigned`` gives it."""
    dtype: DType
    fills: tuple[Any, ...]
    lowest: Any
    highest: Any
    """The valid range, compared before unpacking."""
    unpacked_range: tuple[Any, Any]
    """The valid range of a file that gives it in unpacked units."""
    packing: Mapping[str, Any]

    @property
    def marker(self) -> Any:
        """A stored integer that reads as missing; None if there is none."""
        if not is_integer(self.raw_type):
            return None
        least, most = limits(self.raw_type)
        spare = (most,) if self.highest < most else (least,) if self.lowest > least else ()
        return next((self.raw_type.type(one) for one in (*self.fills, *spare)), None)

    @property
    def nodata(self) -> Any:
        return self.marker if is_integer(self.dtype) else None

    @property
    def masks_unpacked(self) -> bool:
        return self.unpacked_range != _UNBOUNDED

    def as_float(self) -> "Decoding":
        return replace(self, dtype=mean_type(self.dtype))

    def apply(self, name: Hashable, variable: xr.Variable) -> Recipe:
        source = stored(name, variable)
        fills_are_nodata = len(self.fills) <= is_integer(self.dtype)
        bounded = (self.lowest, self.highest) != _UNBOUNDED
        same_type = self.dtype == variable.dtype.newbyteorder("=")
        if same_type and fills_are_nodata and not bounded and not self.packing:
            return source
        return mapped(self.decode, source, self.dtype)

    def decode(self, stored_values: Array) -> Array:
        raw = stored_values.astype(self.raw_type, copy=False)
        missing = _outside(raw, self.lowest, self.highest)
        for fill in self.fills:
            missing |= raw == fill
        values = raw.astype(self.dtype)
        if "scale_factor" in self.packing:
            values *= self.packing["scale_factor"]
        if "add_offset" in self.packing:
            values += self.packing["add_offset"]
        missing |= _outside(values, *self.unpacked_range)
        if missing.any():
            values[missing] = self.nodata if is_integer(self.dtype) else np.nan
        return values

    def pack(self, values: Array) -> Array:
        """The stored integers of values that ``decode`` gave."""
        offset, scale = self.packing.get("add_offset", 0), self.packing.get("scale_factor", 1)
        raw = np.rint((values.astype(np.float64) - offset) / scale).clip(*limits(self.raw_type))
        return np.where(np.isnan(raw), self.marker or 0, raw).astype(self.raw_type)


def find_decoding(variable: xr.Variable) -> Decoding:
    """How to decode a variable, whether or not xarray has done some of it."""
    attrs, stored_type = variable.attrs, variable.dtype.newbyteorder("=")
    raw_type = _with_sign(stored_type, attrs)
    packing = _packing(attrs)
    fills = [
        as_cell(_with_sign_of(one, stored_type, raw_type), raw_type)
        for one in _fills(attrs) + _overlooked_fills(variable)
    ]
    valid, unpacked = _valid_range(variable, raw_type)
    lowest, highest = _UNBOUNDED if unpacked and packing else valid
    return Decoding(
        raw_type=raw_type,
        dtype=_unpacked_type(raw_type, packing),
        fills=tuple(dict.fromkeys(one for one in fills if one is not None and one == one)),
        lowest=lowest,
        highest=highest,
        unpacked_range=valid if unpacked and packing else _UNBOUNDED,
        packing=packing,
    )


def own_marker(variable: xr.Variable) -> Any:
    """The fill value of an unpacked variable, also after xarray has replaced it by NaN."""
    described = {**variable.encoding, **variable.attrs}
    fills = _fills(described)
    return fills[0] if fills and not _packing(described) else None


def as_floats(name: Hashable, variable: xr.Variable) -> Recipe:
    """The variable's values, with NaN for any that are missing. Text and times stay as they are."""
    if variable.dtype.kind not in "iuf":
        return stored(name, variable)
    decoding = find_decoding(variable)
    return (decoding if decoding.nodata is None else decoding.as_float()).apply(name, variable)


def unpack_bands(array: xr.DataArray) -> xr.DataArray:
    """Apply scales and offsets that differ by band, which rioxarray lists but never applies."""
    attrs, names = dict(array.attrs), {"scales": "scale_factor", "offsets": "add_offset"}
    listed = [key for key in names if np.shape(attrs.get(key, 0)) == (array.sizes.get("band"),)]
    if not listed:
        return array
    scale, offset = (
        xr.Variable("band", np.array(attrs.pop(key))) if key in listed else attrs.get(cf, neutral)
        for (key, cf), neutral in zip(names.items(), (1, 0), strict=True)
    )
    stored_values = array.variable.astype(np.float64).where(~array.isin(_fills(attrs)).variable)
    unpacked = array.copy(data=(stored_values * scale + offset).data)
    unpacked.attrs = {key: value for key, value in attrs.items() if key not in ATTRIBUTES}
    return unpacked


def _fills(attrs: Mapping[Any, Any]) -> list[Any]:
    return _numbers(attrs, "_FillValue") + _numbers(attrs, "missing_value")


def _overlooked_fills(variable: xr.Variable) -> list[Any]:
    """xarray takes a double such as 1e20 off a float32 variable without finding its cells."""
    if variable.dtype != np.float32 or _packing(variable.encoding):
        return []
    return [
        one
        for one in _fills(variable.encoding)
        if (cell := as_cell(one, variable.dtype)) is not None and float(cell) != one
    ]


def _outside(values: Array, lowest: Any, highest: Any) -> Array:
    outside = np.zeros(values.shape, bool)
    with np.errstate(over="ignore"):
        if lowest > -np.inf:
            outside |= values < lowest
        if highest < np.inf:
            outside |= values > highest
    return outside


def _numbers(attrs: Mapping[Any, Any], key: str) -> list[Any]:
    """An attribute's numbers. Some writers store them as text, such as "-9999" or "0, 100"."""
    value = attrs.get(key)
    if isinstance(value, str):
        try:
            return [
                float(word.rstrip("f")) for word in value.strip("[]()").replace(",", " ").split()
            ]
        except ValueError:
            return []
    values = np.ravel([] if value is None else value)
    return values.tolist() if values.dtype.kind in "biufc" else []


def _packing(attrs: Mapping[Any, Any]) -> dict[str, Any]:
    packing = {}
    for key in (key for key in PACKING if key in attrs):
        numbers = _numbers(attrs, key)
        if len(numbers) != 1 or not np.isfinite(numbers[0]):
            raise PoolingError(f"Its {key} is {attrs[key]!r}. Set it to one finite number.")
        narrow = np.asarray(attrs[key]).dtype == np.float32
        packing[key] = (np.float32 if narrow else np.float64)(numbers[0])
    # GDAL gives every band a scale of 1 and an offset of 0.
    identity = packing.get("scale_factor", 1) == 1 and packing.get("add_offset", 0) == 0
    return {} if identity else packing


def _unpacked_type(raw_type: DType, packing: Mapping[str, Any]) -> DType:
    """As in CF and xarray: the packing attributes' type, if it holds every stored value."""
    return np.result_type(mean_type(raw_type), *packing.values()) if packing else raw_type


def _with_sign(dtype: DType, attrs: Mapping[Any, Any]) -> DType:
    if str(attrs.get("dtype")) == "bool" and dtype == np.int8:  # How xarray stores bools.
        return np.dtype(bool)
    kind = {"true": "u", "false": "i"}.get(str(attrs.get("_Unsigned")).lower())
    return np.dtype(f"{kind}{dtype.itemsize}") if kind and dtype.kind in "iu" else dtype


def _with_sign_of(number: Any, stored_type: DType, raw_type: DType) -> Any:
    cell = as_cell(number, stored_type)
    return number if cell is None or stored_type == raw_type else cell.astype(raw_type).item()


def _valid_range(variable: xr.Variable, raw_type: DType) -> tuple[tuple[Any, Any], bool]:
    """The valid range, and whether it is in unpacked units."""
    attrs, encoding = variable.attrs, variable.encoding
    ends = _numbers(attrs, "valid_range")
    if len(ends) != 2:
        ends = (_numbers(attrs, "valid_min")[:1] or [-np.inf]) + (
            _numbers(attrs, "valid_max")[:1] or [np.inf]
        )
    file_type = np.dtype(encoding.get("dtype", variable.dtype))
    signed_type = _with_sign(file_type, {**encoding, **attrs})
    floats = any(np.asarray(attrs[key]).dtype.kind == "f" for key in RANGES if key in attrs)
    unpacked = floats and _is_unpacked(ends, signed_type, _packing(attrs) or _packing(encoding))
    if not unpacked:
        ends = [_with_sign_of(end, file_type, signed_type) for end in ends]
    if not ends[0] <= ends[1]:
        return _UNBOUNDED, False
    if undone := not unpacked and _packing(encoding):
        # xarray has unpacked the values, but not their range. Half a step absorbs its rounding.
        slack = 0.5 if is_integer(file_type) else 0
        ends = _unpack_range(ends[0] - slack, ends[1] + slack, undone)
    return (ends[0], ends[1]), unpacked


def _is_unpacked(ends: list[Any], stored_type: DType, packing: Mapping[str, Any]) -> bool:
    """CF wants the range in stored units, but NCEP and others give it as unpacked floats."""
    if not packing or not is_integer(stored_type):
        return False
    least, most = _unpack_range(*limits(stored_type), packing)
    margin = most - least
    return all(least - margin <= end <= most + margin for end in ends if np.isfinite(end))


def _unpack_range(lowest: Any, highest: Any, packing: Mapping[str, Any]) -> list[Any]:
    scale, offset = float(packing.get("scale_factor", 1)), float(packing.get("add_offset", 0))
    return sorted([lowest * scale + offset, highest * scale + offset])
