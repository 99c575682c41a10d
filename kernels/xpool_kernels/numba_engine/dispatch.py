"""Running a slab: on the dense kernel, then on the masked one from the first plane in doubt."""

from collections.abc import Callable
from dataclasses import replace
from threading import get_ident
from typing import Any, TypeAlias

import numpy as np

from xpool_kernels.dtypes import FLOAT64, Array
from xpool_kernels.numba_engine.byte_histograms import plan_columns, slide_columns
from xpool_kernels.numba_engine.cells import new_input
from xpool_kernels.numba_engine.each_tap import plan_taps, reduce_footprints
from xpool_kernels.numba_engine.histograms import plan_histogram, slide_histogram
from xpool_kernels.numba_engine.lanes import add_along_lanes, plan_lanes, suits_lanes
from xpool_kernels.numba_engine.ranks import plan_ranks, rank_small_windows, rank_windows
from xpool_kernels.numba_engine.results import reduce_windows
from xpool_kernels.numba_engine.shares import plan_shares, share_out
from xpool_kernels.numba_engine.simd.arguments import Fixed, Packed
from xpool_kernels.numba_engine.simd.compiler import run_kernel
from xpool_kernels.numba_engine.variants import Variant, choose
from xpool_kernels.numba_engine.windows import WindowsPlan, plan_windows
from xpool_kernels.numba_engine.winners import number_winners, plan_winners, send_to_winners
from xpool_kernels.reductions import PERCENTILE, REDUCTIONS, Reduction
from xpool_kernels.slab import Slab
from xpool_kernels.sorting import suits_byte_histograms, suits_histogram
from xpool_kernels.stopping import current_stop

_Kernel: TypeAlias = tuple[Callable[[Variant, Slab], Any], Callable[..., None]]


def forward(reduction: Reduction, slab: Slab, out: Array) -> bool:
    if not reduction.merges:
        _rank(reduction, slab, out)
        return False

    def run(variant: Variant, first: int, out: Array) -> int:
        missing = slab.rules.missing(out.dtype)
        if slab.footprint is None:
            plan = _planned(_plan_windows, variant, slab)
            return _run(reduce_windows, variant, slab, first, plan, missing, out)
        return _run(reduce_footprints, variant, slab, first, plan_taps(variant, slab), missing, out)

    variant = choose(reduction, slab, out, backward=False)
    done = run(variant, 0, out) if variant.dense else 0
    if done < len(out):
        done = run(replace(variant, dense=False), done, out[done:])
    if done < len(out) and variant.may_overflow:
        # Window by window, so that an infinity in one window changes no bit of another.
        wide = np.empty_like(out[done:])
        run(replace(variant, dense=False, work=FLOAT64, streams=False), done, wide)
        np.copyto(out[done:], wide, where=~np.isfinite(out[done:]))
    return done < len(out) and variant.may_overflow_float64


def _rank(reduction: Reduction, slab: Slab, out: Array) -> None:
    variant, missing = choose(reduction, slab, out, backward=False), slab.rules.missing(out.dtype)
    if variant.direct:
        _run(rank_small_windows, variant, slab, 0, plan_taps(variant, slab), missing, out)
        return
    # The percent is an argument, so that one kernel serves them all.
    shared = REDUCTIONS["median"] if reduction.statistic == PERCENTILE else reduction
    variant = replace(variant, reduction=shared)
    arguments = float(reduction.percent), missing, out
    windows = shared, slab.x.dtype, slab.rows, slab.columns
    if slab.footprint is None and suits_byte_histograms(*windows):
        _run(slide_columns, variant, slab, 0, plan_columns(variant, slab), *arguments)
    elif slab.footprint is None and suits_histogram(*windows):
        _run(slide_histogram, variant, slab, 0, plan_histogram(variant, slab), *arguments)
    else:
        _run(rank_windows, variant, slab, 0, plan_ranks(variant, slab), *arguments)


def backward(reduction: Reduction, slab: Slab, grad: Array, out: Array) -> bool:
    def run(variant: Variant, first: int) -> int:
        kernel: _Kernel = plan_shares, share_out
        if suits_lanes(variant, slab):
            kernel = plan_lanes, add_along_lanes
        elif reduction.statistic.gradient == "winner":
            kernel = plan_winners, send_to_winners
        plan = _planned(kernel[0], variant, slab)
        return _run(kernel[1], variant, slab, first, plan, grad[first:], out[first:])

    variant = choose(reduction, slab, out, backward=True)
    done = run(variant, 0) if variant.dense else 0
    if done < len(out):
        done = run(replace(variant, dense=False), done)
    return done < len(out)


def winners(reduction: Reduction, slab: Slab, out: Array) -> None:
    variant = choose(reduction, slab, out, backward=True)
    plan = plan_winners(variant, slab)._replace(column_cells=slab.columns.cells)
    _run(number_winners, variant, slab, 0, plan, out)


def _plan_windows(variant: Variant, slab: Slab) -> WindowsPlan:
    return plan_windows(variant, slab.rows, slab.columns)


def _planned(make: Callable[[Variant, Slab], Any], variant: Variant, slab: Slab) -> Any:
    """A plan holds scratch memory, so each thread has its own."""
    if slab.plans is None:
        return make(variant, slab)
    if (plan := slab.plans.get(key := (make, variant, get_ident()))) is None:
        plan = slab.plans[key] = Packed.of(make(variant, slab), fixes=variant.fixes_shape)
    return plan


def _run(
    emit: Callable[..., None], variant: Variant, slab: Slab, first: int, plan: Any, *arguments: Any
) -> int:
    """Runs the planes from ``first`` on. Returns the first one whose result is in doubt."""
    data: Any = new_input(slab, first)
    sure = np.array([data.planes])
    if variant.fixes_shape:
        # As NumPy's numbers, these two stay arguments.
        rules = data.rules._replace(min_count=np.int64(data.rules.min_count))
        data, plan = Fixed(data._replace(planes=sure[0], rules=rules)), Fixed(plan)
    run_kernel(emit, variant, data, plan, *arguments, sure)
    current_stop().check()
    return first + int(sure[0])
