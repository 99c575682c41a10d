"""A pyramid as a Zarr group, in the words of the multiscales, proj and spatial conventions."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import xarray as xr
from affine import Affine
from rasterio.crs import CRS

from xpool.formats.raster_grid import find_grid
from xpool.labels.attributes import Attributes

_CONVENTIONS = {
    "multiscales": "d35379db-88df-4056-af3a-620245f8e347",
    "proj": "f17cb550-5864-4468-aeb7-f3180cfb622f",
    "spatial": "689b58e2-cf7b-45e0-9fff-9cfc0883d6b4",
}
_VERSION = "v0.1"
_METHODS = {"mean": "average", "median": "med"}


def describe(
    levels: Sequence[xr.Dataset],
    raster: tuple[Hashable, Hashable],
    reductions: Mapping[Hashable, str],
    factor: int,
) -> tuple[Attributes, list[xr.Dataset]]:
    """The root's attributes, and the levels with theirs. ``raster`` is (y, x)."""
    crs, transform = _grid(levels[0], levels[0][next(iter(reductions))].transpose(..., *raster))
    places = [
        _place([level.sizes[dim] for dim in raster], transform, factor**number)
        for number, level in enumerate(levels)
    ]
    shared = {**_projection(crs), "spatial:dimensions": [str(dim) for dim in raster]}
    layout = [_entry(number, factor**number) | place for number, place in enumerate(places)]
    multiscales = {"layout": layout, **_method(reductions)}
    root = {"multiscales": multiscales} | shared | places[0] | _extent(places[0])
    described = [level.copy() for level in levels]
    for level, place in zip(described, places, strict=True):
        level.attrs = _declared(level.attrs, shared | place | _extent(place))
    return _declared(levels[0].attrs, root), described


def _grid(dataset: xr.Dataset, layer: xr.DataArray) -> tuple[Any, Any]:
    try:
        grid = find_grid(dataset, layer)
    except (ValueError, RuntimeError):
        # No transform describes it, or PROJ cannot read its CRS. Each level still has its labels.
        return None, None
    return grid["crs"], grid.get("transform")


def _projection(crs: Any) -> Attributes:
    if not crs:
        return {}
    crs = CRS.from_user_input(crs)
    code = crs.to_authority(confidence_threshold=100)
    return {"proj:code": ":".join(code)} if code else {"proj:wkt2": crs.to_wkt(version="WKT2_2019")}


def _place(shape: Sequence[int], transform: Any, window: int) -> Attributes:
    """Windows lie side by side from the first cell on, so all levels share their corner."""
    if transform is None:
        return {"spatial:shape": shape}
    a, b, c, d, e, f = map(float, transform[:6])
    scaled = [a * window, b * window, c, d * window, e * window, f]
    return {"spatial:shape": shape, "spatial:transform": scaled}


def _extent(place: Attributes) -> Attributes:
    if "spatial:transform" not in place:
        return {}
    (rows, columns), transform = place["spatial:shape"], Affine(*place["spatial:transform"])
    corners = [transform * (column, row) for row in (0, rows) for column in (0, columns)]
    x, y = zip(*corners, strict=True)
    return {"spatial:bbox": [min(x), min(y), max(x), max(y)], "spatial:registration": "pixel"}


def _entry(number: int, window: int) -> Attributes:
    transform = {"scale": [float(window)] * 2, "translation": [0.0, 0.0]}
    return {"asset": str(number), "transform": transform} | (
        {"derived_from": "0"} if number else {}
    )


def _method(reductions: Mapping[Hashable, str]) -> Attributes:
    """The convention has room for only one. Each variable's cell_methods has its own."""
    first, *others = set(reductions.values())
    return {} if others else {"resampling_method": _METHODS.get(first, first)}


def _declared(attrs: Mapping[Any, Any], added: Attributes) -> Attributes:
    """What the source said in these conventions gives way, unless nothing is said in its place."""
    used = [name for name in _CONVENTIONS if any(_convention(key) == name for key in added)]
    kept = {key: value for key, value in attrs.items() if _convention(key) not in used}
    earlier = attrs.get("zarr_conventions")
    replaced = [_CONVENTIONS[name] for name in (*used, "multiscales")]
    others = [
        one
        for one in (earlier if isinstance(earlier, list) else [])
        if isinstance(one, dict) and one.get("uuid") not in replaced
    ]
    kept.pop("multiscales", None)
    return kept | {"zarr_conventions": [*others, *map(_declaration, used)]} | added


def _convention(key: object) -> str:
    text = str(key)
    return text.partition(":")[0] if ":" in text or text == "multiscales" else ""


def _declaration(name: str) -> dict[str, str]:
    repository = f"zarr-conventions/{name}"
    return {
        "uuid": _CONVENTIONS[name],
        "name": name,
        "schema_url": (
            f"https://raw.githubusercontent.com/{repository}/refs/tags/{_VERSION}/schema.json"
        ),
        "spec_url": f"https://github.com/{repository}/blob/{_VERSION}/README.md",
    }
