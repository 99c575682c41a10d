"""Attributes that name other variables."""

from collections.abc import Collection, Hashable, Iterable, Mapping
from typing import Any

import xarray as xr

LABELLING = ("coordinates", "bounds", "climatology", "grid_mapping", "formula_terms")
KEYS = (*LABELLING, "cell_measures", "ancillary_variables")


def reference(variable: xr.Variable, key: str) -> str:
    """The attribute, wherever xarray has put it."""
    value = variable.attrs.get(key, variable.encoding.get(key))
    return value if isinstance(value, str) else ""


def named_by(variable: xr.Variable, key: str) -> list[str]:
    return _names(key, reference(variable, key))


def references(variable: xr.Variable) -> dict[str, Any]:
    """The part of a variable's encoding that is a label, and not a way to store it."""
    return {key: one for key, one in variable.encoding.items() if key in (*KEYS, "calendar")}


def formula_terms(dataset: xr.Dataset, labels: Iterable[Hashable]) -> list[Hashable]:
    """The variables that turn these model levels into pressures or heights."""
    named = {n for name in labels for n in named_by(dataset.variables[name], "formula_terms")}
    return [name for name in dataset.variables if name in named]


def claims(dataset: xr.Dataset, names: Iterable[Hashable]) -> set[Hashable]:
    """The scalar coordinates that these variables list as their own, such as a height."""
    named = {n for name in names for n in named_by(dataset.variables[name], "coordinates")}
    return {name for name, one in dataset.variables.items() if name in named and not one.ndim}


def without_dangling(attrs: Mapping[Any, Any], gone: Collection[Hashable]) -> dict[Any, Any]:
    """Lists lose the names that are gone. Any other attribute that has one goes with it."""
    kept = dict(attrs)
    for key in (key for key in KEYS if isinstance(attrs.get(key), str)):
        names = _names(key, attrs[key])
        if (left := [name for name in names if name not in gone]) != names:
            del kept[key]
            if left and key in ("coordinates", "ancillary_variables"):
                kept[key] = " ".join(left)
    return kept


def _names(key: str, value: str) -> list[str]:
    """A word before a colon is a role, except in a grid mapping."""
    words = value.replace(":", ": ").split()
    return [word.rstrip(":") for word in words if key == "grid_mapping" or word[-1] != ":"]
