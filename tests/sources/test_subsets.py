"""`select` and `bbox` keep the cells that xarray's `.sel` does, with labels that fit them."""

import json

import numpy as np
import pytest
import rasterio
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.samples import ocean
from xpool.graph.evaluator import evaluate
from xpool.graph.expr import sizes_of, stored
from xpool.graph.taken import Cells, taken
from xpool.sources.opening import Sources, UnconfinedResolver
from xpool.sources.subsets import find_subset
from xpool_kernels import PoolingError

CALENDARS = ["standard", "proleptic_gregorian", "julian", "noleap", "all_leap", "360_day"]


def opened(path):
    return Sources(UnconfinedResolver()).open(str(path))


def cut(dataset, bbox=None, **select):
    return find_subset(dataset, select, bbox).of(dataset)


def along(values, **attrs):
    """Its data are the cells' numbers."""
    return xr.Dataset({"n": ("d", np.arange(len(values)))}, {"d": ("d", values, attrs)})


def kept(dataset, choice):
    return cut(dataset, d=choice).n.values.tolist()


def grid(lon, lat=(-10.0, 0.0, 10.0)):
    values = np.broadcast_to(np.arange(len(lon)), (len(lat), len(lon)))
    return xr.Dataset({"n": (("lat", "lon"), values)}, {"lat": list(lat), "lon": lon})


def test_asking_for_nothing_or_for_all_gives_the_source_itself():
    source = ocean()
    assert cut(source) is source
    assert cut(source, (0, -90, 360, 90), time="2020") is source


def test_a_subset_keeps_the_encodings_and_drops_the_ranges():
    source = ocean().assign_attrs(title="Sea", time_coverage_end="2020", geospatial_lat_min=-90)
    source.encoding["warnings"] = ["one"]
    source.sst.attrs |= {"actual_range": [0, 30], "valid_max": 40}
    source.sst.encoding["default_fill"] = 9e36
    subset = cut(source, time="2020-01-02")
    assert subset.encoding.pop("whole") is source
    del subset.encoding["cells"]
    assert (subset.encoding, subset.attrs) == ({"warnings": ["one"]}, {"title": "Sea"})
    assert subset.sst.attrs == {"units": "degC", "valid_max": 40}
    assert subset.sst.encoding.keys() == {"default_fill", "expr"}
    assert "actual_range" in source.sst.attrs


@pytest.mark.parametrize("calendar", CALENDARS)
def test_dates_match_as_in_xarray(calendar):
    raw = along(np.arange(0, 800, 0.25), units="days since 2019-11-20", calendar=calendar)
    decoded = xr.decode_cf(raw)
    for first, last in [
        ("2020", "2020"),
        ("2020-02", "2020-02"),
        ("2020-12", "2021-01-03"),
        ("2020-02-28", "2020-02-28"),
        ("2020-02-28T06", "2020-03-01T12:00"),
        ("20200301", "2020-03-01 18:00:00"),
        ("", "2019-12"),
        ("2021-12-30", ""),
    ]:
        expected = decoded.n.sel(d=slice(first or None, last or None)).values.tolist()
        assert kept(raw, f"{first}..{last}") == kept(decoded, f"{first}..{last}") == expected
        if first and last:
            assert kept(raw, first if first == last else f"{last}..{first}") == expected
    assert kept(raw, 2021) == kept(raw, "2021")


def test_dates_that_a_float_rounds_stay_in_their_hour():
    hours = along((300 + np.arange(48) / 24).astype("f4"), units="days since 2019-01-01")
    assert [kept(hours, f"2019-10-28T{hour:02}:00:00") for hour in range(24)] == [
        [hour] for hour in range(24)
    ]


def test_time_may_be_out_of_order_repeated_or_undated():
    source = along([40, 1, np.nan, 1, 0, 70], units="days since 2020-01-01")
    assert kept(source, "2020-01") == [1, 3, 4]
    assert kept(source, "..2020-02") == [0, 1, 3, 4]
    assert kept(source, ["2020-03", "2020-01-02", "2020-01"]) == [5, 1, 3, 4]


def test_dates_may_be_in_another_variable():
    source = along([0, 1, 2], units="days since 2020-01-01").rename_vars(d="XTIME")
    source = source.drop_indexes("XTIME")
    assert kept(source, "2020-01-02..") == kept(source, "1..") == [1, 2]


