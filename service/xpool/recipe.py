"""Recipes: how to work out any region of a variable from the regions that it needs.

In memory, in a Dask graph and in a job the same recipes run; only the regions differ.
"""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any, TypeAlias

import numpy as np
import xarray as xr

from xpool.errors import explain
from xpool_kernels import PoolingError
from xpool_kernels.blocks import Ranges
from xpool_kernels.dtypes import Array, DType

Region: TypeAlias = Mapping[Hashable, range]
Footprint: TypeAlias = Mapping[Hashable, Ranges]


@dataclass(frozen=True, kw_only=True, eq=False)
class Recipe:
    sizes: Mapping[Hashable, int]
    dtype: DType
    inputs: tuple["Recipe", ...] = ()
    strides: Mapping[Hashable, int] = field(default_factory=dict)
    """Source cells per cell of this variable, where that is not 1."""

    def needs(self, region: Region) -> Sequence[Footprint | None]:
        """For each input, the dimensions along which it needs other cells than the region's.

        None stands for an input that is not read.
        """
        return [{}] * len(self.inputs)

    def compute(self, region: Region, cells: Sequence[Any]) -> Array:
        """The region's values, from an ``xarray.Variable`` for each input that is read.

        It must not use ``inputs``: a Dask task gets the recipe without them.
        """
        raise NotImplementedError

    @property
    def dims(self) -> tuple[Hashable, ...]:
        return tuple(self.sizes)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.sizes.values())

    @property
    def whole(self) -> Region:
        return {dim: range(size) for dim, size in self.sizes.items()}

    def reads(self, region: Region) -> Iterator[tuple["Recipe", Footprint | None]]:
        """Each input, and the cells needed along every one of its dimensions."""
        for source, needed in zip(self.inputs, self.needs(region), strict=True):
            same = {dim: (region.get(dim, whole),) for dim, whole in source.whole.items()}
            yield source, None if needed is None else {d: needed.get(d, same[d]) for d in same}

    def leaves(self) -> Iterator["Stored"]:
        for source in self.inputs:
            yield from source.leaves()


@dataclass(frozen=True, kw_only=True, eq=False)
class Stored(Recipe):
    """A variable as it is in memory or in a file."""

    name: Hashable
    variable: xr.Variable

    def compute(self, region: Region, cells: Sequence[Any]) -> Array:
        try:
            return self.variable[tuple(as_slices(region))].to_numpy()
        except (PoolingError, MemoryError):
            raise
        except Exception as error:  # Each codec has exceptions of its own.
            raise PoolingError(
                f"Variable {str(self.name)!r} cannot be read ({explain(error)}). "
                "Its file may be damaged or gone: copy or download it again."
            ) from error

    def leaves(self) -> Iterator["Stored"]:
        yield self


@dataclass(frozen=True, kw_only=True, eq=False)
class Mapped(Recipe):
    """A function of each cell of one input."""

    function: Callable[[Array], Array]

    def compute(self, region: Region, cells: Sequence[Any]) -> Array:
        return self.function(cells[0].data)


def stored(name: Hashable, variable: xr.Variable) -> Stored:
    variable = variable.to_base_variable()
    if not isinstance(variable.dtype, np.dtype):  # A type of pandas, such as intervals.
        variable = xr.Variable(variable.dims, np.asarray(variable.data, object), variable.attrs)
    return Stored(sizes=dict(variable.sizes), dtype=variable.dtype, name=name, variable=variable)


def mapped(function: Callable[[Array], Array], source: Recipe, dtype: DType) -> Mapped:
    return Mapped(
        sizes=source.sizes, dtype=dtype, inputs=(source,), strides=source.strides, function=function
    )


def evaluate(recipe: Recipe, region: Region) -> Array:
    """Read what the region needs and compute it, here and now."""
    cells = [
        None if footprint is None else xr.Variable(source.dims, _gather(source, footprint))
        for source, footprint in recipe.reads(region)
    ]
    return recipe.compute(region, cells)


def as_slices(region: Region) -> tuple[slice, ...]:
    return tuple(slice(part.start, part.stop) for part in region.values())


def join(pieces: Sequence[Array], counts: Sequence[int]) -> Array:
    """Join a grid of pieces, given in row-major order with their number along each axis."""
    for axis in reversed(range(len(counts))):
        if (count := counts[axis]) > 1:
            pieces = [
                np.concatenate(pieces[i : i + count], axis) for i in range(0, len(pieces), count)
            ]
    return pieces[0]


def _gather(recipe: Recipe, footprint: Footprint) -> Array:
    regions = (dict(zip(footprint, parts, strict=True)) for parts in product(*footprint.values()))
    pieces = [evaluate(recipe, region) for region in regions]
    return join(pieces, [len(ranges) for ranges in footprint.values()])
