"""Where the cells of a grid lie, and which of the source's are under them."""

import numpy as np
import pytest
import rasterio
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

from tests.formats.helpers import load, run
from tests.labels.maps import (
    EAST,
    NORTH,
    around,
    bounded,
    ends_of,
    era,
    globe,
    on,
    pool,
    raster,
    slow_sum,
)
from xpool_kernels import PoolingError

GAUSSIAN = np.degrees(np.arcsin(np.polynomial.legendre.leggauss(24)[0]))
LAT, LON = np.arange(-85.0, 90, 10), np.arange(-175.0, 180, 10)
SOURCES = {
    "poles": era(),
    "rising": globe(LAT, LON),
    "falling": globe(LAT[::-1], LON[::-1]),
    "gaussian": globe(GAUSSIAN, np.arange(48) * 7.5),
    "uneven": globe(np.r_[-89, GAUSSIAN, 89], LON),
    "transposed": era().transpose("lon", "lat"),
    "seam": globe(LAT[3:9], np.r_[330:360:4, 2:40:4].astype(float)),
    "date line": globe(LAT[3:9], np.r_[150:180:4, -178:-140:4].astype(float)),
    "nearly round": globe(LAT, np.arange(1.0, 357, 3)),
    "integers": globe(np.arange(-60, 61, 6), np.arange(0, 360, 6, dtype="uint16")),
    "gaps": bounded(globe(LAT, LON), lat=around(LAT, 6), lon=around(LON, 4)),
    "wrapped bounds": bounded(globe(LAT, LON + 175), lon=around(LON + 175, 10) % 360),
    "one row": bounded(globe([10.0], LON), lat=[[0, 20]]),
    "one column": bounded(globe(LAT, [180.0]), lon=[[0, 360]]),
}
GRIDS = {
    "coarse": {"resolution": 15},
    "odd": {"resolution": (7, 11)},
    "centred": {"resolution": 12, "align": "center"},
    "from the source": {"resolution": 13, "align": "source"},
    "fine": {"resolution": 3},
    "size": {"size": {"lat": 5, "lon": 7}},
    "like": {"like": globe(np.arange(90.0, -91, -12), np.arange(-180.0, 180, 24))},
    "like, falling": {"like": globe(np.r_[-90, GAUSSIAN, 90], np.arange(350.0, -1, -10))},
}


@pytest.mark.parametrize("grid", GRIDS)
@pytest.mark.parametrize("name", SOURCES)
def test_sums_are_those_of_the_overlaps(name, grid):
    source = SOURCES[name]
    result = pool(source, "sum", **GRIDS[grid])
    assert result.v.dims == source.v.dims
    if name == "gaussian":
        edges = np.r_[-90, (GAUSSIAN[:-1] + GAUSSIAN[1:]) / 2, 90]
        source = bounded(source, lat=np.c_[edges[:-1], edges[1:]])
    assert_allclose(result.v.transpose("lat", "lon"), slow_sum(source, result), 1e-10)
    assert_allclose(result.v.sum(), source.v.sum(), 1e-12)
    assert abs(result.lat).max() <= 90


@pytest.mark.parametrize("grid", ["odd", "centred", "like", "like, falling"])
@pytest.mark.parametrize("name", ["poles", "falling", "seam", "gaps"])
def test_each_centre_is_in_one_window(name, grid):
    result = pool(SOURCES[name], "sum", overlap="center", **GRIDS[grid])
    assert_allclose(result.v.sum(), SOURCES[name].v.sum(), 1e-12)


@pytest.mark.parametrize("name", ["poles", "uneven", "falling", "wrapped bounds"])
def test_shares_and_areas_agree(name):
    areas = pool(SOURCES[name], "count", resolution=(7, 11), weights="area")
    heights = np.diff(np.sin(np.radians(ends_of(areas, "lat"))))
    widths = np.radians(np.diff(ends_of(areas, "lon")))
    assert_allclose(areas.v, 6_371_000**2 * heights * widths.T, 1e-11)


