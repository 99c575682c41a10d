"""A result lies where its source does, and keeps what describes it."""

import numpy as np
import pyproj
import pytest
import rasterio
import xarray as xr
import zarr
from affine import Affine
from numpy.testing import assert_allclose, assert_array_equal
from rasterio.warp import transform

from tests.formats.helpers import UTM, opened, pooled, run
from tests.labelled.helpers import pool, pool_backward, ramp
from tests.labels.helpers import PLANE, grid_file, pyramid, tiff
from tests.pyramids import open_tree
from xpool import PoolingError

POLAR = pyproj.Transformer.from_crs(3413, 4326, always_xy=True)


def arctic(size=12):
    """Cells of 25 km around the pole."""
    axis = (np.arange(size) - (size - 1) / 2) * 25e3
    lon, lat = POLAR.transform(*np.meshgrid(axis, axis))
    return ramp(y=size, x=size).assign_coords(lat=(PLANE, lat), lon=(PLANE, lon)).rename("v")


def metres_off(result, window, size=12):
    centres = (np.arange(result.sizes["x"]) * window + (window - size) / 2) * 25e3
    x, y = POLAR.transform(result.lon.values, result.lat.values, direction="INVERSE")
    return np.hypot(x - centres, y - centres[:, None])


@pytest.mark.parametrize("window", [2, 3, 4, 5])
def test_centres_around_the_pole(window):
    assert metres_off(pool(arctic(), window=window, ceil_mode=True), window).max() < 100


def test_a_window_is_placed_by_the_cells_that_have_a_place(tmp_path):
    source = arctic()
    for name in ("lat", "lon"):
        source[name][:4, :4] = source[name][5:7, 5:7] = source[name][8:, 9:11] = np.nan
    result = pool(source, window=4)
    off = metres_off(result, 4).ravel()
    assert np.isnan(off[0])
    assert off[1:].max() < 100
    source.to_netcdf(tmp_path / "in.nc")
    for other in (
        pool(source.chunk(3), window=4),
        pooled(tmp_path / "in.nc", window=4, chunks={"y": 4, "x": 4}),
    ):
        assert_array_equal([other.lat, other.lon], [result.lat, result.lon])


def test_a_regular_grid_in_two_dimensions_stays_regular():
    lon, lat = np.meshgrid([330.0, 350, 10, 30], [40.0, 60])
    result = pool(ramp(y=2, x=4).assign_coords(lat=(PLANE, lat), lon=(PLANE, lon)), window=2)
    assert (result.lat.values.tolist(), result.lon.values.tolist()) == ([[50, 50]], [[340, 20]])


@pytest.mark.parametrize(
    ("names", "units"),
    [
        (("XLAT_M", "XLONG_M"), ("degrees latitude", "degrees longitude")),
        (("lat_rho", "lon_rho"), ("", "")),
        (("cell_latitude", "cell_longitude"), ("degrees", "degrees")),
    ],
)
@pytest.mark.parametrize("chosen", [False, True])
def test_longitudes_listed_as_data_cross_the_date_line(names, units, chosen):
    angles = ([[60.0, 60], [61, 61]], [[179.0, -179]] * 2)
    source = xr.Dataset(
        {"v": ramp(y=2, x=2), "long_term": ramp(y=2, x=2).assign_attrs(units="degC")}
    )
    for name, values, unit in zip(names, angles, units, strict=True):
        source[name] = (PLANE, values, {"units": unit})
    result = pool(source, "max", window=2, variables=list(source) if chosen else None)
    assert (abs(result[names[1]].item()), result.long_term.item()) == (180, 3)


@pytest.mark.parametrize("chunks", [None, 4])
def test_a_gradient_or_weights_on_another_curvilinear_grid_are_refused(chunks):
    source = arctic().chunk(chunks) if chunks else arctic()
    grad = xr.ones_like(pool(source, window=2))
    assert_allclose(pool_backward(source, grad, window=2), 0.25)
    with pytest.raises(PoolingError, match="'lon' of grad is not that of the forward result"):
        pool_backward(source, grad[::-1], window=2).compute()
    with pytest.raises(PoolingError, match="'lon' of the weights is not that of the source"):
        pool(source, window=2, weights=source[::-1]).compute()


def hybrid():
    peak = xr.DataArray(np.pad(np.full((2, 2), 1000.0), 1), dims=PLANE)
    terms = {"formula_terms": "a: lev b: sigma orog: orog"}
    variables = {
        "v": ramp(lev=1, y=4, x=4),
        "w": ramp(y=4, x=4),
        "sigma": ("lev", [0.9]),
        "orog": peak,
    }
    return xr.Dataset(variables, {"lev": ("lev", [20.0], terms)})


