"""The forward kernel of every reduction that can be merged."""

from typing import Any

import numpy as np

from xpool_kernels.allocation import AHEAD
from xpool_kernels.dtypes import is_integer, limits
from xpool_kernels.numba_engine.cells import Input
from xpool_kernels.numba_engine.simd.control import leave, loop, when
from xpool_kernels.numba_engine.simd.memory import Pointer
from xpool_kernels.numba_engine.simd.values import Value, minimum, where
from xpool_kernels.numba_engine.variants import Variant
from xpool_kernels.numba_engine.windows import Window, WindowMerger, WindowsPlan


def reduce_windows(
    variant: Variant, data: Input, plan: WindowsPlan, missing: Any, out: Pointer, sure: Pointer
) -> None:
    windows, grid = WindowMerger(variant, data, plan), plan.grid
    band = plan.band if variant.goes_by_bands else grid.rows
    for top in loop(grid.rows, step=band):
        for plane in windows.planes():
            for row in loop(minimum(top + band, grid.rows), top):
                line = out + (plane * grid.rows + row) * grid.columns
                # The planes before this one are whole only in the last band.
                unsure = where(top + band < grid.rows, 0, plane)
                for window in windows.row(row):
                    write_strip(variant, window, missing, line, sure, unsure)


def write_strip(
    variant: Variant, window: Window, missing: Value, line: Pointer, sure: Pointer, plane: Value
) -> None:
    """``sure[0]`` falls to the first plane whose result another kernel must work out again."""
    write_values(variant, window, finished(variant, window), missing, line)
    if (doubt := _doubt(variant, window)) is not None:
        with when(window.strip.any(doubt)):
            sure[0] = minimum(sure[0], plane)
            if variant.dense:
                leave()


def write_values(
    variant: Variant, window: Window, values: Value, missing: Value, line: Pointer
) -> None:
    result, strip = as_result(variant, values, missing), window.strip
    if not variant.reduction.counts:
        result = window.or_else(result, missing)
    if variant.streams and strip.mask is None:
        (line + strip.start).stream(result)
    else:
        strip.prefetch(line + AHEAD)
        strip.store(line, result)


def as_result(variant: Variant, value: Value, nodata: Value) -> Value:
    """A rounded average lies between valid cells, so it fits, and so do its neighbours."""
    if variant.rounds and not is_integer(value.dtype):
        rounded, marker = value.rint(), nodata.astype(value.dtype)
        beside = where(value < marker, marker - 1, marker + 1)
        value = where(rounded == marker, beside, rounded) if variant.masks_nodata else rounded
    return value.astype(variant.result)


def finished(variant: Variant, window: Window) -> Value:
    tallies = {**window.state, "weight": window.weight}
    tally = tallies[str(variant.reduction.statistic.tally)]
    if is_integer(tally.dtype) and variant.reduction.statistic.averages:
        if variant.rounds and isinstance(window.weight, int):
            return _rounded_mean(tally, window.weight, int(limits(variant.cell)[0]))
        tally = tally.astype(variant.work)
    result: Value = variant.reduction.finish(tally, window.weight)
    return result


def _rounded_mean(total: Value, cells: int, lowest: int) -> Value:
    """Halves go to the even side. ``lowest`` is even, and taken off since division has no sign."""
    total -= cells * lowest
    if cells % 2 == 0:
        total += (total // cells) & 1
    return (total + (cells - 1) // 2) // cells + lowest


def overflowed(variant: Variant, window: Window) -> Value:
    """Also true for infinite cells, and for missing ones that were not looked for."""
    state = window.state
    total = state.get("total", state.get("squares"))
    if total is None:
        return ~state["weight"].is_finite()
    doubt = ~total.is_finite()
    if variant.weight is not None:
        doubt |= ~state["weight"].is_finite() | (abs(total / state["weight"]) == np.inf)
    return doubt


def _doubt(variant: Variant, window: Window) -> Value | None:
    """Where the state shows a sign of overflow, or of a missing cell that was not looked for."""
    state = window.state
    if variant.may_overflow:
        return ~state["total"].is_finite()
    if variant.may_overflow_float64:
        return overflowed(variant, window)
    if not (variant.dense and variant.masks_nan):
        return None
    if "total" in state:
        return state["total"].is_nan()
    unbeaten: Value = state["best"] == variant.tallies[0].empty["best"]
    return unbeaten
