"""OME-Zarr 0.4 and 0.5: the labels of one level of an image."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from xpool.formats.variables import UNNAMED, check_chunk, check_labels

AXIS_LABELS = "axis_labels"
"""The attribute for labels that no scale and translation give, such as uneven times."""


def find_image(attrs: Mapping[str, Any]) -> dict[str, Any] | None:
    """The group's first multiscale image, if it has one."""
    described = attrs.get("ome", attrs)
    images = described.get("multiscales") if isinstance(described, Mapping) else None
    return images[0] if isinstance(images, list) and images and "datasets" in images[0] else None


def levels(attrs: Mapping[str, Any]) -> dict[str, Any]:
    """By their paths."""
    return {one["path"]: one for one in (find_image(attrs) or {}).get("datasets", [])}


def axis_coords(
    axes: Sequence[Mapping[str, Any]], shape: Sequence[int], *owners: Mapping[str, Any]
) -> dict[str, Any]:
    """The coordinates that the owners' transformations give, applied in that order."""
    scale, origin = np.ones(len(shape)), np.zeros(len(shape))
    for owner in owners:
        for step in owner.get("coordinateTransformations", []):
            scale = scale * step.get("scale", 1)
            origin = origin * step.get("scale", 1) + step.get("translation", 0)
    coords = {}
    for axis, size, first, spacing in zip(axes, shape, origin, scale, strict=True):
        if axis.get("type") != "channel":
            units = {"units": axis["unit"]} if "unit" in axis else {}
            coords[axis["name"]] = (axis["name"], first + spacing * np.arange(size), units)
    return coords


def labelled(
    pixels: xr.Variable, attrs: Mapping[str, Any], path: str, holds_labels: bool
) -> xr.Dataset:
    """One level, given its group's attributes."""
    described, level = attrs.get("ome", attrs), levels(attrs)[path]
    image = {**described["multiscales"][0], "datasets": [level]}
    if holds_labels or "image-label" in described:
        pixels.attrs["image-label"] = json.dumps(described.get("image-label", {}))
    pixels.encoding.pop("unnamed_dims", None)
    # Before 0.4, axes were bare names, or always these five.
    axes = [{"name": one} if isinstance(one, str) else one for one in image.get("axes", "tczyx")]
    chunks = pixels.encoding["preferred_chunks"].values()
    pixels.dims = tuple(axis["name"] for axis in axes)
    pixels.encoding["preferred_chunks"] = dict(zip(pixels.dims, chunks, strict=True))

    check_labels(8 * sum(pixels.shape))
    check_chunk(UNNAMED, pixels)
    coords = axis_coords(axes, pixels.shape, level, image)
    for name, own in attrs.get(AXIS_LABELS, {}).items():
        coords[name] = (name, np.array(own["data"]), own["attrs"])
    if "spatial:transform" in pixels.attrs:  # It can fall and turn, which a scale cannot.
        coords = {
            name: one
            for name, one in coords.items()
            if name not in pixels.attrs["spatial:dimensions"]
        }
    notes = {"title": image.get("name"), "history": attrs.get("history")}
    dataset = xr.Dataset({UNNAMED: pixels}, coords, {key: one for key, one in notes.items() if one})
    # What a pyramid made from this image keeps of it.
    dataset.encoding["ome"] = {"image": image, "omero": described.get("omero")}
    return dataset
