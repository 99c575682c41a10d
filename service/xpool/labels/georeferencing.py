"""Moving transforms and control points, so that each pixel is centred on its window."""

import json
from collections.abc import Callable, Collection, Hashable, Mapping
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from xpool.labels.dims import axis_of
from xpool.labels.roles import find_grid_mappings, text
from xpool_kernels.window import Axis


class Raster(NamedTuple):
    """The pooled axes as a raster sees them, whatever order ``dims`` gave."""

    y: Axis
    x: Axis


def raster_order(
    dataset: xr.Dataset, dims: Collection[Hashable], stored_order: tuple[Hashable, ...]
) -> tuple[Hashable, Hashable]:
    """The two dimensions as (y, x)."""
    y, x = (dim for dim in stored_order if dim in dims)
    return (x, y) if axis_of(dataset, y) == "X" or axis_of(dataset, x) == "Y" else (y, x)


def unpooled_axes(
    dataset: xr.Dataset, raster: tuple[Hashable, Hashable], stored_order: tuple[Hashable, ...]
) -> dict[Hashable, Hashable]:
    """For each of (y, x) that is no such thing, as a band or a time, the dimension that is."""
    others = {axis_of(dataset, dim): dim for dim in stored_order if dim not in raster}
    return {
        dim: others[axis]
        for axis, dim in zip("YX", raster, strict=True)
        if axis in others and axis_of(dataset, dim) != axis
    }


def metres_per_unit(dataset: xr.Dataset, dim: Hashable) -> float | None:
    """For projected coordinates that are kilometres, or a satellite's scan angles."""
    units = text(dataset[dim].attrs, "units")
    for name in find_grid_mappings(dataset):
        height = dataset.variables[name].attrs.get("perspective_point_height")
        if height and units.startswith("rad"):
            return float(height)
    return 1000 if units.startswith(("km", "kilomet")) else None


def moved(attrs: Mapping[Any, Any], raster: Raster) -> dict[Any, Any]:
    """The attributes, with those that tie pixels to the ground moved. Unreadable ones go."""
    result = {}
    for key, value in attrs.items():
        try:
            result[key] = _MOVES[key](value, raster) if key in _MOVES else value
        except (ValueError, TypeError, KeyError):
            if key == "transform" and isinstance(value, str):
                result[key] = value
    return result


def _origin(axis: Axis) -> float:
    """The edge of the first result pixel, in source pixels."""
    return (axis.span - axis.stride) / 2 - axis.before


def _affine(value: Any, raster: Raster) -> list[float]:
    a, b, c, d, e, f, *rest = (float(one) for one in value)
    x, y = _origin(raster.x), _origin(raster.y)
    across, down = raster.x.stride, raster.y.stride
    return [a * across, b * down, c + a * x + b * y, d * across, e * down, f + d * x + e * y, *rest]


def _geotransform(value: Any, raster: Raster) -> str:
    c, a, b, f, d, e = value.replace(",", " ").split() if isinstance(value, str) else value
    a, b, c, d, e, f = _affine((a, b, c, d, e, f), raster)
    return " ".join(map(repr, (c, a, b, f, d, e)))


def _control_points(value: Any, raster: Raster) -> Any:
    """GeoJSON, as rioxarray writes it."""
    points = json.loads(value) if isinstance(value, str) else deepcopy(value)
    for feature in points["features"]:
        pixel = feature["properties"]
        for key, axis in (("row", raster.y), ("col", raster.x)):
            pixel[key] = (pixel[key] - _origin(axis)) / axis.stride
    return json.dumps(points) if isinstance(value, str) else points


def _polynomials(value: Any, raster: Raster) -> Any:
    """Rational polynomial coefficients, which count pixels from the first one's centre."""
    model = json.loads(value) if isinstance(value, str) else dict(value)
    for key, axis in (("line", raster.y), ("samp", raster.x)):
        model[f"{key}_off"] = (model[f"{key}_off"] + 0.5 - _origin(axis)) / axis.stride - 0.5
        model[f"{key}_scale"] /= axis.stride
    return json.dumps(model) if isinstance(value, str) else model


def _shape(_: Any, raster: Raster) -> list[int]:
    return [raster.y.count, raster.x.count]


def _scaled(value: Any, axis: Axis) -> Any:
    return np.float64(value) * axis.stride


_MOVES: dict[str, Callable[[Any, Raster], Any]] = {
    "GeoTransform": _geotransform,
    "transform": _affine,
    "spatial:transform": _affine,
    "spatial:shape": _shape,
    "proj:transform": _affine,
    "proj:shape": _shape,
    "gcps": _control_points,
    "rpcs": _polynomials,
    "DX": lambda value, raster: _scaled(value, raster.x),
    "DY": lambda value, raster: _scaled(value, raster.y),
}
