"""``min_coverage``: windows whose valid cells cover too little of them have no result."""

from collections.abc import Hashable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from xpool.graph.expr import Expr, mapped, shared
from xpool.operations.merging import pooled
from xpool.operations.preparing import Prepared
from xpool.operations.selection import Selection
from xpool_kernels import PoolingError, checks
from xpool_kernels.dtypes import FLOAT64, Array
from xpool_kernels.pooling import Options, Pooling

# Shares that add up to a half may fall just short of it.
_ROUNDING = 1e-9


def find_covered(
    name: Hashable, prepared: Prepared, selection: Selection, min_coverage: Any
) -> tuple[Prepared, Expr | None]:
    """Which windows are covered, if any may not be. The source is then read once for both."""
    least = None if isinstance(min_coverage, bool) else checks.number("min_coverage", min_coverage)
    if not isinstance(least, int | float) or not 0 <= least <= 1:
        raise PoolingError(
            f"min_coverage must be a number from 0 to 1, not {min_coverage!r}.",
            option="min_coverage",
        )
    (source, *weights), pooling = prepared.inputs, prepared.pooling
    if not least or not pooling.rules.masked or pooling.reduction.counts:
        return prepared, None
    source = shared(source)
    valid = mapped(pooling.rules.is_valid, source, np.dtype(bool))
    # Constant padding is no cell of the source.
    axes = [replace(one, mode=one.mode.replace("constant", "clipped")) for one in pooling.axes]
    options = Options(dtype=FLOAT64, footprint=pooling.footprint, engine=pooling.engine)
    areas = () if prepared.areas is None else (prepared.areas,)
    mean = options.bind("mean", axes, valid.dtype, weighted=bool(areas))
    part = pooled(name, Prepared((valid, *areas), mean, prepared.dims), selection)
    covered = mapped(partial(np.less_equal, least - _ROUNDING), part, np.dtype(bool))
    return replace(prepared, inputs=(source, *weights)), covered


def only_covered(result: Expr, covered: Expr, pooling: Pooling) -> Expr:
    return mapped(partial(_marked, pooling), result, result.dtype, others=[covered])


def _marked(pooling: Pooling, values: Array, covered: Array) -> Array:
    if covered.all():
        return values
    missing = pooling.as_result(np.full(1, np.nan), None)
    return np.where(covered, values, missing[0])
