"""Zarr 2 and 3: groups and bare arrays, in a folder or a zip file."""

import base64
import json
import struct
import warnings
import zipfile
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

import numcodecs
import numpy as np
import xarray as xr
import zarr
from zarr.abc.store import Store
from zarr.codecs import BloscCodec
from zarr.storage import FsspecStore, LocalStore, ZipStore

from xpool.formats import ome
from xpool.formats.groups import descend
from xpool.formats.variables import UNNAMED, default_dims, on_demand, with_coordinates
from xpool.labels.roles import find_data, find_grid_mappings
from xpool.storage import Place
from xpool_kernels import PoolingError

METADATA = ("zarr.json", ".zgroup", ".zarray", ".zmetadata")

# Without consolidated metadata a store opens empty over HTTP, and text must be kept somehow.
warnings.filterwarnings("ignore", "Consolidated metadata is currently not part")
warnings.filterwarnings("ignore", "The data type .* does not have a Zarr V3 specification")
warnings.filterwarnings("ignore", "Object at .* is not recognized as a component of a Zarr")


def is_store(path: Place) -> bool:
    return any(_is_file(path / name) for name in METADATA)


def store_at(path: Place, *, read_only: bool) -> Store:
    if isinstance(path, Path):
        return LocalStore(path, read_only=read_only)
    return FsspecStore.from_url(str(path), dict(path.storage_options), read_only=read_only)


def _is_file(path: Place) -> bool:
    if isinstance(path, Path):
        return path.is_file()
    try:
        # Unlike is_file, it does not take an outage for an answer.
        return bool(path.fs.info(path.path)["type"] == "file")
    except FileNotFoundError:
        return False


def read(path: Path, group: str | None) -> xr.Dataset:
    if path.is_dir():
        node = zarr.open(LocalStore(path, read_only=True), mode="r")
    else:
        node = zarr.open(ZipStore(path, mode="r"), path=_root_in_zip(path), mode="r")
    node = descend(node, group, _members, _has_data)
    if isinstance(node, zarr.Array):
        return _dataset({UNNAMED: variable(node)}, {})
    if image := ome.find_image(node.attrs):
        return ome.labelled(variable(node[image["datasets"][0]["path"]], plain=True), image)
    return _dataset(_variables(dict(sorted(node.arrays()))), node.attrs)


def variable(array: Any, unnamed: Sequence[str] = (), *, plain: bool = False) -> xr.Variable:
    """``unnamed`` names the dimensions of an array that does not."""
    attrs = dict(array.attrs)
    dims = attrs.pop("_ARRAY_DIMENSIONS", None)
    if dims is not None and not plain and array.metadata.zarr_format == 2:
        # By xarray's convention. In other stores it is just what an unwritten chunk holds.
        if array.fill_value is not None and array.dtype.kind in "iuf":
            attrs.setdefault("_FillValue", array.fill_value)
    elif array.dtype.kind in "fc" and "_FillValue" in attrs:
        attrs["_FillValue"] = _decoded_fill(attrs["_FillValue"])
    names = dims or getattr(array.metadata, "dimension_names", None) or [None] * array.ndim
    usual = unnamed or default_dims(array.ndim)
    dims = [name or other for name, other in zip(names, usual, strict=True)]
    dtype = np.dtype(object) if array.dtype.kind == "T" else array.dtype
    return on_demand(partial(_read, array), dims, array.shape, dtype, attrs, array.chunks)


def create(
    template: xr.Dataset, chunks: Mapping[Any, tuple[int, ...]], path: Path, version: int
) -> None:
    """Write the metadata and the variables in memory. Those in ``chunks`` are left empty."""
    template = template.copy()
    template.attrs = _storable(template.attrs)
    crs = [template[name].attrs.get("crs_wkt") for name in find_grid_mappings(template)]
    for one in template.variables.values():
        one.attrs = _storable(one.attrs)
    for name, sizes in chunks.items():
        one = template.variables[name]
        one.encoding.update(chunks=sizes, compressors=[compressor(version, one.dtype)])
        if version == 3 and "_FillValue" in one.attrs:
            one.encoding["fill_value"] = one.attrs["_FillValue"]
        if len(crs) == 1 and crs[0] and name in find_data(template):
            one.attrs["_CRS"] = {"wkt": crs[0]}  # Where GDAL looks for it.
    template.to_zarr(
        LocalStore(path), zarr_format=version, consolidated=True, compute=False, safe_chunks=False
    )


def compressor(version: int, dtype: np.dtype[Any]) -> Any:
    """Blosc with shuffle writes several times faster than Zarr's default, and smaller."""
    if version == 2:
        return numcodecs.Blosc("lz4", clevel=5, shuffle=numcodecs.Blosc.SHUFFLE)
    return BloscCodec(cname="lz4", clevel=5, shuffle="shuffle", typesize=dtype.itemsize)


def _read(array: Any, box: tuple[slice, ...]) -> Any:
    return array[box]


def _variables(arrays: Mapping[str, Any]) -> dict[str, xr.Variable]:
    """Arrays that do not name their dimensions share those of the largest, where they fit."""
    sizes: dict[Any, int] = {}
    found = {}
    for name, array in sorted(arrays.items(), key=lambda item: -item[1].size):
        usual = (name,) if array.ndim == 1 else default_dims(array.ndim)
        unnamed = [
            dim if sizes.get(dim, size) == size else f"{name}_{dim}"
            for dim, size in zip(usual, array.shape, strict=True)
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


def _members(node: Any) -> dict[str, Any]:
    return dict(sorted(node.members())) if isinstance(node, zarr.Group) else {}


def _has_data(node: Any) -> bool:
    if isinstance(node, zarr.Array):
        return node.ndim >= 2
    if ome.find_image(node.attrs):
        return True
    return any(array.ndim >= 2 for array in node.array_values())


def _root_in_zip(path: Path) -> str:
    """Most tools zip the folder itself, and not what is in it."""
    with zipfile.ZipFile(path) as archive:
        names = [PurePosixPath(name) for name in archive.namelist()]
    roots = [name.parent for name in names if name.name in METADATA]
    if not roots:
        raise PoolingError("it is a zip file with no Zarr store inside. Unpack it first.")
    return "/".join(min(roots, key=lambda root: len(root.parts)).parts)


def _decoded_fill(value: Any) -> Any:
    """In Zarr 3, xarray writes a float's _FillValue as the base64 of a double."""
    if isinstance(value, list) and len(value) == 2:
        return complex(*map(_decoded_fill, value))
    if isinstance(value, str) and len(value) == 12 and value.endswith("="):
        return struct.unpack("<d", base64.b64decode(value))[0]
    return value


def _storable(attrs: Mapping[Any, Any]) -> dict[str, Any]:
    def plain(value: Any) -> Any:
        return value.decode(errors="replace") if isinstance(value, bytes) else value.tolist()

    return {
        key: value if key == "_FillValue" else json.loads(json.dumps(value, default=plain))
        for key, value in attrs.items()
    }
