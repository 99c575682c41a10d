"""The two kernels, which take each reduction through a block one row of windows at a time."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from xpool_kernels.blocks import Taps
from xpool_kernels.dtypes import Array, DType
from xpool_kernels.numba_engine import extremes, ranks, spreads, sums
from xpool_kernels.numba_engine.cells import Plane, fill, source_of, value_term, weighted_term
from xpool_kernels.numba_engine.compiler import compile_kernel, jit
from xpool_kernels.numba_engine.folds import larger, smaller
from xpool_kernels.pooling import Rules


class _Steps(NamedTuple):
    new_scratch: Callable[[Plane, DType], Any]
    forward: Any
    backward: Any = None
    rule: Any = value_term
    """A function that both steps take as their first argument, and compile in."""


_EXTREMES = (extremes.extreme_row, extremes.extreme_gradient)
_SPREADS = (spreads.spread_row, spreads.spread_gradient)
_STEPS = {
    "mean": _Steps(sums.new_sums, sums.mean_row, sums.mean_gradient),
    "sum": _Steps(sums.new_sums, sums.sum_row, sums.sum_gradient),
    "count": _Steps(sums.new_sums, sums.count_row),
    "max": _Steps(partial(extremes.new_extremes, largest=True), *_EXTREMES, larger),
    "min": _Steps(partial(extremes.new_extremes, largest=False), *_EXTREMES, smaller),
    "var": _Steps(partial(spreads.new_spreads, root=False), *_SPREADS),
    "std": _Steps(partial(spreads.new_spreads, root=True), *_SPREADS),
    "median": _Steps(ranks.new_ranks, ranks.rank_row, rule=ranks.middle),
    "mode": _Steps(ranks.new_ranks, ranks.rank_row, rule=ranks.commonest),
}


def forward(
    reduction: str,
    x: Array,
    weights: Array | None,
    rows: Taps,
    columns: Taps,
    rules: Rules,
    out: Array,
) -> None:
    steps = _STEPS[reduction]
    rule = steps.rule if weights is None else weighted_term
    kernel = _forward_kernel(steps.forward, rule, x.dtype, out.dtype)
    block = _block(x, weights, rows, columns, rules)
    kernel(block, steps.new_scratch(block, out.dtype), rules.missing(out.dtype), out)


def backward(
    reduction: str,
    x: Array,
    weights: Array | None,
    grad: Array,
    rows: Taps,
    columns: Taps,
    rules: Rules,
    out: Array,
) -> None:
    steps = _STEPS[reduction]
    rule = steps.rule if weights is None else weighted_term
    kernel = _backward_kernel(steps.backward, rule, x.dtype, out.dtype)
    block = _block(x, weights, rows, columns, rules)
    cleared = np.empty(x.shape[1], bool)
    kernel(block, steps.new_scratch(block, out.dtype), _frozen(grad), cleared, out)


def _block(x: Array, weights: Array | None, rows: Taps, columns: Taps, rules: Rules) -> Plane:
    """A plane whose ``x`` and ``weights`` still hold all the planes."""
    constant_row = _frozen(np.full(x.shape[-1], rules.padding_value))
    weighted = weights is not None
    weights = _frozen(x if weights is None else weights)
    return Plane(_frozen(x), weights, weighted, constant_row, rows, columns, rules)


def _frozen(values: Array) -> Array:
    """Numba would compile read-only and writable inputs apart."""
    view = values.view()
    view.flags.writeable = False
    return view


@jit
def _plane(block: Plane, index: int) -> Plane:
    x, weights, weighted, constant_row, rows, columns, rules = block
    own_weights = weights[index % len(weights)]
    return Plane(x[index], own_weights, weighted, constant_row, rows, columns, rules)


@cache
def _forward_kernel(step: Any, rule: Any, *dtypes: DType) -> Callable[..., None]:
    def forward_kernel(block: Plane, scratch: Any, missing: Any, out: Array) -> None:
        for index in range(len(out)):
            plane = _plane(block, index)
            for row in range(out.shape[1]):
                step(rule, plane, row, scratch, missing, out[index, row])

    return compile_kernel(forward_kernel, f"{step.__name__} {rule.__name__} {dtypes}")


@cache
def _backward_kernel(step: Any, rule: Any, *dtypes: DType) -> Callable[..., None]:
    def backward_kernel(
        block: Plane, scratch: Any, grad: Array, cleared: Array, out: Array
    ) -> None:
        for index in range(len(out)):
            plane = _plane(block, index)
            fill(cleared, False)
            for row in range(grad.shape[1]):
                # A row is cleared just before its first use, which brings it into the cache.
                for tap in range(plane.rows.window):
                    source = source_of(plane.rows, row, tap)
                    if source >= 0 and not cleared[source]:
                        fill(out[index, source], 0)
                        cleared[source] = True
                step(rule, plane, row, scratch, grad[index, row], out[index])
            for source in range(len(cleared)):
                if not cleared[source]:
                    fill(out[index, source], 0)

    return compile_kernel(backward_kernel, f"{step.__name__} {rule.__name__} {dtypes}")
