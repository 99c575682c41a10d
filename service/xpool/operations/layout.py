"""The layout of a result: all that is known of it before any value is computed."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import xarray as xr

from xpool.graph.derived import placeholder
from xpool.graph.expr import Expr
from xpool.labels.attributes import Attributes
from xpool.labels.centres import Axes
from xpool.labels.dims import PooledDims, RasterDims
from xpool.labels.references import claims, without_dangling
from xpool.labels.roles import find_bounds
from xpool.operations.selection import Selection


@dataclass(frozen=True)
class Computed:
    """A variable of the result that is still to be worked out."""

    expr: Expr
    attrs: Attributes
    encoding: Attributes = field(default_factory=dict)
    reduction: str | None = None
    """That which a pooled variable gets."""
    classes: xr.Variable | None = None
    """The coordinate that fractions add."""


@dataclass(frozen=True)
class ResultLayout:
    """A result's variables, labels and attributes, with expressions in place of its values."""

    dims: PooledDims
    raster: RasterDims | None
    axes: Axes
    """Along ``dims``, and along those of any array that is pooled along its own."""
    reductions: Mapping[Hashable, str]
    """Of the pooled variables, without coordinates that are pooled like data."""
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
        selection: Selection,
        ready: xr.Dataset,
        computed: Mapping[Hashable, Computed],
        warnings: Sequence[str],
        stale: Collection[Hashable] = (),
    ) -> Self:
        """With its variables in the source's order and roles.

        No attribute goes on naming a variable that is gone, or one of the ``stale`` ones.
        """
        names = dict.fromkeys([*source.variables, *ready.variables])
        order = [name for name in names if name in ready.variables or name in computed]
        gone = {*source.variables, *stale} - ({*order} - {*stale})
        own = _own_coordinates(source, [name for name in order if name in source.variables])

        def relabelled(name: Hashable, attrs: Attributes, encoding: Attributes) -> dict[str, Any]:
            encoding = without_dangling(encoding, gone)
            if name in own and not encoding.get("coordinates") and "coordinates" not in attrs:
                encoding["coordinates"] = own[name]
            return {"attrs": without_dangling(attrs, gone), "encoding": encoding}

        for name, variable in ready.variables.items():
            labels = relabelled(name, variable.attrs, variable.encoding)
            variable.attrs, variable.encoding = labels["attrs"], labels["encoding"]
        computed = {
            name: replace(one, **relabelled(name, one.attrs, one.encoding))
            for name, one in computed.items()
        }
        grid = selection.dims, selection.raster, selection.axes
        coordinates = frozenset([*source.coords, *ready.coords])
        return cls(*grid, selection.reductions, ready, computed, order, coordinates, warnings)

    @property
    def map_dims(self) -> set[Hashable]:
        return {*(self.raster or ()), *(dim for dim in self.axes if dim not in self.dims)}

    def with_placeholders(self) -> xr.Dataset:
        """The result, with variables that cannot be read for what is still to be computed."""
        exprs = {name: one.expr for name, one in self.computed.items()}
        return self.assemble(
            {name: placeholder(one.dims, one.shape, one.dtype) for name, one in exprs.items()}
        )

    def assemble(self, values: Mapping[Hashable, Any]) -> xr.Dataset:
        """The result, given an array or a variable for each computed one."""
        variables = dict(self.ready.variables)
        for name, one in self.computed.items():
            given = values[name]
            is_variable = isinstance(given, xr.Variable)
            variables[name] = variable = given if is_variable else xr.Variable(one.expr.dims, given)
            variable.attrs, variable.encoding = one.attrs, variable.encoding | one.encoding
        data = {name: variables[name] for name in self.order if name not in self.coordinates}
        labels = {name: variables[name] for name in self.computed if name in self.coordinates}
        result = xr.Dataset(data, self.ready.coords, self.ready.attrs).assign_coords(labels)
        if unlimited := {*self.ready.encoding.get("unlimited_dims", ())} & {*result.dims}:
            result.encoding["unlimited_dims"] = unlimited
        return result


def _own_coordinates(source: xr.Dataset, kept: Sequence[Hashable]) -> dict[Hashable, str | None]:
    """Where a variable lists no coordinates, xarray would give it those of all the others."""
    if not (claimed := claims(source, kept)):
        return {}
    unlisted = {*source.dims, *claimed, *find_bounds(source).values()}
    shared = [name for name in kept if name in source.coords and name not in unlisted]
    return {
        name: " ".join(str(n) for n in shared if {*source[n].dims} <= {*source[name].dims}) or None
        for name in kept
        if name in source.data_vars
    }
