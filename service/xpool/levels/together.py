"""Working out several recipes at once, so that what they share is read and computed once."""

from collections.abc import Hashable
from itertools import product

import xarray as xr

from xpool.recipe import Footprint, Recipe, Region, join
from xpool_kernels.dtypes import Array


class Together:
    """Keeps every input that it has met, and none of the results."""

    def __init__(self) -> None:
        self._known: dict[tuple[Recipe, tuple[tuple[Hashable, range], ...]], Array] = {}

    def evaluate(self, recipe: Recipe, region: Region) -> Array:
        if (known := self._known.get((recipe, tuple(region.items())))) is not None:
            return known
        cells = [
            None if footprint is None else xr.Variable(source.dims, self._gather(source, footprint))
            for source, footprint in recipe.reads(region)
        ]
        return recipe.compute(region, cells)

    def keep(self, recipe: Recipe, region: Region) -> Array:
        values = self._known[recipe, tuple(region.items())] = self.evaluate(recipe, region)
        return values

    def _gather(self, recipe: Recipe, footprint: Footprint) -> Array:
        parts = product(*footprint.values())
        pieces = [self.keep(recipe, dict(zip(footprint, one, strict=True))) for one in parts]
        return join(pieces, [len(ranges) for ranges in footprint.values()])
