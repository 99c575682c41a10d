"""What a variable measures, which decides the mean that suits it."""

import json
import re
from collections.abc import Callable, Hashable, Iterator, Mapping
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from xpool.labels.fills import declared, numbers
from xpool.labels.packing import find_packing
from xpool.labels.references import named_by
from xpool.labels.roles import angle, text
from xpool_kernels.dtypes import Array, DType
from xpool_kernels.reductions import Reduction

FLAGS = ("flag_values", "flag_masks", "flag_meanings")
CLASS_ATTRIBUTES = (*FLAGS, "palette", "attribute_table", "image-label", "LAYER_TYPE")

_CLASSES = re.compile(r"(area|soil)_type|land_cover(_lccs)?|(\w+ )?(status|quality)_flag")
_DIRECTION = re.compile(
    r"\w+_direction(_at_\w+)?|direction_of_\w+|\w*azimuth_angle|angle_of_rotation_from_\w+"
    r"|platform_(course|orientation)"
)
_DEGREES = re.compile(r"(arc_|angular_)?deg(rees?)?|°")
_FROM_NORTH = re.compile(r"\[?deg(rees?)?[_ ]?t(rue)?]?")
_RADAR = re.compile(r"reflectivity|backscatter|backwards?_scattering")
_MEASURE = re.compile(r"cell_area|cell_volume|ocean_volume|(area|vol)cell[aogr]")
_MEASURE_IN_WORDS = re.compile(
    r"[tu]?area|(.*\b)?(grid[ -]?)?(cell|box) (area|volume)s?\b.*|(area|volume) of .*(cell|box)\w*"
)
_SIZE_UNITS = re.compile(
    r"(k?m|cm|(kilo|centi)?met(er|re)s?|radians?) ?(\^|\*\*)?[23²³]|sr|steradians?"
)
_FEWEST_GREYS = 16
_BLACK_AND_WHITE = [0, 0, 0, 255, 255, 255, 255, 255]
_LOUDEST_DECIBELS = 200


class Kind(NamedTuple):
    """Values that a plain mean gets wrong."""

    name: str
    reduction: str
    """What ``"auto"`` stands for."""
    is_senseless: Callable[[Reduction], bool]
    holds: Callable[[Hashable, xr.Variable], bool]
    belied_by: Callable[[Mapping[Any, Any], Array], bool] | None = None
    """Whether these valid cells cannot be what their attributes say."""


def has_grey_ramp(variable: xr.Variable) -> bool:
    """Whether its palette only shades a quantity, and so names no classes."""
    colours = np.array(numbers(variable.attrs, "palette"), int)
    if not colours.size or colours.size % 4:
        return False
    colours = colours.reshape(-1, 4)[:, :3]
    is_used = ~np.isin(np.arange(len(colours)), declared(variable.attrs))
    # A TIFF's palette is filled up with black.
    is_used[np.flatnonzero(colours.any(1)).max(initial=0) + 1 :] = False
    colours, steps = colours[is_used], np.diff(colours[is_used], axis=0)
    # ImageJ shades a channel in any one hue.
    is_imagej = text(variable.attrs, "TIFFTAG_IMAGEDESCRIPTION").startswith("imagej")
    is_ramp = ((steps >= 0).all() or (steps <= 0).all()) and steps.any(1).sum() >= _FEWEST_GREYS - 1
    return bool(is_ramp and (is_imagej or (colours == colours[:, :1]).all()))


def gap_flags(variable: xr.Variable) -> tuple[str, ...]:
    """Its flag attributes, if they only say why cells have no value, as in sea-ice products."""
    attrs, flags = variable.attrs, numbers(variable.attrs, "flag_values")
    lowest, *_ = *numbers(attrs, "valid_range"), *numbers(attrs, "valid_min"), -np.inf
    highest, *_ = *numbers(attrs, "valid_range")[1:], *numbers(attrs, "valid_max"), np.inf
    lie_outside = all(one in declared(attrs) or not lowest <= one <= highest for one in flags)
    is_packed = flags and (find_packing(attrs) or find_packing(variable.encoding))
    return FLAGS if flags and (is_packed or (lie_outside and "_Unsigned" not in attrs)) else ()


def enumeration(dtype: DType) -> dict[str, Any]:
    """The names of an enumerated type's values, in CF's words, which every format can hold."""
    metadata: Mapping[str, Any] = dtype.metadata or {}
    if not (members := metadata.get("enum")):
        return {}
    names = sorted(members, key=members.__getitem__)
    return {
        "flag_values": np.array([members[name] for name in names], dtype.name),
        "flag_meanings": " ".join(str(name).replace(" ", "_") for name in names),
    }


def is_in_radians(variable: xr.Variable) -> bool:
    return text(variable.attrs, "units").startswith("rad")


