"""The forward kernel of every reduction that can be merged."""

from typing import Any

import numpy as np

from xpool_kernels.dtypes import infinities
from xpool_kernels.numba_engine.cells import Input
from xpool_kernels.numba_engine.simd import (
    Pointer,
    Value,
    leave,
    loop,
    minimum,
    when,
    where,
)
from xpool_kernels.numba_engine.variants import Variant
from xpool_kernels.numba_engine.windows import Window, Windows, WindowsPlan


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
                if one.has_result is not None and variant.reduction != "count":
                    result = where(one.has_result, result, missing)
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
            return state.get("weight", window.count)
        case "sum":
            return state["total"]
        case "mean":
            return state["total"] / state.get("weight", window.count)
        case "var":
            return variance(window)
        case "std":
            return variance(window).sqrt()
    return state["best"]


def _doubt(variant: Variant, window: Window) -> Value | None:
    """Where the state shows a sign of overflow, or of a missing cell that was not looked for."""
    state = window.state
    if variant.may_overflow:
        return ~(abs(state["total"]) < np.inf)
    if not (variant.hopeful and variant.masks_nan):
        return None
    if "total" in state:
        return state["total"] != state["total"]
    return state["best"] == infinities(variant.cell)[variant.reduction == "min"]
