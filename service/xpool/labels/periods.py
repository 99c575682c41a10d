"""Calendar windows: which cells of a time axis lie in each hour, day, month or year."""

import re
from collections.abc import Hashable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from xpool.labels.attributes import still_true, without
from xpool.labels.placed import Placed, with_bounds
from xpool.labels.references import reference
from xpool.labels.roles import find_bounds
from xpool.labels.timeline import DAY, SECOND, Timeline, time_name
from xpool.labels.times import NOT_A_TIME
from xpool_kernels import PoolingError
from xpool_kernels.dtypes import Array
from xpool_kernels.window import Axis, runs

_TICKS = {
    "milliseconds?": SECOND // 1000,
    "s|secs?|seconds?": SECOND,
    "t|mins?|minutes?": 60 * SECOND,
    "h|hrs?|hours?|hourly": 3600 * SECOND,
    "d|days?|daily": DAY,
    "w|weeks?|weekly": 7 * DAY,
}
# Each with the month that it begins in, unless it names one.
_MONTHS = {
    "m[se]?|mon|months?|monthly": (1, 0),
    "q[se]?|quarters?|quarterly": (3, 0),
    "seasons?|seasonal": (3, 11),
    "[ya][se]?|yrs?|years?|yearly|annual": (12, 0),
}
_WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_MONTH_NAMES = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MOST_EMPTY_PERIODS = 1_000_000


class Period(NamedTuple):
    """So many ticks, or else so many months."""

    text: str
    ticks: int = 0
    months: int = 0
    unit: int = 1
    """Counting starts at the last multiple of so many days or months after ``anchor``."""
    anchor: int = 0
    """A weekday or a month, from 0."""


def parse_period(text: str) -> Period:
    """
    >>> parse_period("season")[1:], parse_period("6h").ticks // SECOND
    ((0, 3, 3, 11), 21600)
    """
    found = re.fullmatch(r"(\d{1,9}(?:\.\d+)?)?[ -]*([a-z]+)(?:-([a-z]+))?", text.strip(), re.I)
    number, word, anchor = found.groups("") if found else ("", "", "")
    if word == "m" or (word.lower() == "ms" and word != "MS"):
        raise PoolingError(
            f"window {text!r} could mean months or a far shorter time. Write MS or month, "
            "min or minute, or millisecond.",
            option="window",
        )
    count, anchor = float(number or 1), anchor.lower()
    for names, ticks in _TICKS.items():
        is_week = ticks == 7 * DAY
        is_sound = 1 <= count * ticks < 2**60 and anchor in ("", *_WEEKDAYS * is_week)
        if re.fullmatch(names, word, re.I) and is_sound:
            weekday = _WEEKDAYS.index(anchor or "mon")
            return Period(text, round(count * ticks), 0, 7 if is_week else 1, weekday)
    for names, (months, first) in _MONTHS.items():
        is_sound = count.is_integer() and 1 <= count * months <= 12 * 10_000
        if re.fullmatch(names, word, re.I) and is_sound and anchor in ("", *_MONTH_NAMES):
            # In pandas, QE-NOV and Y-JUN name the last month.
            is_last = re.fullmatch("[qya]e?", word, re.I) is not None
            first = _MONTH_NAMES.index(anchor) + is_last if anchor else first
            return Period(text, 0, int(count) * months, months, first)
    raise PoolingError(
        "window must be a whole number of cells, 'all', or a period such as 6h, 1D, W, MS, QS-DEC "
        f"or YS, not {text!r}.",
        option="window",
    )


def find_periods(dataset: xr.Dataset, dim: Hashable, period: Period, closed: str) -> Placed:
    """If the dataset is a subset, its encoding has the ``whole``, where multiples count from."""
    if (name := time_name(dataset, dim)) is None:
        raise PoolingError(
            f"window {period.text!r} is a period, but {str(dim)!r} is not time: it has no dates, "
            "with units such as 'days since 2000-01-01'. Give it a number of cells, or 'all'.",
            option="window",
        )
    timeline = Timeline(dataset, name)
    if not dataset.sizes[dim]:
        raise PoolingError(f"There are no cells along {str(dim)!r}. Pool an input that has some.")
    source = dataset.encoding.get("whole")
    whole = (timeline if source is None else Timeline(source, name)).instants
    # A cell that lies on a boundary is moved just into its period.
    ticks = timeline.ticks + (timeline.rounding if closed == "left" else -timeline.rounding - 1)
    edges = _edges(timeline, period, whole[whole != NOT_A_TIME].min() + timeline.rounding, ticks)
    firsts = np.searchsorted(ticks, edges)
    warnings = [*_partly_covered(timeline, ticks, edges), *_lost_bounds(timeline, edges)]
    return Placed(runs(len(ticks), firsts), _labels(timeline, edges, firsts), warnings)


