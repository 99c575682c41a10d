"""Working out several recipes, so that what they share is read and computed once."""

from collections.abc import Callable, Collection, Hashable, Mapping

from xpool.recipe import Recipe, Region, compute_from
from xpool_kernels.dtypes import Array


class Together:
    def __init__(
        self,
        shared: Collection[Recipe],
        given: Mapping[Recipe, Callable[[Region], Array]] | None = None,
    ) -> None:
        """The values of ``shared`` are kept. Those of ``given`` are read, and not computed."""
        self._shared, self._given = shared, given or {}
        self._kept: dict[tuple[Recipe, tuple[tuple[Hashable, range], ...]], Array] = {}

    def evaluate(self, recipe: Recipe, region: Region) -> Array:
        if recipe not in self._shared:
            return self._compute(recipe, region)
        if (key := (recipe, tuple(region.items()))) not in self._kept:
            self._kept[key] = self._compute(recipe, region)
        return self._kept[key]

    def _compute(self, recipe: Recipe, region: Region) -> Array:
        if recipe in self._given:
            return self._given[recipe](region)
        return compute_from(self.evaluate, recipe, region)
