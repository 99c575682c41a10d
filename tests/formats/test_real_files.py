"""Public files, against answers that were worked out in float64."""

import numpy as np
import pytest
import rasterio
from numpy.testing import assert_allclose, assert_array_equal

from tests.formats.helpers import load, run
from tests.labels.maps import globe
from xpool_kernels import PoolingError

FILES = {
    "reduced.nc": ("sst", (1, 1, 45, 90)),
    "tos_O1_2001-2002.nc": ("tos", (24, 85, 90)),
    "test_stageiv_xyt.nc": ("Total_precipitation_surface_1_Hour_Accumulation", (23, 59, 43)),
    "3B42_Daily.19991231.7.test.nc": ("precipitation", (2, 2)),
    "sic_daily_sample.zarr": None,
    "lc.tif": ("data", (1, 23, 42)),
    "geomatrix.tif": ("data", (1, 10, 10)),
    "RGB.byte.tif": ("data", (3, 359, 395)),
    "wrf_ci_test_file.nc": None,
    "mitosis_v04.ome.zarr": None,
    "mitosis_v05.ome.zarr": None,
}
OVERLAPPING = {"window": 3, "stride": 2, "padding": 1}


@pytest.fixture
def job(test_data, tmp_path):
    def job(name, target="out.zarr", **inputs):
        return run(test_data / "data" / name, tmp_path / target, **inputs)

    return job


def missing_and_mean(values):
    values = np.asarray(values, float)
    return np.isnan(values).sum(), pytest.approx(np.nanmean(values), rel=1e-6)


@pytest.mark.parametrize("name", FILES)
def test_every_file_runs_with_just_a_window(job, name):
    result = load(job(name, "out.nc"))
    if FILES[name]:
        variable, shape = FILES[name]
        assert result[variable].shape == shape
    if not name.startswith("wrf"):  # Its many variables are slow to write twice.
        assert load(job(name)).equals(result)


@pytest.mark.parametrize(
    ("inputs", "missing", "mean"),
    [
        (OVERLAPPING, 816, 12.7421034),
        ({"window": 3, "min_count": 5}, 30 * 60 - 1301, 13.0098931),
        (OVERLAPPING | {"stride": 1, "padding_mode": ("clipped", "wrap")}, 3231, 12.6750915),
    ],
)
def test_sea_temperature_means(job, inputs, missing, mean):
    result = load(job("reduced.nc", variables="sst", **inputs))
    assert missing_and_mean(result.sst) == (missing, mean)


def test_sea_temperature_gradient(job, test_data, tmp_path):
    result = load(job("reduced.nc", variables="sst", **OVERLAPPING))
    (result.fillna(0) * 0 + 1).to_netcdf(tmp_path / "ones.nc")
    target = job("reduced.nc", "back.nc", grad=tmp_path / "ones.nc", variables="sst", **OVERLAPPING)
    gradient, source = load(target).sst.astype(float), load(test_data / "data/reduced.nc").sst
    assert_allclose([gradient.sum(), (gradient * source).sum()], [3234, 41207.962], rtol=1e-6)


@pytest.mark.parametrize("target", ["out.nc", "out.zarr"])
def test_a_sum_outgrows_its_packing(job, target):
    sst = load(job("reduced.nc", target, reduction="sum", window=5, variables="sst")).sst
    assert sst.isnull().sum() == 101
    assert_allclose(sst.max(), 746.93, rtol=1e-6)


def test_area_weights_keep_the_global_mean(job):
    mean, count = (
        load(job("reduced.nc", f"{one}.nc", reduction=one, window=5, weights="area")).sst
        for one in ("mean", "count")
    )
    assert_allclose(
        (mean.astype(float) * count).sum() / count.astype(float).sum(), 17.6219691, 1e-6
    )


def test_cell_bounds_and_calendar(job, test_data):
    result = load(job("tos_O1_2001-2002.nc"))
    assert_array_equal(result.lon[:2], [2, 6])
    assert_array_equal(result.lon_bnds[:2], [[0, 4], [4, 8]])
    assert result.time_bnds.equals(load(test_data / "data/tos_O1_2001-2002.nc").time_bnds)


def test_dry_windows_are_exactly_zero(job):
    name = "test_stageiv_xyt.nc"
    rain = load(job(name, window=5, stride=1, padding=2))[FILES[name][0]]
    assert ((rain < 0).sum(), (rain == 0).sum()) == (0, 69416)


def test_longitude_first(job):
    rain = load(job("3B42_Daily.19991231.7.test.nc", window=(1, 2))).precipitation
    assert list(rain.sizes.items()) == [("lon", 2), ("lat", 5)]


@pytest.mark.parametrize("target", ["out.tif", "out.nc"])
def test_landsat(job, target):
    with rasterio.open(job("RGB.byte.tif", target, window=4)) as raster:
        assert (raster.count, *raster.shape) == (3, 179, 197)
        assert missing_and_mean(raster.read(masked=True).filled(np.nan)) == (33058, 60.494234)
        assert raster.crs.to_epsg() == 32618
        expected = (1200.1517, 0, 101985, 0, -1200.1671, 2826915)
        assert_allclose(raster.transform[:6], expected, atol=1e-4)


def test_landsat_sum(job):
    assert load(job("RGB.byte.tif", reduction="sum", window=4))["data"].max() == 4080


