"""Grid windows: the cells, and the parts of cells, that lie under each cell of another grid."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self, TypeAlias

import numpy as np

from xpool_kernels.dtypes import FLOAT64, INT64, Array
from xpool_kernels.padding import CLIPPED
from xpool_kernels.window import Axis

Overlap: TypeAlias = Literal["fraction", "touch", "center"]


@dataclass(frozen=True, kw_only=True)
class Spans(Axis):
    """Windows that list their cells. They may share cells, be empty, and come in any order.

    Each has as many taps as the longest has cells, and those that it lacks are clipped. The tables
    are bytes, since arrays cannot be compared or hashed.
    """

    packed_cells: bytes
    packed_shares: bytes | None
    packed_middles: bytes
    longest: float
    """The most cells from the start of one window to the start of the next."""

    @cached_property
    def cells(self) -> Array:
        """For each window and tap."""
        return np.frombuffer(self.packed_cells, INT64).reshape(-1, self.window)

    @cached_property
    def shares(self) -> Array | None:
        if self.packed_shares is None:
            return None
        return np.frombuffer(self.packed_shares, FLOAT64).reshape(-1, self.window)

    @property
    def count(self) -> int:
        return len(self.cells)

    @property
    def step(self) -> int:
        return max(round(self.longest), 1)

    @property
    def tiles(self) -> bool:
        return False

    @property
    def fewest_cells(self) -> int:
        return int(self._present.min())

    @cached_property
    def _present(self) -> Array:
        return np.asarray((self.cells != CLIPPED).sum(1))

    def most_cells(self, windows: int) -> int:
        return min(int(windows * self.longest) + 2, self.size)

    def middles(self, windows: range) -> Array:
        return np.frombuffer(self.packed_middles, FLOAT64)[windows.start : windows.stop]

    def ends(self, windows: range) -> tuple[Array, Array]:
        cells = self.cells[windows.start : windows.stop]
        nearest = self.middles(windows).round().clip(0, self.size - 1).astype(INT64)
        cells = np.where(cells == CLIPPED, nearest[:, None], cells)
        return cells.min(1), cells.max(1)

    def source_index(self, positions: Array) -> Array:
        return np.asarray(self.cells.ravel()[positions])

    def cells_present(self, windows: Array) -> Array:
        return np.asarray(self._present[windows])

    def weighted(self, weights: Array) -> Self:
        """With each share multiplied by its cell's weight, which must be above 0."""
        shares = weights[self.cells] * (
            self.cells != CLIPPED if self.shares is None else self.shares
        )
        return replace(self, packed_shares=shares.astype(FLOAT64).tobytes())

    def in_parts(self, taps: int) -> Self:
        """Each window as several of so many taps."""
        parts = -(-self.window // taps)
        widths = ((0, 0), (0, parts * taps - self.window))
        return replace(
            self,
            window=taps,
            stride=taps,
            packed_cells=np.pad(self.cells, widths, constant_values=CLIPPED).tobytes(),
            packed_shares=None if self.shares is None else np.pad(self.shares, widths).tobytes(),
            packed_middles=self.middles(range(self.count)).repeat(parts).tobytes(),
            longest=taps,
        )


def spans(
    size: int,
    starts: Array,
    stops: Array,
    overlap: str,
    *,
    centres: Array | None = None,
    circle: int = 0,
) -> Spans:
    """Cell ``i`` reaches from position ``i`` to ``i + 1``, and a window from its start to its stop.

    ``centres`` are the cells' own, if they are not in the middle. After ``circle`` cells the axis
    repeats; those of them beyond ``size`` are a gap.
    """
    low, high = np.minimum(starts, stops), np.maximum(starts, stops)
    middles = (low + high) / 2 % circle if circle else (low + high) / 2
    if not circle:
        low, high = low.clip(0, size), high.clip(0, size)
    first = np.floor(low).astype(INT64)
    places = first[:, None] + np.arange(max(int((np.ceil(high) - first).max()), 1))
    shares = np.minimum(places + 1, high[:, None]) - np.maximum(places, low[:, None])
    cells = places % circle if circle else places
    is_inside = (shares > 0) & (cells < size)
    if overlap == "center":
        offsets = 0.5 if centres is None else (centres - np.arange(size)).take(cells, mode="clip")
        at, start, stop = places + offsets, starts[:, None], stops[:, None]
        # A centre on an edge goes to the later window, if there is one.
        is_last = (np.arange(len(low)) == len(low) - 1)[:, None] & (at == stop) & (not circle)
        is_inside &= (at == start) | ((at - start) * (stop - at) > 0) | is_last
    return Spans(
        size,
        window=places.shape[1],
        stride=places.shape[1],
        packed_cells=np.where(is_inside, cells, CLIPPED).astype(INT64).tobytes(),
        packed_shares=np.where(is_inside, shares, 0.0).tobytes() if overlap == "fraction" else None,
        packed_middles=(middles - 0.5).tobytes(),
        longest=float((high - low).max()),
    )


def even_edges(size: int, count: int) -> Array:
    """Those that are whole numbers come out exact, and so do halves."""
    return np.arange(count + 1) * size / count


def split_evenly(size: int, count: int, overlap: str) -> Spans:
    edges = even_edges(size, count)
    return spans(size, edges[:-1], edges[1:], overlap)
