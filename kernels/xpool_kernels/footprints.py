"""Footprints: which cells of a window count, and by how much."""

from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from xpool_kernels import checks
from xpool_kernels.dtypes import FLOAT64, Array
from xpool_kernels.errors import PoolingError, concerning
from xpool_kernels.padding import CLIPPED
from xpool_kernels.window import Axis, as_indices

FootprintLike: TypeAlias = Literal["disc"] | ArrayLike

_MOST_CELLS = 2**20
# Far from where a sum of weighted cells could overflow.
_HEAVIEST = 1e30


@concerning("footprint")
def parse_footprint(given: Any, axes: Sequence[Axis]) -> Array:
    """For the last two axes. It is boolean if each weight is 0 or 1."""
    if len(axes) < 2 or any(type(axis) is not Axis for axis in axes[-2:]):
        raise PoolingError(
            "footprint needs a window of so many rows and columns. Give one, or leave it out."
        )
    shape = axes[-2].window, axes[-1].window
    if shape[0] * shape[1] > _MOST_CELLS:
        raise PoolingError(
            f"A footprint has at most {_MOST_CELLS:,} cells, and the window is "
            f"{shape[0]}x{shape[1]}. Use a smaller one."
        )
    if isinstance(given, str) and checks.as_keyword(given) in ("disc", "disk"):
        return _disc(*shape)
    weights = _as_numbers(given)
    if weights.shape != shape:
        raise PoolingError(
            f"footprint has shape {weights.shape}, and the window {shape}. Give both one shape."
        )
    if (bad := weights[~((weights >= 0) & (weights < _HEAVIEST))]).size:
        raise PoolingError(
            f"A footprint's weights must be from 0 up to {_HEAVIEST}, but one is {bad[0]}. "
            "Give weight 0 to the cells that should not count."
        )
    if not weights.any():
        raise PoolingError("The footprint's weights are all 0. Let some cell count.")
    return weights > 0 if np.isin(weights, (0, 1)).all() else weights


def count_present(footprint: Array, rows: Array, columns: Array) -> Array:
    """The footprint's cells that are not clipped, given the cell at each tap of each window."""
    return np.asarray((rows != CLIPPED) @ (footprint > 0).astype(FLOAT64) @ (columns != CLIPPED).T)


def fewest_present(footprint: Array, axes: Sequence[Axis]) -> int:
    """The least of `count_present`, for the windows of two axes."""

    def outer_taps(axis: Axis) -> Array:
        windows, near = range(axis.count), axis.span // axis.stride + 2
        starts = as_indices(windows[:near], windows[-near:]) * axis.stride - axis.before
        return axis.source_index(starts[:, None] + axis.dilation * np.arange(axis.window))

    return int(count_present(footprint, *map(outer_taps, axes)).min())


def _disc(height: int, width: int) -> Array:
    if not height % 2 or not width % 2:
        raise PoolingError(
            f"A disc needs a middle cell, and the window is {height}x{width}. Use odd sides."
        )
    a, b = height // 2, width // 2
    y, x = np.ogrid[-a : a + 1, -b : b + 1]
    return np.asarray((y * b) ** 2 + (x * a) ** 2 <= (a * b) ** 2)


def _as_numbers(given: Any) -> Array:
    try:
        values = np.asarray(given)
    except ValueError:
        values = np.asarray(None)
    if values.dtype.kind not in "biuf":
        raise PoolingError(
            f"footprint must be 'disc' or equally long rows of weights, not {given!r:.80}."
        )
    return values.astype(FLOAT64)
