"""What a target remembers of its source, so that it can grow without the source's old files."""

from base64 import b64decode, b64encode
from collections.abc import Hashable, Mapping
from functools import partial
from hashlib import sha256
from typing import Any, NamedTuple, Self

import numpy as np
import xarray as xr
from pydantic import BaseModel

from xpool.boxes import MIB, Box, shape_of
from xpool.formats.variables import unindexed
from xpool.graph.derived import on_demand
from xpool.graph.evaluator import evaluate
from xpool.labels import decoding
from xpool.labels.attributes import without
from xpool.labels.roles import find_bounds, find_grid_mappings, text
from xpool.storage.stamps import Stamp
from xpool_kernels.dtypes import Array, DType

# Values are compared in a box of at most this side, unless planning would decode too much for it.
_SAMPLE_SIDE, _LARGEST_CHUNK = 512, 256 * MIB


class KnownFile(NamedTuple):
    """A file or a store as it was when it was read, and the steps that it held."""

    stamp: Stamp
    start: int
    stop: int


class Outline(BaseModel):
    """A variable of the source. Its attributes, encoding and values are as `frozen` gives them."""

    sizes: dict[str, int]
    dtype: str
    attrs: Any
    encoding: Any
    values: Any = None
    """Only of a label along the growing dimension."""

    @classmethod
    def of(cls, variable: xr.Variable, *, is_label: bool) -> Self:
        plain = str | int | float | np.generic
        encoding = {key: one for key, one in variable.encoding.items() if isinstance(one, plain)}
        return cls(
            sizes={str(dim): size for dim, size in variable.sizes.items()},
            dtype=variable.dtype.str,
            attrs=frozen(variable.attrs),
            encoding=frozen(encoding),
            values=frozen(variable.to_numpy()) if is_label else None,
        )

    def stand_in(self, like: xr.Variable, dim: str, steps: int) -> xr.Variable:
        attrs, encoding = thawed(self.attrs), thawed(self.encoding)
        if dim not in self.sizes:  # It has the other's numbers, and so what they stand for.
            own = ("units", *decoding.ATTRIBUTES)
            variable = like.isel({dim: 0}, missing_dims="ignore").to_base_variable()
            variable.attrs = without(attrs, *own) | {
                k: like.attrs[k] for k in own if k in like.attrs
            }
            return variable
        if self.values is not None:
            variable = xr.Variable([*self.sizes], thawed(self.values), attrs, encoding)
            return variable.isel({dim: slice(steps)})
        sizes, dtype = self.sizes | {dim: steps}, np.dtype(self.dtype)
        variable = on_demand(partial(_ones, dtype), [*sizes], [*sizes.values()], dtype, attrs)
        variable.encoding = encoding
        return variable


class Past(BaseModel):
    """A source as an append last saw it, without its data."""

    steps: int
    files: dict[str, KnownFile]
    """By a digest of the path."""
    attrs: Any
    variables: dict[str, Outline]
    constants: dict[str, str]
    """A digest of each variable that lacks the growing dimension."""
    last_step: str
    """A digest of its values, which tells a file that has grown from one that was made anew."""

    @classmethod
    def of(cls, source: xr.Dataset, dim: str, files: Mapping[str, KnownFile]) -> Self:
        labels = labels_along(source, dim)
        return cls(
            steps=source.sizes[dim],
            files=dict(files),
            attrs=frozen(source.attrs),
            variables={
                str(name): Outline.of(one, is_label=name in labels)
                for name, one in source.variables.items()
            },
            constants=constants(source, dim),
            last_step=step_sample(source, dim, source.sizes[dim] - 1),
        )

    def stand_in(self, like: xr.Dataset, dim: str, steps: int) -> xr.Dataset:
        """The first steps, with their real labels and attributes. Their data must not be used."""
        variables = {
            name: self.variables[str(name)].stand_in(one, dim, steps)
            for name, one in like.variables.items()
        }
        encoding = without(like.encoding, "warnings", "identity")
        return unindexed(variables, like.coords, thawed(self.attrs), encoding)


