"""Working out several recipes, so that what they share is read and computed once."""

from collections.abc import Callable, Collection, Hashable, Mapping
from itertools import product

import xarray as xr

from xpool.recipe import Footprint, Recipe, Region, join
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
        cells = [
            None if footprint is None else xr.Variable(source.dims, self._gather(source, footprint))
            for source, footprint in recipe.reads(region)
        ]
        return recipe.compute(region, cells)

    def _gather(self, recipe: Recipe, footprint: Footprint) -> Array:
        parts = product(*footprint.values())
        pieces = [self.evaluate(recipe, dict(zip(footprint, one, strict=True))) for one in parts]
        return join(pieces, [len(ranges) for ranges in footprint.values()])
