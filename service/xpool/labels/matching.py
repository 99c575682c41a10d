"""The cells along one dimension that a label, a list of labels or a range stands for."""

import re
import warnings
from collections.abc import Hashable, Sequence
from contextlib import suppress
from typing import Any, TypeAlias

import cftime
import numpy as np
import xarray as xr

from xpool.errors import listed
from xpool.graph.taken import Cells
from xpool.labels.decoding import read_values
from xpool.labels.edges import LEAST_ROUNDING
from xpool.labels.packing import find_packing
from xpool.labels.timeline import DAY, SECOND, Timeline, time_name
from xpool.labels.times import NOT_A_TIME, to_ticks
from xpool_kernels import PoolingError
from xpool_kernels.dtypes import Array

Label: TypeAlias = str | float
Choice: TypeAlias = Label | Sequence[Label]

_DATE = re.compile(
    r"(\d{4})(?:-?(\d\d?)(?:-?(\d\d?)(?:[T ](\d\d?)(?::?(\d\d)(?::?(\d\d)(\.\d{1,6})?)?)?Z?)?)?)?"
)


class _Labels:
    """The labels of one dimension, as values that can be compared."""

    values: Array
    extent: str
    """What exists, for messages."""

    def span(self, label: Label) -> tuple[Any, Any]:
        """The least and the greatest value that the label stands for."""
        raise NotImplementedError

    def between(self, least: Any, most: Any) -> Cells:
        return Cells.at(np.flatnonzero((self.values >= least) & (self.values <= most)))

    def of_label(self, label: Label) -> Cells:
        return self.between(*self.span(label))

    def of_range(self, first: str, last: str) -> Cells:
        least = self.span(first) if first else (-np.inf,)
        most = self.span(last) if last else (np.inf,)
        return self.between(min(*least, *most), max(*least, *most))


class Numbers(_Labels):
    """A coordinate of numbers, which match within the rounding of their type."""

    def __init__(self, name: Hashable, variable: xr.Variable) -> None:
        values = read_values(name, variable)
        known = np.unique(values[np.isfinite(values)])
        self.extent = f"runs from {known[0]!s} to {known[-1]!s}" if known.size else "has no labels"
        self.values, self.rounding = values, 0.0
        if values.dtype.kind == "f":
            self.values, known = values.astype(float), known.astype(float)
            error = max(float(np.finfo(values.dtype).eps), LEAST_ROUNDING) * abs(known).max(
                initial=0
            )
            if (packing := find_packing(variable.attrs)) and variable.dtype.kind in "iu":
                error = max(error, abs(packing.scale) / 2)
            self.rounding = float(min(error, np.diff(known).min(initial=np.inf) / 4))

    def span(self, label: Label) -> tuple[Any, Any]:
        number = _number(label)
        return (number - self.rounding, number + self.rounding) if self.rounding else (number,) * 2


class _Counted(_Labels):
    """A dimension without a coordinate. It may be too long to list."""

    def __init__(self, size: int) -> None:
        self.size, self.extent = size, f"has no coordinate, and counts from 0 to {size - 1}"

    def span(self, label: Label) -> tuple[Any, Any]:
        return (_number(label),) * 2

    def between(self, least: Any, most: Any) -> Cells:
        first, last = np.ceil(np.clip(least, 0, self.size)), np.clip(most, -1, self.size - 1) // 1
        return Cells((range(int(first), int(last) + 1),) if first <= last else ())


class _Texts(_Labels):
    """A coordinate of names. A range of them goes by their order in the file."""

    def __init__(self, variable: xr.Variable) -> None:
        names = (
            one.decode(errors="replace") if isinstance(one, bytes) else str(one)
            for one in variable.to_numpy()
        )
        self.names = np.array([name.strip() for name in names])
        self.values, self.extent = np.arange(len(self.names)), f"has {listed(self.names)}"

    def of_label(self, label: Label) -> Cells:
        return Cells.at(np.flatnonzero(self.names == str(label)))

    def span(self, label: Label) -> tuple[Any, Any]:
        if not (found := self.of_label(label)):
            raise ValueError(f"there is no {label!r}")
        return found.runs[0][0], found.runs[-1][-1]


