"""Where the windows lie along one axis."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from xpool_kernels.dtypes import INT64, Array
from xpool_kernels.padding import (
    CLIPPED,
    REPEATING,
    period,
    source_index,
)


def as_indices(*ranges: range) -> Array:
    return np.concatenate([np.arange(part.start, part.stop) for part in ranges])


@dataclass(frozen=True)
class Axis:
    """The windows along one axis. Position 0 is the input's first cell."""

    size: int
    window: int
    stride: int
    dilation: int = 1
    before: int = 0
    after: int = 0
    mode: str = "clipped"
    ceil_mode: bool = False

    @property
    def span(self) -> int:
        return (self.window - 1) * self.dilation + 1

    @property
    def count(self) -> int:
        slack = self.before + self.size + self.after - self.span
        count = slack // self.stride + 1
        if not self.ceil_mode:
            return count
        # Without a branch, so that it also serves PyTorch's symbolic sizes.
        starting_inside = (self.before + self.size - 1) // self.stride + 1
        return max(count, min((slack + self.stride - 1) // self.stride + 1, starting_inside))

    @property
    def step(self) -> int:
        """About how many cells lie from one window to the next."""
        return self.stride

    @property
    def shares(self) -> Array | None:
        """For each window and tap, the part of the cell that counts. None if all count in full."""
        return None

    @property
    def tiles(self) -> bool:
        """Whether the windows are runs of cells that lie end to end from the first cell on."""
        return self.stride == self.window == self.span and not (self.before or self.after)

    @property
    def padded(self) -> range:
        """The positions of the cells and of the padding."""
        return range(-self.before, self.size + self.after)

    def start(self, window: int) -> int:
        return window * self.stride - self.before

    def ends(self, windows: range) -> tuple[Array, Array]:
        """The positions of each window's first tap, and of its last."""
        first = as_indices(windows) * self.stride - self.before
        return first, first + self.span - 1

    def middles(self, windows: range) -> Array:
        return np.asarray(np.add(*self.ends(windows)) / 2)

    def most_cells(self, windows: int) -> int:
        """What so many windows in a row may read, where that depends on which they are; else 0."""
        return 0

    def edges(self, windows: range) -> Array:
        """For windows that tile: each one's first cell, then the cell after the last."""
        return np.minimum(np.arange(windows.start, windows.stop + 1) * self.stride, self.size)

    def extent(self, windows: range) -> range:
        """The positions from these windows' first tap to their last."""
        return range(self.start(windows[0]), self.start(windows[-1]) + self.span)

    def copies(self, cells: range) -> list[range]:
        """The positions that stand for these cells, in runs that each go one way through them."""
        lowest, stop = self.padded.start, self.padded.stop
        if self.mode == "edge":
            start = lowest if cells.start == 0 else cells.start
            return [range(start, stop if cells.stop == self.size else cells.stop)]
        if self.mode not in REPEATING:
            return [cells]
        starts, repeat = [cells.start], period(self.size, self.mode)
        if self.mode != "wrap":
            starts.append((self.mode == "reflect") - cells.stop)
        return [
            range(max(start + shift, lowest), min(start + shift + len(cells), stop))
            for shift in range(lowest // repeat * repeat, stop + repeat, repeat)
            for start in starts
        ]

    def source_index(self, positions: Array) -> Array:
        """A cell's index, CLIPPED or CONSTANT for each position. An overhang is always clipped."""
        cells = source_index(positions, self.size, self.mode)
        return np.where(positions < self.size + self.after, cells, CLIPPED)

    def cells_present(self, windows: Array) -> Array:
        """How many of each window's cells exist, padding included unless it is clipped."""
        present = range(self.size) if self.mode == "clipped" else self.padded
        starts = windows * self.stride - self.before
        taps = self.taps_before(starts, present.stop) - self.taps_before(starts, present.start)
        return np.asarray(taps)

    @property
    def fewest_cells(self) -> int:
        """The least of ``cells_present``. It is 0 if some window lies wholly in clipped padding."""
        return int(self.cells_present(self.outermost(range(self.count))).min())

    def trimmed(self) -> "Axis":
        """The same windows, without the taps that are clipped in every one of them."""
        if self.mode != "clipped" or type(self) is not Axis:
            return self
        spare_before = max(-self.start(self.count - 1), 0)
        spare_after = max(self.start(0) + self.span - self.size, 0)
        first = min(spare_before // self.dilation, self.window - 1)
        last = min(spare_after // self.dilation, self.window - 1 - first)
        before, after = self.before - first * self.dilation, self.after - last * self.dilation
        return replace(self, window=self.window - first - last, before=before, after=max(after, 0))

    def outermost(self, windows: range) -> Array:
        """Enough of the first and last of these windows to find any extreme among them all.

        Windows that are ``dilation`` apart have their taps on the same lattice.
        """
        return as_indices(windows[: self.dilation], windows[-self.dilation :])

    def taps_before(self, starts: Array, position: int) -> Array:
        """For windows that begin at ``starts``, how many taps lie before ``position``."""
        return np.asarray(-((starts - position) // self.dilation)).clip(0, self.window)


@dataclass(frozen=True, kw_only=True)
class Runs(Axis):
    """Windows of any lengths that lie end to end, such as months. Some may be empty.

    Each has as many taps as the longest has cells, and those past its own end are clipped.
    """

    packed_edges: bytes
    """Unlike an array, bytes can be compared and hashed."""

    @cached_property
    def _edges(self) -> Array:
        return np.frombuffer(self.packed_edges, INT64)

    @property
    def count(self) -> int:
        return len(self._edges) - 1

    @property
    def fewest_cells(self) -> int:
        return int(np.diff(self._edges).min())

    def most_cells(self, windows: int) -> int:
        return min(windows * self.window, self.size)

    def ends(self, windows: range) -> tuple[Array, Array]:
        edges = self.edges(windows)
        return edges[:-1], edges[1:] - 1

    def edges(self, windows: range) -> Array:
        return self._edges[windows.start : windows.stop + 1]

    def source_index(self, positions: Array) -> Array:
        windows, taps = np.divmod(positions, self.window)
        return np.where(taps < self.cells_present(windows), self._edges[windows] + taps, CLIPPED)

    def cells_present(self, windows: Array) -> Array:
        return np.asarray(self._edges[windows + 1] - self._edges[windows])


def tiled(size: int, window: int = 1) -> Axis:
    """Equal windows that lie end to end, but for a last one that may be shorter."""
    return Axis(size, min(window, size), min(window, size), ceil_mode=True)


def runs(size: int, edges: Array) -> Axis:
    """Window ``j`` holds the cells from ``edges[j]`` up to ``edges[j + 1]``."""
    equal = tiled(size, longest := max(int(np.diff(edges).max()), 1))
    if np.array_equal(equal.edges(range(equal.count)), edges):
        return equal
    return Runs(size, longest, longest, packed_edges=edges.astype(INT64).tobytes())
