"""The forward kernel of every reduction that can be merged."""

from typing import Any

from xpool_kernels.dtypes import infinities
from xpool_kernels.numba_engine.cells import Input
from xpool_kernels.numba_engine.simd import (
    Pointer,
    Value,
    leave,
    loop,
    minimum,
    when,
)
from xpool_kernels.numba_engine.variants import Variant
from xpool_kernels.numba_engine.windows import Window, Windows, WindowsPlan

_WRITE_AHEAD = 1024


def reduce_windows(
    variant: Variant, data: Input, plan: WindowsPlan, missing: Any, out: Pointer, sure: Pointer
) -> None:
    """``sure[0]`` falls to the first plane whose result a more careful kernel must check."""
    windows, grid = Windows(variant, data, plan), plan.grid
    for plane in windows.planes():
        for row in loop(grid.rows):
            line = out + (plane * grid.rows + row) * grid.columns
            for one in windows.row(row):
                result = _result(variant, one).astype(variant.result)
                if variant.reduction != "count":
                    result = one.or_else(result, missing)
                if variant.streams and one.strip.mask is None:
                    (line + one.strip.start).stream(result)
                else:
                    one.strip.prefetch(line + _WRITE_AHEAD)
                    one.strip.store(line, result)
                if (doubt := _doubt(variant, one)) is not None:
                    with when(one.strip.any(doubt)):
                        sure[0] = minimum(sure[0], plane)
                        if variant.hopeful:
                            leave()


def variance(window: Window) -> Value:
    return window.state["squares"] / window.state["weight"]


def _result(variant: Variant, window: Window) -> Value:
    state = window.state
    match variant.reduction:
        case "count":
            return state.get("weight", window.cells)
        case "sum":
            return state["total"]
        case "mean":
            return state["total"] / state.get("weight", window.cells)
        case "var":
            return variance(window)
        case "std":
            return variance(window).sqrt()
    return state["best"]


def _doubt(variant: Variant, window: Window) -> Value | None:
    """Where the state shows a sign of overflow, or of a missing cell that was not looked for."""
    state = window.state
    if variant.may_overflow:
        return ~state["total"].is_finite()
    if not (variant.hopeful and variant.masks_nan):
        return None
    if "total" in state:
        return state["total"].is_nan()
    unbeaten: Value = state["best"] == infinities(variant.cell)[variant.reduction == "min"]
    return unbeaten