class _Dates(_Labels):
    """A coordinate of dates, in any order. A partial date stands for all of its month or day."""

    def __init__(self, name: Hashable, variable: xr.Variable) -> None:
        variable = variable.to_base_variable()
        self.timeline = Timeline(xr.Dataset({name: variable}), name)
        self.values = self.timeline.instants
        if not (known := np.sort(self.values[self.values != NOT_A_TIME])).size:
            raise PoolingError(
                f"{str(name)!r} has no dates, so none can be selected.", option="select"
            )
        self.extent = f"runs from {self.timeline.date(known[0])} to {self.timeline.date(known[-1])}"

    def between(self, least: Any, most: Any) -> Cells:
        return super().between(max(least, NOT_A_TIME + 1), most)

    def span(self, label: Label) -> tuple[Any, Any]:
        if not (found := _DATE.fullmatch(str(label).strip())):
            raise ValueError(f"{label!r} is no date such as 2020, 2020-06 or 2020-06-15T12:00")
        *fields, fraction = found.groups()
        given = [int(one) for one in fields if one]
        calendar = self.timeline.calendar
        try:
            with warnings.catch_warnings(action="ignore"):  # Of the year 0.
                date = cftime.datetime(*[*given, 1, 1][: max(len(given), 3)], calendar=calendar)
                start = int(to_ticks(calendar, np.array([date]))[0])
        except ValueError:
            raise ValueError(f"the {calendar} calendar has no {label}") from None
        if fraction:
            start += round(float(fraction) * SECOND)
            end = start + 10 ** (7 - len(fraction))
        elif given[2:]:
            end = start + (DAY, 3600 * SECOND, 60 * SECOND, SECOND)[len(given) - 3]
        else:
            month = 12 * date.year + (date.month if given[1:] else 12)
            end = int(self.timeline.month_starts(np.array([month]))[0])
        # A float may lie just before the boundary that it was meant to be on.
        rounding = self.timeline.rounding
        return start - rounding, max(end - 1 - rounding, start + rounding)


def find_cells(dataset: xr.Dataset, dim: Hashable, choice: Choice) -> Cells:
    """A list keeps its own order, and a range that of the source."""
    given = [choice] if isinstance(choice, str | int | float) else list(choice)
    if not given:
        raise PoolingError(
            f"select has no labels for {str(dim)!r}. Give some, or leave it out.", option="select"
        )
    labels, found = _labels(dataset, dim, given), []
    for label in dict.fromkeys(given):
        first, dots, last = (part.strip() for part in str(label).partition(".."))
        is_range = dots and not (isinstance(labels, _Texts) and labels.of_label(label))
        try:
            cells = labels.of_range(first, last) if is_range else labels.of_label(label)
            if not cells:
                raise ValueError(
                    "the range holds no cell" if is_range else "no cell has that label"
                )
        except ValueError as error:
            raise PoolingError(
                f"select {dim}={label} is empty: {error}. {str(dim)!r} {labels.extent}. "
                "Choose among these, or give a range, as in FIRST..LAST.",
                option="select",
            ) from None
        found.append(cells)
    return found[0] if len(found) == 1 else _each_once(found)


def _each_once(found: Sequence[Cells]) -> Cells:
    indices = np.concatenate([one.indices for one in found])
    return Cells.at(indices[np.sort(np.unique(indices, return_index=True)[1])])


def _labels(dataset: xr.Dataset, dim: Hashable, given: Sequence[Label]) -> _Labels:
    variable, dated = dataset.variables.get(dim), time_name(dataset, dim)
    if variable is None or variable.dims != (dim,):
        # Another variable may hold the dates, as WRF's XTIME does.
        if dated is None or not any(re.search(r"\d{4}-\d", str(one)) for one in given):
            return _Counted(dataset.sizes[dim])
        return _Dates(dated, dataset.variables[dated])
    if dated == dim:
        return _Dates(dim, variable)
    return Numbers(dim, variable) if variable.dtype.kind in "iuf" else _Texts(variable)


def _number(label: Label) -> float:
    """Whole numbers stay so, since a float cannot hold every one."""
    for kind in (int, float):
        with suppress(ValueError):
            if abs(number := kind(str(label).replace("\N{MINUS SIGN}", "-"))) < 1e308:
                return number
    raise ValueError(f"{label!r} is no number")
