"""Working out a region of an expression, here and now."""

from collections.abc import Callable, Collection, Hashable, Mapping
from functools import partial
from itertools import product
from math import prod

import xarray as xr

from xpool.graph.expr import Expr, Footprint, Region, join, region_sizes, sizes_of
from xpool_kernels.dtypes import Array
from xpool_kernels.stopping import can_be_stopped, current_stop, in_steps

# NumPy cannot be interrupted, so an expression that needs more is computed in steps.
_MOST_WORKING_BYTES = 2**29


class CachingEvaluator:
    """Reads and computes only once what several expressions share."""

    def __init__(
        self,
        shared: Collection[Expr] = (),
        given: Mapping[Expr, Callable[[Region], Array]] | None = None,
    ) -> None:
        """The values of ``shared`` are kept. Those of ``given`` are read, and not computed."""
        self._shared, self._given = shared, given or {}
        self._kept: dict[tuple[Expr, tuple[tuple[Hashable, range], ...]], Array] = {}

    def evaluate(self, expr: Expr, region: Region) -> Array:
        if not (expr.is_shared or expr in self._shared):
            return self._compute(expr, region)
        if (key := (expr, tuple(region.items()))) not in self._kept:
            self._kept[key] = self._compute(expr, region)
        return self._kept[key]

    def _compute(self, expr: Expr, region: Region) -> Array:
        if expr in self._given:
            return self._given[expr](region)
        shape = list(map(len, region.values()))
        step = partial(self._compute_step, expr, region)
        return in_steps(step, shape, prod(shape) // _steps(expr, region))

    def _compute_step(self, expr: Expr, region: Region, box: tuple[slice, ...]) -> Array:
        part = {dim: region[dim][cells] for dim, cells in zip(region, box, strict=True)}
        cells = [
            None if needed is None else self._gather(one, needed)
            for one, needed in expr.reads(part)
        ]
        current_stop().check()
        return expr.compute(part, cells)

    def _gather(self, source: Expr, footprint: Footprint) -> xr.Variable:
        parts = (dict(zip(footprint, one, strict=True)) for one in product(*footprint.values()))
        pieces = [self.evaluate(source, part) for part in parts]
        return xr.Variable(source.dims, join(pieces, list(map(len, footprint.values()))))


def evaluate(expr: Expr, region: Region) -> Array:
    return CachingEvaluator().evaluate(expr, region)


def _steps(expr: Expr, region: Region) -> int:
    if expr.checks_for_stop or not can_be_stopped():
        return 1
    inputs = [sizes_of(footprint) for _, footprint in expr.reads(region)]
    return expr.working_bytes(region_sizes(region), inputs) // _MOST_WORKING_BYTES + 1
