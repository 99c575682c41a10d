"""OME-Zarr 0.4 and 0.5: the labels of the full-resolution image."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from xpool.formats.variables import UNNAMED, check_chunk, check_labels


def find_image(attrs: Mapping[str, Any]) -> dict[str, Any] | None:
    """The group's first multiscale image, if it has one."""
    described = attrs.get("ome", attrs)
    images = described.get("multiscales") if isinstance(described, Mapping) else None
    return images[0] if isinstance(images, list) and images and "datasets" in images[0] else None


def description(attrs: Mapping[str, Any]) -> dict[str, Any]:
    """What a pyramid made from this image keeps of it."""
    described = attrs.get("ome", attrs)
    return {"image": find_image(attrs)} | {k: described.get(k) for k in ("omero", "image-label")}


def labelled(pixels: xr.Variable, image: Mapping[str, Any]) -> xr.Dataset:
    # Before 0.4, axes were bare names, or always these five.
    axes = [{"name": one} if isinstance(one, str) else one for one in image.get("axes", "tczyx")]
    chunks = pixels.encoding["preferred_chunks"].values()
    pixels.dims = tuple(axis["name"] for axis in axes)
    pixels.encoding["preferred_chunks"] = dict(zip(pixels.dims, chunks, strict=True))

    check_labels(8 * sum(pixels.shape))
    check_chunk(UNNAMED, pixels)
    scale, origin = np.ones(pixels.ndim), np.zeros(pixels.ndim)
    for owner in (image["datasets"][0], image):
        for step in owner.get("coordinateTransformations", []):
            scale = scale * step.get("scale", 1)
            origin = origin * step.get("scale", 1) + step.get("translation", 0)
    coords = {}
    for axis, size, first, spacing in zip(axes, pixels.shape, origin, scale, strict=True):
        if axis.get("type") != "channel":
            attrs = {"units": axis["unit"]} if "unit" in axis else {}
            coords[axis["name"]] = (axis["name"], first + spacing * np.arange(size), attrs)
    return xr.Dataset(
        {UNNAMED: pixels}, coords, {"title": image["name"]} if image.get("name") else {}
    )