@pytest.mark.parametrize("reduction", ["auto", "count"])
def test_orography_among_the_coordinates_is_averaged(reduction):
    assert pool(hybrid().set_coords("orog"), reduction, window=4).orog.item() == 250


def test_chosen_variables_bring_their_formula_terms(tmp_path):
    hybrid().to_netcdf(tmp_path / "in.nc")
    result = pooled(tmp_path / "in.nc", window=4, variables="v", reduction={"v": "max"})
    assert ({*result}, result.orog.item()) == ({"v", "sigma", "orog"}, 250)
    assert "formula_terms" in result.lev.attrs
    gradient = pool_backward(hybrid(), result, window=4, variables="v")
    assert "formula_terms" not in gradient.lev.attrs
    with rasterio.open(run(tmp_path / "in.nc", tmp_path / "out.tif", variables="v")) as image:
        assert image.count == 1


def test_cell_sizes_grow():
    source = (
        ramp(y=4, x=6).assign_coords(dy=-25.0, dx=("x", [1.0, 2, 3, 4, 5, 6])).to_dataset(name="v")
    )
    source = source.assign(RDX=("time", [0.5])).assign_attrs(dx=10, cellsize=3)
    result = pool(source, window=(2, 3))
    assert (result.dy.item(), result.dx.values.tolist()) == (-50, [6, 15])
    assert (result.RDX.item(), result.attrs["dx"]) == (pytest.approx(1 / 6), 30)
    assert "cellsize" not in result.attrs


@pytest.mark.parametrize("suffix", [".nc", ".zarr"])
def test_each_variable_keeps_its_own_height(tmp_path, suffix):
    with grid_file(tmp_path / "in.nc") as file:
        file.createVariable("bare", "f4", PLANE)[:] = 1
        for name in ("tas", "uas"):
            file.createVariable(f"z_{name}", "f8")[...] = 2
            file.createVariable(name, "f4", PLANE).coordinates = f"z_{name}"
    results = [
        pooled(tmp_path / "in.nc", suffix),
        pool(xr.load_dataset(tmp_path / "in.nc"), window=2),
    ]
    for result in results:
        listed = {name: one.encoding.get("coordinates") for name, one in result.items()}
        assert listed == {"bare": None, "tas": "z_tas", "uas": "z_uas"}
    assert {*pooled(tmp_path / "in.nc", suffix, variables="tas").coords} == {"z_tas"}


@pytest.mark.parametrize("format", ["NETCDF4", "NETCDF3_CLASSIC"])
def test_an_unlimited_dimension_stays_so(tmp_path, format):
    with grid_file(tmp_path / "in.nc", format, time=None) as file:
        file.createVariable("v", "f4", ("time", *PLANE))[:3] = ramp(t=3, y=4, x=4).values
    result = pooled(tmp_path / "in.nc", reduction="max")
    assert (result.encoding["unlimited_dims"], result.v[2, 1, 1]) == ({"time"}, 47)
    assert pool(xr.load_dataset(tmp_path / "in.nc"), window=2).encoding["unlimited_dims"] == {
        "time"
    }


@pytest.mark.parametrize(
    ("units", "metres", "false_easting"),
    [("km", 1000, 500), ("km", 1000, 5e5), ("ft", 0.3048, 5e5 / 0.3048)],
)
@pytest.mark.parametrize("mapping_dims", [(), ("crs",)])
def test_false_eastings_are_in_the_coordinates_unit(
    tmp_path, units, metres, false_easting, mapping_dims
):
    mapping = pyproj.CRS(32632).to_cf() | {"false_easting": false_easting}
    del mapping["crs_wkt"]
    steps = np.array([-1.5, -0.5, 0.5, 1.5])
    coords = {
        dim: (dim, at / metres + steps, {"units": units}) for dim, at in (("y", 5e6), ("x", 5e5))
    }
    coords["crs"] = (mapping_dims, np.zeros([1] * len(mapping_dims)), mapping)
    xr.Dataset({"v": ramp(y=4, x=4).assign_attrs(grid_mapping="crs")}, coords).to_netcdf(
        tmp_path / "in.nc"
    )
    with rasterio.open(run(tmp_path / "in.nc", tmp_path / "out.tif")) as result:
        x, y = result.transform * (1, 1)
        assert transform(result.crs, "EPSG:4326", [x], [y])[0][0] == pytest.approx(9)
    store = run(tmp_path / "in.nc", tmp_path / "out.zarr", zarr_format=2)
    with rasterio.open(f'ZARR:"{store}":/v') as result:
        x, y = result.transform * (1, 1)
        assert transform(result.crs, "EPSG:4326", [x], [y])[0][0] == pytest.approx(9)


