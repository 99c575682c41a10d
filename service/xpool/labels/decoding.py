"""CF decoding: from stored numbers to the values that they mean.

Readers say in a variable's encoding what its attributes cannot:

``default_fill``
    What cells that were never written hold.
``masked_type``
    The integer type of a file whose masked cells were read as NaN.
``has_one_mask``
    That mask is the same for all bands.
``rasterio_dtype``
    As in rioxarray, that GDAL read it.

For a caller's object there are also:

``is_derived``
    It has no file's encoding, so its attributes may be those of other values.
``doubt``
    The refusal, should attributes that may be left over from some arithmetic change a cell.
``doubt_of_range``
    The refusal, should the valid range leave no cell at all.
"""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from xpool.errors import VariableError
from xpool.graph.evaluator import evaluate
from xpool.graph.expr import Expr, mapped, stored
from xpool.labels import fills, packing
from xpool.labels.fills import numbers
from xpool.labels.packing import Packing, find_packing
from xpool_kernels.dtypes import Array, DType, as_cell, is_integer, limits, mean_type
from xpool_kernels.packed import Unpacking

RANGES = ("valid_range", "valid_min", "valid_max")
ATTRIBUTES = (*fills.ATTRIBUTES, "_Unsigned", "dtype", *packing.ATTRIBUTES, *RANGES)
UNBOUNDED = (-np.inf, np.inf)


@dataclass(frozen=True)
class Decoding:
    """The way from a variable's stored numbers to its values.

    Unpacked integers stay integers, with every missing cell set to ``nodata``.
    """

    raw_type: DType
    """As stored, but with the sign that ``_Unsigned`` gives it."""
    dtype: DType
    fills: tuple[Any, ...] = ()
    valid_range: tuple[Any, Any] = UNBOUNDED
    """Compared before unpacking."""
    unpacked_range: tuple[Any, Any] = UNBOUNDED
    """The valid range of a file that gives it in unpacked units."""
    packing: Packing | None = None
    like_gdal: bool = False
    doubt: str | None = None
    doubt_of_range: str | None = None

    def marker(self, dtype: DType) -> Any:
        """A stored number of this integer type that reads as missing; None if there is none."""
        (least, most), (lowest, highest) = limits(dtype), self.valid_range
        spare = (most,) if highest < most else (least,) if lowest > least else ()
        cells = (as_cell(one, dtype) for one in (*self.fills, *spare))
        return next((one for one in cells if one is not None), None)

    @property
    def nodata(self) -> Any:
        return self.marker(self.dtype) if is_integer(self.dtype) else None

    @property
    def masks_unpacked(self) -> bool:
        return self.unpacked_range != UNBOUNDED

    def as_float(self) -> "Decoding":
        return replace(self, dtype=mean_type(self.dtype))

    def apply(self, name: Hashable, variable: xr.Variable) -> Expr:
        source = stored(name, variable)
        if self.packing:
            unpacked = self.packing.applied(self.decode, source, self.dtype)
            return replace(unpacked, unpacking=self._as_unpacking(self.packing, source.dtype))
        fills_are_nodata = len(self.fills) <= is_integer(self.dtype)
        same_type = self.dtype == variable.dtype.newbyteorder("=")
        if same_type and fills_are_nodata and self.valid_range == UNBOUNDED:
            return source
        return mapped(self.decode, source, self.dtype)

    def _as_unpacking(self, packing: Packing, stored_type: DType) -> Unpacking | None:
        """None if decoding does more, or rounds in another type."""
        numbers = packing.scale, packing.offset
        is_plain = self.valid_range == self.unpacked_range == UNBOUNDED and len(self.fills) <= 1
        is_plain = is_plain and stored_type == self.raw_type and is_integer(stored_type)
        if not is_plain or packing.is_by_band or np.result_type(self.dtype, *numbers) != self.dtype:
            return None
        scale, offset = map(self.dtype.type, numbers)
        return Unpacking(scale, offset, next(map(stored_type.type, self.fills), None))

    def decode(self, stored_values: Array, scale: Any = None, offset: Any = None) -> Array:
        raw = stored_values.astype(self.raw_type, copy=False)
        missing = _outside(raw, *self.valid_range)
        if self.doubt_of_range and missing.any() and (missing | np.isnan(raw)).all():
            raise VariableError(self.doubt_of_range)
        for fill in self.fills:
            missing |= fills.matches(raw, fill, like_gdal=self.like_gdal)
        values = raw.astype(self.dtype)
        if self.packing:
            values *= scale
            values += offset
        if self.masks_unpacked:
            missing |= _outside(values, *self.unpacked_range)
        if missing.any():
            if self.doubt:
                raise VariableError(self.doubt)
            values[missing] = self.nodata if is_integer(self.dtype) else np.nan
        return values


