"""Fields of dates and durations, which are pooled as whole numbers of their own unit."""

from collections.abc import Callable, Hashable, Mapping
from functools import partial
from typing import Any, NamedTuple

import cftime
import numpy as np
import xarray as xr

from xpool.graph.expr import Expr, mapped, stored
from xpool.labels.fills import numbers
from xpool.labels.roles import text
from xpool_kernels import PoolingError
from xpool_kernels.dtypes import INT64, Array, DType
from xpool_kernels.reductions import REDUCTIONS, Reduction, find_reduction

NOT_A_TIME = np.iinfo(INT64).min

MICROSECONDS = "microseconds since 1970-01-01"
_CALENDARS = {"gregorian": "standard", "365_day": "noleap", "366_day": "all_leap"}


class Ticks(NamedTuple):
    """A field of times as int64, and the way back for its result."""

    expr: Expr
    restore: list[Callable[[Expr], Expr]]


def holds_times(variable: xr.Variable) -> bool:
    return variable.dtype.kind in "mM" or calendar_of(variable) is not None


def lacks_reduction(variable: xr.Variable, reduction: str) -> bool:
    return holds_times(variable) and not _is_able(variable.dtype, find_reduction(reduction))


def as_ticks(name: Hashable, variable: xr.Variable, reduction: str) -> Ticks:
    dtype, calendar = variable.dtype, calendar_of(variable)
    if not _is_able(dtype, record := find_reduction(reduction)):
        known = [name for name, one in REDUCTIONS.items() if _is_able(dtype, one)]
        raise PoolingError(
            f"Its times have no {reduction}. Use one of {', '.join(known)}, "
            "or leave it out with variables.",
            option="reduction",
        )
    unit = "us" if calendar else np.datetime_data(dtype)[0]
    result = np.dtype(f"m8[{unit}]") if record.is_spread else dtype
    ticks = mapped(partial(to_ticks, calendar), stored(name, variable), INT64)
    restore = partial(mapped, partial(_from_ticks, calendar, result), dtype=result)
    return Ticks(ticks, [] if record.counts else [restore])


def with_missing_times(variable: xr.Variable) -> xr.Variable:
    """xarray stores a missing date or duration as the lowest int64, and does not declare it."""
    attrs = variable.attrs
    is_time = " since " in str(attrs.get("units")) or "timedelta" in str(attrs.get("dtype"))
    if not is_time or variable.dtype != INT64 or "_FillValue" in attrs:
        return variable
    variable = variable.copy(deep=False)
    others = numbers(variable.encoding, "default_fill")
    variable.encoding["default_fill"] = np.array([NOT_A_TIME, *others])
    return variable


def _is_able(dtype: DType, reduction: Reduction) -> bool:
    return reduction.takes_dates or (dtype.kind == "m" and reduction.sums)


def calendar_name(attrs: Mapping[Any, Any]) -> str:
    """Of stored dates. A calendar that has several names gets one."""
    name = text(attrs, "calendar") or "standard"
    return _CALENDARS.get(name, name)


def calendar_of(variable: xr.Variable) -> str | None:
    """Of cftime's dates."""
    if variable.dtype != object or not variable.size:
        return None
    if " since " in str(variable.encoding.get("units")):
        return str(variable.encoding.get("calendar", "standard"))
    first = None if variable.chunks else variable[(0,) * variable.ndim].to_numpy().item()
    return str(first.calendar) if isinstance(first, cftime.datetime) else None


def to_ticks(calendar: str | None, times: Array) -> Array:
    if calendar is None:
        return times.astype(INT64)
    is_date = np.vectorize(lambda one: isinstance(one, cftime.datetime), [bool])(times)
    ticks = np.full(times.shape, NOT_A_TIME)
    ticks[is_date] = cftime.date2num(times[is_date], MICROSECONDS, calendar)
    return ticks


def _from_ticks(calendar: str | None, dtype: DType, ticks: Array) -> Array:
    if not dtype.hasobject:
        return ticks.astype(dtype)
    dates, is_date = np.full(ticks.shape, np.nan, object), ticks != NOT_A_TIME
    dates[is_date] = cftime.num2date(ticks[is_date], MICROSECONDS, calendar)
    return dates
