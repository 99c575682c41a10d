"""Which variables are labels, and of what kind."""

import re
from collections.abc import Hashable, Mapping
from typing import Any, Literal, TypeAlias

import xarray as xr

Angle: TypeAlias = Literal["latitude", "longitude"]

_ANGLES: dict[Angle, tuple[str, str]] = {
    "latitude": (r"degrees?[_ ]?n(orth)?", r"(nav_|x|t|geo)?lat|latitudes?|lats"),
    "longitude": (r"degrees?[_ ]?e(ast)?", r"(nav_|x|t|geo)?long?|longitudes?|lons"),
}


def text(attrs: Mapping[Any, Any], key: str) -> str:
    """An attribute in lower case, or "" unless it is text."""
    value = attrs.get(key)
    return value.strip().lower() if isinstance(value, str) else ""


def angle_by_attributes(variable: xr.Variable) -> Angle | None:
    units, standard_name = text(variable.attrs, "units"), text(variable.attrs, "standard_name")
    for kind, (unit_pattern, _) in _ANGLES.items():
        named = standard_name in (kind, f"grid_{kind}") and _may_be_degrees(units)
        if named or re.fullmatch(unit_pattern, units):
            return kind
    return None


def angle(name: Hashable, variable: xr.Variable) -> Angle | None:
    """Whether the variable holds latitudes or longitudes, in degrees."""
    if found := angle_by_attributes(variable):
        return found
    if _may_be_degrees(text(variable.attrs, "units")):
        for kind, (_, name_pattern) in _ANGLES.items():
            if re.fullmatch(name_pattern, str(name).lower()):
                return kind
    return None


def reference(variable: xr.Variable, key: str) -> str:
    """An attribute that names other variables, wherever xarray has put it."""
    value = variable.attrs.get(key, variable.encoding.get(key))
    return value if isinstance(value, str) else ""


def references(variable: xr.Variable) -> dict[str, Any]:
    """The part of a variable's encoding that is a label, and not a way to store it."""
    keys = ("grid_mapping", "bounds", "calendar")
    return {key: variable.encoding[key] for key in keys if key in variable.encoding}


def find_bounds(dataset: xr.Dataset) -> dict[Hashable, Hashable]:
    """For each coordinate that has cell bounds, the name of their variable."""
    found: dict[Hashable, Hashable] = {}
    for name, variable in dataset.variables.items():
        declared = reference(variable, "bounds") or reference(variable, "climatology")
        for candidate in (declared, f"{name}_bnds", f"{name}_bounds"):
            bounds = dataset.variables.get(candidate)
            if bounds is not None and set(variable.dims) < set(bounds.dims):
                if bounds.ndim == variable.ndim + 1:
                    found[name] = candidate
                break
    return found


def find_grid_mappings(dataset: xr.Dataset) -> set[Hashable]:
    named = {
        word.rstrip(":")
        for variable in dataset.variables.values()
        for word in reference(variable, "grid_mapping").split()
    }
    marks = {"grid_mapping_name", "crs_wkt", "GeoTransform"}
    return {
        name
        for name, variable in dataset.variables.items()
        if variable.size == 1 and (name in named or marks & set(variable.attrs))
    }


def find_data(dataset: xr.Dataset) -> list[Hashable]:
    """The variables that hold data. Many files list some of their labels among them."""
    named = {
        name
        for variable in dataset.variables.values()
        for name in str(variable.attrs.get("coordinates", "")).split()
        if dataset.variables.get(name) is not variable
    }
    candidates = set(dataset.data_vars) - named - find_grid_mappings(dataset)
    angles = {name for name in candidates if angle(name, dataset.variables[name])}
    # The bounds of data, such as a hybrid level's coefficients, are data too.
    candidates -= {
        name for owner, name in find_bounds(dataset).items() if owner not in candidates - angles
    }
    if any(dataset.variables[name].ndim >= 2 for name in candidates - angles):
        candidates -= angles
    return [name for name in dataset.data_vars if name in candidates]


def _may_be_degrees(units: str) -> bool:
    return not units or units.startswith("deg")