def labels_along(dataset: xr.Dataset, dim: Hashable) -> set[Hashable]:
    """The variables that say what each step is: coordinates, dates, their bounds, and text."""
    variables = {name: one for name, one in dataset.variables.items() if dim in one.dims}
    labels = {
        name
        for name, one in variables.items()
        if one.dtype.kind not in "biufc"
        or (one.ndim == 1 and (name in dataset.coords or " since " in text(one.attrs, "units")))
    }
    return labels | {bounds for name, bounds in find_bounds(dataset).items() if name in labels}


def constants(dataset: xr.Dataset, dim: Hashable) -> dict[str, str]:
    """The value of a grid mapping means nothing."""
    mappings = find_grid_mappings(dataset)
    return {
        str(name): _digest(text(one.attrs, "units"), _sample(name, one, {}))
        for name, one in dataset.variables.items()
        if dim not in one.dims and name not in mappings
    }


def step_sample(dataset: xr.Dataset, dim: Hashable, step: int) -> str:
    labels, region = labels_along(dataset, dim), {dim: range(step, step + 1)}
    data = {n: one for n, one in dataset.variables.items() if dim in one.dims and n not in labels}
    return _digest(*(_sample(name, data[name], region) for name in sorted(data, key=str)))


def _sample(name: Hashable, variable: xr.Variable, region: Mapping[Hashable, range]) -> Any:
    """All of an axis, or else the middle of one map. It is the same however that is packed."""
    expr = decoding.as_floats(name, variable)
    if any(leaf.unit_bytes > _LARGEST_CHUNK for leaf in expr.leaves()):
        return None
    middle = dict(expr.whole)
    for place, (dim, cells) in enumerate(expr.whole.items() if expr.dims[1:] else ()):
        side = _SAMPLE_SIDE if place >= len(middle) - 2 else 1
        middle[dim] = cells[max(len(cells) - side, 0) // 2 :][:side]
    values = evaluate(expr, {**middle, **region})
    if values.dtype.kind not in "biuf":
        return values.tolist()
    return sha256(np.where(values == values, values, np.nan).astype("<f8").tobytes()).hexdigest()


def _digest(*facts: Any) -> str:
    return sha256(ascii(facts).encode()).hexdigest()[:16]


def _ones(dtype: DType, box: Box) -> Array:
    """Planning may look at a few cells, as for the size of weights."""
    return np.ones(shape_of(box), dtype)


def frozen(value: Any) -> Any:
    """As JSON, with the types of its numbers, which decide how a variable is unpacked.

    >>> thawed(frozen({"scale_factor": np.float32(0.5), "range": [0, np.inf]}))
    {'scale_factor': np.float32(0.5), 'range': [0, inf]}
    """
    if isinstance(value, Mapping):
        return {"items": {str(key): frozen(one) for key, one in value.items()}}
    if isinstance(value, list | tuple):
        return [frozen(one) for one in value]
    if value is None or type(value) in (str, int, bool):
        return value
    array = np.asarray(value)
    if array.dtype.hasobject:
        return {"shape": array.shape, "objects": [frozen(one) for one in array.flat]}
    data, is_numpys = b64encode(array.tobytes()).decode(), hasattr(value, "dtype")
    return {"shape": array.shape, "dtype": array.dtype.str, "data": data, "numpy": is_numpys}


def thawed(value: Any) -> Any:
    if not isinstance(value, dict):
        return [*map(thawed, value)] if isinstance(value, list) else value
    if "items" in value:
        return {key: thawed(one) for key, one in value["items"].items()}
    if "objects" in value:
        return np.array(thawed(value["objects"]), object).reshape(value["shape"])
    array = np.frombuffer(b64decode(value["data"]), value["dtype"]).reshape(value["shape"])
    return array.copy()[()] if value["numpy"] else array.item()
