"""OME-Zarr 0.4 and 0.5: the labels of one level of an image."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from xpool.formats.variables import UNNAMED, check_chunk, check_labels

AXIS_LABELS = "axis_labels"
"""The attribute for labels that no scale and translation give, such as uneven times."""
CHANNEL_NAME = "channel_name"


def described(attrs: Mapping[str, Any]) -> Any:
    """What a group's attributes say in OME's terms."""
    return attrs.get("ome", attrs)


def as_attributes(said: Mapping[str, Any], zarr_format: int) -> dict[str, Any]:
    """The reverse. Version 0.5 is Zarr 3 and has one number, and in 0.4 each object has its own."""
    version = "0.5" if zarr_format == 3 else "0.4"

    def numbered(key: str, value: Any) -> Any:
        if key == "multiscales":
            return [numbered("image", one) for one in value]
        if not isinstance(value, Mapping):
            return value
        own = {name: one for name, one in value.items() if name != "version"}
        return own | {"version": version} if zarr_format == 2 or key == "plate" else own

    attrs = {key: numbered(key, value) for key, value in said.items()}
    return {"ome": {"version": version, **attrs}} if zarr_format == 3 else attrs


def level(path: str, scale: Sequence[float], translation: Sequence[float]) -> dict[str, Any]:
    """The translation is the centre of the first pixel."""
    steps = [{"type": "scale", "scale": scale}, {"type": "translation", "translation": translation}]
    return {"path": path, "coordinateTransformations": steps}


def find_image(attrs: Mapping[str, Any]) -> dict[str, Any] | None:
    """The group's first multiscale image, if it has one."""
    said = described(attrs)
    images = said.get("multiscales") if isinstance(said, Mapping) else None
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
    said, own_level = described(attrs), levels(attrs)[path]
    image = {**said["multiscales"][0], "datasets": [own_level]}
    if holds_labels or "image-label" in said:
        pixels.attrs["image-label"] = json.dumps(said.get("image-label", {}))
    pixels.encoding.pop("unnamed_dims", None)
    # Before 0.4, axes were bare names, or always these five.
    axes = [{"name": one} if isinstance(one, str) else one for one in image.get("axes", "tczyx")]
    pixels.dims = tuple(axis["name"] for axis in axes)
    if chunks := pixels.encoding.get("preferred_chunks"):
        pixels.encoding["preferred_chunks"] = dict(zip(pixels.dims, chunks.values(), strict=True))

    check_labels(8 * sum(pixels.shape))
    check_chunk(UNNAMED, pixels)
    coords = axis_coords(axes, pixels.shape, own_level, image)
    coords |= _channel_names(axes, pixels, said.get("omero") or {})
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
    dataset.encoding["ome"] = {"image": image, "omero": said.get("omero")}
    return dataset


def _channel_names(
    axes: Sequence[Mapping[str, Any]], pixels: xr.Variable, omero: Mapping[str, Any]
) -> dict[str, Any]:
    """Not the channels' index, so that they are still selected by their numbers."""
    dims = [axis["name"] for axis in axes if axis.get("type") == "channel"]
    names = channel_names(omero)
    fits = len(dims) == 1 and len(names) == pixels.sizes[dims[0]]
    return {CHANNEL_NAME: (dims[0], names)} if fits else {}


def channel_names(omero: Mapping[str, Any]) -> list[str]:
    """Each once. One without a name of its own has its number."""
    labels = [one.get("label") for one in omero.get("channels", [])]
    counts = Counter(labels)
    return [str(one if one and counts[one] == 1 else n) for n, one in enumerate(labels)]
