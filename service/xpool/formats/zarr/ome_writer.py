"""A pyramid as an OME-Zarr image: version 0.5 in Zarr 3, and 0.4 in Zarr 2."""

import json
import re
from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from math import prod
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
import zarr

from xpool.errors import listed
from xpool.formats.raster_grid import find_place
from xpool.formats.writer import ChunkSizes, StoreWriter
from xpool.formats.zarr import ome
from xpool.formats.zarr.conventions import declared
from xpool.formats.zarr.multiscales import level_place
from xpool.formats.zarr.reader import store_at
from xpool.formats.zarr.shards import Chunking
from xpool.formats.zarr.writer import compressors, storable
from xpool.labels.alignment import curved
from xpool.labels.attributes import Attributes, without
from xpool.labels.dims import axis_of
from xpool.labels.roles import find_grid_mappings, text
from xpool.labels.units import spelled_out
from xpool.storage.paths import StoragePath
from xpool_kernels import PoolingError
from xpool_kernels.reductions import find_reduction

# The axes that may come before y and x, in their order, with the names that they usually have.
_LEADING = {
    "time": r"t|times?|frames?",
    "channel": r"c|channels?|bands?",
    "space": r"z|z?lev(el)?s?|depth|height|slices?",
}


class _Spacing(NamedTuple):
    """Evenly spaced labels along an axis."""

    first: float
    step: float


