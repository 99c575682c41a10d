"""The second pass of a gradient: each cell's share, given its window's merged partial result."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from xpool_kernels import dtypes
from xpool_kernels.blocks import windows_of
from xpool_kernels.dtypes import FLOAT64, Array
from xpool_kernels.partials import HALVINGS, Partials
from xpool_kernels.scaling import times_power_of_two
from xpool_kernels.stopping import boxes, part_of, until_stopped
from xpool_kernels.window import as_indices

GRADIENT_CELLS = 1 << 17


def share_out(
    partials: Partials,
    x: Array,
    weights: Array | None,
    grad: Array,
    records: Array,
    block: Sequence[range],
    out: Array,
) -> None:
    """Fill ``out``, shaped like ``x``, which holds these cells of the pooled axes.

    ``grad`` and ``records`` begin with the window of the first cell.
    """
    pooling, ndim = partials.pooling, len(block)
    with np.errstate(all="ignore"):
        terms = _per_window(partials, grad, records)
        for box in until_stopped(boxes(x.shape, GRADIENT_CELLS)):
            cells = [whole[part] for whole, part in zip(block, box[-ndim:], strict=True)]
            own = {
                name: _at(partials, one[box[:-ndim]], block, cells) for name, one in terms.items()
            }
            shares = _of_cells(partials, x[box], own, cells)
            if weights is not None:
                weight = times_power_of_two(part_of(weights, box), -own.get("halvings", 0))
                shares = np.where(weight > 0, shares * weight, 0)
            counts = own["slope"] != 0
            counts = counts & pooling.rules.is_valid(x[box]) if pooling.rules.masked else counts
            shares = np.where(counts, shares, 0)
            out[box] = dtypes.to_float(shares, None, out.dtype, strict=pooling.converts)
    for axis, (windows, whole) in enumerate(zip(pooling.axes, block, strict=True), -ndim):
        end = windows.edges(range(windows.count, windows.count))[0]
        out.swapaxes(0, axis)[max(end - whole.start, 0) :] = 0


def _per_window(partials: Partials, grad: Array, records: Array) -> dict[str, Array]:
    """A cell's share is ``slope``, times its weight, times what `_of_cells` makes of it."""
    reduction, terms = partials.pooling.reduction, {}
    statistic, live = reduction.statistic, partials.has_result(records)
    slope = grad.astype(np.result_type(grad.dtype, FLOAT64))
    fields, halvings = records.dtype.names or (), 0
    if "scale" in fields and records["scale"].any():
        terms["halvings"], halvings = np.moveaxis(HALVINGS[records["scale"]], -1, 0)
    if statistic.averages:
        live &= partials.weight(records) > 0
        slope /= partials.weight(records)
    if reduction.root or reduction.transform:
        live &= (result := partials.statistic(records)) != 0
        slope /= result
    elif statistic.gradient == "slope":
        slope *= 2
    for name in {"pivot", "offset"}.intersection(fields):
        terms[name] = times_power_of_two(records[name], halvings)
    terms |= {name: records[name] for name in fields if name.endswith("_place")}
    return terms | {"slope": np.where(live, slope, 0)}


def _of_cells(partials: Partials, x: Array, own: dict[str, Array], cells: Sequence[range]) -> Array:
    reduction, slope = partials.pooling.reduction, own["slope"]
    if reduction.transform:
        return np.asarray(slope * reduction.transform.apply(x))
    if reduction.statistic.gradient == "winner":
        places = partials.places(cells)
        shares = np.where(places == own["best_place"], slope, 0)
        if "least_place" in own:
            shares -= np.where(places == own["least_place"], slope, 0)
        return shares
    if reduction.statistic.gradient == "slope":
        return np.asarray(slope * (x.astype(FLOAT64) - own.get("pivot", 0) - own.get("offset", 0)))
    return np.broadcast_to(slope, x.shape)


def _at(partials: Partials, values: Array, block: Sequence[range], cells: Sequence[range]) -> Array:
    """The values of these cells' windows. Along an axis with one window, they broadcast."""
    box: list[Any] = [...]
    repeated = {}
    along = zip(partials.pooling.axes, block, cells, strict=True)
    for number, (axis, whole, part) in enumerate(along, -len(block)):
        windows = windows_of(axis, as_indices(part)) - windows_of(axis, np.array(whole.start))
        box.append(slice(windows[0], windows[-1] + 1))
        if windows[0] != windows[-1] and (np.diff(windows) != 1).any():
            repeated[number] = windows - windows[0]
    values = values[tuple(box)]
    for number, windows in repeated.items():
        values = values.take(windows, number)
    return np.asarray(values)
