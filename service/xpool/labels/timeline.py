"""A time axis as whole microseconds in its own calendar, however its coordinate holds them."""

import re
import warnings
from collections.abc import Callable, Collection, Hashable
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from typing import Any

import cftime
import numpy as np
import xarray as xr

from xpool.errors import listed
from xpool.labels.decoding import read_values
from xpool.labels.references import reference
from xpool.labels.roles import find_bounds, text
from xpool.labels.times import MICROSECONDS, NOT_A_TIME, calendar_of, to_ticks
from xpool_kernels import PoolingError
from xpool_kernels.dtypes import FLOAT64, INT64, Array

SECOND = 10**6
DAY = 86_400 * SECOND
_MOST_NAMED = 5
_LONG_UNITS = re.compile(r"^(month|year)s? +(since .*)", re.IGNORECASE)
_NANOSECONDS = re.compile(r"^(nanoseconds?|ns)(?= +since)", re.IGNORECASE)


def time_name(dataset: xr.Dataset, dim: Hashable) -> Hashable | None:
    """The variable that dates the cells along a dimension, if one does."""
    # A forecast's steps have their dates beside them, but a station's founding date is no axis.
    others = [n for n in dataset.variables if dim not in dataset.variables or "time" in str(n)]
    names = [name for name in (dim, *others) if name in dataset.variables]
    dated = [n for n in names if dataset.variables[n].dims == (dim,) and _is_dated(dataset, n)]
    if dim in dated:
        return dim
    return max(dated, key=lambda name: "time" in str(name).lower(), default=None)


def only_time_dim(dataset: xr.Dataset, among: Collection[Hashable], needed_by: str) -> Hashable:
    found = [dim for dim in among if time_name(dataset, dim) is not None]
    if len(found) != 1:
        cause = f"{listed(found)} all have" if found else f"none of {listed(among)} has"
        raise PoolingError(
            f"{needed_by} needs one dimension of time, and {cause} dates, with units such as "
            "'days since 2000-01-01'. Name one in window, as in time=1D.",
            option="window",
        )
    return found[0]


