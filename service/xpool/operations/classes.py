"""``fractions``: a variable's classes, and the dimension that they become."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from xpool.errors import about
from xpool.graph.evaluator import evaluate
from xpool.graph.expr import Expr, Region, mapped, stored
from xpool.labels.decoding import with_unsigned_flags
from xpool.labels.fills import declared, numbers
from xpool.labels.kinds import gap_flags
from xpool_kernels import PoolingError
from xpool_kernels.classes import (
    INDICATOR,
    MOST_CLASSES,
    check_whole,
    find_classes,
    indicators,
    parse_classes,
)
from xpool_kernels.dtypes import Array, as_cell, is_integer

# Planning may read so many cells, to see which classes occur.
_SEARCHED_CELLS = 2**22


class Count(NamedTuple):
    """The search for the classes that occur in one variable."""

    name: Hashable
    cells: Expr
    nodata: Any

    def within(self, region: Region) -> Array:
        with about(self.name):
            return find_classes(self.nodata, evaluate(self.cells, region))


@dataclass
class Census:
    """The classes that occur in the variables of one step."""

    defers: bool = False
    """A large variable is left to a job's first pass, and has the most classes until then."""
    found: dict[Hashable, Array] = field(default_factory=dict)
    deferred: dict[Hashable, Count] = field(default_factory=dict)

    def classes(self, count: Count) -> Array:
        name, cells, _ = count
        if name not in self.found:
            if cells.is_lazy:
                raise PoolingError(
                    "Its classes cannot be known without computing it, since it has no "
                    "flag_values. List them in classes.",
                    option="classes",
                )
            if self.defers and cells.source_cells > _SEARCHED_CELLS:
                self.deferred[name] = count
                return np.arange(MOST_CLASSES).astype(cells.dtype)
            self.found[name] = count.within(cells.whole)
        if not self.found[name].size:
            raise PoolingError(
                "It has no valid cell, and so no class. List some in classes.", option="classes"
            )
        return self.found[name]


def class_axis(count: Count, variable: xr.Variable, given: Any, census: Census) -> xr.Variable:
    """The coordinate of the classes, in the type of the cells."""
    attrs, dtype = with_unsigned_flags(variable), count.cells.dtype
    flags = [] if gap_flags(variable) or "flag_masks" in attrs else numbers(attrs, "flag_values")
    if given is None and flags:
        gaps = [count.nodata, *declared({**variable.encoding, **attrs})]
        fitting = (one for one in dict.fromkeys(flags) if as_cell(one, dtype) is not None)
        given = [one for one in fitting if one not in gaps] or None
    classes = census.classes(count) if given is None else parse_classes(given, dtype)
    dim = f"{count.name}_class"
    return xr.Variable(
        [dim], classes, {"long_name": f"class of {count.name}"} | _named(classes, flags, attrs)
    )


def as_label(axis: xr.Variable) -> xr.Variable:
    """Classes are whole numbers, even where gaps have made their cells floats."""
    if axis.dtype.kind in "iu":
        return axis
    is_small = (abs(axis.to_numpy().astype(float)) < 2**31).all()
    return axis.astype(np.int32 if is_small else np.int64)


def as_indicators(count: Count, axis: xr.Variable, pooled: Mapping[Hashable, Any]) -> Expr:
    """With the classes before the first pooled dimension."""
    cells = count.cells
    if not is_integer(cells.dtype):
        cells = mapped(partial(_checked, count.name, count.nodata), cells, cells.dtype)
    classes = stored(axis.dims[0], axis)
    expr = mapped(partial(indicators, count.nodata), cells, INDICATOR, others=[classes])
    first = min(map(cells.dims.index, pooled))
    order = (*cells.dims[:first], *axis.dims, *cells.dims[first:])
    return replace(expr, sizes={dim: expr.sizes[dim] for dim in order})


def _checked(name: Hashable, nodata: Any, cells: Array) -> Array:
    with about(name):
        return check_whole(nodata, cells)


def _named(classes: Array, flags: list[Any], attrs: Mapping[Any, Any]) -> dict[str, Any]:
    """CF's names of the classes, if they all have one."""
    words = str(attrs.get("flag_meanings", "")).split()
    names = dict(zip(flags, words, strict=True)) if len(words) == len(flags) else {}
    if not names.keys() >= {*classes.tolist()}:
        return {}
    meanings = " ".join(names[one] for one in classes.tolist())
    return {"flag_values": as_label(xr.Variable("n", classes)).data, "flag_meanings": meanings}