@pytest.mark.parametrize("on_array", [False, True])
@pytest.mark.parametrize(
    ("registration", "corner"), [("pixel", (5000, 9000)), ("node", (5015, 8985))]
)
def test_zarrs_conventions_place_a_source(tmp_path, on_array, registration, corner):
    attrs = {"proj:code": UTM["crs"], "spatial:dimensions": ["a", "b"]}
    attrs |= {"spatial:transform": [30, 0, corner[0], 0, -30, corner[1]]}
    attrs |= {"spatial:registration": registration}
    source = ramp(a=4, b=4, c=2).assign_attrs(attrs if on_array else {}).to_dataset(name="v")
    source.assign_attrs({} if on_array else attrs).to_zarr(tmp_path / "in.zarr")
    with rasterio.open(run(tmp_path / "in.zarr", tmp_path / "out.tif")) as result:
        assert (result.crs, result.transform) == (UTM["crs"], Affine(60, 0, 5000, 0, -60, 9000))
    assert pool(xr.open_zarr(tmp_path / "in.zarr"), window=2).b.values.tolist() == [5030, 5090]


def test_a_rotated_grid_is_in_zarrs_conventions(tmp_path):
    path = tiff(
        tmp_path / "in.tif", np.ones((1, 4, 4), "u1"), transform=Affine(3, 4, 50, 4, -3, 90)
    )
    attrs = zarr.open_array(run(path, tmp_path / "out.zarr") / "data").attrs
    assert (attrs["proj:code"], attrs["spatial:transform"]) == (UTM["crs"], [6, 8, 50, 8, -6, 90])


def test_an_uneven_pyramid_keeps_its_crs(tmp_path):
    mapping = {"crs": ((), 0, pyproj.CRS(3413).to_cf()), "y": [0, 1, 3, 9], "x": [0, 1, 2, 3]}
    ramp(y=4, x=4).assign_coords(mapping).rename("v").to_netcdf(tmp_path / "in.nc")
    pyramid(tmp_path / "in.nc", tmp_path / "out.zarr", levels=2)
    assert open_tree(tmp_path / "out.zarr")["1"].attrs["proj:code"] == "EPSG:3413"


def test_an_ome_zarr_keeps_a_crs_and_uneven_times(tmp_path):
    source = opened(tiff(tmp_path / "in.tif", np.ones((3, 4, 4), "u1"))).rename(band="time")
    source["time"] = ("time", [0, 31, 59], {"units": "days since 2001-01-01"})
    source.drop_encoding().to_netcdf(tmp_path / "in.nc")
    pyramid(tmp_path / "in.nc", tmp_path / "out.ome.zarr", levels=2)
    assert pooled(tmp_path / "out.ome.zarr").time.dt.month.values.tolist() == [1, 2, 3]
    level = run(tmp_path / "out.ome.zarr", tmp_path / "level.tif", window=1, group="1")
    with rasterio.open(level) as result:
        assert (result.crs, result.transform) == (UTM["crs"], Affine(60, 0, 5000, 0, -60, 9000))


def ome_axes(path):
    return zarr.open_group(path, mode="r").attrs["ome"]["multiscales"][0]["axes"]


@pytest.mark.parametrize(
    ("units", "spelled"),
    [
        ("um", "micrometer"),
        ("\u00b5m", "micrometer"),
        ("Microns", "micrometer"),
        ("metres", "meter"),
        ("nm", "nanometer"),
    ],
)
def test_ome_units(tmp_path, units, spelled):
    coords = {dim: (dim, np.arange(4.0), {"units": units}) for dim in PLANE}
    ramp(y=4, x=4).assign_coords(coords).rename("v").to_netcdf(tmp_path / "in.nc")
    pyramid(tmp_path / "in.nc", tmp_path / "out.ome.zarr", levels=2)
    assert [axis["unit"] for axis in ome_axes(tmp_path / "out.ome.zarr")] == [spelled] * 2


@pytest.mark.parametrize("dims", [["z", "y"], ["x", "z"]])
def test_a_volume_keeps_its_order_of_axes(tmp_path, dims):
    ramp(z=4, y=8, x=16).rename("v").to_netcdf(tmp_path / "in.nc")
    pyramid(tmp_path / "in.nc", tmp_path / "a.ome.zarr", levels=2, dims=dims)
    pyramid(tmp_path / "a.ome.zarr", tmp_path / "b.ome.zarr", levels=2, dims=dims)
    for name in ("a.ome.zarr", "b.ome.zarr"):
        assert [tuple(axis.values()) for axis in ome_axes(tmp_path / name)] == [
            (d, "space") for d in "zyx"
        ]
        assert_array_equal(zarr.open_array(tmp_path / name / "0"), ramp(z=4, y=8, x=16))
