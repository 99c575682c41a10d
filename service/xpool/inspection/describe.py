"""What a source holds, and what a job would do with each part. Only metadata is read."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np
import xarray as xr
from pydantic import BaseModel, Field

from xpool.errors import listed
from xpool.labels.kinds import MIXED, find_kinds
from xpool.labels.roles import find_data
from xpool.operations import Request
from xpool.operations.selection import Selection, select
from xpool_kernels import PoolingError

Role: TypeAlias = Literal["pooled", "copied", "left_out", "label"]

_MOST_CHARACTERS = 1000


class VariableDescription(BaseModel):
    name: str
    role: Role = Field(description="A label is a coordinate, its bounds, or a grid mapping.")
    reduction: str | None = Field(description="What 'auto' stands for; null unless it is pooled.")
    dims: list[str]
    shape: list[int]
    dtype: str = Field(description="As stored.")
    chunks: list[int] | None = Field(description="As stored; null if it is in one piece.")
    bytes: int = Field(description="Before compression.")
    attributes: dict[str, str] = Field(description="As text; long ones are cut short.")


class Description(BaseModel):
    dims: list[str] | None = Field(
        description="The pooled dimensions. If there are none, a warning says why."
    )
    sizes: dict[str, int]
    variables: list[VariableDescription]
    attributes: dict[str, str]
    warnings: list[str]


def describe(dataset: xr.Dataset, dims: Sequence[str | int] | None = None) -> Description:
    warnings = list(dataset.encoding.get("warnings", []))
    try:
        mixed = [name for name, kind in find_kinds(dataset).items() if kind is MIXED]
        named = {"*": "auto"} | dict.fromkeys(map(str, mixed), "mean")
        selection = select(dataset, Request(window=1, dims=dims, reduction=named))
        if mixed:
            warnings.append(f"The bands of {listed(mixed)} differ in kind. Name a reduction.")
        warnings += selection.warnings
    except PoolingError as error:
        if dims is not None:
            raise
        selection = None
        warnings.append(str(error))
    roles = _roles(dataset, selection)
    reductions = selection.reductions if selection else {}
    return Description(
        dims=selection and [*map(as_text, selection.dims)],
        sizes={as_text(dim): size for dim, size in dataset.sizes.items()},
        variables=[
            _variable(name, dataset.variables[name], role, reductions.get(name))
            for name, role in roles.items()
        ],
        attributes=_attributes(dataset.attrs),
        warnings=[as_text(warning) for warning in warnings],
    )


def as_text(value: object) -> str:
    """Short, and without the lone surrogates that JSON cannot hold."""
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    elif isinstance(value, np.ndarray):
        value = ", ".join(map(str, value.flat[:_MOST_CHARACTERS]))
    text = str(value).encode(errors="backslashreplace").decode()
    return f"{text[:_MOST_CHARACTERS]}…" if len(text) > _MOST_CHARACTERS else text


def _roles(dataset: xr.Dataset, selection: Selection | None) -> dict[Hashable, Role]:
    """The data first, then its labels."""
    data = find_data(dataset)
    roles: dict[Hashable, Role] = dict.fromkeys(data, "left_out")
    roles |= {name: "label" for name in dataset.variables if name not in roles}
    if selection is not None:
        roles |= dict.fromkeys(selection.reductions, "pooled")
        roles |= dict.fromkeys(selection.copied, "copied")
        roles |= dict.fromkeys(roles.keys() - {*data, *selection.labels}, "left_out")
    return roles


def _variable(
    name: Hashable, variable: xr.Variable, role: Role, reduction: str | None
) -> VariableDescription:
    chunks = variable.encoding.get("preferred_chunks")
    stored_type = variable.encoding.get("masked_type", variable.dtype)
    return VariableDescription(
        name=as_text(name),
        role=role,
        reduction=reduction,
        dims=[as_text(dim) for dim in variable.dims],
        shape=list(variable.shape),
        dtype="text" if variable.dtype.kind in "SUOT" else str(stored_type),
        chunks=[chunks.get(dim, variable.sizes[dim]) for dim in variable.dims] if chunks else None,
        bytes=variable.size * variable.dtype.itemsize,
        attributes=_attributes(variable.attrs),
    )


def _attributes(attrs: Mapping[Any, Any]) -> dict[str, str]:
    return {as_text(key): as_text(value) for key, value in attrs.items()}