@dataclass(frozen=True)
class Timeline:
    """The dates along one dimension. A tick is a microsecond since 1970."""

    dataset: xr.Dataset
    name: Hashable

    @cached_property
    def calendar(self) -> str:
        variable = self.dataset.variables[self.name]
        usual = "proleptic_gregorian" if variable.dtype.kind == "M" else "standard"
        return calendar_of(variable) or text(variable.attrs, "calendar") or usual

    @cached_property
    def bounds(self) -> Array | None:
        """Each cell's start and end. A climatology's span many years, and say nothing of it."""
        variables, name = self.dataset.variables, find_bounds(self.dataset).get(self.name)
        if name is None or reference(variables[self.name], "climatology"):
            return None
        ticks = self._ticks(name, variables[name].transpose(*variables[self.name].dims, ...))
        is_sound = ticks.shape[1] == 2 and (ticks != NOT_A_TIME).all()
        # Some files never fill their bounds in.
        return np.sort(ticks) if is_sound and (ticks[:, 0] != ticks[:, 1]).all() else None

    @cached_property
    def instants(self) -> Array:
        """The middle of each cell's bounds, else its coordinate."""
        if self.bounds is None:
            return self._ticks(self.name, self.dataset.variables[self.name])
        return np.asarray(self.bounds[:, 0] + np.diff(self.bounds)[:, 0] // 2)

    @cached_property
    def ticks(self) -> Array:
        """The instants, which must all be there, and rise."""
        ticks, name = self.instants, repr(str(self.name))
        file = self.dataset.encoding.get("unsorted_file")
        culprit = f" (in {file!r})" if file else ""
        if (gaps := np.flatnonzero(ticks == NOT_A_TIME)).size:
            raise PoolingError(
                f"Step {gaps[0]} of {name} has no date{culprit}. Leave it out with select."
            )
        if (wrong := np.flatnonzero(np.diff(ticks) <= 0)).size:
            first, second = (self.date(one) for one in ticks[wrong[0] :][:2])
            fault = f"repeats {first}" if first == second else f"goes back from {first} to {second}"
            raise PoolingError(
                f"{name} {fault} at step {wrong[0] + 1}{culprit}, and time must rise. "
                "Sort it, and drop any repeated steps."
            )
        return ticks

    @cached_property
    def step(self) -> int:
        """The longest of the usual steps, which is 31 days for months. 0 for a lone cell."""
        steps = np.diff(np.unique(self.instants[self.instants != NOT_A_TIME]))
        return int(steps[steps <= 1.15 * np.median(steps)].max()) if steps.size else 0

    @cached_property
    def holes(self) -> Array:
        """The cells that come after missing steps. Times that are mostly uneven have none."""
        is_dated = self.instants != NOT_A_TIME
        steps = np.where(is_dated[1:] & is_dated[:-1], abs(np.diff(self.instants)), self.step)
        is_usual = (steps > 0.7 * self.step) & (steps <= self.step)
        is_even = 2 * is_usual.sum() >= steps.size
        return np.flatnonzero(is_even & (steps > 1.5 * self.step)) + 1

    def name_holes(self, holes: Array, place: Callable[[int], str] = lambda _: "") -> str:
        """The first few, in words. ``place`` adds to the date of a cell."""
        sides = [
            " and ".join(f"{self.shown(self.instants[n])}{place(n)}" for n in (cell - 1, cell))
            for cell in holes[:_MOST_NAMED].tolist()
        ]
        more = (
            f"; and in {len(holes) - len(sides):,} more places" if holes[_MOST_NAMED:].size else ""
        )
        return f"{str(self.name)!r} has no steps between {'; between '.join(sides)}{more}"

    def shown(self, tick: Any) -> str:
        return str(self.date(tick)).removesuffix(" 00:00:00")

    @cached_property
    def rounding(self) -> int:
        """How far a date that is stored as a float may be from the one that was meant."""
        variable = self.dataset.variables[self.name]
        stored_type = np.dtype(variable.encoding.get("dtype", variable.dtype))
        if stored_type.kind != "f" or not reference(variable, "units"):
            return 0
        origin, unit = self._scale(variable)
        farthest = abs(self.instants[self.instants != NOT_A_TIME] - origin).max(initial=0) / unit
        error = float(np.spacing(stored_type.type(farthest))) * unit / 2
        step = self.step or DAY
        return int(min(max(error, min(SECOND, step / 100)), step / 4))

    def date(self, tick: Any) -> Any:
        return cftime.num2date(int(tick), MICROSECONDS, self.calendar)

    def month_starts(self, months: Array) -> Array:
        """Months are counted from January of the year 0."""
        with warnings.catch_warnings(action="ignore"):  # Of the year 0, which CF frowns on.
            dates = [
                cftime.datetime(month // 12, month % 12 + 1, 1, calendar=self.calendar)
                for month in months.ravel().tolist()
            ]
        return to_ticks(self.calendar, np.array(dates)).reshape(months.shape)

    def month(self, tick: Any) -> int:
        date = self.date(tick)
        return int(12 * date.year + date.month - 1)

    def as_stored(self, ticks: Array) -> tuple[Array, dict[str, str]]:
        """In the coordinate's own form, with any attributes that then change."""
        dtype = (variable := self.dataset.variables[self.name]).dtype
        if dtype.kind == "M":
            # Nanoseconds reach only to the year 2262.
            dates = ticks.astype("M8[us]")
            narrowed = dates.astype(dtype)
            return narrowed if (narrowed.astype(dates.dtype) == dates).all() else dates, {}
        if dtype.hasobject:
            return cftime.num2date(ticks, MICROSECONDS, self.calendar), {}
        (origin, unit), units = self._scale(variable), _usable_units(variable)
        # A half or a quarter is exact as a float, but a 24th would be read back beside its date.
        if ((ticks - origin) % unit * 1024 % unit).any():
            unit, units = SECOND, "seconds" + units[units.index(" since ") :]
        whole, rest = np.divmod(ticks - origin, unit)
        is_exact = not rest.any() and (whole.astype(dtype) == whole).all()
        return whole.astype(dtype) if is_exact else whole + rest / unit, {"units": units}

    def durations(self, closed: str) -> Array:
        """Each cell's length in seconds."""
        if self.bounds is not None:
            return np.asarray(np.diff(self.bounds)[:, 0] / SECOND)
        if not self.step:
            raise PoolingError(
                f"{str(self.name)!r} has one step and no bounds, so its duration is unknown. "
                "Leave 'duration' out of the weights."
            )
        months = {1: range(28, 33), 12: range(360, 367)}
        if count := next((n for n, days in months.items() if self.step // DAY in days), 0):
            nudge = self.rounding if closed == "left" else -self.rounding - 1
            firsts = np.array([self.month(tick + nudge) // count * count for tick in self.ticks])
            if np.diff(firsts).all():
                return np.diff(self.month_starts(firsts[:, None] + [0, count]))[:, 0] / SECOND
        return np.asarray(np.gradient((self.ticks - self.ticks[0]) / SECOND))

    def _scale(self, variable: xr.Variable) -> tuple[int, int]:
        """The tick of the number 0, and the ticks in one unit."""
        units = _usable_units(variable)
        try:
            with warnings.catch_warnings(action="ignore"):
                zero, one = cftime.num2date([0, 1], units, self.calendar)
                origin = cftime.date2num(zero, MICROSECONDS, self.calendar)
        except (ValueError, TypeError) as error:
            raise PoolingError(
                f"The dates of {str(self.name)!r} cannot be read from units {units!r} and "
                f"calendar {self.calendar!r} ({error}). Mend these, or count the cells of a window."
            ) from error
        return int(origin), (one - zero) // timedelta(microseconds=1)

    def _ticks(self, name: Hashable, variable: xr.Variable) -> Array:
        values = read_values(name, variable)
        if values.dtype.kind == "M":
            return values.astype("M8[us]").astype(INT64)
        if not isinstance(variable.dtype, np.dtype):
            raise PoolingError(
                f"{str(name)!r} has a time zone, so its days are ambiguous. Convert it to plain "
                "dates, as with tz_localize(None)."
            )
        if values.dtype.hasobject:
            return to_ticks(self.calendar, values)
        # Bounds should have their coordinate's units, and need not state them.
        if " since " not in text(variable.attrs, "units"):
            variable = self.dataset.variables[self.name]
        if _NANOSECONDS.match(units := text(variable.attrs, "units")):
            values = values // 1000
        is_dated = np.isfinite(values)
        whole, part = np.divmod(np.where(is_dated, values, 0), 1)
        whole, (origin, unit) = whole.astype(INT64), self._scale(variable)
        if long := _LONG_UNITS.match(units):
            count = 12 if long[1] == "year" else 1
            starts = self.month_starts(np.array(first := self.month(origin)))
            start, end = (self.month_starts(first + count * (whole + n)) for n in (0, 1))
            ticks = start + (origin - starts) + np.rint(part * (end - start)).astype(INT64)
        else:
            ticks = origin + whole * unit + np.rint(part.astype(FLOAT64) * unit).astype(INT64)
        return np.where(is_dated, ticks, NOT_A_TIME)


def _usable_units(variable: xr.Variable) -> str:
    """With days for months and years, which have no one length, and nothing finer than a tick."""
    units = reference(variable, "units").strip()
    return _NANOSECONDS.sub("microseconds", _LONG_UNITS.sub(r"days \2", units))


def _is_dated(dataset: xr.Dataset, name: Hashable) -> bool:
    variable = dataset.variables[name]
    has_origin = variable.dtype.kind in "iuf" and " since " in text(variable.attrs, "units")
    return has_origin or variable.dtype.kind == "M" or calendar_of(variable) is not None