class OmeWriter(StoreWriter):
    """Writes a pyramid of one variable as an OME-Zarr image, with an array for each level."""

    nests_chunks = True

    @property
    def dataset(self) -> xr.Dataset:
        return self.levels[0]

    @property
    def name(self) -> Hashable:
        return next(iter(self.reductions))

    @property
    def dims(self) -> tuple[Hashable, ...]:
        return tuple(self._types)

    def holds(self, name: Hashable) -> bool:
        return name in self.reductions

    def key(self, level: int, name: Hashable) -> str:
        return str(level)

    def order(self, dims: tuple[Hashable, ...]) -> tuple[Hashable, ...]:
        return self.dims

    def check(self) -> list[str]:
        if len(self.reductions) > 1:
            raise PoolingError(
                f"An OME-Zarr holds one variable, not {listed(self.reductions)}. "
                "Choose one with variables and give it one reduction, or use format zarr."
            )
        dataset = self.dataset
        _, transform = self._place
        uneven = [dim for dim in self.plane if dim in dataset.indexes and not self._spacing(dim)]
        others = [dim for dim, n in self.windows[-1].items() if n > 1 and dim not in self.plane]
        unplaced = [dim for dim in others if str(dim) in self._axis_labels()]
        lost = [name for name in curved(dataset) if {*self.plane} <= {*dataset[name].dims}]
        mappings = [dataset[name].attrs for name in find_grid_mappings(dataset)]
        lost += [key for attrs in mappings for key in attrs.keys() & {"gcps", "rpcs"}]
        if gone := unplaced or (transform is None and (uneven or lost)):
            raise PoolingError(
                f"An OME-Zarr holds only an even grid, and {listed(gone)} of this one "
                "would be lost. Use format zarr."
            )
        return []

    def create(self, place: StoragePath, chunks: Sequence[ChunkSizes]) -> None:
        layer, store = self.dataset[self.name], store_at(place, read_only=False)
        attrs = ome.as_attributes(self._describe(), self.zarr_format)
        attrs["history"] = self.dataset.attrs["history"]
        if labels := self._axis_labels():
            attrs[ome.AXIS_LABELS] = labels
        places = [
            self._place_attributes(number, level.sizes) for number, level in enumerate(self.levels)
        ]
        root = zarr.create_group(store, zarr_format=self.zarr_format, attributes=attrs | places[0])
        own = storable(without(layer.attrs, "grid_mapping", "image-label"))
        marked = {}
        if "_FillValue" in layer.attrs:
            marked["_FillValue"] = int(layer.attrs["_FillValue"])
        layout: dict[str, Any] = {"dimension_names": [*map(str, self.dims)]}
        if self.zarr_format == 2:
            layout = {"chunk_key_encoding": {"name": "v2", "separator": "/"}}
        for number, level in enumerate(self.levels):
            root.create_array(
                str(number),
                shape=tuple(level.sizes[dim] for dim in self.dims),
                dtype=layer.dtype,
                compressors=compressors(self.codec, self.zarr_format, layer.dtype),
                fill_value=np.nan if layer.dtype.kind == "f" else marked.get("_FillValue", 0),
                attributes=own | marked | places[number],
                **Chunking.of(self, self.dims, chunks[number][self.name])._asdict(),
                **layout,
            )

    def link(self, place: StoragePath, groups: Mapping[str, Attributes]) -> None:
        store, version = store_at(place, read_only=False), self.zarr_format
        for path, said in groups.items():
            group = zarr.open_group(store, path=path, mode="a", zarr_format=version)
            group.attrs.update(ome.as_attributes(said, version))
        zarr.consolidate_metadata(store, zarr_format=version)

    def _describe(self) -> dict[str, Any]:
        reduction = self.reductions[self.name]
        image = {
            "name": str(self.dataset.attrs.get("title") or self.name),
            "type": reduction,
            "metadata": {"method": "xpool.pyramid"},
            "axes": [self._axis(dim) for dim in self.dims],
            "datasets": [self._level(number) for number in range(len(self.levels))],
        }
        described: dict[str, Any] = {"multiscales": [image]}
        record = find_reduction(reduction)
        keeps_range = record.keeps_scale and not record.is_circular
        if (colours := self._source_ome.get("omero")) and keeps_range:
            described["omero"] = self._of_own_channels(colours)
        if stated := self.dataset[self.name].attrs.get("image-label"):
            labels = json.loads(stated)
            described["image-label"] = {
                key: labels[key] for key in ("colors", "properties") if key in labels
            }
        return described

    def _of_own_channels(self, omero: Mapping[str, Any]) -> dict[str, Any]:
        """Without the channels that were not selected."""
        own = dict(omero)
        if (names := self.dataset.variables.get(ome.CHANNEL_NAME)) is not None:
            by_name = dict(zip(ome.channel_names(omero), omero["channels"], strict=True))
            own["channels"] = [by_name[name] for name in np.ravel(names).tolist()]
        return own

    def _place_attributes(self, level: int, sizes: Mapping[Hashable, int]) -> dict[str, Any]:
        """Zarr's conventions hold what OME's axes cannot: a CRS, and a grid that falls or turns."""
        crs, transform = self._place
        rises = all(map(self._spacing, self.plane))
        if not crs and (rises or transform is None):
            return {}
        shape = [sizes[dim] for dim in self.plane]
        return declared({}, level_place(crs, transform, self.plane, shape, self.window(level)))

    def _axis_labels(self) -> dict[str, Any]:
        """Labels that a scale and a unit do not give, such as dates and the names of channels."""
        found = {}
        for dim in self.dataset.indexes.keys() & {*self.dims} - {*self.plane}:
            labels = self.dataset.variables[dim]
            if not self._spacing(dim) or " since " in text(labels.attrs, "units"):
                values = labels.to_numpy()
                values = values.astype(str) if values.dtype.kind in "mMS" else values
                found[str(dim)] = {"data": values, "attrs": labels.attrs}
        return storable(dict(sorted(found.items())))

    @cached_property
    def _place(self) -> tuple[Any, Any]:
        return find_place(self.dataset, self.name, self.plane)

    def _level(self, number: int) -> dict[str, Any]:
        scale, translation = [], []
        for dim in self.dims:
            first, step = self._spacing(dim) or _Spacing(0.0, 1.0)
            window = self.windows[number].get(dim, 1)
            scale.append(step * window)
            translation.append(first + step * (window - 1) / 2)
        return ome.level(str(number), scale, translation)

    def _axis(self, dim: Hashable) -> dict[str, Any]:
        axis = {"name": str(dim), "type": self._types[dim]}
        if dim in self._source_axes:
            return axis | self._source_axes[dim]
        units = text(self.dataset[dim].attrs, "units") if self._spacing(dim) else ""
        return axis | ({"unit": unit} if (unit := spelled_out(units)) else {})

    def _spacing(self, dim: Hashable) -> _Spacing | None:
        """None unless the labels are numbers that rise evenly."""
        labels = self.dataset[dim].to_numpy()
        unplaced = dim not in self.dataset.indexes or self._types[dim] == "channel"
        if unplaced or labels.dtype.kind not in "iuf" or not labels.size:
            return None
        first, last = float(labels[0]), float(labels[-1])
        mean_step = (last - first) / (labels.size - 1) if labels.size > 1 else 1
        step = self._source_step(dim) or mean_step
        even = abs(first + step * np.arange(labels.size) - labels).max() <= step / 100
        return _Spacing(first, float(step)) if step > 0 and even else None

    def _source_step(self, dim: Hashable) -> float | None:
        """Unlike the labels, it is not rounded, and is known for an axis of one cell."""
        if dim not in self._source_axes:
            return None
        image, place = self._source_ome["image"], list(self._source_axes).index(dim)
        first, *_ = image["datasets"]
        steps = [
            step for one in (first, image) for step in one.get("coordinateTransformations", [])
        ]
        return float(prod(step["scale"][place] for step in steps if "scale" in step))

    @property
    def _source_ome(self) -> Mapping[str, Any]:
        """What the source said of itself, if it is an OME-Zarr."""
        return self.source.get("ome") or {}

    @cached_property
    def _source_axes(self) -> dict[Hashable, dict[str, Any]]:
        axes = self._source_ome.get("image", {}).get("axes", [])
        return {axis["name"]: axis for axis in axes if isinstance(axis, dict)}

    @cached_property
    def _types(self) -> dict[Hashable, str]:
        """In the order that OME-Zarr demands. A dimension of no known type takes a free one."""
        stored = self.dataset[self.name].dims
        if [*self._source_axes] == [*stored]:
            return {dim: self._type_of(dim) or "channel" for dim in stored}
        leading = [dim for dim in stored if dim not in self.plane]
        if len(leading) > len(_LEADING):
            raise PoolingError(
                f"An OME-Zarr has at most three axes besides its plane, not {listed(leading)}. "
                "Use format zarr."
            )
        taken = {kind: dim for dim in reversed(leading) if (kind := self._type_of(dim))}
        if classes := [dim for dim in leading if str(dim).endswith("_class")]:
            taken["channel"] = classes[0]
        free = [kind for kind in ("channel", "time", "space") if kind not in taken]
        unknown = [dim for dim in reversed(leading) if dim not in taken.values()]
        taken |= zip(free, unknown, strict=False)
        ordered = {taken[kind]: kind for kind in _LEADING if kind in taken}
        types = ordered | dict.fromkeys(self.plane, "space")
        # Whichever two of them are pooled, z, y and x stay in that order.
        named = {dim: axis_of(self.dataset, dim) for dim in types if types[dim] == "space"}
        if {"Y", "X"} <= {*named.values()}:
            spatial = sorted(named, key=lambda dim: (named[dim] == "X", named[dim] == "Y"))
            return {dim: types[dim] for dim in (*(d for d in types if d not in named), *spatial)}
        return types

    def _type_of(self, dim: Hashable) -> str | None:
        if dim in self._source_axes:
            own = self._source_axes[dim].get("type")
            return own if own in _LEADING else "channel"
        name = text(self.dataset[dim].attrs, "axis").lower() or str(dim).lower()
        if axis_of(self.dataset, dim) in ("Y", "X"):
            return "space"
        return next((kind for kind, names in _LEADING.items() if re.fullmatch(names, name)), None)
