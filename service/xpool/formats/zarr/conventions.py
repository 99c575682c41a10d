"""Zarr's proj and spatial conventions, which put a CRS and a transform in plain attributes."""

import json
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import xarray as xr
from affine import Affine

from xpool.labels.attributes import Attributes
from xpool.labels.roles import find_data, find_grid_mappings
from xpool_kernels import PoolingError

_IDENTIFIERS = {
    "multiscales": "d35379db-88df-4056-af3a-620245f8e347",
    "proj": "f17cb550-5864-4468-aeb7-f3180cfb622f",
    "spatial": "689b58e2-cf7b-45e0-9fff-9cfc0883d6b4",
}
_VERSION = "v0.1"
# proj:epsg and proj:transform are from STAC, and from the conventions' drafts.
_CRS = ("proj:wkt2", "proj:projjson", "proj:code", "proj:epsg")
_TRANSFORMS = ("spatial:transform", "proj:transform")


def with_stated_place(dataset: xr.Dataset) -> xr.Dataset:
    """With a grid mapping and coordinates for what only these attributes say."""
    keys = {*dataset.attrs}.union(*(one.attrs for one in dataset.variables.values()))
    if keys.isdisjoint((*_CRS, *_TRANSFORMS)) or find_grid_mappings(dataset):
        return dataset
    planes = {name: one for name in find_data(dataset) if (one := dataset.variables[name]).ndim > 1}
    stated = {name: dataset.attrs | one.attrs for name, one in planes.items()}
    stated = {name: attrs for name, attrs in stated.items() if {*_CRS, *_TRANSFORMS} & {*attrs}}
    if not stated:
        return dataset
    # Imported on demand: GDAL takes long to load.
    from xpool.formats.placing import Placement, georeferenced

    first = max(stated, key=lambda name: planes[name].size)
    attrs, dims = stated[first], planes[first].dims
    named = attrs.get("spatial:dimensions")
    y, x = named[-2:] if isinstance(named, list) and {*named} <= {*dims} else dims[-2:]
    names = [name for name in stated if {y, x} <= {*planes[name].dims}]
    try:
        transform = _transform(attrs)
        dataset = georeferenced(dataset, names, y, x, Placement(_crs(attrs), transform))
    except (ValueError, TypeError) as error:
        raise PoolingError(
            f"its proj: or spatial: attributes cannot be read ({error}). Correct or remove them."
        ) from error
    for own in (dataset.attrs, *(dataset.variables[name].attrs for name in names)):
        # From here on, a transform is that of a pixel's corner.
        own |= {key: list(transform[:6]) for key in _TRANSFORMS if key in own}
        own.pop("spatial:registration", None)
    return dataset


def place_attributes(
    crs: Any, transform: Any, raster: Sequence[Hashable], shape: Sequence[int]
) -> Attributes:
    """``crs`` is rasterio's. It and the transform may be None."""
    attrs = _projection(crs) | {
        "spatial:dimensions": [*map(str, raster)],
        "spatial:shape": [*shape],
    }
    if transform is None:
        return attrs
    corners = [transform * (column, row) for row in (0, shape[0]) for column in (0, shape[1])]
    x, y = zip(*corners, strict=True)
    return attrs | {
        "spatial:transform": [*map(float, transform[:6])],
        "spatial:bbox": [*map(float, (min(x), min(y), max(x), max(y)))],
        "spatial:registration": "pixel",
    }


def declared(attrs: Mapping[Any, Any], added: Attributes) -> Attributes:
    """The attributes with ``added``, which replaces those of each convention that it uses."""
    used = [name for name in _IDENTIFIERS if any(_convention(key) == name for key in added)]
    kept = {key: value for key, value in attrs.items() if _convention(key) not in used}
    earlier = attrs.get("zarr_conventions")
    replaced = [_IDENTIFIERS[name] for name in (*used, "multiscales")]
    others = [
        one
        for one in (earlier if isinstance(earlier, list) else [])
        if isinstance(one, dict) and one.get("uuid") not in replaced
    ]
    kept.pop("multiscales", None)
    return kept | {"zarr_conventions": [*others, *map(_declaration, used)]} | added


def of_place(attrs: Mapping[Any, Any]) -> Attributes:
    return {key: one for key, one in attrs.items() if _convention(key) in ("proj", "spatial")}


def _crs(attrs: Mapping[Any, Any]) -> Any:
    stated = next((attrs[key] for key in _CRS if attrs.get(key)), None)
    return json.dumps(stated) if isinstance(stated, dict) else stated


def _transform(attrs: Mapping[Any, Any]) -> Any:
    stated = next((attrs[key] for key in _TRANSFORMS if key in attrs), None)
    if stated is None:
        return Affine.identity()
    shift = -0.5 * (attrs.get("spatial:registration") == "node")
    return Affine(*map(float, stated[:6])) * Affine.translation(shift, shift)


def _projection(crs: Any) -> Attributes:
    if not crs:
        return {}
    code = crs.to_authority(confidence_threshold=100)
    return {"proj:code": ":".join(code)} if code else {"proj:wkt2": crs.to_wkt(version="WKT2_2019")}


def _convention(key: object) -> str:
    text = str(key)
    return text.partition(":")[0] if ":" in text or text == "multiscales" else ""


def _declaration(name: str) -> dict[str, str]:
    repository = f"zarr-conventions/{name}"
    return {
        "uuid": _IDENTIFIERS[name],
        "name": name,
        "schema_url": (
            f"https://raw.githubusercontent.com/{repository}/refs/tags/{_VERSION}/schema.json"
        ),
        "spec_url": f"https://github.com/{repository}/blob/{_VERSION}/README.md",
    }
