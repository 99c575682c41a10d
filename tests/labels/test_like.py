"""A result on another dataset's grid has that dataset's labels, to the bit."""

import dask
import numpy as np
import pytest
import rasterio
import rioxarray
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from pyproj import CRS

from tests.formats.helpers import load, run
from tests.labels.maps import EAST, NORTH, around, backward, bounded, era, globe, on, pool, raster
from tests.samples import ocean
from xpool_kernels import PoolingError

LAT, LON = (np.arange(7) * 7.1 - 20).astype("f4"), (np.arange(9) * 8.3 - 30).astype("f4")
LONG = ("latitude", "longitude")


def other(vertex="nv"):
    ends = {"latitude": around(LAT, 7.1), "longitude": around(LON, 8.3)}
    return bounded(globe(LAT, LON, LONG), vertex, "_edges", **ends)


def rotated(step, pole=39.25):
    rlat, rlon = ({"standard_name": f"grid_{name}", "units": "degrees"} for name in LONG)
    grid = on(rlat=(np.arange(-6, 6, step), rlat), rlon=(np.arange(-8, 8, step), rlon))
    grid.v.attrs["grid_mapping"] = "pole"
    attrs = {"grid_north_pole_latitude": pole, "grid_north_pole_longitude": -162.0}
    return grid.assign(pole=((), 0, attrs | {"grid_mapping_name": "rotated_latitude_longitude"}))


def in_kilometres():
    metres = raster((12, 15), 1000, 500_000, 6_000_000)
    source = on(**{dim: (metres[dim].values / 1000, {"units": "km"}) for dim in "yx"})
    source.v.attrs["grid_mapping"] = "crs"
    attrs = {k: v for k, v in CRS(32633).to_cf().items() if k != "crs_wkt" and "name" not in k}
    attrs |= {"grid_mapping_name": "transverse_mercator", "false_easting": 500.0}
    return source.assign_coords(crs=((), 0, attrs)), metres


def assert_aligned(result, like):
    xr.align(result, like, join="exact")
    assert (result - like).size == result.size == like.size


LIKES = {
    "dataset": other,
    "array": lambda: other().v,
    "coordinates": lambda: xr.Dataset(coords={"latitude": LAT, "longitude": LON}),
    "transposed": lambda: other().transpose("longitude", "latitude", ...),
    "lazy": lambda: other().assign(v=other().v.chunk(3)),
}


@pytest.mark.parametrize("kind", LIKES)
def test_kinds_of_like(kind):
    like, source = LIKES[kind](), bounded(era(), lon=around(era().lon, 5))
    source["v"] = source.v.chunk()
    source.lat.attrs["actual_range"] = [-90, 90]
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("computed")):
        result = pool(source, like=like)
    assert_aligned(result.v, other().v)
    assert (result.v.dims, result.latitude.dtype) == (LONG, "float32")
    bounds = {} if kind in ("array", "coordinates") else {"bounds": "latitude_edges"}
    assert result.latitude.attrs == NORTH | bounds
    assert {*result.data_vars} == {"v", *(f"{name}_edges" for name in LONG if bounds)}
    if bounds:
        xr.testing.assert_equal(result.latitude_edges, other().latitude_edges)
    assert_allclose(result.v, pool(era(), like=other()).v, 1e-5)


