"""The attributes of a series, which must be true of each of its files."""

import re
from collections.abc import Collection, Hashable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np

from xpool.labels import decoding, references
from xpool.labels.attributes import Attributes, without
from xpool.labels.bands import PREMULTIPLIED, WHITE_IS_ZERO, colours
from xpool.labels.roles import find_grid_mappings, text
from xpool.labels.times import calendar_name
from xpool.operations.crs import is_one_crs
from xpool.sources.members import Member, unlike

# What says where cells lie, or what their numbers stand for.
_MEANING = re.compile(
    r"""units|standard_name|cell_methods|positive|formula_terms|month_lengths|leap_(year|month)
    |flag_(values|masks|meanings)|palette|attribute_table|image-label
    |grid_mapping|area_or_point
    |_?crs(_wkt)?|spatial_ref|proj4(_string|text)?|proj:(code|epsg|wkt2|projjson)
    |(geo|spatial:)?transform""",
    re.VERBOSE | re.IGNORECASE,
)
# A file that is silent on these does not contradict the others.
_OPTIONAL = ("standard_name", "cell_methods", "positive")
_TRANSFORMS = ("GeoTransform", "transform", "spatial:transform")
_PROSE = ("long_name", "comment", "description", "history")


@lru_cache(maxsize=4096)
def matters(key: str) -> bool:
    """Whether an attribute decides what values mean, or where they lie."""
    named = ("calendar", "AREA_OR_POINT", *decoding.ATTRIBUTES, *references.KEYS)
    return key in named or key.startswith(("proj:", "spatial:")) or bool(_MEANING.fullmatch(key))


def differing(ours: Mapping[Any, Any], theirs: Mapping[Any, Any]) -> set[Any]:
    if ours is theirs:
        return set()
    return {key for key in {*ours, *theirs} if not _is_same(ours.get(key), theirs.get(key))}


def shared_attributes(
    files: Sequence[Member], used: Collection[Hashable], *, are_tiles: bool
) -> dict[Hashable, Attributes]:
    """For each variable, and under None for the files: without those in which the files differ.

    Files are refused if one set of attributes cannot describe them all.
    """
    mappings, found = find_grid_mappings(files[0].dataset), {}
    # Another CRS is the better reason than the other units that come with it.
    for name in (*sorted(files[0].dataset.variables, key=lambda name: name not in mappings), None):
        owners = (one.dataset if name is None else one.dataset.variables[name] for one in files)
        attrs, odd = [one.attrs for one in owners], set()
        for file, theirs in zip(files, attrs, strict=True):
            odd |= (keys := differing(attrs[0], theirs))
            is_checked = keys and (name is None or name in used)
            if is_checked and (
                key := _conflict(attrs[0], theirs, keys, name in mappings, are_tiles)
            ):
                whose = "each has another {}" if name is None else "{1!r} has another {0} in each"
                raise unlike(files[0], file, whose.format(key, str(name)))
        if name is None:
            odd = odd - {"history", "time_coverage_start"} | {"time_coverage_end"}
        odd = set() if name in mappings else odd - {"calendar", "bounds", *decoding.ATTRIBUTES}
        found[name] = without(attrs[0], *odd) | _agreed(attrs, odd)
    return found


def shared_encoding(files: Sequence[Member]) -> dict[Any, Any]:
    encodings = [one.dataset.encoding for one in files]
    notes = dict.fromkeys(note for one in encodings for note in one.get("warnings", []))
    encoding = without(encodings[0], "identity") | {"warnings": list(notes)}
    ome = encodings[0].get("ome", {})
    if any("omero" in differing(ome, one.get("ome", {})) for one in encodings):
        encoding["ome"] = without(ome, "omero")
    return encoding


def _agreed(attrs: Sequence[Attributes], odd: set[Any]) -> Attributes:
    said = {key: [one[key] for one in attrs if key in one] for key in _OPTIONAL if key in odd}
    return {key: values[0] for key, values in said.items() if len({*map(str, values)}) == 1}


def _conflict(
    ours: Attributes, theirs: Attributes, keys: set[Any], is_mapping: bool, are_tiles: bool
) -> str | None:
    """One of these keys, in which they differ, if that changes their meaning."""
    if calendar_name(ours) != calendar_name(theirs):
        return "calendar"
    if "crs_wkt" in keys:
        if not is_one_crs(*(str(one.get("crs_wkt")) for one in (ours, theirs))):
            return "CRS"
        keys = keys & {*_TRANSFORMS} if is_mapping else keys - {"crs_wkt"}
    keys = keys - {*_PROSE, *decoding.ATTRIBUTES}
    keys -= {key for key in _OPTIONAL if key not in ours or key not in theirs}
    methods = (re.sub(r"\(.*?\)|\s", "", text(one, "cell_methods")) for one in (ours, theirs))
    if "cell_methods" in keys and len({*methods}) == 1:
        keys -= {"cell_methods"}  # Only their comments differ.
    if are_tiles:  # Each has its own origin and size, and their coordinates say if they fit.
        keys -= {*_TRANSFORMS}
    # One file for each colour is usual, but these change what the values mean.
    shown = {*colours(ours)} ^ {*colours(theirs)}
    if shown & {"alpha", PREMULTIPLIED, WHITE_IS_ZERO}:
        return "color_interpretation"
    names = map(str, keys)
    return min((name for name in names if is_mapping or _MEANING.fullmatch(name)), default=None)


def _is_same(ours: Any, theirs: Any) -> bool:
    """The same number may be a float in one file and a double in the next."""
    if type(ours) is type(theirs) and not isinstance(ours, np.ndarray) and ours == theirs:
        return True
    if ours is None or theirs is None or isinstance(ours, str | dict):
        return isinstance(theirs, str | dict) and ours == theirs
    with suppress(ValueError, TypeError):
        one, other = np.ravel(ours), np.ravel(theirs)
        if np.float32 in (one.dtype, other.dtype):
            one, other = one.astype(np.float32), other.astype(np.float32)
        return np.array_equal(one, other, equal_nan=True)
    return str(ours) == str(theirs)
