"""What NetCDF 3 and 4 share: groups of variables, and the dataset that one of them makes."""

import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import xarray as xr

from xpool.errors import listed
from xpool.formats.groups import descend
from xpool.formats.inheriting import with_labels
from xpool.formats.variables import with_coordinates

_RESERVED = re.compile(
    r"_NCProperties|_Netcdf4\w+|_nc3_strict|CLASS|NAME|(DIMENSION|REFERENCE)_LIST|(?i:_nczarr.*)"
    r"|_ARRAY_DIMENSIONS|_Codecs|_Format|_IsNetcdf4|_SuperblockVersion"
)
# Before the stored name of a variable that shares a dimension's name, and is not its coordinate.
NOT_A_COORDINATE = "_nc4_non_coord_"


@dataclass(eq=False)
class NetcdfGroup:
    """A group of a NetCDF file, which its reader fills in."""

    attrs: dict[str, Any]
    parent: "NetcdfGroup | None" = None
    variables: dict[str, xr.Variable] = field(default_factory=dict)
    groups: dict[str, "NetcdfGroup"] = field(default_factory=dict)
    unlimited: set[str] = field(default_factory=set)
    left_out: list[str] = field(default_factory=list)

    def has_data(self) -> bool:
        bounds = {str(one.attrs.get("bounds", "")) for one in self.variables.values()}
        return any(
            one.ndim >= 2 and one.dtype != "S1" and name not in bounds
            for name, one in self.variables.items()
        )


def as_dataset(root: NetcdfGroup, group: str | None) -> xr.Dataset:
    node = descend(root, group)
    dataset = with_coordinates(with_labels(node), root.attrs | node.attrs)
    dataset.encoding["unlimited_dims"] = node.unlimited & {*dataset.dims}
    if node.left_out:
        warning = f"Left out {listed(node.left_out)} (of a compound or ragged type)."
        dataset.encoding["warnings"] = [warning]
    return dataset


def is_reserved(name: object) -> bool:
    """Whether the netCDF library keeps this attribute for itself."""
    return bool(_RESERVED.fullmatch(str(name)))


def attribute(value: Any) -> Any:
    """As the netCDF library gives it: text as str, and a single value without its array."""
    if isinstance(value, np.ndarray) and not value.ndim:
        value = value[()]
    if isinstance(value, str):
        value = value.encode(errors="surrogateescape")
    if isinstance(value, bytes):
        return value.decode(errors="replace").replace("\0", "")
    values = np.ravel(value)
    if values.dtype.kind in "SUO":
        texts = [attribute(one) for one in values]
        return texts if len(texts) > 1 else "".join(texts)
    # Going by the type's code drops its byte order, and the labels of an enumeration.
    values = values.astype("int8" if values.dtype == bool else values.dtype.str[1:])
    return values[0] if len(values) == 1 else values


def mark_unwritten(variable: xr.Variable, fill: Any) -> None:
    """``fill`` is what the cells that were never written hold, if no attribute says so."""
    if fill is None or variable.ndim < 2 or "_FillValue" in variable.attrs:
        return
    if variable.dtype.kind == "f" and "missing_value" not in variable.attrs:
        variable.attrs["_FillValue"] = fill  # So that it is marked in a copy too.
    else:
        variable.encoding["default_fill"] = fill
