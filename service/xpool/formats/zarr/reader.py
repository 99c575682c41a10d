"""Zarr 2 and 3: groups and bare arrays, in a folder or a zip file."""

import warnings
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any

import xarray as xr
from zarr.storage import FsspecStore, LocalStore

from xpool.formats.groups import descend
from xpool.formats.inheriting import with_labels
from xpool.formats.variables import UNNAMED, default_dims, with_coordinates
from xpool.formats.zarr import ome
from xpool.formats.zarr.arrays import variable
from xpool.formats.zarr.conventions import of_place
from xpool.formats.zarr.nodes import Documents, Node, without_nczarr
from xpool.formats.zarr.unlisted import expect_named, no_listing
from xpool.labels.roles import find_grid_mappings
from xpool.storage import open_store
from xpool.storage.files import File
from xpool.storage.paths import StoragePath
from xpool.storage.stores import METADATA, Store, inner_path
from xpool.storage.zipped import ZipStore
from xpool_kernels import PoolingError

# Without consolidated metadata a store opens empty over HTTP, and text must be kept somehow.
warnings.filterwarnings("ignore", "Consolidated metadata is currently not part")
warnings.filterwarnings("ignore", "The data type .* does not have a Zarr V3 specification")
warnings.filterwarnings("ignore", "Numcodecs codecs are not in the Zarr version 3 specification")


def is_store(path: StoragePath) -> bool:
    return any(open_store(path / name).is_file() for name in METADATA)


def store_at(path: Any, *, read_only: bool) -> LocalStore | FsspecStore:
    """For the zarr library, which has stores of its own."""
    if open_store(path).is_remote:
        return FsspecStore.from_url(str(path), dict(path.storage_options), read_only=read_only)
    return LocalStore(path, read_only=read_only)


def read(file: File, group: str | None) -> xr.Dataset:
    return read_store(ZipStore.of(file), group)


def read_store(store: Store, group: str | None, variables: Collection[str] = ()) -> xr.Dataset:
    """Only a store that cannot be listed needs to know the ``variables``, and leaves others out."""
    documents = Documents(store)
    if (root := documents.root()) is None:
        raise PoolingError(
            "it is a folder, but no Zarr store. For the files in it, use a glob such as '*.nc'."
        )
    expect_named(documents, group or "", variables)
    found = descend(ZarrGroup(root, None), group)
    if level := _first_level(found.node):
        expect_named(documents, inner_path(found.node.path, level), variables)
        found = descend(ZarrGroup(found.node.at(level), None))
    node, parent = found.node, found.parent
    if ome.find_image(node.attrs):
        return read_image(found)
    if not node.is_array:
        if documents.is_unlisted and not node.arrays:
            raise no_listing(variables)
        return _dataset(with_labels(found), without_nczarr(node.attrs))
    name = node.path.rpartition("/")[2]
    if parent and name in ome.levels(parent.node.attrs):
        return read_image(parent, name)
    # The conventions let a group place the arrays directly in it.
    return _dataset({UNNAMED: variable(node)}, of_place(parent.node.attrs) if parent else {})


@dataclass(frozen=True, eq=False)
class ZarrGroup:
    """A node, with the way up to the groups that may hold its labels."""

    node: Node
    parent: "ZarrGroup | None"

    @cached_property
    def groups(self) -> dict[str, "ZarrGroup"]:
        return {name: ZarrGroup(one, self) for name, one in self.node.members.items()}

    @cached_property
    def variables(self) -> dict[str, xr.Variable]:
        return _variables(self.node.arrays)

    def has_data(self) -> bool:
        return _has_data(self.node)


def read_image(group: ZarrGroup, level: str | None = None) -> xr.Dataset:
    """Of an OME-Zarr, by default at its full resolution."""
    level = level or next(iter(ome.levels(group.node.attrs)))
    attrs, above = group.node.attrs, group.parent.node.attrs if group.parent else {}
    is_listed = group.node.path.rpartition("/")[2] in ome.described(above).get("labels", ())
    return ome.labelled(variable(group.node.at(level), plain=True), attrs, level, is_listed)


def _variables(arrays: Mapping[str, Node]) -> dict[str, xr.Variable]:
    """Arrays that do not name their dimensions share those of the largest, where they fit."""
    sizes: dict[Any, int] = {}
    found = {}
    for name, array in sorted(arrays.items(), key=lambda item: -prod(item[1].metadata["shape"])):
        shape = array.metadata["shape"]
        usual = (name,) if len(shape) == 1 else default_dims(len(shape))
        unnamed = [
            dim if sizes.get(dim, size) == size else f"{name}_{dim}"
            for dim, size in zip(usual, shape, strict=True)
        ]
        found[name] = variable(array, unnamed)
        sizes |= found[name].sizes
    return {name: found[name] for name in arrays}


def _dataset(variables: Mapping[str, xr.Variable], attrs: Mapping[str, Any]) -> xr.Dataset:
    """A CRS in GDAL's attribute becomes a grid mapping, which every format can hold."""
    dataset = with_coordinates(variables, attrs)
    has_mapping = bool(find_grid_mappings(dataset))
    for name in list(dataset.variables):
        crs = dataset.variables[name].attrs.pop("_CRS", None)
        if isinstance(crs, dict) and "wkt" in crs and not has_mapping:
            dataset.variables[name].attrs["grid_mapping"] = "spatial_ref"
            mapping = dict.fromkeys(("crs_wkt", "spatial_ref"), crs["wkt"])
            dataset.coords["spatial_ref"] = ((), 0, mapping)
    return dataset


def _has_data(node: Node) -> bool:
    if node.is_array:
        return len(node.metadata["shape"]) >= 2
    described = ome.find_image(node.attrs) or _first_level(node)
    return bool(described) or any(map(_has_data, node.arrays.values()))


def _first_level(node: Node) -> str | None:
    """The path of the finest level, if the node is the root of a pyramid."""
    match node.attrs.get("multiscales"):
        case {"layout": [{"asset": str(path)}, *_]} if not node.is_array:
            return path
    return None
