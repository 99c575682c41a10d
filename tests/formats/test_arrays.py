"""Reading Zarr, OME-Zarr and .npy."""

import shutil

import numpy as np
import pytest
import rasterio
import xarray as xr
import zarr
from numpy.testing import assert_array_equal
from rasterio.crs import CRS

from tests.formats.helpers import pooled, run
from tests.labelled.helpers import by_two, globe, ramp
from xpool import PoolingError

VERSIONS = pytest.mark.parametrize("version", [2, 3])
IMAGE = ramp("uint16", c=2, y=4, x=6).values


@VERSIONS
@pytest.mark.parametrize("layout", ["plain", "unconsolidated", "group", "zip", "zipped folder"])
def test_stores_that_xarray_wrote(tmp_path, version, layout):
    source = (
        globe().where(globe() > 0).to_dataset().assign(packed=lambda d: d.sst, zeros=0 * globe())
    )
    source = source.expand_dims(time=np.array(["2001-02-03"], "M8[ns]"))
    source.coords["run"] = ("time", ["first"])
    path = tmp_path / "in.zarr"
    source.to_zarr(
        path,
        group="a/b" if layout == "group" else None,
        zarr_format=version,
        consolidated=layout != "unconsolidated",
        encoding={
            "sst": {"_FillValue": 1e20, "chunks": (1, 3, 3)},
            "packed": {"dtype": "int16", "scale_factor": 0.5, "_FillValue": -9},
        },
    )
    if layout.startswith("zip"):
        root, base = (path, ".") if layout == "zip" else (tmp_path, path.name)
        path = tmp_path / shutil.make_archive(str(path), "zip", root, base)
    result = pooled(path, group="a/b" if layout == "group" else None)
    xr.testing.assert_allclose(result, source.coarsen(lat=2, lon=2).mean())


def test_shards(tmp_path):
    encoding = {"sst": {"chunks": (1, 3), "shards": (2, 6)}}
    globe().to_zarr(tmp_path / "in.zarr", encoding=encoding)
    assert_array_equal(pooled(tmp_path / "in.zarr", chunks={"lon": 2}).sst, by_two(globe().values))


@VERSIONS
def test_a_bare_array_has_real_zeros(tmp_path, version):
    zarr.create_array(tmp_path / "in.zarr", data=IMAGE, zarr_format=version, fill_value=0)
    result = pooled(tmp_path / "in.zarr")["data"]
    assert result.dims == ("channel", "y", "x")
    assert_array_equal(result, by_two(IMAGE))


@VERSIONS
def test_a_group_of_arrays_without_dimension_names(tmp_path, version):
    group = zarr.create_group(tmp_path / "in.zarr", zarr_format=version)
    group["images"], group["labels"], group["masks"] = IMAGE, np.arange(2), IMAGE[:1]
    result = pooled(tmp_path / "in.zarr")
    assert_array_equal(result.images, by_two(IMAGE))
    assert_array_equal(result.masks, by_two(IMAGE[:1]))
    assert_array_equal(result.labels, [0, 1])
    assert_array_equal(pooled(tmp_path / "in.zarr", group="masks")["data"], result.masks)


def test_a_crs_as_gdal_stores_it(tmp_path):
    source = ramp(Y=2, X=2).assign_coords(Y=[30.0, 10], X=[10.0, 30]).rename("v")
    source.attrs["_CRS"] = {"wkt": CRS.from_epsg(32618).to_wkt()}
    source.to_zarr(tmp_path / "in.zarr", zarr_format=2)
    for target in ("out.nc", "out.tif"):
        with rasterio.open(run(tmp_path / "in.zarr", tmp_path / target, window=1)) as raster:
            assert raster.crs.to_epsg() == 32618


@VERSIONS
@pytest.mark.parametrize("inside", ["", "0"])
def test_ome_zarr_gives_its_full_resolution_with_axes_and_scale(tmp_path, version, inside):
    root = zarr.create_group(tmp_path / "in.ome.zarr", zarr_format=version)
    group = root.create_group(inside) if inside else root
    group["s0"], group["s1"] = IMAGE, IMAGE[:, ::2, ::2]
    space = [{"name": name, "type": "space", "unit": "micrometer"} for name in "yx"]
    steps = [
        {"type": "scale", "scale": [1, 0.5, 2]},
        {"type": "translation", "translation": [0, 10, 0]},
    ]
    image = {
        "axes": [{"name": "c", "type": "channel"}, *space],
        "datasets": [{"path": "s0", "coordinateTransformations": steps}, {"path": "s1"}],
    }
    described = {"multiscales": [image]}
    group.attrs.update(described if version == 2 else {"ome": described})
    result = pooled(tmp_path / "in.ome.zarr")
    assert result["data"].dims == ("c", "y", "x")
    assert_array_equal(result["data"], by_two(IMAGE))
    assert (list(result.y), list(result.x)) == ([10.25, 11.25], [1, 5, 9])
    assert result.x.units == "micrometer"


@pytest.mark.parametrize("dtype", [">f4", "uint8", "float16", "bool", "complex64"])
def test_npy_of_any_type_and_order(tmp_path, dtype):
    values = np.asfortranarray(IMAGE[None].astype(dtype))
    np.save(tmp_path / "in.npy", values)
    result = pooled(tmp_path / "in.npy", ".zarr")["data"]
    assert result.dims == ("batch", "channel", "y", "x")
    assert_array_equal(result, by_two(values.astype(complex)))


@pytest.mark.parametrize(
    ("values", "message"),
    [(np.array([[None]]), "pickled"), (np.arange(4), "nothing to pool"), (1, "nothing to pool")],
)
def test_npy_without_a_plane_of_numbers(tmp_path, values, message):
    np.save(tmp_path / "in.npy", values)
    with pytest.raises(PoolingError, match=message):
        pooled(tmp_path / "in.npy")
