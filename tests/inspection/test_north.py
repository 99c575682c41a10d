"""Which way up a picture is."""

import numpy as np
import pytest
import rioxarray  # noqa: F401 (adds the rio accessor)
import tifffile
import xarray as xr
from affine import Affine

from tests.inspection.pictures import BACK, LAT, LON, MAP, POOLED, assert_shows, on_map, regular


def curvilinear():
    lon, lat = np.meshgrid((LON + 180) % 360 - 180, LAT)
    return on_map(lat=(("y", "x"), lat), lon=(("y", "x"), lon))


def rotated():
    stored = xr.Dataset({"v": (("y", "x"), MAP.T[::-1])})
    return stored.rio.write_crs(32618).rio.write_transform(Affine(1, -10, 500, -10, -1, 900))


STORAGES = {
    "north first": regular,
    "south first": lambda: regular().isel(lat=BACK),
    "east first": lambda: regular().isel(lon=BACK),
    "longitude first": lambda: regular().isel(lat=BACK).transpose(),
    "across the date line": lambda: regular().assign_coords(lon=(LON + 180) % 360 - 180),
    "in metres": lambda: on_map(y=("y", LAT, {"units": "m"}), x=LON).isel(y=BACK),
    "curvilinear": lambda: curvilinear().isel(y=BACK, x=BACK),
    "curvilinear and turned": lambda: curvilinear().rename(y="i", x="j").isel(j=BACK),
    "rotated": rotated,
    "beside the dimensions": lambda: on_map(lat=("y", LAT), lon=("x", LON)).isel(y=BACK, x=BACK),
    "in capitals": lambda: on_map(y=LAT, x=LON).rename(y="Y", x="X").isel(Y=BACK),
    "about a rotated pole": lambda: (
        on_map(y=("y", LAT, {"units": "degrees"}), x=LON).rename(y="rlat", x="rlon").isel(rlat=BACK)
    ),
    "without units": lambda: on_map(y=LAT, x=LON).isel(y=BACK),
    "curvilinear and numbered": lambda: curvilinear().assign_coords(y=range(4), x=range(6)),
    "in numbered rows": lambda: on_map(y=range(4), x=range(6)).rename(y="row", x="col"),
    "an image": lambda: on_map(y=("y", np.arange(4.0), {"units": "micrometer"})),
}


@pytest.mark.parametrize("storage", STORAGES)
def test_north_is_up_and_east_is_right(run, tmp_path, storage):
    preview = run(STORAGES[storage](), window=2)
    assert_shows(preview().source, MAP)
    assert_shows(preview().result, POOLED)
    assert (preview().source.shape, preview().result.shape) == ((4, 6), (2, 3))
    (tmp_path / "source.nc").unlink()
    assert_shows(preview().result, POOLED)


@pytest.mark.parametrize("format", ["zarr", "geotiff", "npy"])
@pytest.mark.parametrize("name", ["cells.ome.tif", "plain.tif", "array.npy"])
def test_an_image_keeps_its_first_row_on_top(run, tmp_path, name, format):
    (np.save if name.endswith(".npy") else tifffile.imwrite)(tmp_path / name, MAP)
    preview = run(tmp_path / name, format=format, window=2)()
    assert_shows(preview.source, MAP)
    assert_shows(preview.result, POOLED)


def test_a_result_is_turned_by_its_own_coordinates(run, tmp_path):
    preview = run(regular(), window=2)
    regular().isel(lat=BACK, lon=BACK).to_netcdf(tmp_path / "source.nc")
    assert_shows(preview().source, MAP)
    assert_shows(preview().result, POOLED)


@pytest.mark.parametrize("format", ["zarr", "geotiff", "ome-zarr", "npy"])
@pytest.mark.parametrize("storage", ["north first", "south first", "longitude first"])
def test_north_is_up_in_each_format(run, storage, format):
    how = {"process": "pyramid", "levels": 2} if format == "ome-zarr" else {"window": 2}
    preview = run(STORAGES[storage](), format=format, **how)()
    assert_shows(preview.source, MAP)
    assert_shows(preview.result, POOLED)


@pytest.mark.parametrize("storage", ["north first", "south first", "east first"])
def test_north_is_up_at_a_resolution(run, storage):
    preview = run(STORAGES[storage](), resolution=(20, 2), align="source")()
    assert_shows(preview.result, POOLED)


@pytest.mark.parametrize("format", ["zarr", "geotiff", "npy"])
def test_a_result_on_another_s_grid_has_north_up_too(run, tmp_path, format):
    like = xr.Dataset(coords={"latitude": [5.0, 25], "longitude": [177.5, 179.5, 181.5]})
    like.to_netcdf(path := tmp_path / "grid.nc")
    preview = run(regular(), format=format, like=str(path), reduction="max")
    assert_shows(preview().source, MAP)
    assert_shows(preview().result, MAP[1::2, 1::2])
    path.unlink()
    assert_shows(preview().result, MAP[1::2, 1::2][:: -1 if format == "npy" else 1])
    assert "grid.nc" in preview().notes[0]
