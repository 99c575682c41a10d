"""One variable on its way into a kernel, and its result on the way out."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import prod
from typing import Any

import numpy as np
import xarray as xr

from xpool.errors import VariableError
from xpool.graph.evaluator import evaluate
from xpool.graph.expr import Expr, mapped, stored
from xpool.labels import bands
from xpool.labels.centres import Axes
from xpool.labels.decoding import Decoding, find_decoding, own_marker
from xpool.labels.kinds import MEASURES, Kind, is_in_radians
from xpool.labels.times import NOT_A_TIME, as_ticks, holds_times, with_missing_times
from xpool.operations.classes import Count, as_indicators, as_label, class_axis
from xpool.operations.masks import masked
from xpool.operations.request import Request
from xpool.operations.selection import Selection
from xpool.operations.storing import Storage, asked_dtype, find_storage
from xpool.operations.weights import Weights
from xpool.operations.windows import kernel_dims
from xpool_kernels import PoolingError, checks
from xpool_kernels.dtypes import FLOAT64, INT64, Array, as_cell, is_integer, mean_type
from xpool_kernels.padding import parse_value
from xpool_kernels.pooling import Pooling
from xpool_kernels.reductions import find_reduction
from xpool_kernels.spans import Spans
from xpool_kernels.window import Runs, tiled

# Planning may read so many cells, to see if any was never written.
_SEARCHED_CELLS = 2**20


@dataclass(frozen=True)
class Prepared:
    """What a kernel reads, and how it pools that."""

    inputs: tuple[Expr, ...]
    """The source's values, and the weights if there are any."""
    pooling: Pooling
    dims: tuple[Hashable, ...]
    """Those of the pooling's axes."""
    storage: Storage | None = None
    afterwards: Sequence[Callable[[Expr], Expr]] = ()
    """From the kernel's result to the variable's."""
    areas: Expr | None = None
    """Those among the weights."""
    classes: xr.Variable | None = None
    """For fractions, whose source is then the indicators of these."""


def prepare(
    dataset: xr.Dataset,
    name: Hashable,
    reduction: str,
    selection: Selection,
    request: Request,
    weighting: Weights | None,
    kept: Expr | None = None,
    *,
    backward: bool = False,
) -> Prepared:
    """``kept`` says which cells a mask leaves."""
    variable = with_missing_times(dataset.variables[name])
    assumed, weights = selection.assumed.get(name), weighting.expr if weighting else None
    request = request.for_the_grid() if assumed is MEASURES else request
    request, own = _narrowed(request, selection, selection.axes_of(name, variable))
    sides = weighting.sides if weighting else {}
    own = {
        d: a.weighted(sides[d]) if d in sides and isinstance(a, Spans) else a
        for d, a in own.items()
    }
    if pair := _footprint_pair(request, selection, own):
        dims = (*(dim for dim in own if dim not in pair), *pair)
        if {*getattr(request.footprint, "dims", ())} == {*pair}:
            request = replace(request, footprint=request.footprint.transpose(*pair))
    else:
        dims, request = kernel_dims(variable.sizes, own), replace(request, footprint=None)
    axes = [own.get(dim) or tiled(variable.sizes[dim]) for dim in dims]
    others, record = [weights] if weights else [], find_reduction(reduction)

    def bound(source: Expr, **options: Any) -> Pooling:
        changed = replace(request, **options)
        return changed.bind(reduction, axes, source.dtype, weighted=bool(others), backward=backward)

    if holds_times(variable):
        source, restore = as_ticks(name, variable, reduction)
        source = masked(source, kept, NOT_A_TIME) if kept else source
        pooling = bound(source, nodata=NOT_A_TIME, dtype=None if record.counts else INT64)
        return Prepared((source, *others), pooling, dims, afterwards=restore)

    decoding = find_decoding(_without_unused_fill(name, variable, reduction, request))
    alpha, storage = bands.find_alpha(variable, tuple(own)), None
    mixes_bands = "band" in own and own["band"].window > 1
    if mixes_bands and bands.has_alpha(variable.attrs):
        raise PoolingError(
            "Its alpha band is no colour. Pool only the others: select band=1..3.", option="window"
        )
    if not (backward or (mixes_bands and decoding.packing and decoding.packing.is_by_band)):
        request = replace(request, dtype=asked_dtype(variable, decoding, reduction, request))
        storage = find_storage(
            variable,
            decoding,
            reduction,
            request,
            has_alpha=alpha is not None,
            has_sparse_windows=kept is not None or not all(axis.fewest_cells for axis in axes),
        )
    if storage:
        request = replace(request, dtype=None if storage.selects else FLOAT64)
        decoding = decoding if storage.selects or not decoding.packing else _in_full(decoding)
    if alpha is not None:
        decoding = decoding.as_float()
    decoding, nodata = _with_nodata(decoding, variable, reduction, request)
    # Some windows may be short or empty, and a mask makes gaps, which integers need a marker for.
    has_short = any(isinstance(axis, Runs | Spans) for axis in axes)
    has_short = has_short and prod(axis.fewest_cells for axis in axes) < request.min_count
    if (kept or has_short) and as_cell(nodata, decoding.dtype) is None:
        decoding = decoding.as_float()
    source = decoding.apply(name, variable)
    if assumed and assumed.belied_by and "is_derived" in variable.encoding:
        check = partial(_of_its_kind, name, assumed, variable.attrs, nodata)
        source = mapped(check, source, source.dtype, temporary=24)
    afterwards: list[Callable[[Expr], Expr]] = [storage.apply] if storage else []

    if alpha is not None:
        if record.statistic.averages and not record.transform:
            if request.pads_with_constant:
                raise PoolingError(
                    "Constant padding has no opacity. Use another padding_mode.",
                    option="padding_mode",
                )
            opacity = bands.opacity(source, alpha)
            others = [mapped(np.multiply, opacity, FLOAT64, others=others) if weights else opacity]
        source = bands.visible(source, alpha)
    if record.is_circular and is_in_radians(variable):
        source = mapped(
            np.degrees, decoding.as_float().apply(name, variable), mean_type(source.dtype)
        )
        nodata = None if nodata is None else np.degrees(source.dtype.type(nodata))
        afterwards.insert(0, _in_radians)
    source = masked(source, kept, nodata) if kept else source
    pooling, areas = bound(source, nodata=nodata), weighting.areas if weighting else None
    if not record.by_class:
        return Prepared((source, *others), pooling, dims, storage, afterwards, areas)
    count = Count(selection.origins[name], source, nodata)
    axis = class_axis(count, variable, request.classes, request.census)
    inputs = (as_indicators(count, axis, own), *others)
    return Prepared(inputs, pooling, dims, areas=areas, classes=as_label(axis))


