"""Window geometry: where the windows lie along each pooled axis."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Literal, Self, TypeAlias, get_args

import numpy as np

from xpool_kernels import checks
from xpool_kernels.dtypes import INT64, Array
from xpool_kernels.errors import PoolingError
from xpool_kernels.padding import (
    BOTH_WIDTHS,
    CLIPPED,
    REPEATING,
    ModeLike,
    PaddingLike,
    Same,
    parse_mode,
    parse_widths,
    period,
    source_index,
)

StepsLike: TypeAlias = int | Sequence[int]
WindowLike: TypeAlias = int | Literal["all"] | Sequence[int | Literal["all"]]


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

    def ends(self, windows: range) -> tuple[Array, Array]:
        """The positions of each window's first tap, and of its last."""
        first = as_indices(windows) * self.stride - self.before
        return first, first + self.span - 1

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


@dataclass(frozen=True, kw_only=True)
class Geometry:
    """The options that place windows, as the caller gave them."""

    window: WindowLike
    stride: StepsLike | None = None
    dilation: StepsLike = 1
    padding: PaddingLike = 0
    padding_mode: ModeLike = "clipped"
    ceil_mode: bool = False

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> Self:
        """Pick the options out of a function's arguments or a request's fields."""
        return cls(**{field.name: arguments[field.name] for field in fields(cls)})

    def axes(self, shape: Sequence[int], names: Sequence[str] = ()) -> tuple[Axis, ...]:
        """The last axes of an input: one for each of the window's sides, or else two."""
        count = 2 if (sides := checks.as_sequence(self.window)) is None else len(sides)
        if not 0 < count <= len(shape):
            raise PoolingError(
                f"The input has shape {tuple(shape)}, and window {self.window!r} pools its last "
                f"{count} axes. Give the window one side for each axis to pool, as in (3,)."
            )
        if not names:
            names = (
                ("the rows", "the columns")
                if count == 2
                else [f"axis {n}" for n in range(-count, 0)]
            )
        given = {one.name: getattr(self, one.name) for one in _PER_AXIS}
        meanings = {"padding": BOTH_WIDTHS}
        spread = {
            key: checks.each(key, one, count, meanings.get(key, "(rows, columns)"))
            for key, one in given.items()
        }
        # One value is meant for the counted axes, if there are any.
        has_counted = not all(map(is_whole, spread["window"]))
        for_all = {k for k, one in given.items() if has_counted and not checks.as_sequence(one)}
        axes = []
        for number, (size, name) in enumerate(zip(shape[-count:], names, strict=True)):
            own = {key: values[number] for key, values in spread.items()}
            if size < 1:
                raise PoolingError(f"There are no cells along {name}. Pool an input that has some.")
            if is_whole(own["window"]):
                _check_left_out({key: own[key] for key in own.keys() - for_all}, name)
                axes.append(tiled(int(size), int(size)))
            else:
                axes.append(_counted(int(size), name, self.ceil_mode, **own))
        return tuple(axes)


_PER_AXIS = [one for one in fields(Geometry) if one.name != "ceil_mode"]


def is_whole(window: Any) -> bool:
    return isinstance(window, str) and checks.as_keyword(window) == "all"


def _check_left_out(options: Mapping[str, Any], name: str) -> None:
    for option in _PER_AXIS[1:]:
        value = options.get(option.name, option.default)
        if any(
            checks.as_keyword(one) != option.default for one in checks.as_sequence(value) or [value]
        ):
            raise PoolingError(
                f"{option.name} needs a window of so many cells, and that along {name} is not one. "
                f"Leave {option.name} out there."
            )


def _counted(size: int, name: str, ceil_mode: bool, **given: Any) -> Axis:
    window = checks.whole_number("window", given["window"], 1)
    stride = window if given["stride"] is None else given["stride"]
    stride = checks.whole_number("stride", stride, 1)
    dilation = checks.whole_number("dilation", given["dilation"], 1)
    span = (window - 1) * dilation + 1
    if isinstance(given["padding"], str):
        is_upper = checks.choice("padding", given["padding"], get_args(Same)) == "same"
        total = max((-(-size // stride) - 1) * stride + span - size, 0)
        before = total // 2 if is_upper else total - total // 2
        after = total - before
    else:
        before, after = parse_widths(given["padding"])
    mode, ceil_mode = parse_mode(given["padding_mode"]), checks.flag("ceil_mode", ceil_mode)
    axis = Axis(size, window, stride, dilation, before, after, mode, ceil_mode)
    if axis.count < 1:
        raise PoolingError(
            f"No window fits along {name}: it spans {span} cells, and there are "
            f"{before + size + after}, padding included. Use a smaller window or dilation, "
            "more padding, or ceil_mode."
        )
    return axis