def find_decoding(variable: xr.Variable) -> Decoding:
    """How to decode a variable, whether or not xarray has done some of it."""
    attrs, stored_type = variable.attrs, variable.dtype.newbyteorder("=")
    raw_type = with_sign(stored_type, attrs)
    if raw_type.kind == "b":
        # A comparison inherits the attributes of what was compared.
        return Decoding(raw_type, raw_type)
    packed = find_packing(attrs, variable.sizes.get("band"))
    if (doubt := variable.encoding.get("doubt")) and packed:
        raise VariableError(doubt)
    # Classes are never packed, so these flags mark cells that have no value.
    flags = numbers(attrs, "flag_values") if packed else []
    markers = [
        as_cell(_with_sign_of(one, stored_type, raw_type), raw_type)
        for one in fills.declared(attrs) + _undeclared_fills(variable) + flags
    ]
    valid, is_unpacked = _valid_range(variable, packed)
    return Decoding(
        raw_type=raw_type,
        dtype=packed.unpacked_type(raw_type) if packed else raw_type,
        fills=tuple(dict.fromkeys(one for one in markers if one is not None and one == one)),
        valid_range=UNBOUNDED if is_unpacked and packed else valid,
        unpacked_range=valid if is_unpacked and packed else UNBOUNDED,
        packing=packed,
        like_gdal="rasterio_dtype" in variable.encoding,
        doubt=doubt,
        doubt_of_range=variable.encoding.get("doubt_of_range"),
    )


def own_marker(variable: xr.Variable) -> Any:
    """The fill value of an unpacked variable, also after xarray has replaced it by NaN."""
    described = {**variable.encoding, **variable.attrs}
    markers = fills.declared(described)
    return markers[0] if markers and not find_packing(described) else None


def as_floats(name: Hashable, variable: xr.Variable) -> Expr:
    """The variable's values, with NaN for any that are missing. Text and times stay as they are."""
    if variable.dtype.kind not in "iuf":
        return stored(name, variable)
    decoding = find_decoding(variable)
    return (decoding if decoding.nodata is None else decoding.as_float()).apply(name, variable)


def read_values(name: Hashable, variable: xr.Variable) -> Array:
    """All of `as_floats`, now. It is for labels, which are small."""
    expr = as_floats(name, variable)
    return evaluate(expr, expr.whole)


def with_unsigned_flags(variable: xr.Variable) -> dict[Any, Any]:
    """Its attributes, with the flags given the sign that its values get."""
    attrs = dict(variable.attrs)
    file_type = np.dtype(variable.encoding.get("dtype", variable.dtype))
    if (
        (signed := with_sign(file_type, {**variable.encoding, **attrs})).kind
        == "u"
        != file_type.kind
    ):
        for key in attrs.keys() & {"flag_values", "flag_masks"}:
            attrs[key] = np.array(numbers(attrs, key)).astype(signed)
    return attrs


def with_sign(dtype: DType, attrs: Mapping[Any, Any]) -> DType:
    if str(attrs.get("dtype")) == "bool" and dtype == np.int8:  # How xarray stores bools.
        return np.dtype(bool)
    kind = {"true": "u", "false": "i"}.get(str(attrs.get("_Unsigned")).lower())
    return np.dtype(f"{kind}{dtype.itemsize}") if kind and dtype.kind in "iu" else dtype


def _undeclared_fills(variable: xr.Variable) -> list[Any]:
    encoding = variable.encoding
    found = numbers(encoding, "default_fill")
    if variable.dtype.kind == "f" and not find_packing(encoding):
        # xarray compares exactly, so it misses a double such as 1e20 among float32 cells.
        cells = ((one, as_cell(one, np.dtype("float32"))) for one in fills.declared(encoding))
        found += [one for one, cell in cells if cell is not None and float(cell) != one]
    return found


def _outside(values: Array, lowest: Any, highest: Any) -> Array:
    outside = np.zeros(values.shape, bool)
    with np.errstate(over="ignore"):
        if lowest > -np.inf:
            outside |= values < lowest
        if highest < np.inf:
            outside |= values > highest
    return outside


def _with_sign_of(number: Any, stored_type: DType, raw_type: DType) -> Any:
    cell = as_cell(number, stored_type)
    return number if cell is None or stored_type == raw_type else cell.astype(raw_type).item()


def _valid_range(variable: xr.Variable, packed: Packing | None) -> tuple[tuple[Any, Any], bool]:
    """The valid range, and whether it is in unpacked units."""
    attrs, encoding = variable.attrs, variable.encoding
    ends = numbers(attrs, "valid_range")
    if len(ends) != 2:
        ends = (numbers(attrs, "valid_min")[:1] or [-np.inf]) + (
            numbers(attrs, "valid_max")[:1] or [np.inf]
        )
    file_type = np.dtype(encoding.get("dtype", variable.dtype))
    signed_type, undone = with_sign(file_type, {**encoding, **attrs}), find_packing(encoding)
    floats = any(np.asarray(attrs[key]).dtype.kind == "f" for key in RANGES if key in attrs)
    is_unpacked = floats and _is_unpacked(ends, signed_type, packed or undone)
    if not is_unpacked:
        ends = [_with_sign_of(end, file_type, signed_type) for end in ends]
    if not ends[0] <= ends[1]:
        return UNBOUNDED, False
    if undone and not is_unpacked:
        # xarray has unpacked the values, but not their range. Half a step absorbs its rounding.
        slack = 0.5 if is_integer(file_type) else 0
        return undone.unpacked_range(ends[0] - slack, ends[1] + slack), False
    return (ends[0], ends[1]), is_unpacked


def _is_unpacked(ends: list[Any], stored_type: DType, packed: Packing | None) -> bool:
    """CF wants the range in stored units, but NCEP and others give it as unpacked floats."""
    if not packed or not is_integer(stored_type):
        return False
    least, most = packed.unpacked_range(*limits(stored_type))
    margin = most - least
    return all(least - margin <= end <= most + margin for end in ends if np.isfinite(end))