def _holds_classes(_: Hashable, variable: xr.Variable) -> bool:
    marks = variable.attrs.keys() & {*CLASS_ATTRIBUTES} - {*gap_flags(variable), "LAYER_TYPE"}
    # GDAL gives every image of one bit a palette.
    if has_grey_ramp(variable) or numbers(variable.attrs, "palette") == _BLACK_AND_WHITE:
        marks -= {"palette"}
    is_named_so = _CLASSES.fullmatch(text(variable.attrs, "standard_name"))
    return bool(marks or is_named_so or text(variable.attrs, "LAYER_TYPE") == "thematic")


def _are_no_classes(attrs: Mapping[Any, Any], values: Array) -> bool:
    """Maps of whole numbers often leave their background of 0 unlisted."""
    listed = numbers(attrs, "flag_values") + [0] * (values.dtype.kind != "f")
    return (
        "flag_values" in attrs and "flag_masks" not in attrs and not np.isin(values, listed).all()
    )


def _holds_directions(name: Hashable, variable: xr.Variable) -> bool:
    units = text(variable.attrs, "units") or text(variable.attrs, "GRIB_UNIT")
    if _FROM_NORTH.fullmatch(units) or angle(name, variable) == "longitude":
        return True
    if meaning := text(variable.attrs, "standard_name"):
        is_angle = not units or _DEGREES.match(units) or is_in_radians(variable)
        return bool(is_angle and _DIRECTION.fullmatch(meaning))
    in_words = re.search(r"\b(wind|wave|current) direction$", text(variable.attrs, "long_name"))
    return bool(in_words and _DEGREES.fullmatch(units))


def _are_no_directions(attrs: Mapping[Any, Any], values: Array) -> bool:
    """Sines and cosines."""
    is_in_degrees = not text(attrs, "units").startswith("rad")
    return is_in_degrees and bool((abs(values) <= 1).all() and (values < 0).any())


def _holds_decibels(_: Hashable, variable: xr.Variable) -> bool:
    units = text(variable.attrs, "units")
    meaning = text(variable.attrs, "standard_name") or text(variable.attrs, "long_name")
    if re.fullmatch(r"db ?\(?ze?\)?", units) or (not units and "reflectivity_factor" in meaning):
        return True
    return units.startswith(("db", "decibel")) and bool(_RADAR.search(meaning))


def _are_no_decibels(_: Mapping[Any, Any], values: Array) -> bool:
    return bool((values > _LOUDEST_DECIBELS).any())


def _holds_measures(name: Hashable, variable: xr.Variable) -> bool:
    names = [text(variable.attrs, "standard_name") or str(name).lower()]
    if _MEASURE.fullmatch(names[0]):
        return True
    names += [text(variable.attrs, "long_name")] * ("standard_name" not in variable.attrs)
    is_size = _SIZE_UNITS.fullmatch(text(variable.attrs, "units"))
    return bool(is_size and any(map(_MEASURE_IN_WORDS.fullmatch, names)))


def _is_arithmetic(one: Reduction) -> bool:
    return not (one.selects or one.counts or one.by_class)


def _is_numeric(one: Reduction) -> bool:
    return _is_arithmetic(one) and not one.transform


def _never(*_: object) -> bool:
    return False


MEASURES = Kind("cell areas or volumes", "sum", _never, _holds_measures)
_KINDS = (
    Kind("classes", "mode", _is_arithmetic, _holds_classes, _are_no_classes),
    Kind("directions", "circmean", _is_numeric, _holds_directions, _are_no_directions),
    Kind("decibels", "dbmean", attrgetter("is_linear"), _holds_decibels, _are_no_decibels),
    MEASURES,
)
MIXED = Kind("bands of several kinds", "mean", _never, _never)


def find_kinds(dataset: xr.Dataset) -> dict[Hashable, Kind]:
    """Booleans have none: a comparison inherits the attributes of what was compared."""
    measures = {n for one in dataset.variables.values() for n in named_by(one, "cell_measures")}
    found = {}
    for name, variable in dataset.variables.items():
        if variable.dtype.kind in "iuf" and str(variable.attrs.get("dtype")) != "bool":
            first, *others = {_kind_of(name, band) for band in _bands(variable)}
            if kind := MEASURES if name in measures else MIXED if others else first:
                found[name] = kind
    return found


def _kind_of(name: Hashable, variable: xr.Variable) -> Kind | None:
    return next((kind for kind in _KINDS if kind.holds(name, variable)), None)


def _bands(variable: xr.Variable) -> Iterator[xr.Variable]:
    """The variable with each band's own attributes in turn."""
    tags = json.loads(variable.attrs.get("band_tags", "[]"))
    units = [{"units": str(one)} for one in np.ravel(variable.attrs.get("band_units", []))]
    if not (tags or units):
        yield variable
    for band in range(max(len(tags), len(units))):
        own = {
            key: one for each in (*tags[band:][:1], *units[band:][:1]) for key, one in each.items()
        }
        yield xr.Variable((), 0, variable.attrs | own)