@pytest.mark.parametrize(
    ("align", "shape", "corner", "first_row"),
    [
        ("edge", (120, 240), (89.25, 0.75), [90, 88.5]),
        ("center", (121, 240), (90, 0), [90, 89.25]),
        ("source", (120, 240), (89.25, 0.625), [90, 88.5]),
    ],
)
def test_a_global_grid(align, shape, corner, first_row):
    source = globe(np.linspace(90, -90, 721, dtype="f4"), np.arange(1440, dtype="f4") / 4)
    result = pool(source, resolution=1.5, align=align)
    assert (result.v.shape, (result.lat[0], result.lon[0])) == (shape, corner)
    assert_array_equal(result.lat_bnds[0], first_row)


def test_more_rows_than_a_pole_has_room_for():
    result = pool(era(30), size=(21, 12))
    assert result.v.notnull().all()
    assert (np.diff(result.lat) < 0).all()


@pytest.mark.parametrize("last", [360, 0])
def test_a_repeated_column_counts_once(last):
    source = era()
    cyclic = xr.concat([source, source.isel(lon=[0]).assign_coords(lon=[last])], "lon")
    xr.testing.assert_equal(pool(cyclic, "sum", resolution=12), pool(source, "sum", resolution=12))


def test_a_circle_with_few_decimals_is_one():
    source = globe(LAT, (np.arange(1080) / 3 + 1 / 6).round(3))
    result = pool(source, "sum", resolution=10)
    assert result.v.shape == (18, 36)
    assert_allclose(result.v.sum(), source.v.sum(), 1e-12)


@pytest.mark.parametrize("stored", ["float32", "widened", "summed", "packed", "float32 bounds"])
@pytest.mark.parametrize("overlap", ["fraction", "touch", "center"])
def test_rounding_leaves_no_slivers(stored, overlap):
    def coordinate(first, attrs):
        exact = first + 0.05 + np.arange(30) / 10
        packed = np.round((exact - first) * 20).astype("i2")
        return {
            "float32": (exact.astype("f4"), attrs),
            "widened": (exact.astype("f4").astype(float), attrs),
            "summed": (first - 0.05 + np.full(30, 0.1).cumsum(), attrs),
            "packed": (packed, attrs | {"scale_factor": 0.05, "add_offset": first}),
        }.get(stored, (exact, attrs))

    source = on(lat=coordinate(60.0, NORTH), lon=coordinate(351.0, EAST))
    if stored == "float32 bounds":
        ends = {name: around(source[name], 0.1).astype("f4") for name in ("lat", "lon")}
        source = bounded(source, **ends)
    result = pool(source, "count", resolution=0.3, overlap=overlap)
    assert_array_equal(result.v, np.full((10, 10), 9))
    assert_array_equal(result.lon[:3], [351.15, 351.45, 351.75])
    like = result.assign_coords(lon=result.lon.astype("f4") - 360).drop_vars("lon_bnds")
    assert_array_equal(pool(source, "count", like=like, overlap=overlap).v, result.v)


def test_float32_steps_are_the_fractions_that_were_meant():
    source = globe(np.arange(500, 530, dtype="f4") / 10, np.arange(3000, 3030, dtype="f4") / 10)
    assert_array_equal(pool(source, resolution=0.5, align="source").lon[:2], [300.2, 300.7])


@pytest.mark.parametrize("order", [1, -1])
def test_a_centre_on_an_edge_goes_to_the_later_window(order):
    source = on(y=([0.0, 1], {}), x=(np.arange(9.0), {}))
    source["v"] = source.v * 0 + source.x
    like = on(y=([0.0, 1], {}), x=(np.array([1.0, 3, 5])[::order], {}))
    result = pool(source, "sum", like=like, overlap="center")
    assert_array_equal(result.v[0], [1, 5, 9] if order == 1 else [11, 7, 3])


def test_a_target_beyond_the_source_is_missing():
    result = pool(globe([1.0, 3], [1.0, 3]), like=globe([-2.0, 2, 6], [358.0, 2, 6]))
    assert_array_equal(result.v.notnull(), np.outer([0, 1, 0], [0, 1, 0]))


def test_a_geographic_raster_is_in_degrees():
    source = raster((18, 36), 10, -180, 90, "EPSG:4326")
    labelled = globe(source.y.values, source.x.values)
    for options in ({"resolution": 25}, {"resolution": 25, "weights": "area"}, {"like": era(30)}):
        assert_array_equal(pool(source, **options), pool(labelled, **options).v)


