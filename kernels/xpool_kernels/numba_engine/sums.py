"""count, sum and mean, and the gradients of the last two.

``term(value, weight)`` is what a cell adds to a sum, so ``term(1.0, weight)`` is its weight.
"""

from typing import Any, NamedTuple

import numpy as np

from xpool_kernels.dtypes import Array, DType, is_integer
from xpool_kernels.numba_engine.cells import (
    Plane,
    Term,
    copy,
    is_missing,
    read_row,
    source_of,
    weight_term,
    weighted_term,
)
from xpool_kernels.numba_engine.compiler import jit
from xpool_kernels.numba_engine.folds import (
    Fold,
    add,
    count_valid,
    fold_windows,
    mark_missing,
    new_fold,
)
from xpool_kernels.numba_engine.shares import divide_by_weight, live_grad, spread_shares, unpad


class Sums(NamedTuple):
    totals: Fold
    counts: Fold
    weights: Fold
    """Without weights, the very same fold as ``counts``."""
    shares: Array
    padded: Array
    line: Array


def new_sums(block: Plane, result_type: DType) -> Sums:
    zero = np.float64(0)
    counts = new_fold(block, zero)
    return Sums(
        totals=new_fold(block, result_type.type(0) if is_integer(result_type) else zero),
        counts=counts,
        weights=new_fold(block, zero) if block.weighted else counts,
        shares=np.empty(len(block.columns.present)),
        padded=np.empty(len(block.columns.cells)),
        line=np.empty(block.x.shape[-1]),
    )


@jit
def count_and_weigh(plane: Plane, row: int, sums: Sums) -> None:
    count_valid(plane, row, sums.counts)
    if plane.weighted:
        fold_windows(weight_term, add, plane, row, sums.weights)


@jit
def count_row(term: Term, plane: Plane, row: int, sums: Sums, missing: Any, out: Array) -> None:
    count_and_weigh(plane, row, sums)
    copy(sums.weights.results, out)


@jit
def sum_row(term: Term, plane: Plane, row: int, sums: Sums, missing: Any, out: Array) -> None:
    fold_windows(term, add, plane, row, sums.totals)
    count_valid(plane, row, sums.counts)
    copy(sums.totals.results, out)
    mark_missing(plane, row, sums.counts.results, out, missing)


@jit
def mean_row(term: Term, plane: Plane, row: int, sums: Sums, missing: Any, out: Array) -> None:
    fold_windows(term, add, plane, row, sums.totals)
    count_and_weigh(plane, row, sums)
    totals, weights = sums.totals.results, sums.weights.results
    for window in range(len(out)):
        out[window] = totals[window] / weights[window]
    mark_missing(plane, row, sums.counts.results, out, missing)


@jit
def sum_gradient(term: Term, plane: Plane, row: int, sums: Sums, grad: Array, out: Array) -> None:
    count_valid(plane, row, sums.counts)
    live_grad(plane, row, sums.counts.results, grad, sums.shares)
    _add_shares(term, plane, row, sums, out)


@jit
def mean_gradient(term: Term, plane: Plane, row: int, sums: Sums, grad: Array, out: Array) -> None:
    count_and_weigh(plane, row, sums)
    live_grad(plane, row, sums.counts.results, grad, sums.shares)
    divide_by_weight(sums.shares, sums.weights.results)
    _add_shares(term, plane, row, sums, out)


@jit
def _add_shares(term: Term, plane: Plane, row: int, sums: Sums, out: Array) -> None:
    line, rules = sums.line, plane.rules
    spread_shares(sums.shares, plane.columns, sums.padded)
    unpad(sums.padded, plane.columns, line)
    for tap in range(plane.rows.window):
        source = source_of(plane.rows, row, tap)
        if source >= 0:
            values, weights = read_row(plane, source)
            target = out[source]
            for column in range(len(target)):
                share = weighted_term(line[column], term(1.0, weights[column]))
                target[column] += 0.0 if is_missing(values[column], rules) else share
