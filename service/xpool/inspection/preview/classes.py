"""The classes that a picture shows, with their names and colours."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from xml.etree import ElementTree

import numpy as np
import xarray as xr

from xpool.inspection.describe import as_text
from xpool.inspection.preview.colours import as_png, find_palette
from xpool.inspection.preview.document import Swatch
from xpool.labels.decoding import with_unsigned_flags
from xpool.labels.fills import numbers
from xpool.labels.kinds import find_kinds
from xpool_kernels.dtypes import Array

MOST_SWATCHES = 48
# Tableau's ten colours without its grey, which would look like a missing cell.
_FIRST_COLOURS = bytes.fromhex("4e79a7 f28e2b 59a14f e15759 76b7b2 edc948 b07aa1 ff9da7 9c755f")
# Steps of red, green and blue that wrap around, and spread 256 colours evenly.
_STEPS = np.array([209, 171, 141], np.uint8)
# GDAL's numbers for a column of text, and for the column of the cells' values.
_TEXT, _VALUES = "2", "5"


@dataclass(frozen=True)
class Classes:
    """The values that occur, in order, and a colour for each."""

    values: Array
    colours: Array
    names: Mapping[int, str]

    def paint(self, values: Array) -> str:
        return as_png(self.colours, np.searchsorted(self.values, values), np.isnan(values))

    def swatches(self) -> list[Swatch]:
        return [
            Swatch(value=one, name=as_text(self.names.get(one, "")), colour=f"#{bytes(rgb).hex()}")
            for one, rgb in zip(map(int, self.values[:MOST_SWATCHES]), self.colours, strict=False)
        ]


def holds_classes(variable: xr.Variable) -> bool:
    kind = find_kinds(xr.Dataset({"": variable})).get("")
    return kind is not None and kind.name == "classes"


def find_classes(planes: Sequence[Array], variable: xr.Variable) -> Classes | None:
    """None unless the planes have cells, and all are whole numbers."""
    values = np.unique(np.concatenate([np.unique(one[~np.isnan(one)]) for one in planes]))
    if not values.size or not np.isfinite(values).all() or (values % 1).any():
        return None
    attrs = with_unsigned_flags(variable)
    palette = find_palette(attrs, values[0], values[-1])
    colours = _colours(values, attrs) if palette is None else palette[values.astype(int)]
    names = _flag_names(values[:MOST_SWATCHES], attrs) or _table_names(attrs)
    return Classes(values, colours, names)


def _colours(values: Array, attrs: Mapping[Any, Any]) -> Array:
    """A listed class has the same colour in every slice, whichever others occur there."""
    listed = np.unique(numbers(attrs, "flag_values"))
    is_listed = np.isin(values, listed)
    ranks = np.where(
        is_listed, listed.searchsorted(values), listed.size + (~is_listed).cumsum() - 1
    )
    colours = 40 + np.outer(ranks.astype(np.uint8), _STEPS) // 4 * 3
    first = np.frombuffer(_FIRST_COLOURS, np.uint8).reshape(-1, 3)
    colours[ranks < len(first)] = first[ranks[ranks < len(first)]]
    return colours


def _flag_names(values: Array, attrs: Mapping[Any, Any]) -> dict[int, str]:
    """With masks, a value has the meanings of all its bits."""
    words = [one.replace("_", " ") for one in str(attrs.get("flag_meanings", "")).split()]
    masks = numbers(attrs, "flag_masks") or [-1] * len(words)
    flags = numbers(attrs, "flag_values") or numbers(attrs, "flag_masks")
    if not 0 < len(words) == len(masks) == len(flags):
        return {}
    meanings = list(zip(words, masks, flags, strict=True))
    return {
        value: ", ".join(word for word, mask, flag in meanings if value & int(mask) == flag)
        for value in map(int, values)
    }


def _table_names(attrs: Mapping[Any, Any]) -> dict[int, str]:
    """From a GeoTIFF's category names, or else its attribute table's first column of text."""
    with suppress(ElementTree.ParseError, ValueError, IndexError):
        band = ElementTree.fromstring(str(attrs.get("attribute_table", "")))
        if categories := band.findall("CategoryNames/Category"):
            return {value: one.text or "" for value, one in enumerate(categories)}
        columns = band.findall("*/FieldDefn")
        names = [one.findtext("Type") for one in columns].index(_TEXT)
        uses = [one.findtext("Usage") for one in columns]
        rows = ([cell.text or "" for cell in row] for row in band.iter("Row"))
        return {
            int(float(row[uses.index(_VALUES)])) if _VALUES in uses else number: row[names]
            for number, row in enumerate(rows)
        }
    return {}
