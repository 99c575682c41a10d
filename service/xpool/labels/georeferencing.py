"""Moving transforms and control points, so that each pixel is centred on its window."""

import json
import re
from collections.abc import Callable, Collection, Hashable, Mapping
from copy import deepcopy
from math import isclose
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from xpool.labels.dims import RasterDims, axis_of, is_unnamed
from xpool.labels.fills import numbers
from xpool.labels.roles import find_grid_mappings, text
from xpool_kernels.window import Axis

_METRES = {
    r"km|kilomet(er|re)s?": 1000.0,
    r"ft|feet|foot|international_f(oo|ee)t": 0.3048,
    r"us[_ -]?(survey[_ ])?(ft|feet|foot)|foot_us": 1200 / 3937,
}
# The power of the stride by which each changes. WRF's RDX is 1 / DX.
_CELL_SIZES = {
    r"(d|delta_?)(?P<axis>x|y|lon|lat)|(cell|pixel)_?size_?(?P<other>x|y)": 1,
    r"rd(?P<axis>x|y)|tifftag_(?P<other>x|y)resolution": -1,
}
_TRANSFORMS = ("GeoTransform", "transform", "spatial:transform", "proj:transform")
_SQUARE_CELL = re.compile(r"(cell|pixel)_?size")


class Pixels(NamedTuple):
    """The result's pixels along one axis, measured in the source's."""

    origin: float
    """The first one's outer edge."""
    step: float
    size: int
    exact: tuple[float, float] | None = None
    """That edge and that step in the coordinate's units, where they were given so."""

    @classmethod
    def of(cls, axis: Axis) -> "Pixels":
        return cls((axis.span - axis.stride) / 2 - axis.before, axis.stride, axis.count)


class RasterAxes(NamedTuple):
    """The pooled axes as a raster sees them, whatever order ``dims`` gave."""

    y: Pixels
    x: Pixels


def raster_order(
    dataset: xr.Dataset, dims: Collection[Hashable], variable: xr.Variable
) -> RasterDims:
    y, x = (dim for dim in variable.dims if dim in dims)
    is_swapped = axis_of(dataset, y) == "X" or axis_of(dataset, x) == "Y"
    has_labels = not is_unnamed(variable) or any(
        one.dims in ((y,), (x,)) for one in dataset.variables.values()
    )
    return RasterDims(x, y) if is_swapped and has_labels else RasterDims(y, x)


def metres_per_unit(dataset: xr.Dataset, dim: Hashable) -> float | None:
    """For projected coordinates that are kilometres, feet, or a satellite's scan angles."""
    units = text(dataset[dim].attrs, "units")
    for name in find_grid_mappings(dataset):
        height = dataset.variables[name].attrs.get("perspective_point_height")
        if height and units.startswith("rad"):
            return float(height)
    return next((metres for names, metres in _METRES.items() if re.fullmatch(names, units)), None)


def growth(name: Hashable, raster: RasterAxes) -> float | None:
    """How many times larger a cell's size becomes, or its inverse, if the name is that of one."""
    for names, power in _CELL_SIZES.items():
        if found := re.fullmatch(names, str(name).lower()):
            axis = raster.x if (found["axis"] or found["other"]) in ("x", "lon") else raster.y
            return float(abs(axis.step) ** power)
    is_square = isclose(abs(raster.y.step), abs(raster.x.step))
    return abs(raster.x.step) if is_square and _SQUARE_CELL.fullmatch(str(name).lower()) else None


def moved(attrs: Mapping[Any, Any], raster: RasterAxes) -> dict[Any, Any]:
    """The attributes, with those that tie pixels to the ground moved. Unreadable ones go."""
    result: dict[Any, Any] = {}
    for key, value in attrs.items():
        try:
            if times := growth(key, raster):
                result[key] = np.float64(value) * times
            elif not _SQUARE_CELL.fullmatch(str(key).lower()):
                result[key] = _MOVES[key](value, raster) if key in _MOVES else value
        except (ValueError, TypeError, KeyError):
            if key == "transform" and isinstance(value, str):
                result[key] = value
    return result


