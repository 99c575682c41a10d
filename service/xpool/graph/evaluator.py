"""Working out several expressions, so that what they share is read and computed once."""

from collections.abc import Callable, Collection, Hashable, Mapping

from xpool.graph.expr import Expr, Region, compute_from
from xpool_kernels.dtypes import Array


class CachingEvaluator:
    def __init__(
        self,
        shared: Collection[Expr],
        given: Mapping[Expr, Callable[[Region], Array]] | None = None,
    ) -> None:
        """The values of ``shared`` are kept. Those of ``given`` are read, and not computed."""
        self._shared, self._given = shared, given or {}
        self._kept: dict[tuple[Expr, tuple[tuple[Hashable, range], ...]], Array] = {}

    def evaluate(self, expr: Expr, region: Region) -> Array:
        if expr not in self._shared:
            return self._compute(expr, region)
        if (key := (expr, tuple(region.items()))) not in self._kept:
            self._kept[key] = self._compute(expr, region)
        return self._kept[key]

    def _compute(self, expr: Expr, region: Region) -> Array:
        if expr in self._given:
            return self._given[expr](region)
        return compute_from(self.evaluate, expr, region)
