"""The cells of a target grid along one axis, and the source's cells under each."""

from dataclasses import dataclass, replace
from math import ceil, floor
from typing import Self

import numpy as np

from xpool.labels.edges import Edges, Spacing
from xpool_kernels.dtypes import Array
from xpool_kernels.spans import Spans, even_edges, spans

# Multiples of 0.1 should be those that people write.
_DECIMALS = 10


@dataclass(frozen=True)
class Target:
    """Cells in the units of the source's coordinate."""

    centres: Array
    starts: Array
    stops: Array
    spacing: Spacing | None
    rounding: float = 0

    @classmethod
    def between(
        cls, edges: Array, centres: Array, spacing: Spacing | None, rounding: float = 0
    ) -> Self:
        return cls(centres, edges[:-1], edges[1:], spacing, rounding)

    def part(self, indices: Array, shifts: Array) -> Self:
        """Some of them, each moved by so much."""
        centres, starts, stops = (
            (one + shifts)[indices] for one in (self.centres, self.starts, self.stops)
        )
        spacing = None
        if self.spacing and np.allclose(np.diff(centres), self.spacing.step, rtol=1e-3, atol=0):
            edge = self.spacing.edge + self.spacing.step * indices[0] + shifts[indices[0]]
            spacing = self.spacing._replace(edge=round(float(edge), _DECIMALS))
        return replace(self, centres=centres, starts=starts, stops=stops, spacing=spacing)


def by_size(source: Edges, count: int) -> Target:
    """Windows that have equally many cells."""
    size, spacing = len(source.centres), source.spacing
    places = even_edges(size, count)
    edges = np.interp(places, np.arange(size + 1), source.edges)
    if spacing is None:
        return Target.between(edges, (edges[:-1] + edges[1:]) / 2, None)
    even = Spacing(spacing.edge, spacing.step * size / count)
    # The poles may have cut the outer cells short, and the grid must stay even all the same.
    unclipped = even.edge + even.step * np.arange(count + 1)
    if abs(unclipped - edges)[1:-1].max(initial=0) > abs(spacing.step) / 2:
        return Target.between(edges, (edges[:-1] + edges[1:]) / 2, None)
    return _even(source, even, count)


def cells_at(source: Edges, resolution: float, align: str) -> tuple[Spacing, int]:
    """The grid that covers the source, in its direction, and its number of cells."""
    step = source.sign * resolution
    origin = {"edge": 0, "center": step / 2, "source": float(source.edges[0])}[align]
    first, last = (float(source.edges[end] - origin) / step for end in (0, -1))
    slack = source.rounding / resolution + 1e-9
    if source.is_circle:
        number, count = floor(first + 0.5 + slack), ceil(360 / resolution - slack)
    else:
        number = floor(first + slack)
        count = max(ceil(last - slack) - number, 1)
    edge = origin + number * step
    return Spacing(edge if align == "source" else round(edge, _DECIMALS), step), count


def by_resolution(source: Edges, spacing: Spacing, count: int) -> Target:
    target = _even(source, spacing, count)
    end = spacing.edge + 360 * source.sign
    if not source.is_circle or abs(target.stops[-1] - end) <= source.rounding:
        return target
    # A circle that the resolution does not divide ends in a narrower cell.
    edges = np.r_[target.starts, end]
    return Target.between(edges, np.r_[target.centres[:-1], (edges[-2] + end) / 2], None)


def _even(source: Edges, spacing: Spacing, count: int) -> Target:
    halves = spacing.edge + spacing.step * np.arange(2 * count + 1) / 2
    rounded = halves.round(_DECIMALS)
    halves = np.where(abs(rounded - halves) <= 4 * np.spacing(abs(halves).max()), rounded, halves)
    edges, centres = halves[::2], halves[1::2]
    if source.angle != "latitude" or abs(source.centres).max() > 90:
        return Target.between(edges, centres, spacing)
    edges, is_beyond = edges.clip(-90, 90), abs(centres) > 90
    centres = np.where(is_beyond, (edges[:-1] + edges[1:]) / 2, centres)
    return Target.between(edges, centres, None if is_beyond.any() else spacing)


def cells_under(source: Edges, target: Target, overlap: str) -> Spans:
    """A share is a part of the cell's length, or along a latitude of its area."""
    sign, rounding = source.sign, source.rounding + target.rounding
    edges, centres, starts, stops = (
        sign * one for one in (source.edges, source.centres, target.starts, target.stops)
    )
    size, circle = len(centres), 0
    if source.angle == "longitude":
        # A first column that is repeated at the end counts once. A gap is one more cell.
        edges = np.r_[edges[edges < edges[0] + 360 - 2 * rounding], edges[0] + 360]
        circle = len(edges) - 1
        size = min(size, circle)

    def places(values: Array) -> Array:
        laps = np.floor((values - edges[0] + rounding) / 360) if circle else np.zeros(len(values))
        values = values - 360 * laps
        cell = (np.searchsorted(edges, values) - 1).clip(0, len(edges) - 2)
        low, high = edges[cell], edges[cell + 1]
        parts = (values - low) / (high - low)
        if source.angle == "latitude" and overlap == "fraction" and abs(edges).max() <= 90:
            bottom, top, at = (np.sin(np.radians(one)) for one in (low, high, values))
            parts = np.where((parts > 0) & (parts < 1), (at - bottom) / (top - bottom), parts)
        centre = centres.take(cell, mode="clip")
        for place, part in ((centre, (centre - low) / (high - low)), (low, 0), (high, 1)):
            is_there = abs(values - place) <= rounding
            parts = np.where(is_there & (place is not centre or overlap == "center"), part, parts)
        return np.asarray(cell + parts + circle * laps)

    middles = np.arange(size) + (centres[:size] - edges[:size]) / np.diff(edges)[:size]
    found = spans(size, places(starts), places(stops), overlap, centres=middles, circle=circle)
    return replace(found, size=len(centres))
