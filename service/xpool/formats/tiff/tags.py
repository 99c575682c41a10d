"""A result's labels, as a GeoTIFF's tags, colours and descriptions of bands."""

import json
from collections.abc import Iterator, Sequence
from itertools import product
from math import prod
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from rasterio.enums import ColorInterp

from xpool.labels.attributes import Attributes, without
from xpool.labels.bands import BY_BAND, PREMULTIPLIED, WHITE_IS_ZERO, colours
from xpool.labels.decoding import ATTRIBUTES
from xpool.labels.fills import numbers
from xpool.labels.references import KEYS

# "ns" and "bidx" are the names of update_tags's own arguments.
_NOT_TAGS = (*ATTRIBUTES, *KEYS, *BY_BAND, "palette", "color_interpretation", "ns", "bidx")


class _Band(NamedTuple):
    """What a GeoTIFF says of one band."""

    name: str
    scale: float
    offset: float
    units: str
    tags: Attributes


def colour_options(layers: Sequence[xr.DataArray]) -> dict[str, str]:
    """The colour settings that GDAL takes only as it creates a file."""
    named = colours(layers[0].attrs) if len(layers) == 1 else []
    # Otherwise GDAL takes any three or four planes of bytes for colours and transparency.
    options = {"photometric": "miniswhite" if WHITE_IS_ZERO in named else "minisblack"}
    if named[:3] == ["red", "green", "blue"] and len(named) == prod(layers[0].shape[:-2]):
        options["photometric"] = "rgb"
    return options | ({"alpha": "premultiplied"} if PREMULTIPLIED in named else {})


def describe(raster: Any, dataset: xr.Dataset, layers: Sequence[xr.DataArray]) -> None:
    bands = [band for layer in layers for band in _bands(layer, is_alone=len(layers) == 1)]
    raster.descriptions, raster.scales, raster.offsets, raster.units, _ = zip(*bands, strict=True)
    first = layers[0].attrs
    # GDAL writes TIFF's own tags, such as the resolution, only from those of the whole file.
    _tag(raster, 0, dataset.attrs | {key: first[key] for key in first if _is_tiffs(key)})
    for number, band in enumerate(bands, start=1):
        tags = {key: value for key, value in band.tags.items() if not _is_tiffs(key)}
        if imagery := tags.pop("IMAGERY", None):
            raster.update_tags(number, ns="IMAGERY", **imagery)
        _tag(raster, number, tags)
    named = colours(first)
    if len(named) == len(bands):
        # GDAL shows white-is-zero as a palette, and else as no colour at all.
        inverted = "palette" if raster.dtypes[0] in ("uint8", "uint16", "int16") else "undefined"
        shown = ({WHITE_IS_ZERO: inverted, PREMULTIPLIED: "alpha"}.get(one, one) for one in named)
        raster.colorinterp = [ColorInterp.__members__.get(n, ColorInterp.undefined) for n in shown]
    is_one_image = len(bands) == 1 or named[1:] == ["alpha"]
    if "palette" in first and is_one_image and raster.dtypes[0] in ("uint8", "uint16"):
        raster.write_colormap(1, dict(enumerate(np.reshape(first["palette"], (-1, 4)).tolist())))


def tables(layers: Sequence[xr.DataArray]) -> dict[int, str]:
    """The attribute tables, by the numbers of their bands."""
    bands = enumerate((band.tags for layer in layers for band in _bands(layer)), start=1)
    return {number: tags["attribute_table"] for number, tags in bands if "attribute_table" in tags}


def _is_tiffs(key: object) -> bool:
    return str(key).startswith("TIFFTAG_")


def _tag(raster: Any, band: int, attrs: Attributes) -> None:
    tags = without(attrs, *_NOT_TAGS, "AREA_OR_POINT")
    raster.update_tags(band, **{str(key): _as_text(value) for key, value in tags.items()})


def _as_text(value: Any) -> Any:
    """NumPy would cut a long array short."""
    return value.tolist() if isinstance(value, np.ndarray) else value


def _bands(layer: xr.DataArray, *, is_alone: bool = True) -> Iterator[_Band]:
    attrs, leading = layer.attrs, layer.dims[:-2]

    def by_band(values: Any, otherwise: Any) -> Any:
        count = layer.sizes.get("band", 1)
        return values if len(values) == count else [otherwise] * count

    names = by_band(np.ravel(attrs.get("band_names", [])), None)
    scales = by_band(numbers(attrs, "scales"), attrs.get("scale_factor", 1))
    offsets = by_band(numbers(attrs, "offsets"), attrs.get("add_offset", 0))
    units = by_band(np.ravel(attrs.get("band_units", [])), attrs.get("units", ""))
    tags = by_band(json.loads(attrs.get("band_tags", "[]")), {})
    for index, label in zip(np.ndindex(layer.shape[:-2]), _labels(layer), strict=True):
        band = dict(zip(leading, index, strict=True)).get("band", 0)
        is_named = names[band] is not None and leading in ((), ("band",))
        own = str(names[band]) if is_alone else f"{layer.name}, {names[band]}"
        yield _Band(
            name=own if is_named else label,
            scale=float(scales[band]),
            offset=float(offsets[band]),
            units=str(units[band]),
            tags=attrs | tags[band],
        )


def _labels(layer: xr.DataArray) -> list[str]:
    """What a band's number cannot hold, such as its variable and its time."""
    labels = [_along(dim, layer[dim]) for dim in layer.dims[:-2]]
    return [", ".join([str(layer.name), *parts]) for parts in product(*labels)]


def _along(dim: object, coordinate: xr.DataArray) -> list[str]:
    values, attrs = coordinate.to_numpy().tolist(), coordinate.attrs
    words = str(attrs.get("flag_meanings", "")).split()
    meanings = dict(zip(numbers(attrs, "flag_values"), words, strict=False))
    return [f"{dim}={one} {meanings.get(one, attrs.get('units', ''))}".strip() for one in values]
