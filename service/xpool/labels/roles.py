"""Which variables are labels, and of what kind."""

import re
from collections.abc import Hashable, Mapping
from typing import Any, Literal, NamedTuple, TypeAlias

import xarray as xr

from xpool.labels.references import named_by, reference

Angle: TypeAlias = Literal["latitude", "longitude"]


class _Spellings(NamedTuple):
    """Patterns for what files call one of the two angles."""

    units: str
    names: str
    names_in_degrees: str
    """Names that other things have too, so that they count only beside units of degrees."""


_ANGLES: dict[Angle, _Spellings] = {
    "latitude": _Spellings(
        r"deg(rees?)?[_ ]?(n(orth)?|lat(itude)?)",
        r"(nav_|geo|[xtu])?lat(_(rho|psi|[muvc]))?|latitudes?|lats|gphi[tuvf]",
        r"(\w*[_ ])?lat(itude)?(_?\d\w*|_[a-z]|_cent(er|re)s?)?",
    ),
    "longitude": _Spellings(
        r"deg(rees?)?[_ ]?(e(ast)?|lon(g|gitude)?)",
        r"(nav_|geo|[xtu])?long?(_(rho|psi|[muvc]))?|longitudes?|lons|glam[tuvf]",
        r"(\w*[_ ])?lon(g|gitude)?(_?\d\w*|_[a-z]|_cent(er|re)s?)?",
    ),
}
_PROJECTED = re.compile(r"[xy]{1,2}(c|2d|_\w+)?|(east|north)ings?|.*projection_[xy]_.*coordinate")


def text(attrs: Mapping[Any, Any], key: str) -> str:
    """An attribute in lower case, or "" unless it is text."""
    value = attrs.get(key)
    return value.strip().lower() if isinstance(value, str) else ""


def angle_by_attributes(variable: xr.Variable) -> Angle | None:
    units, standard_name = text(variable.attrs, "units"), text(variable.attrs, "standard_name")
    for kind, spellings in _ANGLES.items():
        named = standard_name in (kind, f"grid_{kind}") and _may_be_degrees(units)
        if named or re.fullmatch(spellings.units, units):
            return kind
    return None


def angle(name: Hashable, variable: xr.Variable) -> Angle | None:
    """Whether the variable holds latitudes or longitudes, in degrees."""
    if found := angle_by_attributes(variable):
        return found
    units, lower = text(variable.attrs, "units"), str(name).lower()
    for kind, spellings in _ANGLES.items() if _may_be_degrees(units) else ():
        in_words = re.fullmatch("deg(rees?)?|°", units) and re.fullmatch(
            spellings.names_in_degrees, lower
        )
        if in_words or re.fullmatch(spellings.names, lower):
            return kind
    return None


def is_position(name: Hashable, variable: xr.Variable) -> bool:
    """Whether a coordinate says where or when its cells are, unlike a height of the ground."""
    is_time = variable.dtype.kind not in "biufc" or " since " in text(variable.attrs, "units")
    names = (str(name).lower(), text(variable.attrs, "standard_name"))
    is_projected = text(variable.attrs, "axis") in ("x", "y") or any(
        map(_PROJECTED.fullmatch, names)
    )
    return is_time or is_projected or angle(name, variable) is not None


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
    named = {n for one in dataset.variables.values() for n in named_by(one, "grid_mapping")}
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
    return not units or units.startswith(("deg", "°"))
