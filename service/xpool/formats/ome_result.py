"""A pyramid as an OME-Zarr 0.5 image."""

import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
import zarr

from xpool.errors import listed
from xpool.formats import zarr_result
from xpool.formats.zarr import store_at
from xpool.labels.roles import find_data, find_grid_mappings, text
from xpool.spec import Codec
from xpool.storage import Place
from xpool_kernels import PoolingError

# The axes that may come before y and x, in their order, with the names that they usually have.
_LEADING = {
    "time": r"t|times?|frames?",
    "channel": r"c|channels?|bands?",
    "space": r"z|z?lev(el)?s?|depth|height|slices?",
}
_UNITS = {"m": "meter", "metre": "meter", "km": "kilometer", "mm": "millimeter", "s": "second"}
_SAME_RANGE = ("mean", "max", "min", "median", "mode")

Shape = tuple[int, ...]


class _Spacing(NamedTuple):
    first: float
    step: float


@dataclass(frozen=True)
class Image:
    dataset: xr.Dataset
    """Level 0."""
    name: Hashable
    raster: tuple[Hashable, Hashable]
    reduction: str
    factor: int
    source: Mapping[str, Any]
    """What the source said of itself, if it is an OME-Zarr."""

    @property
    def dims(self) -> list[Hashable]:
        return list(self._types)

    @property
    def warnings(self) -> list[str]:
        dataset, layer = self.dataset, self.dataset[self.name]
        placed = [dim for dim, kind in self._types.items() if kind != "channel"]
        lost = [name for name in find_data(dataset) if name != self.name]
        lost += [dim for dim in placed if dim in dataset.indexes and not self._spacing(dim)]
        lost += [name for name, one in layer.coords.items() if one.ndim > 1]
        lost += sorted(find_grid_mappings(dataset), key=str)
        reason = "an OME-Zarr holds one image, on evenly rising axes, with no CRS"
        warnings = [f"Left out {listed(lost)} ({reason})."] if lost else []
        if self.source.get("image-label") and self.reduction == "mean":
            warnings.append("The mean of labels is no label. Use reduction 'mode'.")
        return warnings

    def create(
        self, levels: Sequence[tuple[Shape, Shape]], place: Place, codec: Codec | None
    ) -> None:
        """Write the metadata, given each level's shape and chunks."""
        layer, store = self.dataset[self.name], store_at(place, read_only=False)
        attrs = {"ome": self._describe(len(levels)), "history": self.dataset.attrs["history"]}
        root = zarr.create_group(store, zarr_format=3, attributes=attrs)
        own = {key: value for key, value in layer.attrs.items() if isinstance(value, str)}
        own.pop("grid_mapping", None)
        marked = (
            {"_FillValue": int(layer.attrs["_FillValue"])} if "_FillValue" in layer.attrs else {}
        )
        for number, (shape, chunks) in enumerate(levels):
            root.create_array(
                str(number),
                shape=shape,
                dtype=layer.dtype,
                chunks=chunks,
                compressors=zarr_result.compressors(codec, 3, layer.dtype),
                fill_value=np.nan if layer.dtype.kind == "f" else marked.get("_FillValue", 0),
                dimension_names=[str(dim) for dim in self.dims],
                attributes={**own, **marked},
            )
        zarr.consolidate_metadata(store)

    def _describe(self, levels: int) -> dict[str, Any]:
        image = {
            "name": str(self.dataset.attrs.get("title") or self.name),
            "type": self.reduction,
            "metadata": {"method": "xpool.pyramid", "kwargs": {"factor": self.factor}},
            "axes": [self._axis(dim) for dim in self.dims],
            "datasets": [self._level(number) for number in range(levels)],
        }
        described: dict[str, Any] = {"version": "0.5", "multiscales": [image]}
        if (colours := self.source.get("omero")) and self.reduction in _SAME_RANGE:
            described["omero"] = {key: one for key, one in colours.items() if key != "version"}
        if (labels := self.source.get("image-label")) and self.reduction in ("max", "min", "mode"):
            described["image-label"] = {
                key: labels[key] for key in ("colors", "properties") if key in labels
            }
        return described

    def _level(self, number: int) -> dict[str, Any]:
        """A translation is the centre of the first pixel."""
        scale, translation = [], []
        for dim in self.dims:
            first, step = self._spacing(dim) or _Spacing(0.0, 1.0)
            window = self.factor**number if dim in self.raster else 1
            scale.append(step * window)
            translation.append(first + step * (window - 1) / 2)
        steps = [
            {"type": "scale", "scale": scale},
            {"type": "translation", "translation": translation},
        ]
        return {"path": str(number), "coordinateTransformations": steps}

    def _axis(self, dim: Hashable) -> dict[str, Any]:
        axis = {"name": str(dim), "type": self._types[dim]}
        if dim in self._own_axes:
            return self._own_axes[dim] | (axis if dim in self.raster else {})
        units = text(self.dataset[dim].attrs, "units") if self._spacing(dim) else ""
        units = _UNITS.get(units, units)
        return axis | ({"unit": units} if units.endswith(("meter", "second")) else {})

    def _spacing(self, dim: Hashable) -> _Spacing | None:
        """None unless the labels are numbers that rise evenly."""
        labels = self.dataset[dim].to_numpy()
        unplaced = dim not in self.dataset.indexes or self._types[dim] == "channel"
        if unplaced or labels.dtype.kind not in "iuf" or not labels.size:
            return None
        first, last = float(labels[0]), float(labels[-1])
        step = self._own_step(dim) or ((last - first) / (labels.size - 1) if labels[1:].size else 1)
        even = abs(first + step * np.arange(labels.size) - labels).max() <= step / 100
        return _Spacing(first, float(step)) if step > 0 and even else None

    def _own_step(self, dim: Hashable) -> float | None:
        """Unlike the labels, it is not rounded, and is known for an axis of one cell."""
        if dim not in self._own_axes:
            return None
        image, place = self.source["image"], list(self._own_axes).index(dim)
        first, *_ = image["datasets"]
        steps = [
            step for one in (first, image) for step in one.get("coordinateTransformations", [])
        ]
        return float(prod(step["scale"][place] for step in steps if "scale" in step))

    @cached_property
    def _own_axes(self) -> dict[Hashable, dict[str, Any]]:
        axes = self.source.get("image", {}).get("axes", [])
        return {axis["name"]: axis for axis in axes if isinstance(axis, dict)}

    @cached_property
    def _types(self) -> dict[Hashable, str]:
        """In the order that OME-Zarr demands. A dimension of no known type takes a free one."""
        leading = [dim for dim in self.dataset[self.name].dims if dim not in self.raster]
        if len(leading) > len(_LEADING):
            raise PoolingError(
                f"An OME-Zarr has at most three axes besides its plane, not {listed(leading)}. "
                "Use format zarr."
            )
        taken = {kind: dim for dim in reversed(leading) if (kind := self._type_of(dim))}
        free = [kind for kind in ("channel", "time", "space") if kind not in taken]
        unknown = [dim for dim in reversed(leading) if dim not in taken.values()]
        taken |= zip(free, unknown, strict=False)
        ordered = {taken[kind]: kind for kind in _LEADING if kind in taken}
        return ordered | dict.fromkeys(self.raster, "space")

    def _type_of(self, dim: Hashable) -> str | None:
        if dim in self._own_axes:
            own = self._own_axes[dim].get("type")
            return own if own in _LEADING else "channel"
        name = text(self.dataset[dim].attrs, "axis").lower() or str(dim).lower()
        return next((kind for kind, names in _LEADING.items() if re.fullmatch(names, name)), None)
