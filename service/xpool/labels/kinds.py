"""What a variable measures, which decides the mean that suits it."""

import re
from collections.abc import Callable, Hashable
from typing import NamedTuple

import numpy as np
import xarray as xr

from xpool.labels.fills import declared, numbers
from xpool.labels.references import named_by
from xpool.labels.roles import angle, text

CLASS_ATTRIBUTES = (
    *("flag_values", "flag_masks", "flag_meanings"),
    *("palette", "attribute_table", "image-label"),
)

_DIRECTION = re.compile(
    r"\w+_direction(_at_\w+)?|direction_of_\w+|\w*azimuth_angle|angle_of_rotation_from_\w+"
    r"|platform_(course|orientation)"
)
_RADAR = re.compile(r"reflectivity|backscatter|backwards?_scattering")
_MEASURE = re.compile(r"cell_area|cell_volume|ocean_volume|(area|vol)cell[aogr]")
_MEASURE_IN_WORDS = re.compile(
    r"[tu]?area|(.*\b)?(grid[ -]?)?(cell|box) (area|volume)s?\b.*|(area|volume) of .*(cell|box)\w*"
)
_SQUARED_OR_CUBED = re.compile(r"(k?m|cm|(kilo|centi)?met(er|re)s?) ?(\^|\*\*)?[23²³]")
_FEWEST_GREYS = 16


class Kind(NamedTuple):
    """Values that a plain mean gets wrong."""

    name: str
    reduction: str
    """What ``"auto"`` stands for."""
    senseless: tuple[str, ...]
    holds: Callable[[Hashable, xr.Variable], bool]


def has_grey_ramp(variable: xr.Variable) -> bool:
    """Whether its palette only shades a quantity, and so names no classes."""
    colours = np.array(numbers(variable.attrs, "palette"), int)
    if colours.size % 4 or colours.size < 4 * _FEWEST_GREYS:
        return False
    red, green, blue, _ = colours.reshape(-1, 4).T
    steps, is_grey = np.diff(red), (red == green).all() and (red == blue).all()
    is_ramp = (steps >= 0).all() or (steps <= 0).all()
    return bool(is_grey and is_ramp and np.count_nonzero(steps) >= _FEWEST_GREYS - 1)


def is_in_radians(variable: xr.Variable) -> bool:
    return text(variable.attrs, "units").startswith("rad")


def _holds_classes(name: Hashable, variable: xr.Variable) -> bool:
    marks = {*CLASS_ATTRIBUTES} & variable.attrs.keys()
    if has_grey_ramp(variable):
        marks -= {"palette"}
    if flags := numbers(variable.attrs, "flag_values"):
        # Sea-ice products, among others, flag only the cells that have no value.
        lowest, highest, *_ = *numbers(variable.attrs, "valid_range"), -np.inf, np.inf
        if all(one in declared(variable.attrs) or not lowest <= one <= highest for one in flags):
            marks -= {"flag_values", "flag_meanings"}
    file_type = np.dtype(variable.encoding.get("dtype", variable.dtype))
    return bool(marks or "enum" in (file_type.metadata or {}))


def _holds_directions(name: Hashable, variable: xr.Variable) -> bool:
    units = text(variable.attrs, "units")
    if re.fullmatch(r"deg(rees?)?[_ ]?t(rue)?", units) or angle(name, variable) == "longitude":
        return True
    is_angle = not units or units.startswith(("deg", "°")) or is_in_radians(variable)
    return is_angle and bool(_DIRECTION.fullmatch(text(variable.attrs, "standard_name")))


def _holds_decibels(_: Hashable, variable: xr.Variable) -> bool:
    units, meaning = (text(variable.attrs, key) for key in ("units", "standard_name"))
    if re.fullmatch(r"db ?\(?ze?\)?", units) or (not units and "reflectivity_factor" in meaning):
        return True
    return units.startswith(("db", "decibel")) and bool(_RADAR.search(meaning))


def _holds_measures(name: Hashable, variable: xr.Variable) -> bool:
    names = [text(variable.attrs, "standard_name") or str(name).lower()]
    if _MEASURE.fullmatch(names[0]):
        return True
    names += [text(variable.attrs, "long_name")] * ("standard_name" not in variable.attrs)
    is_size = _SQUARED_OR_CUBED.fullmatch(text(variable.attrs, "units"))
    return bool(is_size and any(map(_MEASURE_IN_WORDS.fullmatch, names)))


_NUMERIC = ("mean", "sum", "var", "std", "median")
MEASURES = Kind("cell areas or volumes", "sum", (), _holds_measures)
_KINDS = (
    Kind("classes", "mode", (*_NUMERIC, "circmean", "dbmean"), _holds_classes),
    Kind("directions", "circmean", _NUMERIC, _holds_directions),
    Kind("decibels", "dbmean", ("mean", "sum"), _holds_decibels),
    MEASURES,
)


def find_kinds(dataset: xr.Dataset) -> dict[Hashable, Kind]:
    """Booleans have none: a comparison inherits the attributes of what was compared."""
    measures = {n for one in dataset.variables.values() for n in named_by(one, "cell_measures")}
    found = {}
    for name, variable in dataset.variables.items():
        is_boolean = str(variable.attrs.get("dtype")) == "bool"
        if variable.ndim >= 2 and variable.dtype.kind in "iuf" and not is_boolean:
            kinds = (kind for kind in _KINDS if kind.holds(name, variable))
            if kind := MEASURES if name in measures else next(kinds, None):
                found[name] = kind
    return found