def holes_in_windows(dataset: xr.Dataset, dim: Hashable, axis: Axis) -> list[str]:
    """A warning if windows that count cells hold both sides of missing steps."""
    name = time_name(dataset, dim)
    if name is None or dataset.variables[name].chunks or axis.span == 1 or axis.count == 1:
        return []
    with suppress(PoolingError):  # Counting needs no dates.
        if (holes := (timeline := Timeline(dataset, name)).holes).size:
            firsts, lasts = axis.ends(range(axis.count))
            latest = np.searchsorted(firsts, holes) - 1
            if (spanned := holes[(latest >= 0) & (lasts[latest] >= holes)]).size:
                return [
                    f"{timeline.name_holes(spanned)}, and windows that count cells reach across. "
                    f"Use a period, as in {dim}=7D; or first give each step one, as in {dim}=1D, "
                    "and count these in a second step."
                ]
    return []


def _edges(timeline: Timeline, period: Period, origin: Any, ticks: Array) -> Array:
    """From the start of the first cell's period to the end of the last one's."""
    if period.months:
        start, first, last = (timeline.month(one) for one in (origin, ticks[0], ticks[-1]))
        start, length = start - (start - period.anchor) % period.unit, period.months
    else:
        days_back = (timeline.date(origin).dayofwk - period.anchor) % period.unit
        start, length = (int(origin) // DAY - days_back) * DAY, period.ticks
        first, last = int(ticks[0]), int(ticks[-1])
    edges = range(first - (first - start) % length, last + length + 1, length)
    if len(edges) > len(ticks) + _MOST_EMPTY_PERIODS:
        raise PoolingError(
            f"window {period.text!r} makes {len(edges) - 1:,} periods of {len(ticks):,} steps. "
            "Use a longer one.",
            option="window",
        )
    numbers = np.arange(edges.start, edges.stop, edges.step)
    return timeline.month_starts(numbers) if period.months else numbers


def _labels(timeline: Timeline, edges: Array, firsts: Array) -> dict[Hashable, xr.Variable]:
    dataset, name = timeline.dataset, timeline.name
    source, (values, changed) = dataset.variables[name], timeline.as_stored(edges)
    attrs = without(still_true(source.attrs), "climatology") | changed
    encoding = {key: source.encoding[key] for key in {"units", "calendar"} & {*source.encoding}}
    if not changed:  # Without units, xarray would store the dates and their bounds in two ways.
        encoding = {"units": f"seconds since {timeline.date(edges[0])}", "dtype": "f8"} | encoding
    coordinate = xr.Variable(source.dims, values[:-1], attrs, encoding)
    if reference(source, "climatology") and (bounds := find_bounds(dataset).get(name)):
        return _of_climatology(dataset, name, bounds, coordinate, firsts)
    return with_bounds(dataset, name, coordinate, np.stack([values[:-1], values[1:]], 1))


def _of_climatology(
    dataset: xr.Dataset, name: Hashable, bounds: Hashable, coordinate: xr.Variable, firsts: Array
) -> dict[Hashable, xr.Variable]:
    """Its bounds go on spanning all the years."""
    coordinate.attrs["climatology"] = bounds
    old = dataset.variables[bounds].transpose(*coordinate.dims, ...)
    starts, stops = old.to_numpy().T
    ends = np.stack([starts.take(firsts[:-1], mode="clip"), stops[firsts[1:] - 1]], 1)
    units = dataset.variables[name].attrs.get("units")
    kept = {} if units == coordinate.attrs.get("units") else {"units": units}
    return {name: coordinate, bounds: xr.Variable(old.dims, ends, kept | old.attrs)}


def _lost_bounds(timeline: Timeline, edges: Array) -> list[str]:
    """A DataArray cannot hold them, and a date on a boundary may be its cell's end."""
    named = reference(timeline.dataset.variables[timeline.name], "bounds")
    if not named or named in timeline.dataset.variables or not np.isin(timeline.ticks, edges).any():
        return []
    return [
        f"The bounds {named!r} are not there, so a date on a boundary may be put in the wrong "
        "period. Pool the Dataset that has them."
    ]


def _partly_covered(timeline: Timeline, ticks: Array, edges: Array) -> list[str]:
    """Without bounds, a period lacks a part if one more step would have fallen into it."""
    slack = 2 * timeline.rounding
    if timeline.bounds is not None:
        lacking = (
            timeline.bounds[0, 0] - slack > edges[0],
            timeline.bounds[-1, 1] + slack < edges[-1],
        )
    else:
        step = timeline.step or edges[-1] - edges[0]
        lacking = ticks[0] - step >= edges[0], ticks[-1] + step < edges[-1]
    ends = zip(("first", "last"), (edges[0], edges[-2]), lacking, strict=True)
    named = {
        start: f"the {which} period (from {timeline.shown(start)})"
        for which, start, lacks in ends
        if lacks
    }
    parts = " and ".join(named.values())
    return [f"{str(timeline.name)!r} covers only part of {parts}."] if named else []
