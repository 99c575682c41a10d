"""What NetCDF 3 and 4 share: groups of variables, and the dataset that one of them makes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import xarray as xr

from xpool.errors import listed
from xpool.formats.groups import descend
from xpool.formats.variables import with_coordinates

RESERVED = {"_NCProperties", "_Netcdf4Dimid", "_Netcdf4Coordinates", "_nc3_strict", "CLASS", "NAME"}
RESERVED |= {"DIMENSION_LIST", "REFERENCE_LIST"}
# Before the stored name of a variable that shares a dimension's name, and is not its coordinate.
NOT_A_COORDINATE = "_nc4_non_coord_"

_REFERENCES = ("coordinates", "bounds", "grid_mapping")
_DEFAULT_FILL = 9.969209968386869e36


@dataclass(eq=False)
class Group:
    attrs: dict[str, Any]
    parent: "Group | None" = None
    variables: dict[str, xr.Variable] = field(default_factory=dict)
    groups: dict[str, "Group"] = field(default_factory=dict)
    unlimited: set[str] = field(default_factory=set)
    left_out: list[str] = field(default_factory=list)


def as_dataset(root: Group, group: str | None) -> xr.Dataset:
    node = descend(root, group, lambda one: one.groups, _has_plane)
    variables = _with_labels(node)
    for one in variables.values():
        is_plane = one.dtype in ("float32", "float64") and one.ndim >= 2
        if is_plane and not {"_FillValue", "missing_value"} & {*one.attrs}:
            # Cells that were never written hold this.
            one.attrs["_FillValue"] = one.dtype.type(_DEFAULT_FILL)
    dataset = with_coordinates(variables, root.attrs | node.attrs)
    dataset.encoding["unlimited_dims"] = node.unlimited & {*dataset.dims}
    if node.left_out:
        warning = f"Left out {listed(node.left_out)} (of a compound or ragged type)."
        dataset.encoding["warnings"] = [warning]
    return dataset


def attribute(value: Any) -> Any:
    """As the netCDF library gives it: text as str, and a single value without its array."""
    if isinstance(value, str):
        value = value.encode(errors="surrogateescape")
    if isinstance(value, bytes):
        return value.decode(errors="replace").replace("\0", "")
    values = np.ravel(value)
    if values.dtype.kind in "SUO":
        texts = [attribute(one) for one in values]
        return texts if len(texts) > 1 else "".join(texts)
    # Going by the type's name drops its byte order, and the labels of an enumeration.
    values = values.astype("int8" if values.dtype == bool else values.dtype.name)
    return values[0] if len(values) == 1 else values


def _with_labels(node: Group) -> dict[str, xr.Variable]:
    """The group's variables, and those that label them from a group further up."""
    found = dict(node.variables)
    pending = list(found.values())
    while pending:
        variable = pending.pop()
        named = " ".join(str(variable.attrs.get(key, "")) for key in _REFERENCES).split()
        for name in (*map(str, variable.dims), *named):
            owner: Group | None = node
            while owner is not None and name not in owner.variables:
                owner = owner.parent
            if name not in found and owner is not None and _fits(owner.variables[name], found):
                found[name] = owner.variables[name]
                pending.append(found[name])
    return found


def _fits(label: xr.Variable, variables: Mapping[str, xr.Variable]) -> bool:
    """A group may have a dimension of its own with the name of one further up."""
    sizes = {dim: size for one in variables.values() for dim, size in one.sizes.items()}
    return all(sizes.get(dim, size) == size for dim, size in label.sizes.items())


def _has_plane(node: Group) -> bool:
    bounds = {str(one.attrs.get("bounds", "")) for one in node.variables.values()}
    return any(
        one.ndim >= 2 and one.dtype != "S1" and name not in bounds
        for name, one in node.variables.items()
    )
