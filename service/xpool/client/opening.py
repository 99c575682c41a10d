"""Opening a result where it is, lazily."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import dask.array as da
import xarray as xr
import zarr

from xpool.client.connection import Connection
from xpool.client.remote import RemoteFile, remote_store
from xpool.formats.npy.reader import Header
from xpool.formats.variables import UNNAMED, default_dims
from xpool.formats.zarr.ome import axis_coords, find_image

_Result: TypeAlias = xr.Dataset | xr.DataTree


def open_result(connection: Connection, path: str, is_pyramid: bool) -> _Result:
    if path.endswith(".zarr"):
        return _named(_zarr(remote_store(connection, path), is_pyramid), connection, path)
    head = connection.send("HEAD", path, headers={"Accept-Encoding": "identity"})
    file = RemoteFile(connection, path, int(head.headers["Content-Length"]))
    if path.endswith(".nc"):
        return _named(xr.open_dataset(file.open(), engine="h5netcdf", chunks={}), connection, path)
    if path.endswith(".npy"):
        header = Header.read(file.open(), file.size)
        cells = header.variable(file, default_dims(len(header.shape)))
        return xr.Dataset({UNNAMED: cells}).chunk("auto")
    # Imported on demand: GDAL takes long to load.
    from xpool.client.rasters import open_overviews, open_raster

    return open_overviews(file) if is_pyramid else open_raster(file)


def _named(result: _Result, connection: Connection, path: str) -> _Result:
    """xarray would take a store's path for a local one."""
    for node in result.subtree if isinstance(result, xr.DataTree) else [result]:
        node.encoding["source"] = f"{connection.url}/{path}"
    return result


def _zarr(store: Any, is_pyramid: bool) -> _Result:
    if not is_pyramid:
        return xr.open_dataset(store, engine="zarr", consolidated=True, chunks={})
    root: Any = zarr.open_group(store, mode="r")
    images = {"": root} if find_image(root.attrs) else dict(root.members(max_depth=None))
    levels = {
        f"{path}/{one['path']}": _ome_level(group[one["path"]], image["axes"], one)
        for path, group in images.items()
        if (image := find_image(group.attrs))
        for one in image["datasets"]
    }
    if not levels:
        return xr.open_datatree(store, engine="zarr", consolidated=True, chunks={})
    return xr.DataTree.from_dict(levels)


def _ome_level(array: Any, axes: list[dict[str, str]], level: Mapping[str, Any]) -> xr.Dataset:
    described = dict(array.attrs)
    if "_FillValue" in described:
        described["_FillValue"] = array.fill_value
    pixels = ([axis["name"] for axis in axes], da.from_zarr(array), described)
    dataset = xr.Dataset({"data": pixels}, axis_coords(axes, array.shape, level))
    return xr.decode_cf(dataset, decode_times=False, decode_timedelta=False)