@pytest.mark.parametrize("target", ["out.nc", "out.zarr"])
@pytest.mark.parametrize("packed", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_through_files(tmp_path, target, packed):
    era().to_netcdf(tmp_path / "in.nc")
    packing = {"latitude": {"dtype": "i2", "scale_factor": 0.1, "_FillValue": -999}}
    other().to_netcdf(tmp_path / "like.nc", encoding=packing if packed else {})
    inputs = {"window": None, "like": tmp_path / "like.nc"}
    result, like = load(run(tmp_path / "in.nc", tmp_path / target, **inputs)), load(inputs["like"])
    assert_aligned(result.v, like.v)
    xr.testing.assert_equal(result.longitude_edges, like.longitude_edges)
    back = load(run(tmp_path / "in.nc", tmp_path / "back.nc", grad=tmp_path / target, **inputs))
    xr.testing.assert_allclose(back, backward(era(), result, like=like))


def rasters():
    degrees = raster((7, 9), 10 / 3, -20.1, 60.7, "EPSG:4326")
    gaussian = globe(np.degrees(np.arcsin(np.linspace(-0.99, 0.99, 40))), np.arange(0.0, 360, 5))
    metres = raster((5, 6), 2100.7, 500_100.1, 5_999_000.3)
    return {
        "metres": (raster((40, 50), 300).to_dataset(), metres),
        "degrees": (era(), degrees),
        "gaussian": (gaussian.transpose("lon", "lat"), degrees),
        "kilometres": (in_kilometres()[0], metres),
        "one cell": (raster((40, 50), 300).to_dataset(), raster((1, 1), 2100.7)),
    }


@pytest.mark.parametrize(
    "name", [n if n == "degrees" else pytest.param(n, marks=pytest.mark.slow) for n in rasters()]
)
def test_a_geotiff_stacks_with_like(tmp_path, name):
    source, like = rasters()[name]
    source.to_netcdf(tmp_path / "in.nc")
    like.rio.to_raster(tmp_path / "like.tif")
    inputs = {"window": None, "like": tmp_path / "like.tif"}
    target = run(tmp_path / "in.nc", tmp_path / "out.tif", **inputs)
    with rasterio.open(target) as ours, rasterio.open(inputs["like"]) as theirs:
        assert (ours.transform, ours.crs, ours.shape) == (
            theirs.transform,
            theirs.crs,
            theirs.shape,
        )
        stored = ours.read(1)
    like = rioxarray.open_rasterio(inputs["like"])
    assert_aligned(rioxarray.open_rasterio(target), like)
    result = pool(source, like=like)
    assert_aligned(result.v, like)
    assert (result.rio.transform(), result.rio.crs) == (like.rio.transform(), like.rio.crs)
    assert_allclose(result.v.transpose("y", "x"), stored)
    back = load(run(tmp_path / "in.nc", tmp_path / "back.nc", grad=target, **inputs))
    assert back.v.dims == source.v.dims
    assert_allclose(back.v, backward(source, result, like=like).v)


@pytest.mark.parametrize("target", ["out.nc", "out.zarr"])
def test_other_formats_align_with_a_geotiff(tmp_path, target):
    source, like = rasters()["degrees"]
    source.to_netcdf(tmp_path / "in.nc")
    like.rio.to_raster(path := tmp_path / "like.tif")
    result = load(run(tmp_path / "in.nc", tmp_path / target, window=None, like=path))
    assert_aligned(result.v, rioxarray.open_rasterio(path))


def test_like_in_a_later_step(tmp_path):
    era().to_netcdf(tmp_path / "in.nc")
    other().to_netcdf(like := tmp_path / "like.nc")
    result = load(run(tmp_path / "in.nc", tmp_path / "out.nc", then={"like": str(like)}))
    xr.testing.assert_equal(result, pool(pool(era(), window=2), like=other()))


def test_a_slice_of_a_raster_gives_its_own_transform():
    like = raster((9, 9), 100.1)[2:, 3:]
    result = pool(raster((40, 50), 30), like=like)
    stated = [float(one) for one in result.spatial_ref.GeoTransform.split()]
    assert_allclose(stated, like.rio.transform(recalc=True).to_gdal(), 1e-11)


def test_an_uneven_like_leaves_no_transform():
    like = raster((9, 9), 100).isel(x=[0, 1, 3, 7])
    assert "GeoTransform" not in pool(raster((40, 50), 30), like=like).spatial_ref.attrs


def test_kilometres_against_metres():
    source, metres = in_kilometres()
    assert_array_equal(pool(source, like=metres).v, source.v)
    result = pool(metres, like=source)
    assert_aligned(result, source.v)
    assert_array_equal(result, metres)
    bare = xr.Dataset(coords={dim: source[dim].values for dim in "yx"})
    xr.testing.assert_identical(pool(source, like=bare).x, source.x)


def test_feet_without_units():
    source = raster((8, 8), 10, crs="EPSG:2263")
    like = source.copy().assign_coords(x=source.x.assign_attrs(units="US survey foot"))
    assert_allclose(pool(source, like=like), source)


@pytest.mark.parametrize(
    "extra",
    [
        {"spectrum": ("nv", [1, 2, 3])},
        {"nv": 3},
        {"latitude_edges": ("level", [1, 2, 3])},
        {"lat_bnds": (("lat", "bnds"), around(era().lat, 5))},
    ],
)
def test_names_that_the_source_uses(extra):
    result = pool(era().assign(extra), like=other())
    assert_array_equal(result[result.latitude.bounds], other().latitude_edges)
    for name in extra.keys() - {"lat_bnds"}:
        xr.testing.assert_equal(result[name], era().assign(extra)[name])


def test_coordinates_that_are_not_their_dimensions():
    plain = era()
    indexed = plain.rename_dims(lat="j", lon="i").drop_indexes(["lat", "lon"])
    expected = pool(plain, like=other()).v
    assert_array_equal(pool(indexed, like=other()).v, expected)
    assert_aligned(pool(indexed, like=other()).v, other().v)
    result = pool(expected, like=indexed)
    assert result.dims == ("j", "i")
    assert_array_equal(result.lat, plain.lat)
    numbered = indexed.assign_coords(j=np.arange(37) + 1)
    assert_aligned(pool(numbered.isel(j=slice(9)), like=numbered).v, numbered.v)
    assert_aligned(pool(numbered, like=other()).v, other().v)


def test_options_keep_the_sources_names():
    source = era().assign(w=era().v * 2)
    expected = pool(source, like=other(), weights="w").v
    xr.testing.assert_equal(pool(source.v, like=other(), weights=source.w), expected)
    xr.testing.assert_equal(
        pool(source, like=other(), weights="w", dims=["lat", "lon"]).v, expected
    )
    assert pool(source.v, like=other(), dims=[0, 1]).dims == LONG
    by_row = pool(source.v, like=other(), weights=abs(source.lat) + 1)
    assert by_row.shape == expected.shape


def test_companions_keep_the_sources_names(tmp_path):
    era().to_netcdf(source := tmp_path / "in.nc")
    other().to_netcdf(tmp_path / "like.nc")
    inputs = {"weights": {"source": str(source), "variable": "v"}, "like": tmp_path / "like.nc"}
    inputs["mask"] = {"source": str(source), "variable": "v>1.2"}
    result = load(run(source, tmp_path / "out.nc", window=None, **inputs))
    assert_allclose(result.v, pool(era().where(era().v > 1.2), like=other(), weights=era().v).v)


def test_the_gradient_has_the_sources_names():
    source, like = era(), other().isel(longitude=slice(7))
    result = pool(source, like=like)
    gradient = backward(source, result, like=like)
    assert_aligned(gradient.v, source.v)
    assert_allclose((gradient.v * source.v).sum(), (result.v**2).sum())
    for grad in (result.v.T, result.rename(latitude="lat", longitude="lon"), result.v.values):
        assert_array_equal(backward(source.v, grad, like=like), gradient.v)


def test_rotated_poles():
    expected = pool(rotated(1.0), like=rotated(2.0)).v
    assert_aligned(expected, rotated(2.0).v)
    assert_array_equal(pool(rotated(1.0), like=rotated(2.0).v).v, expected)
    assert_array_equal(pool(rotated(1.0), resolution=2, align="center").v[:6, :8], expected)


def test_a_models_sphere_is_no_other_crs():
    attrs = {"grid_mapping_name": "latitude_longitude", "earth_radius": 6_371_229.0}
    like = raster((3, 4), 10, 0, 50, "EPSG:4326")
    assert_aligned(pool(era().assign_coords(crs=((), 0, attrs)), like=like).v, like)


def curved():
    lat, lon = np.mgrid[:4, :4] + np.eye(4) / 9
    coords = {"lat": (("y", "x"), lat, NORTH), "lon": (("y", "x"), lon, EAST)}
    return xr.DataArray(np.ones((4, 4)), coords, ("y", "x"))


@pytest.mark.parametrize(
    ("source", "like", "words"),
    [
        (raster((4, 4), 30), raster((2, 2), 60, crs="EPSG:32632"), "EPSG:32633.*EPSG:32632"),
        (era(), raster((2, 2), 60), "in degrees, and like in EPSG:32633.*gdalwarp"),
        (raster((4, 4), 1, 0, 9, "EPSG:4326"), raster((2, 2), 2, 0, 9, "EPSG:4267"), "EPSG:4267"),
        (rotated(1.0), era(), "rotated pole, and like in degrees"),
        (rotated(1.0).v, era().v, "rotated pole"),
        (rotated(1.0), rotated(2.0, pole=30), "other parameters"),
        (curved(), era(), "the source is curvilinear"),
        (era(), curved(), "like is curvilinear"),
        (raster((4, 4), 30), raster((2, 2), 60, west=0), "lies beside the source"),
        (era(), "other.nc", "a DataArray or a Dataset"),
        (era(), era().lat, "no rows and columns"),
    ],
)
def test_refusals(source, like, words):
    with pytest.raises(PoolingError, match=words):
        pool(source, like=like)


def test_degrees_that_only_their_names_show(tmp_path):
    ocean().to_netcdf(source := tmp_path / "in.nc")
    like = run(source, tmp_path / "like.tif", window=None, resolution=20)
    assert load(run(source, tmp_path / "out.nc", window=None, like=like)).sst.shape == (3, 10, 18)