def test_depths():
    ends = np.array([[0, 4], [4, 12], [12, 25.0]])
    source = on(depth=(ends.mean(1), {"units": "m"}), lat=(LAT, NORTH), lon=(LON, EAST))
    result = pool(bounded(source, depth=ends), "count", resolution={"depth": 10})
    assert_array_equal(result.depth_bnds, [[0, 10], [10, 20], [20, 30]])
    assert_allclose(result.v[:, 0, 0], [1.75, 0.25 + 8 / 13, 5 / 13])


def test_size_on_axes_without_edges():
    assert_allclose(pool(xr.DataArray(np.ones((5, 7))), "sum", size=(2, 3)), 35 / 6)
    days = np.arange("2020-01-01", "2020-01-06", dtype="M8[D]").astype("M8[ns]")
    source = on(time=(days, {}), name=(list("abcde"), {}))
    source = bounded(source, time=np.c_[days, days + np.timedelta64(1, "D")])
    result = pool(source, "sum", size={"time": 2, "name": 2})
    assert_allclose(result.v.sum(), source.v.sum())
    assert result.name.values.tolist() == ["b", "d"]
    assert_array_equal(result.time, np.array(["2020-01-01T18", "2020-01-04T06"], "M8[ns]"))
    assert_array_equal(
        result.time_bnds.values[[0, 1], [0, 1]], source.time_bnds.values[[0, 4], [0, 1]]
    )


def projected():
    source = on(y=(np.arange(12) * 3.0, {"units": "km"}), x=(np.arange(15) * 3.0, {"units": "km"}))
    lat, lon = xr.broadcast(40 + source.y / 100 + source.x / 900, 5 + source.x / 80 + 0 * source.y)
    return source.assign_coords(lat=(lat.dims, lat.data, NORTH), lon=(lon.dims, lon.data, EAST))


@pytest.mark.parametrize("grid", [{"resolution": 10}, {"size": (5, 4)}])
def test_latitudes_beside_projected_coordinates(grid):
    result = pool(projected(), **grid)
    assert_allclose(result.lat, 40 + result.y / 100 + result.x / 900, atol=1e-4)
    assert_allclose(result.lon, (0 * result.y + 5 + result.x / 80), atol=1e-4)


def test_size_on_a_curvilinear_grid():
    expected = pool(projected(), size=(5, 4)).drop_vars(["x", "y", "x_bnds", "y_bnds"])
    xr.testing.assert_equal(pool(projected().drop_vars(["x", "y"]), size=(5, 4)), expected)


def test_cell_sizes_and_areas_follow():
    source = projected().assign(dx=3.0).assign_coords(dy=("y", np.arange(12.0)))
    source["cell_area"] = (("y", "x"), np.full((12, 15), 9.0), {"units": "km2"})
    source.attrs = {"DX": 3000.0, "resolution": "3 km"}
    result = pool(source, "auto", resolution=7.5, align="source")
    assert (result.dx, result.DX, result.cell_area[0, 0]) == (7.5, 7500, 7.5**2)
    assert_allclose(result.dy[:2], [0 + 1 + 2 / 2, 2 / 2 + 3 + 4])
    assert "resolution" not in result.attrs
    uneven = on(y=([2.0, 8, 20], {}), x=([2.0, 8, 20], {}))
    with pytest.warns(UserWarning, match="Left out .*'dx'"):
        result = pool(source, "auto", like=uneven)
    assert {"dx", "dy", "DX"}.isdisjoint([*result.variables, *result.attrs])


def test_with_a_period():
    hours = np.arange("2020-01-01", "2020-01-03", 6, dtype="M8[h]").astype("M8[ns]")
    source = on(time=(hours, {}), lat=(LAT, NORTH), lon=(LON, EAST))
    for grid in ({"resolution": 25}, {"like": globe(LAT[::2], LON[::3], ("y", "x"))}):
        expected = pool(pool(source, window="1D"), **grid)
        xr.testing.assert_allclose(pool(source, window="1D", **grid), expected)


