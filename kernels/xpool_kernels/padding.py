"""Virtual padding: which input cell a position outside the input stands for."""

from collections.abc import Sequence
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from xpool_kernels import checks
from xpool_kernels.dtypes import Array, DType, limits
from xpool_kernels.errors import PoolingError

Mode: TypeAlias = Literal["clipped", "constant", "edge", "reflect", "symmetric", "wrap"]
Same: TypeAlias = Literal["same", "same_lower"]
Extreme: TypeAlias = Literal["lowest", "highest"]
WidthsLike: TypeAlias = int | Sequence[int | Sequence[int]]
PaddingLike: TypeAlias = int | Same | Sequence[int | Same | Sequence[int]]
ModeLike: TypeAlias = Mode | Sequence[Mode]
ValueLike: TypeAlias = complex | Extreme
Widths: TypeAlias = tuple[int, int]

BOTH_WIDTHS = "((top, bottom), (left, right))"
# What stands in for an index where a position copies no cell.
CLIPPED = -1
CONSTANT = -2
REPEATING = ("reflect", "symmetric", "wrap")


def period(size: int, mode: str) -> int:
    """After how many positions padding of a repeating mode repeats."""
    return {"wrap": size, "reflect": max(2 * size - 2, 1), "symmetric": 2 * size}[mode]


def source_index(positions: Array, size: int, mode: str) -> Array:
    """For each position along an axis of ``size`` cells, a cell's index, CLIPPED or CONSTANT.

    >>> source_index(np.arange(-2, 5), 3, "reflect").tolist()
    [2, 1, 0, 1, 2, 1, 0]
    """
    if mode == "edge":
        return positions.clip(0, size - 1)
    if mode in REPEATING:
        repeat, mirrored = period(size, mode), -positions - (mode == "symmetric")
        return np.where(positions % repeat < size, positions, mirrored) % repeat
    inside = (positions >= 0) & (positions < size)
    return np.where(inside, positions, CLIPPED if mode == "clipped" else CONSTANT)


def parse_widths(widths: Any) -> Widths:
    """Along one axis."""
    before, after = checks.each("padding", widths, 2, "(before, after)")
    return checks.whole_number("padding", before, 0), checks.whole_number("padding", after, 0)


def parse_mode(mode: Any) -> str:
    return checks.choice("padding_mode", mode, get_args(Mode))


def parse_value(value: Any, dtype: DType) -> complex:
    if isinstance(value, str) and (word := checks.as_keyword(value)) in get_args(Extreme):
        if dtype.kind == "c":
            raise PoolingError(
                f"Complex numbers have no {word} value. Pad with a number.", option="padding_value"
            )
        extreme: complex = limits(dtype)[word == "highest"]
        return extreme
    return checks.number("padding_value", value, "a number, 'lowest' or 'highest'")