@pytest.mark.parametrize(
    ("source", "choice", "expected"),
    [
        (along([1000, 850, 500, 200]), ["500", 1000.0], [2, 0]),
        (along([1000, 850, 500, 200]), "500..850", [1, 2]),
        (along([1000, 850, 500, 200]), "850..500", [1, 2]),
        (along([1000, 850, 500, 200]), "600..", [0, 1]),
        (along(np.float32([0.1, 0.2, 0.3, 0.4])), 0.3, [2]),
        (along(np.float32([0.1, 0.2, 0.3, 0.4])), "0.2..0.3", [1, 2]),
        (along(np.arange(-180, 180, 0.1)), 179.9, [3599]),
        (along(np.int16([-10, 0, 33]), scale_factor=0.01, add_offset=5.0), "4.9..5", [0, 1]),
        (along([2**60, 2**60 + 1]), str(2**60 + 1), [1]),
        (along(["red", "nir", "a..b", "7"]), ["nir", "a..b", 7], [1, 2, 3]),
        (along([b"red", b"nir", b"swir"]), "swir..nir", [1, 2]),
        (along([5, 6, 7, 8]).drop_vars("d"), "1..2", [1, 2]),
        (along([5, 6, 7, 8]).drop_vars("d"), "2..99", [2, 3]),
        (along([5, 6, 7, 8]).drop_vars("d"), [3, "0"], [3, 0]),
    ],
)
def test_labels(source, choice, expected):
    assert kept(source, choice) == expected


def test_an_axis_too_long_to_list_is_cut_at_no_cost():
    source = xr.Dataset({"n": ("d", np.broadcast_to(np.uint8(7), 10**12))})
    subset = cut(source, d="5..")
    assert (subset.sizes["d"], subset.n[-1].item()) == (10**12 - 5, 7)


