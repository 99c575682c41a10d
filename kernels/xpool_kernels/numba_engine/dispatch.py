"""Running a block: on the quickest kernel, and on more careful ones where that is unsure."""

from collections.abc import Callable
from typing import Any

import numpy as np

from xpool_kernels.blocks import Taps
from xpool_kernels.dtypes import Array
from xpool_kernels.numba_engine.cells import Input, frozen, new_input
from xpool_kernels.numba_engine.ranks import plan_ranks, rank_windows
from xpool_kernels.numba_engine.results import reduce_windows
from xpool_kernels.numba_engine.shares import plan_shares, share_out
from xpool_kernels.numba_engine.simd import compiled, numbers_in
from xpool_kernels.numba_engine.variants import Variant, choose
from xpool_kernels.numba_engine.windows import plan_windows
from xpool_kernels.numba_engine.winners import plan_winners, send_to_winners
from xpool_kernels.pooling import Rules
from xpool_kernels.stopping import current_stop


def forward(
    reduction: str,
    x: Array,
    weights: Array | None,
    rows: Taps,
    columns: Taps,
    rules: Rules,
    out: Array,
) -> bool:
    sorts = reduction in ("median", "mode")

    def run(variant: Variant, first: int, out: Array) -> int:
        plan = (plan_ranks if sorts else plan_windows)(variant, rows, columns)
        emit = rank_windows if sorts else reduce_windows
        data = new_input(x, weights, rules, first)
        return _run(emit, variant, data, first, plan, rules.missing(out.dtype), out)

    variant = choose(reduction, x, weights, rows, columns, rules, out, backward=False)
    done = run(variant, 0, out) if variant.hopeful else 0
    if done < len(x):
        done = run(variant.careful, done, out[done:])
    if done < len(x) and variant.may_overflow:
        # Window by window, so that an infinity next door changes no bit.
        wide = np.empty_like(out[done:])
        run(variant.wide, done, wide)
        np.copyto(out[done:], wide, where=~np.isfinite(out[done:]))
    return done < len(x) and variant.may_overflow_float64


def backward(
    reduction: str,
    x: Array,
    weights: Array | None,
    grad: Array,
    rows: Taps,
    columns: Taps,
    rules: Rules,
    out: Array,
) -> bool:
    def run(variant: Variant, first: int) -> int:
        emit: Any
        plan: Any
        if reduction in ("max", "min"):
            emit, plan = send_to_winners, plan_winners(variant, rows, columns)
        else:
            emit, plan = share_out, plan_shares(variant, rows, columns, *x.shape[1:])
        data = new_input(x, weights, rules, first)
        return _run(emit, variant, data, first, plan, frozen(grad[first:]), out[first:])

    variant = choose(reduction, x, weights, rows, columns, rules, out, backward=True)
    done = run(variant, 0) if variant.hopeful else 0
    if done < len(x):
        done = run(variant.careful, done)
    return done < len(x)


def _run(
    emit: Callable[..., None], variant: Variant, data: Input, first: int, plan: Any, *arguments: Any
) -> int:
    """Returns the first plane that is in doubt. ``data`` begins at the plane ``first``."""
    fixed = (
        numbers_in((data._replace(planes=None, rules=None), plan)) if variant.fixes_shape else None
    )
    sure = np.array([data.planes])
    compiled(emit, variant, fixed)(data, plan, *arguments, sure)
    current_stop().check()
    return first + int(sure[0])
