"""Which types can be pooled, what they hold, and exact conversion between them."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from xpool_kernels.errors import PoolingError

Array: TypeAlias = NDArray[Any]
DType: TypeAlias = np.dtype[Any]

FLOAT32: DType = np.dtype("float32")
FLOAT64: DType = np.dtype("float64")
INT64: DType = np.dtype("int64")

_WIDEST = {"b": 1, "i": 8, "u": 8, "f": 8, "c": 16}


def is_poolable(dtype: DType) -> bool:
    return dtype.itemsize <= _WIDEST.get(dtype.kind, -1)


def is_integer(dtype: DType) -> bool:
    return dtype.kind in "biu"


def mean_type(dtype: DType) -> DType:
    if not is_integer(dtype):
        return dtype
    return FLOAT32 if dtype.itemsize <= 2 else FLOAT64


def sum_type(dtype: DType) -> DType:
    return INT64 if is_integer(dtype) and dtype != np.uint64 else dtype


def limits(dtype: DType) -> tuple[Any, Any]:
    """The type's lowest and highest finite values."""
    if dtype.kind == "b":
        return 0, 1
    if is_integer(dtype):
        return np.iinfo(dtype).min, np.iinfo(dtype).max
    return float(np.finfo(dtype).min), float(np.finfo(dtype).max)


def infinities(dtype: DType) -> tuple[Any, Any]:
    """Values that no cell of the type is below, and above."""
    lowest, highest = limits(dtype) if is_integer(dtype) else (-np.inf, np.inf)
    return dtype.type(lowest), dtype.type(highest)


def distance(low: Array, high: Array) -> Array:
    """``high - low`` as float64. That of integers is exact before it is rounded."""
    if is_integer(low.dtype):
        return (high.astype(np.uint64) - low.astype(np.uint64)).astype(FLOAT64)
    with np.errstate(all="ignore"):
        return np.asarray(np.subtract(high, low, dtype=FLOAT64))


def as_cell(value: Any, dtype: DType) -> Any:
    """The number as a cell of this type, or None if no cell holds it. Floats may round."""
    if value is None or (value.imag != 0 and dtype.kind != "c"):
        return None
    if dtype.kind != "c":
        value = value.real
    if is_integer(dtype):
        lowest, highest = limits(dtype)
        fits = lowest <= value <= highest and value == int(value)
        return dtype.type(int(value)) if fits else None
    try:
        with np.errstate(over="raise"):
            return dtype.type(value)
    except (FloatingPointError, OverflowError):
        return None


def to_float(values: Array, missing: Array | None, dtype: DType, *, strict: bool) -> Array:
    """Round to a float type. With ``strict``, a finite value must stay finite."""
    with np.errstate(over="ignore"):
        result = values.astype(dtype)
    if missing is not None:
        result[missing] = np.nan
    if strict and (overflowed := np.isinf(result) & np.isfinite(values)).any():
        raise _does_not_fit(values[overflowed][0], dtype)
    return result


def to_integer(values: Array, missing: Array | None, dtype: DType, nodata: Any) -> Array:
    """Round to an integer type, ties to even, keeping ``nodata`` for missing results alone."""
    rounded = values
    if not is_integer(values.dtype):
        missing, rounded = np.isnan(values), np.rint(values)
    marker = as_cell(nodata, dtype)
    if missing is not None and missing.any():
        if marker is None:
            raise cannot_mark_missing(dtype, nodata)
        rounded = np.where(missing, 0, rounded)

    lowest, highest = limits(dtype)
    for extreme in (rounded.min().item(), rounded.max().item()):
        if not lowest <= extreme <= highest:
            raise _does_not_fit(extreme, dtype)
    result = rounded.astype(dtype)
    if marker is not None:
        clash = result == marker
        above = int(marker) + 1 if marker < highest else highest - 1
        below = int(marker) - 1 if marker > lowest else lowest + 1
        result[clash] = np.where(values[clash] < marker, dtype.type(below), dtype.type(above))
        if missing is not None:
            result[missing] = marker
    return result


def cannot_mark_missing(dtype: DType, nodata: Any) -> PoolingError:
    reason = "there is no nodata value" if nodata is None else f"it cannot hold nodata {nodata}"
    return PoolingError(
        f"Some windows have no result, and a result of type {dtype} cannot say so: {reason}. "
        f"Ask for a float dtype such as 'float64', or give a nodata that {dtype} holds.",
        option="dtype",
    )


def _does_not_fit(value: Any, dtype: DType) -> PoolingError:
    return PoolingError(
        f"The result {value} does not fit {dtype}. Ask for a wider dtype.", option="dtype"
    )
