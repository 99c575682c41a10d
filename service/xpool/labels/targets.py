"""The cells of a target grid along one axis, and the source's cells under each."""

from dataclasses import replace
from math import ceil, floor

import numpy as np

from xpool.labels.edges import SLIVER, Edges, Spacing
from xpool_kernels.dtypes import Array
from xpool_kernels.spans import Spans, even_edges, spans

# Multiples of 0.1 should be those that people write.
_DECIMALS = 10
# Of a cell: more than the rounding of a position along an axis.
_NUDGE = 1e-7


def part(target: Edges, indices: Array, shifts: Array) -> Edges:
    """Some of its cells, each moved by so much."""
    centres, starts, stops = (
        (one + shifts)[indices] for one in (target.centres, target.starts, target.stops)
    )
    spacing = None
    if target.spacing and np.allclose(np.diff(centres), target.spacing.step, rtol=SLIVER, atol=0):
        edge = _tidied(target.spacing.at(indices[:1]) + shifts[indices[0]])
        spacing = target.spacing._replace(edge=float(edge[0]))
    return replace(target, centres=centres, starts=starts, stops=stops, spacing=spacing)


def scaled(target: Edges, unit: float) -> Edges:
    """In other units."""
    lengths = {key: unit * getattr(target, key) for key in ("centres", "starts", "stops")}
    spacing = target.spacing and Spacing(*(unit * one for one in target.spacing))
    return replace(target, **lengths, spacing=spacing, rounding=unit * target.rounding)


def by_size(source: Edges, count: int) -> Edges:
    """Windows that have equally many cells."""
    size, widths = len(source.centres), source.stops - source.starts
    if spacing := source.spacing:
        own = _even(source, spacing, size)
        even = _even(source, Spacing(spacing.edge, spacing.step * size / count), count)
        errors = abs(np.r_[own.starts - source.starts, own.stops - source.stops])
        # A pole cuts the outer cell short. The grid stays even, unless a window lies beyond it.
        if errors.max() <= source.rounding and even.spacing:
            return even
    places = even_edges(size, count)
    first, last = np.floor(places[:-1]).astype(int), np.ceil(places[1:]).astype(int) - 1
    starts = source.starts[first] + (places[:-1] - first) * widths[first]
    stops = source.stops[last] - (last + 1 - places[1:]) * widths[last]
    stops[:-1] = np.where(first[1:] == last[:-1], starts[1:], stops[:-1])
    return _target(source, (starts + stops) / 2, starts, stops, None)


def cells_at(source: Edges, resolution: float, align: str) -> tuple[Spacing, int]:
    """The grid that covers the source, in its direction, and its number of cells."""
    step = source.sign * resolution
    origin = {"edge": 0, "center": step / 2, "source": float(source.starts[0])}[align]
    first, last = (float(end - origin) / step for end in (source.starts[0], source.stops[-1]))
    slack = min(source.rounding / resolution + 1e-9, SLIVER)
    number = floor(first + slack)
    count = max(ceil(last - slack) - number, 1)
    if source.angle == "longitude":
        # No longitude is covered twice.
        count = min(count, lap := ceil(360 / resolution - slack))
        if source.length >= 360 - SLIVER * source.narrowest:
            number, count = floor(first + 0.5 + slack), lap
    return Spacing(float(_tidied(np.array(origin + number * step))), step), count


def by_resolution(source: Edges, spacing: Spacing, count: int) -> Edges:
    target = _even(source, spacing, count)
    if source.angle != "longitude" or target.length <= 360 + 1e-9:
        return target
    # A circle that the resolution does not divide ends in a narrower cell.
    stops = np.r_[target.stops[:-1], spacing.edge + 360 * source.sign]
    if abs(stops[-1] - target.stops[-1]) <= SLIVER * abs(spacing.step):
        return replace(target, stops=stops)
    centres = np.r_[target.centres[:-1], (target.starts[-1] + stops[-1]) / 2]
    return _target(source, centres, target.starts, stops, None)


def cells_under(source: Edges, target: Edges, overlap: str) -> Spans:
    """A share is a part of the cell's length, or along a latitude of its area."""
    sign, is_round = source.sign, source.angle == "longitude"
    rounding = min(
        source.rounding + target.rounding, SLIVER * min(source.narrowest, target.narrowest)
    )
    centres, lows, highs = (sign * one for one in (source.centres, source.starts, source.stops))
    size = len(centres)
    if is_round:
        # A first column that is repeated at the end counts once. The rest of the circle is a cell.
        end = lows[0] + 360
        size = int((lows < end - SLIVER * source.narrowest).sum())
        lows, highs = lows[:size], highs[:size].clip(max=end)
        if highs[-1] < end - SLIVER * source.narrowest:
            lows, highs = np.r_[lows, highs[-1]], np.r_[highs, end]

    def places(values: Array) -> Array:
        """In cells from the first one's start."""
        laps = np.floor((values - lows[0] + rounding) / 360) if is_round else 0
        values = values - 360 * laps
        cell = (np.searchsorted(lows, values + rounding, "right") - 1).clip(0)
        low, high = lows[cell], highs[cell]
        parts = (values - low) / (high - low)
        if source.angle == "latitude" and overlap == "fraction":
            parts = np.where((parts > 0) & (parts < 1), _by_area(low, values, high), parts)
        is_in_gap = (parts > 1) & (is_round | (cell < size - 1))
        parts = np.where(is_in_gap | (abs(values - high) <= rounding), 1, parts)
        return np.asarray(
            cell + np.where(abs(values - low) <= rounding, 0, parts) + len(lows) * laps
        )

    # A centre on an edge goes to the later window, but one on a pole stays in its cell.
    later = sign * target.sign
    offsets = (centres[:size] + later * rounding - lows[:size]) / (highs - lows)[:size]
    middles = np.arange(size) + (offsets + later * _NUDGE).clip(_NUDGE, 1 - _NUDGE)
    ends = places(sign * target.starts), places(sign * target.stops)
    found = spans(size, *ends, overlap, centres=middles, circle=len(lows) * is_round)
    return replace(found, size=len(centres))


def _by_area(low: Array, at: Array, high: Array) -> Array:
    """Differences of sines, as products, which keep their digits near the poles."""
    some, whole = (
        np.cos(np.radians(top + low) / 2) * np.sin(np.radians(top - low) / 2) for top in (at, high)
    )
    return np.asarray(some / whole)


def _even(source: Edges, spacing: Spacing, count: int) -> Edges:
    halves = _tidied(spacing.at(np.arange(2 * count + 1) / 2))
    edges, centres = halves[::2], halves[1::2]
    if source.angle == "latitude":
        edges, is_beyond = edges.clip(-90, 90), abs(centres) > 90
        if is_beyond.any():
            centres = np.where(is_beyond, (edges[:-1] + edges[1:]) / 2, centres)
            return _target(source, centres, edges[:-1], edges[1:], None)
    return _target(source, centres, edges[:-1], edges[1:], spacing)


def _target(
    source: Edges, centres: Array, starts: Array, stops: Array, spacing: Spacing | None
) -> Edges:
    return Edges(source.name, source.angle, centres, starts, stops, spacing, 0)


def _tidied(values: Array) -> Array:
    rounded = values.round(_DECIMALS) + 0.0
    return np.where(abs(rounded - values) <= 4 * np.spacing(abs(values).max()), rounded, values)
