"""What is asked for, and the layout of what will be made."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, ClassVar, Self

import xarray as xr

from xpool.graph.expr import Expr
from xpool.labels.attributes import Attributes
from xpool.labels.dims import PooledDims, RasterDims
from xpool.labels.references import claims, without_dangling
from xpool.labels.roles import find_bounds
from xpool_kernels.padding import parse_modes
from xpool_kernels.pooling import Options


@dataclass(frozen=True, kw_only=True)
class Request(Options):
    reduction: str | Mapping[str, str] = "auto"
    weights: Any = None
    dims: Sequence[Hashable] | None = None
    variables: str | Sequence[Hashable] | None = None
    decode: bool | None = None
    format: str | None = None
    """That of the result's file, which limits what it can hold. None in memory."""
    has_levels: ClassVar[bool] = False

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> Self:
        return cls(
            **{one.name: arguments[one.name] for one in fields(cls) if one.name in arguments}
        )

    @property
    def pads_with_constant(self) -> bool:
        return "constant" in parse_modes(self.padding_mode)

    def for_the_grid(self) -> Self:
        """Options that speak of the data's values do not hold for cell areas or orography."""
        modes = [one.replace("constant", "clipped") for one in parse_modes(self.padding_mode)]
        plain = {"padding_value": 0, "skipna": True, "min_count": 1, "nodata": None}
        return replace(self, padding_mode=modes, **plain)  # type: ignore[arg-type]

    def describe(self, function: str) -> str:
        """The call that gives this result, for its history."""
        arguments = []
        for option in fields(self):
            value = getattr(self, option.name)
            if option.name == "format" or (option.name == "decode" and value):
                continue
            if option.name == "weights" and not isinstance(value, str | None):
                arguments.append(f"weights=<{getattr(value, 'name', None) or 'array'}>")
            elif option.name == "reduction" or repr(value) != repr(option.default):
                arguments.append(f"{option.name}={value!r}")
        return f"xpool.{function}({', '.join(arguments)})"


@dataclass(frozen=True)
class Computed:
    """A variable of the result that is still to be worked out."""

    expr: Expr
    attrs: Attributes
    encoding: Attributes = field(default_factory=dict)
    reduction: str | None = None
    """That which a pooled variable gets."""


@dataclass(frozen=True)
class ResultLayout:
    dims: PooledDims
    raster: RasterDims
    pooled_dims: Collection[Hashable]
    """Those two, and those of any array that is pooled along its own."""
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
        grid: tuple[PooledDims, RasterDims, Collection[Hashable]],
        ready: xr.Dataset,
        computed: Mapping[Hashable, Computed],
        warnings: Sequence[str],
        stale: Collection[Hashable] = (),
    ) -> Self:
        """With its variables in the source's order and roles.

        No attribute goes on naming a variable that is gone, or one of the ``stale`` ones.
        """
        order = [name for name in source.variables if name in ready.variables or name in computed]
        gone = {*source.variables, *stale} - ({*order} - {*stale})
        own = _own_coordinates(source, order)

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
        return cls(*grid, ready, computed, order, frozenset(source.coords), warnings)

    def assemble(self, values: Mapping[Hashable, Any]) -> xr.Dataset:
        """The result, given an array for each computed variable."""
        variables = dict(self.ready.variables) | {
            name: xr.Variable(one.expr.dims, values[name], one.attrs, one.encoding)
            for name, one in self.computed.items()
        }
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
        if name not in source.coords
    }