@settings(max_examples=60)
@given(st.lists(st.integers(0, 29), min_size=1, unique=True), st.integers(1, 9), st.data())
def test_any_region_reads_just_the_chunks_that_hold_it(indices, chunk, data):
    values = np.arange(900).reshape(30, 30)
    variable = xr.Variable(("y", "x"), values, encoding={"preferred_chunks": {"y": chunk, "x": 30}})
    expr = taken(stored("n", variable), dict.fromkeys("yx", Cells.at(np.array(indices))))
    start = data.draw(st.integers(0, len(indices) - 1))
    rows = range(start, data.draw(st.integers(start + 1, len(indices))))
    region, wanted = expr.whole | {"y": rows}, indices[rows.start : rows.stop]
    np.testing.assert_array_equal(evaluate(expr, region), values[np.ix_(wanted, indices)])
    (needed,) = expr.needs(region)
    decoded = [number for run in needed["y"] for number in {row // chunk for row in run}]
    assert sorted(decoded) == sorted({row // chunk for row in wanted})
    assert expr.widest(region, {"y": 0})["y"] >= sizes_of(needed)["y"]


@pytest.mark.parametrize(
    ("lon", "west", "east", "expected"),
    [
        (range(0, 360, 30), -60, 30, [-60, -30, 0, 30]),
        (range(0, 360, 30), 300, 30, [300, 330, 360, 390]),
        (range(0, 360, 30), -90, -30, [-90, -60, -30]),
        (range(0, 360, 90), -180, 180, [-180, -90, 0, 90]),
        (range(0, 361, 90), -100, 100, [-90, 0, 90]),
        (range(-180, 180, 30), 150, -150, [150, 180, 210]),
        (range(-180, 180, 30), 200, 250, [210, 240]),
        (range(330, -1, -30), -30, 30, [-30, 0, 30]),
        (range(330, -1, -30), 30, 90, [90, 60, 30]),
        ([340, 350, 0, 10], -15, 5, [-10, 0]),
    ],
)
@pytest.mark.parametrize("dtype", ["f4", "i2"])
def test_longitudes(lon, west, east, expected, dtype):
    source = grid(np.array(lon, dtype), lat=(10.0, 0.0, -10.0)).transpose("lon", "lat")
    subset = cut(source, (west, 0, east, 10))
    assert (subset.lon.values.tolist(), subset.lon.dtype) == (expected, dtype)
    assert subset.lat.values.tolist() == [10, 0]
    assert not ((source.lon.values[subset.n[:, 0]] - subset.lon) % 360).any()


def test_bounds_move_with_their_longitudes():
    source = grid([0.0, 120.0, 240.0])
    source.lon.attrs["valid_range"] = [0, 360]
    source["lon_bnds"] = (("lon", "two"), [[300.0, 60], [60, 180], [180, 300]])
    subset = cut(source, (-130, 0, 0, 0))
    assert subset.lon_bnds.values.tolist() == [[-180, -60], [-60, 60]]
    assert "valid_range" not in subset.lon.attrs


def test_select_narrows_a_box():
    subset = cut(grid(np.arange(0.0, 360, 30)), (-60, -90, 60, 90), lon=[30, 330, 180])
    assert subset.lon.values.tolist() == [-30, 30]


def test_a_box_keeps_the_stations_in_it():
    places = {"lat": ("station", [0.0, 50, 1]), "lon": ("station", [359.0, 0, 1])}
    source = xr.Dataset({"n": (("time", "station"), [[0, 1, 2]])}, places)
    assert cut(source, (-5, -5, 5, 5)).n.values.tolist() == [[0, 2]]


def test_real_files_against_xarray(test_data):
    path = test_data / "data/tos_O1_2001-2002.nc"
    subset = xr.decode_cf(cut(opened(path), (100, -5, 120, 5), time="2001-12..2002-02-30"))
    ranges = {"lon": slice(100, 120), "lat": slice(-5, 5), "time": slice("2001-12", "2002-02")}
    xr.testing.assert_equal(subset, xr.load_dataset(path).sel(ranges))

    source = opened(test_data / "data/3B42_Daily.19991231.7.test.nc")
    box = (*source.lon[1:3].values, *source.lat[2:4].values)
    subset = cut(source, (box[0], box[2], box[1], box[3]))
    xr.testing.assert_equal(subset, source.isel(lon=[1, 2], lat=[2, 3]))


def hull(inside):
    return {
        d: slice(at.min(), at.max() + 1)
        for d, at in zip(inside.dims, np.nonzero(inside.data), strict=True)
    }


def test_a_curvilinear_grid_keeps_the_smallest_box_of_indices(test_data, monkeypatch):
    monkeypatch.setattr("xpool.labels.bbox._SLAB_CELLS", 500)
    source = opened(test_data / "data/test_stageiv_xyt.nc")
    inside = (abs(source.lat - 34.5) <= 0.5) & (abs(source.lon + 78.5) <= 0.5)
    for west in (-79, 281):
        xr.testing.assert_equal(cut(source, (west, 34, west + 1, 35)), source.isel(hull(inside)))


def transform_of(dataset):
    return rasterio.Affine.from_gdal(*map(float, dataset.spatial_ref.GeoTransform.split()))


def test_a_rotated_raster_keeps_the_smallest_box_of_indices(test_data):
    source = opened(test_data / "data/geomatrix.tif")
    x, y = transform_of(source) * np.meshgrid(np.arange(20) + 0.5, np.arange(20) + 0.5)
    box = hull(xr.Variable(("y", "x"), (abs(x - 1840975) <= 25) & (abs(y - 1143925) <= 25)))
    subset = cut(source, (1840950, 1143900, 1841000, 1143950))
    np.testing.assert_array_equal(subset.data, source.data.isel(box))
    shift = rasterio.Affine.translation(box["x"].start, box["y"].start)
    assert transform_of(subset) == transform_of(source) * shift


def write_tiff(path, count=1, **place):
    place = place or {"transform": rasterio.Affine(30, 0, -180, 0, -30, 90)}
    raster = rasterio.open(path, "w", "GTiff", 12, 6, count, "EPSG:4326", dtype="uint8", **place)
    raster.write(np.arange(count * 72).reshape(count, 6, 12).astype("uint8"))
    return raster


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"bbox": (0, 0, 90, 60)}, (30, 0, 0, 0, -30, 60)),
        ({"bbox": (200, 0, 260, 60)}, (30, 0, 210, 0, -30, 60)),
        ({"bbox": (120, 0, -120, 60)}, (30, 0, 120, 0, -30, 60)),
        ({"bbox": (-240, 0, -120, 60)}, (30, 0, -240, 0, -30, 60)),
        ({"x": [15, 75, 135], "y": [15, 45]}, (60, 0, -15, 0, 30, 0)),
        ({"x": [15, 45, 135]}, None),
    ],
)
def test_the_transform_is_the_subsets(tmp_path, options, expected):
    write_tiff(tmp_path / "world.tif").close()
    source = opened(tmp_path / "world.tif")
    source.attrs |= {"spatial:transform": [*transform_of(source)[:6]], "spatial:shape": [6, 12]}
    subset = cut(source, **options)
    if expected is None:
        assert "GeoTransform" not in subset.spatial_ref.attrs
        assert not subset.attrs
    else:
        assert transform_of(subset)[:6] == (*subset.attrs["spatial:transform"],) == expected
        assert subset.attrs["spatial:shape"] == [subset.sizes["y"], subset.sizes["x"]]
    assert transform_of(source).c == -180


