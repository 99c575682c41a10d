"""Classes. The fraction of one is the mean of its indicator: 1 at its cells, and else 0."""

from typing import Any

import numpy as np

from xpool_kernels import checks
from xpool_kernels.dtypes import Array, DType, as_cell, is_integer
from xpool_kernels.errors import PoolingError
from xpool_kernels.stopping import boxes, until_stopped

MOST_CLASSES = 256
INDICATOR, NO_CLASS = np.dtype("uint8"), 255
_CELLS_AT_ONCE = 1 << 20


def can_be_missing(dtype: DType, nodata: Any) -> bool:
    return not is_integer(dtype) or as_cell(nodata, dtype) is not None


def indicators(nodata: Any, x: Array, classes: Array) -> Array:
    """The arrays broadcast against each other. A missing cell gets NO_CLASS."""
    found: Array = (x == classes).view(INDICATOR)
    if can_be_missing(x.dtype, nodata):
        found |= _is_missing(nodata, x).view(INDICATOR) * INDICATOR.type(NO_CLASS)
    return found


def check_whole(nodata: Any, x: Array) -> Array:
    """Gives ``x`` back."""
    for box in () if is_integer(x.dtype) else until_stopped(boxes(x.shape, _CELLS_AT_ONCE)):
        part = x[box]
        is_odd = (np.rint(part) != part) | (abs(part) >= np.float64(2**63))
        if (odd := part[is_odd & ~_is_missing(nodata, part)]).size:
            raise PoolingError(
                f"fractions are of classes, which are whole numbers, but a cell is {odd[0]:g}. "
                "Sort the values into classes first, or give nodata if it marks gaps."
            )
    return x


def find_classes(nodata: Any, x: Array) -> Array:
    """The valid values that occur, in rising order."""
    found = np.empty(0, x.dtype)
    for box in until_stopped(boxes(x.shape, _CELLS_AT_ONCE)) if x.size else ():
        values = _distinct(x[box].ravel())
        found = join_classes(found, check_whole(None, values[~_is_missing(nodata, values)]))
    return found


def join_classes(first: Array, second: Array) -> Array:
    if len(both := np.union1d(first, second)) > MOST_CLASSES:
        raise PoolingError(
            f"It has more than {MOST_CLASSES} different values, too many for fractions. "
            "List the ones you want in classes."
        )
    return np.asarray(both)


def parse_classes(given: Any, dtype: DType) -> Array:
    """As cells, in the caller's order."""
    listed = [given] if (several := checks.as_sequence(given)) is None else several
    if not 0 < len(listed) <= MOST_CLASSES:
        raise PoolingError(
            f"classes must list 1 to {MOST_CLASSES} values, not {len(listed)}.", option="classes"
        )
    numbers = [checks.as_whole(checks.number("classes", one, "whole numbers")) for one in listed]
    for place, number in enumerate(numbers):
        if not isinstance(number, int) or as_cell(number, dtype) != number:
            raise PoolingError(
                f"classes must be whole numbers that {dtype} can hold, but one is {number}.",
                option="classes",
            )
        if number in numbers[:place]:
            raise PoolingError(f"classes has {number} twice. Give each once.", option="classes")
    return np.array(numbers, dtype)


def _is_missing(nodata: Any, x: Array) -> Array:
    if (marker := as_cell(nodata, x.dtype)) is None:
        return np.asarray(x != x)
    return np.asarray(x == marker if is_integer(x.dtype) else (x == marker) | (x != x))


def _distinct(values: Array) -> Array:
    if values.dtype.kind == "u" and values.itemsize <= 2:  # Counting is quicker than sorting.
        return np.bincount(values).nonzero()[0].astype(values.dtype)
    return np.unique(values)
