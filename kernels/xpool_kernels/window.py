"""Window geometry: where the windows lie along each of the two pooled axes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self, TypeAlias, get_args

import numpy as np

from xpool_kernels import checks
from xpool_kernels.dtypes import Array
from xpool_kernels.errors import PoolingError
from xpool_kernels.padding import (
    CLIPPED,
    REPEATING,
    ModeLike,
    PaddingLike,
    Same,
    Widths,
    parse_modes,
    parse_widths,
    period,
    source_index,
)

PairLike: TypeAlias = int | Sequence[int]


def as_indices(*ranges: range) -> Array:
    return np.concatenate([np.arange(part.start, part.stop) for part in ranges])


@dataclass(frozen=True)
class Axis:
    """The windows along one axis. Position 0 is the input's first cell."""

    size: int
    window: int
    stride: int
    dilation: int
    before: int
    after: int
    mode: str
    ceil_mode: bool

    @property
    def span(self) -> int:
        return (self.window - 1) * self.dilation + 1

    @property
    def count(self) -> int:
        slack = self.before + self.size + self.after - self.span
        count = slack // self.stride + 1
        starts_inside = count * self.stride < self.before + self.size
        return count + (self.ceil_mode and slack % self.stride != 0 and starts_inside)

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

    def outermost(self, windows: range) -> Array:
        """Enough of the first and last of these windows to find any extreme among them all.

        Windows that are ``dilation`` apart have their taps on the same lattice.
        """
        return as_indices(windows[: self.dilation], windows[-self.dilation :])

    def taps_before(self, starts: Array, position: int) -> Array:
        """For windows that begin at ``starts``, how many taps lie before ``position``."""
        return np.asarray(-((starts - position) // self.dilation)).clip(0, self.window)


@dataclass(frozen=True, kw_only=True)
class Geometry:
    """The options that place windows, as the caller gave them."""

    window: PairLike
    stride: PairLike | None = None
    dilation: PairLike = 1
    padding: PaddingLike = 0
    padding_mode: ModeLike = "clipped"
    ceil_mode: bool = False

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> Self:
        """Pick the options out of a function's arguments or a request's fields."""
        return cls(**{field.name: arguments[field.name] for field in fields(cls)})

    def axes(
        self, shape: Sequence[int], names: Sequence[str] = ("the rows", "the columns")
    ) -> tuple[Axis, Axis]:
        """The row and column axes of an input that ends in ``(rows, columns)``."""
        if len(shape) < 2:
            raise PoolingError(
                f"The input has shape {tuple(shape)}, but pooling needs (..., rows, columns). "
                "Give a single row a leading axis of length 1."
            )
        return self._axis(0, int(shape[-2]), names[0]), self._axis(1, int(shape[-1]), names[1])

    def _axis(self, index: int, size: int, name: str) -> Axis:
        def positive(option: str, value: PairLike) -> int:
            return checks.whole_number(option, checks.pair(option, value)[index], 1)

        window = positive("window", self.window)
        stride = window if self.stride is None else positive("stride", self.stride)
        dilation = positive("dilation", self.dilation)
        span = (window - 1) * dilation + 1
        before, after = self._widths(index, size, span, stride)
        mode = parse_modes(self.padding_mode)[index]
        ceil_mode = checks.flag("ceil_mode", self.ceil_mode)
        axis = Axis(size, window, stride, dilation, before, after, mode, ceil_mode)
        if size < 1:
            raise PoolingError(f"There are no cells along {name}. Pool an input that has some.")
        if axis.count < 1:
            raise PoolingError(
                f"No window fits along {name}: it spans {span} cells, and there are "
                f"{before + size + after}, padding included. Use a smaller window or dilation, "
                "more padding, or ceil_mode."
            )
        return axis

    def _widths(self, index: int, size: int, span: int, stride: int) -> Widths:
        if not isinstance(self.padding, str):
            return parse_widths(self.padding)[index]
        kind = checks.choice("padding", self.padding, get_args(Same))
        total = max((-(-size // stride) - 1) * stride + span - size, 0)
        less, more = total // 2, total - total // 2
        return (less, more) if kind == "same" else (more, less)