def test_land_cover(job, test_data):
    with (
        rasterio.open(job("lc.tif", "out.tif", reduction="mode")) as raster,
        rasterio.open(test_data / "data/lc.tif") as source,
    ):
        classes = raster.read(1)
        assert (classes.shape, classes.dtype, classes.sum()) == ((23, 42), "uint8", 11511)
        assert raster.colormap(1) == source.colormap(1)


def test_rotated_transform(job):
    with rasterio.open(job("geomatrix.tif", "out.tif")) as raster:
        assert_allclose(raster.transform[:6], (3, -10, 1841001.75, -10, -3, 1144003.25))


def test_staggered_winds_are_named(job, capsys):
    assert load(job("wrf_ci_test_file.nc", "out.nc")).T2.shape[-2:] == (24, 24)
    warnings = capsys.readouterr().err
    assert "'U'" in warnings
    assert "'V'" in warnings


def test_seasons_of_a_360_day_calendar(job, capsys):
    result = load(job("tos_O1_2001-2002.nc", window={"time": "QS-DEC", "lat": 2, "lon": 2}))
    assert result.tos.shape == (9, 85, 90)
    assert missing_and_mean(result.tos) == (19035, 286.6800911)
    assert str(result.time[0].item()) == "2000-12-01 00:00:00"
    assert (
        "first period (from 2000-12-01) and the last period (from 2002-12-01)"
        in capsys.readouterr().err
    )


def test_the_area_mean_of_each_month(job):
    result = load(job("tos_O1_2001-2002.nc", window="all", weights="area"))
    assert result.tos.shape == (24, 1, 1)
    assert_allclose(result.tos[:2, 0, 0], [291.2898750, 291.4785097], 1e-6)
    assert_allclose([*result.lat_bnds[0], *result.lon_bnds[0]], [-80, 90, 0, 360])


def test_sums_over_six_hours(job):
    result = load(job("test_stageiv_xyt.nc", "out.nc", window={"time": "6h"}, reduction="sum"))
    rain = result[FILES["test_stageiv_xyt.nc"][0]]
    assert (rain.shape, result.time[0]) == ((4, 118, 87), np.datetime64("2018-09-13T18"))
    assert_allclose([rain.astype(float).mean(), rain.max()], [23.8223008, 374.51998], 1e-6)


def test_sea_temperature_at_a_resolution(job):
    sst = load(job("reduced.nc", variables="sst", window=None, resolution=5, weights="area")).sst
    assert (sst.shape[-2:], sst.lat[0], sst.lon[0]) == ((36, 72), -87.5, 2.5)
    assert missing_and_mean(sst) == (524, 12.7600931)


def test_sea_temperature_like_another_grid(job, tmp_path):
    globe(np.arange(90, -91, -5), np.arange(-180, 180, 5)).to_netcdf(like := tmp_path / "like.nc")
    inputs = {"variables": "sst", "window": None, "like": like, "weights": "area"}
    sst = load(job("reduced.nc", **inputs)).sst.values.squeeze()
    assert (sst.shape, np.isnan(sst).sum()) == ((37, 72), 509)
    assert_allclose(sst[[0, 10, 18], [0, 24, 0]], [-1.7182791, 15.8940890, 28.5542733], 1e-6)
    assert load(job("reduced.nc", "most.nc", min_coverage=0.6, **inputs)).sst.isnull().sum() == 787


@pytest.mark.parametrize(
    ("inputs", "shape", "missing", "average"),
    [
        ({"reduction": "p90", "window": 5}, (18, 36), 101, 14.1406103),
        (
            {"window": 5, "stride": 1, "padding": "same", "footprint": "disc"},
            (90, 180),
            2743,
            12.4747361,
        ),
    ],
)
def test_sea_temperature_by_other_statistics(job, inputs, shape, missing, average):
    sst = load(job("reduced.nc", variables="sst", **inputs)).sst.values.squeeze()
    assert (sst.shape, np.isnan(sst).sum()) == (shape, missing)
    assert_allclose(np.nanmean(sst, dtype=float), average, 1e-6)


def test_fractions_of_land_cover(job):
    cover = load(job("lc.tif", reduction="fractions"))["data"]
    classes = cover.data_class.values
    assert (cover.shape, classes[0], classes[-1]) == ((1, 14, 23, 42), 0, 95)
    assert cover.sel(data_class=42).sum() == 114


def test_landsat_sums_at_a_resolution(job):
    target = job("RGB.byte.tif", "out.tif", window=None, resolution=5000, reduction="sum")
    with rasterio.open(target) as raster:
        assert raster.transform[:6] == (5000, 0, 100_000, 0, -5000, 2_830_000)
        band = raster.read(1, masked=True)
    assert (band.shape, band.mask.sum()) == ((44, 48), 640)
    assert_allclose(band.sum(dtype=float), 17008452, 1e-7)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("geomatrix.tif", "rotated raster"),
        ("test_stageiv_xyt.nc", "curvilinear"),
        ("wrf_ci_test_file.nc", "curvilinear"),
        ("RGB.byte.tif", "1.5 is taken in metres"),
    ],
)
def test_no_grid_of_one_and_a_half_degrees(job, name, words):
    with pytest.raises(PoolingError, match=words):
        job(name, window=None, resolution=1.5)


@pytest.mark.slow
@pytest.mark.parametrize("name", FILES)
def test_every_file_runs_with_just_a_size(job, name):
    result = load(job(name, "out.nc", window=None, size=3))
    if FILES[name]:
        assert result[FILES[name][0]].shape[-2:] == (3, 3)