@pytest.mark.parametrize("overlap", ["fraction", "center"])
@pytest.mark.parametrize("grid", ["resolution", "like"])
@pytest.mark.parametrize("order", [1, pytest.param(-1, marks=pytest.mark.slow)])
def test_a_box_picks_whole_target_cells(tmp_path, grid, overlap, order):
    source = era().isel(lon=slice(None, None, order))
    source.to_netcdf(tmp_path / "in.nc")
    whole = pool(source, resolution=15, overlap=overlap)
    whole.to_netcdf(tmp_path / "like.nc")
    inputs = {grid: 15 if grid == "resolution" else tmp_path / "like.nc", "overlap": overlap}
    run(tmp_path / "in.nc", tmp_path / "out.nc", window=None, bbox=[-25, 34, 45, 72], **inputs)
    result = load(tmp_path / "out.nc")
    assert_array_equal(result.lon, [-22.5, -7.5, 7.5, 22.5, 37.5])
    assert_array_equal(np.sort(result.lon_bnds), around(result.lon, 15))
    assert_allclose(result.v, whole.v.sel(lat=[67.5, 52.5, 37.5], lon=result.lon.values % 360))


@pytest.mark.parametrize(
    ("resolution", "bbox", "transform"),
    [
        (0.3, [-25, 34, -20, 40], (0.3, 0, -24.9, 0, -0.3, 39.9)),
        (10, [0, 30, 10, 40], (10, 0, 0, 0, -10, 40)),
    ],
)
def test_the_transform_is_as_it_was_typed(tmp_path, resolution, bbox, transform):
    era().to_netcdf(source := tmp_path / "in.nc")
    target = run(source, tmp_path / "out.tif", window=None, resolution=resolution, bbox=bbox)
    with rasterio.open(target) as result:
        assert result.transform[:6] == transform


def test_a_box_leaves_depths_alone(tmp_path):
    source = on(depth=([105.0, 115], {"units": "m"}), lat=(LAT, NORTH), lon=(LON, EAST))
    source.to_netcdf(tmp_path / "in.nc")
    inputs = {"resolution": {"depth": 20, "lat": 20, "lon": 20}, "bbox": [0, 0, 40, 40]}
    result = load(run(tmp_path / "in.nc", tmp_path / "out.nc", window=None, **inputs))
    assert result.v.shape == (1, 2, 2)


@pytest.mark.parametrize(
    ("source", "resolution", "words"),
    [
        (era(), 250, "250 is taken in degrees.* 37 x 72 cells, each about .* into 2 x 2"),
        (globe(LAT[:3], LON[:3]), 100, "in degrees.*window 'all'"),
        (raster((40, 50), 30), 0.01, "in metres.* about 30 wide, into 120,000 x 150,000"),
        (raster((40, 50), 30), 1e-90, "in metres"),
        (raster((40, 50), 0.001, 10, 50, "EPSG:4326"), 30, "in degrees"),
        (projected(), 10_000, "in kilometres"),
        (era(), {}, "resolution is empty"),
        (era(), -1, "above 0"),
        (era(), float("nan"), "above 0"),
        (era(), "1km", "resolution"),
        (projected().drop_vars(["x", "y"]), 1, "curvilinear.*gdalwarp"),
        (xr.DataArray(np.ones((4, 4))), 2, "Use size or window"),
        (globe([1.0, 3, 2], LON), 5, "Sort it"),
        (globe([1.0], LON), 5, "Give it bounds"),
        (on(time=(np.arange(4).astype("M8[ns]"), {})), {"time": 2}, "Use a period"),
    ],
)
def test_refusals(source, resolution, words):
    with pytest.raises(PoolingError, match=words):
        pool(source, resolution=resolution)


@pytest.mark.parametrize("resolution", [1e-7, 0.001, 1000])
def test_a_box_excuses_no_absurd_grid(tmp_path, resolution):
    era().to_netcdf(source := tmp_path / "in.nc")
    with pytest.raises(PoolingError, match="is taken in degrees"):
        run(source, tmp_path / "out.nc", window=None, resolution=resolution, bbox=[0, 0, 40, 40])


def test_a_box_allows_a_fine_grid(tmp_path):
    era().to_netcdf(source := tmp_path / "in.nc")
    run(source, tmp_path / "out.nc", window=None, resolution=0.01, bbox=[0, 0, 1, 1])
    assert load(tmp_path / "out.nc").v.shape == (100, 100)


def test_a_gaussian_grid_covers_the_sphere():
    source = globe(GAUSSIAN, np.arange(48) * 7.5)
    areas = pool(source, "count", resolution=1, weights="area").v
    assert float(areas.min()) > 0
    assert float(areas.sum()) == pytest.approx(4 * np.pi * 6_371_000**2, rel=1e-12)
