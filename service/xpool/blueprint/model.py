"""What is asked for, and the blueprint of what will be made."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Self

import xarray as xr

from xpool.labels.attributes import Attributes
from xpool.recipe import Recipe
from xpool_kernels.pooling import Options


@dataclass(frozen=True, kw_only=True)
class Request(Options):
    reduction: str | Mapping[str, str] = "mean"
    weights: Any = None
    dims: Sequence[Hashable] | None = None
    variables: str | Sequence[Hashable] | None = None

    def describe(self, function: str) -> str:
        """The call that gives this result, for its history."""
        arguments = []
        for option in fields(self):
            value = getattr(self, option.name)
            if option.name == "weights" and not isinstance(value, str | None):
                arguments.append(f"weights=<{getattr(value, 'name', None) or 'array'}>")
            elif option.name == "reduction" or repr(value) != repr(option.default):
                arguments.append(f"{option.name}={value!r}")
        return f"xpool.{function}({', '.join(arguments)})"


@dataclass(frozen=True)
class Computed:
    """A variable of the result that is still to be worked out."""

    recipe: Recipe
    attrs: Attributes
    encoding: Attributes = field(default_factory=dict)
    packed: "Computed | None" = None
    """The form that it takes in a file, if that is another."""


@dataclass(frozen=True)
class Blueprint:
    dims: tuple[Hashable, Hashable]
    ready: xr.Dataset
    """The result's attributes, and the variables that need no work."""
    computed: Mapping[Hashable, Computed]
    order: Sequence[Hashable]
    """All the result's variables."""
    coordinates: frozenset[Hashable]
    warnings: Sequence[str]

    @classmethod
    def like(
        cls,
        source: xr.Dataset,
        dims: tuple[Hashable, Hashable],
        ready: xr.Dataset,
        computed: Mapping[Hashable, Computed],
        warnings: Sequence[str],
    ) -> Self:
        """With its variables in the source's order and roles."""
        order = [name for name in source.variables if name in ready.variables or name in computed]
        return cls(dims, ready, computed, order, frozenset(source.coords), warnings)

    def assemble(self, values: Mapping[Hashable, Any]) -> xr.Dataset:
        """The result, given an array for each computed variable."""
        variables = dict(self.ready.variables) | {
            name: xr.Variable(one.recipe.dims, values[name], one.attrs, one.encoding)
            for name, one in self.computed.items()
        }
        data = {name: variables[name] for name in self.order if name not in self.coordinates}
        labels = {name: variables[name] for name in self.computed if name in self.coordinates}
        return xr.Dataset(data, self.ready.coords, self.ready.attrs).assign_coords(labels)
