"""Opening a GeoTIFF on a service, lazily."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import dask.array as da
import numpy as np
import rasterio
import rioxarray
import xarray as xr
from rasterio.windows import Window

from xpool.client.remote import RemoteFile
from xpool.formats.deferred_errors import DeferredIOError
from xpool.formats.tiff.gdal_files import IMAGE, GdalFolder
from xpool.graph.lazy import as_dask
from xpool.labels.attributes import without
from xpool.labels.decoding import ATTRIBUTES, as_floats

_CHUNKS = (1, 2048, 2048)


def open_raster(file: RemoteFile, **level: int) -> xr.Dataset:
    with _opened(rioxarray.open_rasterio, file, lock=False, **level) as labels:
        cells = _Cells(file, level, labels.shape, labels.dtype)
        meta = np.empty((0, 0, 0), cells.dtype)
        values = da.from_array(cells, _CHUNKS, name=False, fancy=False, meta=meta)
        pixels = xr.DataArray(values, labels.coords, labels.dims, attrs=labels.attrs)
        pixels.encoding["grid_mapping"] = labels.rio.grid_mapping
    # rioxarray always gives these, and they would make floats of integers.
    if (pixels.attrs.get("scale_factor"), pixels.attrs.get("add_offset")) == (1, 0):
        del pixels.attrs["scale_factor"], pixels.attrs["add_offset"]
    if "scales" in pixels.attrs or "offsets" in pixels.attrs:  # xarray knows no packing by band.
        pixels = pixels.copy(data=as_dask(as_floats("data", pixels.variable)))
        pixels.attrs = without(pixels.attrs, *ATTRIBUTES)
    dataset = pixels.to_dataset(name="data")
    return xr.decode_cf(dataset, decode_times=False, decode_timedelta=False)


def open_overviews(file: RemoteFile) -> xr.DataTree:
    with _opened(rasterio.open, file) as raster:
        count = len(raster.overviews(1))
    coarser = {str(n + 1): open_raster(file, overview_level=n) for n in range(count)}
    return xr.DataTree.from_dict({"0": open_raster(file), **coarser})


@dataclass
class _Cells:
    """A raster's pixels for Dask. Each read opens it anew, as a handle cannot change threads."""

    file: RemoteFile
    level: dict[str, int]
    shape: tuple[int, int, int]
    dtype: np.dtype[Any]
    ndim = 3

    def __getitem__(self, box: tuple[slice, slice, slice]) -> Any:
        with _opened(rasterio.open, self.file, **self.level) as raster:
            window = Window.from_slices(*box[1:], *raster.shape)
            return raster.read(raster.indexes[box[0]], window=window)


@contextmanager
def _opened(open_with: Callable[..., Any], file: RemoteFile, **options: Any) -> Iterator[Any]:
    with DeferredIOError() as errors:
        folder = GdalFolder({IMAGE: file.size}, lambda *_: file.open(), errors)
        with open_with(folder.image, opener=folder, driver="GTiff", **options) as opened:
            yield opened
