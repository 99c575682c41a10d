"""The attributes of a series, which must be true of each of its files."""

import re
from collections.abc import Collection, Hashable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import xarray as xr

from xpool.labels import decoding
from xpool.labels.attributes import Attributes, without
from xpool.labels.bands import PREMULTIPLIED, WHITE_IS_ZERO, colours
from xpool.labels.roles import find_grid_mappings, text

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
_NUMBER = re.compile(r"-?\d+\.?\d*(?:e[-+]?\d+)?")
_PROSE = ("long_name", "comment", "description", "history")
_CALENDARS = {"gregorian": "standard", "365_day": "noleap", "366_day": "all_leap"}


def calendar(attrs: Mapping[Any, Any]) -> str:
    name = text(attrs, "calendar") or "standard"
    return _CALENDARS.get(name, name)


def differing(ours: Mapping[Any, Any], theirs: Mapping[Any, Any]) -> set[Any]:
    return {key for key in {*ours, *theirs} if not _is_same(ours.get(key), theirs.get(key))}


def find_conflict(
    first: xr.Dataset, other: xr.Dataset, dim: Hashable, names: Collection[Hashable]
) -> str | None:
    """A reason why one set of attributes cannot describe both files."""
    mappings = find_grid_mappings(first)
    for name in names:
        ours, theirs = first.variables[name].attrs, other.variables[name].attrs
        if key := _conflicting_key(ours, theirs, dim, is_mapping=name in mappings):
            return f"{str(name)!r} has another {key} in each"
        if calendar(ours) != calendar(theirs):
            return f"{str(name)!r} has another calendar in each"
    key = _conflicting_key(first.attrs, other.attrs, dim, is_mapping=False)
    return f"each has another {key}" if key else None


def with_shared_labels(
    series: xr.Dataset, files: Sequence[xr.Dataset], dim: Hashable
) -> xr.Dataset:
    """Without the attributes in which the files differ, such as the day that each was made."""
    first, mappings = files[0], find_grid_mappings(files[0])
    for name in series.variables.keys() - mappings:
        attrs = [one.variables[name].attrs for one in files]
        odd = _unshared(attrs) - {"calendar", "bounds", *decoding.ATTRIBUTES}
        series.variables[name].attrs = without(series.variables[name].attrs, *odd) | _agreed(attrs)
        if "band_names" in odd and "band" in first.variables[name].dims:
            series.coords["band_name"] = _band_names(attrs, files, dim)
    odd = _unshared([one.attrs for one in files]) - {"history", "time_coverage_start"}
    series.attrs = without(first.attrs, *odd, "time_coverage_end")
    notes = dict.fromkeys(note for one in files for note in one.encoding.get("warnings", []))
    series.encoding = without(first.encoding, "identity") | {"warnings": list(notes)}
    if "omero" in _unshared([one.encoding.get("ome", {}) for one in files]):
        series.encoding["ome"] = without(first.encoding.get("ome", {}), "omero")
    return series


def _unshared(attrs: Sequence[Attributes]) -> set[Any]:
    return {key for one in attrs[1:] for key in differing(attrs[0], one)}


def _agreed(attrs: Sequence[Attributes]) -> Attributes:
    said = {key: [one[key] for one in attrs if key in one] for key in _OPTIONAL}
    return {key: values[0] for key, values in said.items() if len({*map(str, values)}) == 1}


def _band_names(attrs: Sequence[Attributes], files: Sequence[xr.Dataset], dim: Hashable) -> Any:
    rows = [
        np.resize(one.get("band_names", ""), file.sizes["band"]).tolist()
        for one, file in zip(attrs, files, strict=True)
    ]
    if dim == "band":
        return "band", np.array([name for row in rows for name in row], object)
    return (dim, "band"), np.repeat(np.array(rows, object), [one.sizes[dim] for one in files], 0)


def _conflicting_key(
    ours: Attributes, theirs: Attributes, dim: Hashable, *, is_mapping: bool
) -> str | None:
    keys = differing(ours, theirs) - {*_PROSE, *decoding.ATTRIBUTES}
    keys -= {key for key in _OPTIONAL if key not in ours or key not in theirs}
    if len({re.sub(r"\(.*?\)|\s", "", text(one, "cell_methods")) for one in (ours, theirs)}) == 1:
        keys -= {"cell_methods"}  # Only their comments differ.
    if dim in ("x", "y"):
        # Pieces of one raster each have their own origin, but the same cells.
        keys -= {*_TRANSFORMS}
        if _cell_size(ours) != _cell_size(theirs):
            keys.add("GeoTransform")
    # One file for each colour is usual, but these change what the values mean.
    shown = {*colours(ours)} ^ {*colours(theirs)}
    if shown & {"alpha", PREMULTIPLIED, WHITE_IS_ZERO}:
        return "color_interpretation"
    names = map(str, keys)
    return min((name for name in names if is_mapping or _MEANING.fullmatch(name)), default=None)


def _cell_size(attrs: Attributes) -> list[str]:
    """Tools round the terms in their own ways."""
    terms = [f"{one:.6g}" for one in map(float, _NUMBER.findall(text(attrs, "GeoTransform")))]
    return [*terms[1:3], *terms[4:]]


def _is_same(ours: Any, theirs: Any) -> bool:
    """The same number may be a float in one file and a double in the next."""
    if ours is None or theirs is None or isinstance(ours, str | dict):
        return ours is theirs or (isinstance(theirs, str | dict) and ours == theirs)
    with suppress(ValueError, TypeError):
        one, other = np.ravel(ours), np.ravel(theirs)
        if np.float32 in (one.dtype, other.dtype):
            one, other = one.astype(np.float32), other.astype(np.float32)
        return np.array_equal(one, other, equal_nan=True)
    return str(ours) == str(theirs)
