"""Which dimensions are pooled, in files that do not say so plainly."""

import h5py
import netCDF4
import numpy as np
import pytest
import rasterio
import xarray as xr
import zarr
from numpy.testing import assert_array_equal

from tests.formats.helpers import pooled, run
from tests.labelled.helpers import by_two, pool, ramp
from tests.labels.helpers import pyramid
from tests.pyramids import open_tree
from xpool import PoolingError


def unnamed(path, **arrays):
    if path.suffix == ".npy":
        np.save(path, arrays["data"])
    elif path.suffix == ".zarr":
        group = zarr.create_group(path)
        for name, values in arrays.items():
            group.create_array(name, data=values)
    else:
        with h5py.File(path, "w") as file:
            file.update(arrays)
    return path


@pytest.mark.parametrize("suffix", [".npy", ".zarr", ".h5"])
def test_channels_last_asks_for_dims(tmp_path, suffix):
    images = ramp(n=2, h=16, w=18, c=3).values
    path = unnamed(tmp_path / f"in{suffix}", data=images)
    expected = np.moveaxis(by_two(np.moveaxis(images, -1, 1)), 1, -1)
    with pytest.raises(PoolingError, match="set dims to 1,2; if not, to 2,3"):
        pooled(path)
    assert_array_equal(pooled(path, dims=[1, 2])["data"], expected)
    with rasterio.open(run(path, tmp_path / "out.tif", dims=[-3, -2])) as result:
        assert_array_equal(result.read(1), expected[0, ..., 0])


def test_channels_last_in_python():
    image = xr.DataArray(np.ones((16, 16, 3)))
    with pytest.raises(PoolingError, match="set dims to 0,1"):
        pool(image, window=2)
    assert pool(image, window=2, dims=(0, 1)).shape == (8, 8, 3)
    with pytest.raises(PoolingError, match="no 2 axes 0, 3"):
        pool(image, window=2, dims=(0, 3))


@pytest.mark.parametrize("suffix", [".zarr", ".h5"])
def test_unnamed_arrays_are_pooled_along_their_own_axes(tmp_path, suffix):
    shapes = {"a": (2, 8, 12), "b": (8, 6, 6), "c": (12, 8)}
    arrays = {
        name: np.arange(np.prod(one), dtype=float).reshape(one) for name, one in shapes.items()
    }
    path = unnamed(tmp_path / f"in{suffix}", **arrays)
    forward = run(path, tmp_path / "out.nc")
    pyramid(path, tmp_path / "levels.zarr", levels=2)
    gradient = pooled(path, grad=forward, reduction="sum")
    for name, values in arrays.items():
        assert_array_equal(xr.load_dataset(forward)[name], by_two(values))
        assert_array_equal(open_tree(tmp_path / "levels.zarr")[f"1/{name}"], by_two(values))
        assert_array_equal(by_two(gradient[name].values), by_two(values))


def test_an_unnamed_array_that_is_too_small_is_named(tmp_path):
    path = unnamed(tmp_path / "in.h5", images=np.ones((4, 8, 8)), labels=np.ones((4, 1)))
    with pytest.warns(UserWarning, match=r"'labels' \(smaller than a window"):
        assert list(pool(xr.load_dataset(path, engine="netcdf4"), window=2)) == ["images"]


@pytest.mark.parametrize(
    "other", [{"eta_u": 16, "xi_u": 3}, {"y_20m": 2, "x_20m": 3}, {"p": 17, "q": 20}]
)
def test_a_variable_on_another_grid_is_never_copied(other):
    source = xr.Dataset({"t": ramp(z=2, lat=16, lon=20), "u": ramp(**other), "k": ramp(z=2, s=3)})
    with pytest.warns(UserWarning, match="Left out 'u'"):
        assert list(pool(source, window=2)) == ["t", "k"]
    with pytest.raises(PoolingError, match="Cannot pool 'u'"):
        pool(source, window=2, variables=["t", "u"])


def test_a_spectrum_is_not_pooled():
    assert pool(ramp(line=4, sample=6, wavelength=8), window=2).shape == (2, 3, 8)


def test_a_swath_is_placed_by_a_group_for_geolocation(tmp_path):
    places = xr.Dataset({"lat": ramp(a=4, b=6), "lon": ramp(a=4, b=6)})
    nodes = {"navigation_data": places, "science": xr.Dataset({"v": ramp(a=4, b=6, c=8)})}
    xr.DataTree.from_dict(nodes).to_netcdf(tmp_path / "in.nc")
    result = pooled(tmp_path / "in.nc", group="science").v
    assert (result.shape, {*result.coords}) == ((2, 3, 8), {"lat", "lon"})


def test_latitudes_name_their_dimension():
    source = ramp(a=4, b=6, c=8).assign_coords(lat=("a", range(4)), lon=("b", range(6)))
    assert pool(source, window=2).shape == (2, 3, 8)


@pytest.mark.parametrize("name", ["in.nc", "in.zarr", "in.h5"])
def test_a_swath_is_placed_by_the_group_above(tmp_path, name):
    places = {"Latitude": ramp(scan=8, ray=4) / 9, "Longitude": ramp(scan=8, ray=4) / 7}
    rain, path = ramp(scan=8, ray=4, bin=6), tmp_path / name
    if name == "in.h5":
        unnamed(path, **{f"FS/{n}": one for n, one in places.items()}, **{"FS/SLV/rain": rain})
    else:
        tree = xr.DataTree.from_dict(
            {"FS": xr.Dataset(places), "FS/SLV": xr.Dataset({"rain": rain})}
        )
        (tree.to_zarr if name == "in.zarr" else tree.to_netcdf)(path)
    result = pooled(path, group="FS/SLV")
    assert result.rain.shape == (4, 2, 6)
    assert {*result.rain.coords} == {*places}


@pytest.mark.parametrize("name", ["in.nc", "in.zarr"])
def test_labels_are_found_by_their_paths(tmp_path, name):
    labels = {"coordinates": "/geo/lat ../geo/lon", "grid_mapping": "/crs"}
    nodes = {
        "/": xr.Dataset({"crs": ((), 0, {"grid_mapping_name": "latitude_longitude"})}),
        "geo": xr.Dataset({"lat": ramp(r=4, c=4), "lon": ramp(r=4, c=4)}),
        "science": xr.Dataset({"v": ramp(r=4, c=4).assign_attrs(labels)}),
    }
    tree = xr.DataTree.from_dict(nodes)
    (tree.to_zarr if name == "in.zarr" else tree.to_netcdf)(tmp_path / name)
    with netCDF4.Dataset(run(tmp_path / name, tmp_path / "out.nc", group="science")) as result:
        assert (result["v"].coordinates, result["v"].grid_mapping) == ("lat lon", "crs")
        assert {*result.variables} == {"v", "lat", "lon", "crs"}