def test_control_points_move(tmp_path):
    points = [rasterio.control.GroundControlPoint(n, n * n, n, n) for n in range(3)]
    write_tiff(tmp_path / "scan.tif", gcps=points).close()
    moved = cut(opened(tmp_path / "scan.tif"), x="3..", y="1..").rio.get_gcps()
    assert [(one.row, one.col) for one in moved] == [(-1, -3), (0, -2), (1, 1)]


def test_what_is_said_of_each_band_follows_it(tmp_path):
    with write_tiff(tmp_path / "rgba.tif", 4) as raster:
        raster.scales, raster.offsets = (1, 2, 3, 1), (0, 5, 6, 0)
        raster.descriptions, raster.units = "RGBA", "rgba"
        for band in raster.indexes:
            raster.update_tags(band, number=band)
    attrs = cut(opened(tmp_path / "rgba.tif"), band=[3, 4]).data.attrs
    assert (attrs["scales"], attrs["offsets"]) == ([3, 1], [6, 0])
    assert (attrs["band_names"], attrs["band_units"]) == (["B", "A"], ["b", "a"])
    assert attrs["color_interpretation"] == "blue alpha"
    assert json.loads(attrs["band_tags"]) == [{"number": "3"}, {"number": "4"}]


def test_a_companion_is_cut_as_the_source_is():
    source = ocean()
    subset = find_subset(source, {"time": "2020-01-02"}, (-30, 0, 30, 40))
    expected = subset.of(source).sst
    xr.testing.assert_identical(subset.of_companion(source.sst), expected)
    assert subset.of_companion(expected) is expected

    tiff = source.sst[:1].drop_vars("time").rename(time="band", lat="y", lon="x")
    tiff = subset.of_companion(tiff)
    assert (tiff.shape, tiff.x.values.tolist()) == (expected.shape, expected.lon.values.tolist())
    bare = subset.of_companion(source.sst.drop_vars(["time", "lat", "lon"]))
    np.testing.assert_array_equal(bare, expected)

    with pytest.raises(PoolingError, match="'lon' coordinate of the weights or the mask is not"):
        subset.of_companion(source.sst.assign_coords(lon=source.lon - 180))


def test_a_companion_that_is_already_turned_stays_so():
    source = ocean()
    subset = find_subset(source, {}, (-180, -90, 180, 90))
    turned = subset.of(source).sst
    assert subset.of_companion(turned) is turned


PROJECTED = xr.Dataset({"n": (("y", "x"), np.ones((2, 2)))}, {"y": [0, 1], "x": [0, 1]})


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (ocean(), {"level": 1}, "select names 'level', but the dimensions are 'time', 'lat'"),
        (
            ocean(),
            {"time": "2021.."},
            "no cell. 'time' runs from 2020-01-01 00:00:00 to 2020-01-03",
        ),
        (ocean(), {"time": "June"}, "'June' is no date such as"),
        (ocean(), {"time": "2020-02-30"}, "calendar has no 2020-02-30"),
        (ocean(), {"lon": [5, 6]}, "lon=6 is empty: no cell has that label. 'lon' runs from 5.0"),
        (ocean(), {"lon": "nan"}, "'nan' is no number"),
        (ocean(), {"lon": []}, "no labels for 'lon'"),
        (along(["a", "b"]), {"d": "a..c"}, "there is no 'c'. 'd' has 'a', 'b'"),
        (along([1, 2]).drop_vars("d"), {"d": 2}, "counts from 0 to 1"),
        (along([1, 2]).drop_vars("d"), {"d": 0.5}, "counts from 0 to 1"),
        (ocean(), {"bbox": (0, 10, 20, 0)}, "south above its north"),
        (ocean(), {"bbox": (0, 0, np.inf, 9)}, "not finite"),
        (ocean(), {"bbox": (6, 0, 7, 50)}, "no cell's centre: 'lon' runs from 5.0 to 355.0"),
        (ocean(), {"bbox": (0, 0, 50, 50), "lon": 355}, "no cell of 'lon' in common"),
        (PROJECTED, {"bbox": (1, 0, 0, 1)}, "west beyond its east"),
        (PROJECTED.drop_vars(["y", "x"]), {"bbox": (0, 0, 1, 1)}, "needs horizontal coordinates"),
        (PROJECTED.rename(y="level", x="lat"), {"bbox": (0, 0, 1, 1)}, "needs horizontal"),
        (along([1, 2]), {"bbox": (0, 0, 1, 1)}, "Use select on its dimensions, 'd'"),
    ],
)
def test_refusals(source, options, message):
    with pytest.raises(PoolingError, match=message):
        cut(source, **options)