def moved_east(attrs: dict[Any, Any], degrees: float) -> dict[Any, Any]:
    """For longitudes that have changed by whole circles. The attributes come from `moved`."""
    result = dict(attrs)
    for key in attrs.keys() & _TRANSFORMS if degrees else ():
        if key == "GeoTransform":
            west, rest = attrs[key].split(" ", 1)
            result[key] = f"{float(west) + float(degrees)!r} {rest}"
        elif isinstance(terms := attrs[key], list):
            result[key] = [*terms[:2], terms[2] + float(degrees), *terms[3:]]
    return result


def unplaced(attrs: Mapping[Any, Any]) -> dict[Any, Any]:
    """For pixels that are no longer evenly spaced, which no transform describes."""
    return {key: one for key, one in attrs.items() if key not in _MOVES and not is_cell_size(key)}


def is_cell_size(name: Hashable) -> bool:
    return growth(name, RasterAxes(Pixels(0, 1, 1), Pixels(0, 1, 1))) is not None


def stated_transform(dataset: xr.Dataset) -> list[float] | None:
    """A grid mapping's, in the order of ``affine.Affine``."""
    for name in sorted(find_grid_mappings(dataset), key=str):
        stated = numbers(dataset.variables[name].attrs, "GeoTransform")
        if len(stated) == 6:
            return [float(stated[place]) for place in (1, 2, 0, 4, 5, 3)]
    return None


def _affine(value: Any, raster: RasterAxes) -> list[float]:
    a, b, c, d, e, f, *rest = (float(one) for one in value)
    x, y = raster.x.origin, raster.y.origin
    across, down = raster.x.step, raster.y.step
    c, a = _exact((c + a * x + b * y, a * across), raster.x)
    f, e = _exact((f + d * x + e * y, e * down), raster.y)
    return [a, b * down, c, d * across, e, f, *rest]


def _exact(found: tuple[float, float], pixels: Pixels) -> tuple[float, float]:
    """Without the rounding of the way through the source's pixels, if it is in the same units."""
    is_same = pixels.exact and np.allclose(found, pixels.exact, 1e-6, 1e-3 * abs(found[1]))
    return (float(pixels.exact[0]), float(pixels.exact[1])) if pixels.exact and is_same else found


def _geotransform(value: Any, raster: RasterAxes) -> str:
    c, a, b, f, d, e = value.replace(",", " ").split() if isinstance(value, str) else value
    a, b, c, d, e, f = _affine((a, b, c, d, e, f), raster)
    return " ".join(map(repr, (c, a, b, f, d, e)))


def _control_points(value: Any, raster: RasterAxes) -> Any:
    """GeoJSON, as rioxarray writes it."""
    points = json.loads(value) if isinstance(value, str) else deepcopy(value)
    for feature in points["features"]:
        pixel = feature["properties"]
        for key, axis in (("row", raster.y), ("col", raster.x)):
            pixel[key] = (pixel[key] - axis.origin) / axis.step
    return json.dumps(points) if isinstance(value, str) else points


def _polynomials(value: Any, raster: RasterAxes) -> Any:
    """Rational polynomial coefficients, which count pixels from the first one's centre."""
    model = json.loads(value) if isinstance(value, str) else dict(value)
    for key, axis in (("line", raster.y), ("samp", raster.x)):
        model[f"{key}_off"] = (model[f"{key}_off"] + 0.5 - axis.origin) / axis.step - 0.5
        model[f"{key}_scale"] /= axis.step
    return json.dumps(model) if isinstance(value, str) else model


def _shape(_: Any, raster: RasterAxes) -> list[int]:
    return [raster.y.size, raster.x.size]


_MOVES: dict[str, Callable[[Any, RasterAxes], Any]] = {
    "GeoTransform": _geotransform,
    "transform": _affine,
    "spatial:transform": _affine,
    "spatial:shape": _shape,
    "proj:transform": _affine,
    "proj:shape": _shape,
    "gcps": _control_points,
    "rpcs": _polynomials,
}