def _footprint_pair(request: Request, selection: Selection, axes: Axes) -> tuple[Hashable, ...]:
    """The dimensions of its rows and columns. None for a variable that lacks them."""
    if request.footprint is None:
        return ()
    pair = tuple(selection.horizontal if len(selection.dims) > 2 else selection.dims)
    if request.dims is not None and {*pair} <= {*selection.dims}:
        pair = tuple(dim for dim in selection.dims if dim in pair)
    if len(pair) != 2 or not {*pair} <= {*selection.axes} - {*selection.placed}:
        raise PoolingError(
            "footprint needs a window of so many rows and columns. Give one, or leave it out.",
            option="footprint",
        )
    own = tuple(axes) if len(axes) == 2 and axes.keys().isdisjoint(selection.dims) else pair
    return own if {*own} <= {*axes} else ()


def _narrowed(request: Request, selection: Selection, axes: Axes) -> tuple[Request, Axes]:
    """For a variable that lacks some of the pooled dimensions, or that takes no constant."""
    request = replace(request, min_count=checks.whole_number("min_count", request.min_count, 1))
    if len(axes) < len(selection.dims):
        cells = prod(axis.window for axis in axes.values())
        request = replace(request, min_count=min(request.min_count, cells))
    constant = [dim for dim, axis in axes.items() if axis.mode == "constant"]
    if not request.pads_with_constant:
        return request, {**axes} | {dim: replace(axes[dim], mode="clipped") for dim in constant}
    return request if constant else replace(request, padding_mode="clipped", padding_value=0), axes


def _of_its_kind(
    name: Hashable, kind: Kind, attrs: Mapping[Any, Any], nodata: Any, values: Array
) -> Array:
    assert kind.belied_by is not None
    if kind.belied_by(attrs, values[(values == values) & (values != nodata)]):
        raise VariableError(
            f"Variable {str(name)!r}: its attributes say that it holds {kind.name}, but its values "
            "do not, and xarray keeps attributes through arithmetic. Name a reduction, such as "
            f"'mean' or {kind.reduction!r}."
        )
    return values


def _in_full(decoding: Decoding) -> Decoding:
    """float32 would be off by a good part of a packed step."""
    return replace(decoding, dtype=FLOAT64)


def _in_radians(degrees: Expr) -> Expr:
    return mapped(np.radians, degrees, np.result_type(degrees.dtype, np.float16))


def _without_unused_fill(
    name: Hashable, variable: xr.Variable, reduction: str, request: Request
) -> xr.Variable:
    """A marker changes an integer result's type in xarray, so it is dropped if no cell has it."""
    fill, source = variable.encoding.get("default_fill"), stored(name, variable)
    record = find_reduction(reduction)
    shows = record.selects or record.sums or request.has_levels
    if fill is None or variable.dtype.kind == "f" or not (shows or request.dtype is not None):
        return variable
    if (
        source.source_cells > _SEARCHED_CELLS
        or source.is_lazy
        or np.isin(evaluate(source, source.whole), fill).any()
    ):
        return variable
    variable = variable.copy(deep=False)
    del variable.encoding["default_fill"]
    return variable


def _if_it_fits(marker: Any, dtype: Any) -> Any:
    try:
        asked = np.dtype(dtype)
    except (TypeError, ValueError, SyntaxError):  # "same", or a type that the kernels refuse.
        return None
    return marker if is_integer(asked) and as_cell(marker, asked) is not None else None


def _with_nodata(
    decoding: Decoding, variable: xr.Variable, reduction: str, request: Request
) -> tuple[Decoding, Any]:
    """The kernels take one nodata, so decoding turns every other marker into that one."""
    given = None if request.nodata is None else checks.number("nodata", request.nodata)
    if not is_integer(decoding.dtype):
        if given is None and request.dtype is not None:
            # An integer result needs a marker, and the variable's own is no valid value.
            given = _if_it_fits(own_marker(variable), request.dtype)
        return decoding, given
    if (marker := as_cell(given, decoding.dtype)) is not None:
        return replace(decoding, fills=(marker, *decoding.fills)), given
    if decoding.nodata is None:
        return decoding, given
    constant = request.pads_with_constant
    clashes = constant and parse_value(request.padding_value, decoding.dtype) == decoding.nodata
    if clashes and request.dtype is None and not find_reduction(reduction).selects:
        # The file's marker must not make the caller's padding missing.
        return decoding.as_float(), None
    return decoding, decoding.nodata
