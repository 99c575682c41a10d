"""Which plane or line of a real result is shown, and what of its source."""

import numpy as np
import pytest
import xarray as xr

from tests.inspection.pictures import (
    BACK,
    LON,
    MAP,
    MIB,
    POOLED,
    assert_shows,
    on_map,
    regular,
)
from tests.samples import ocean
from xpool import PoolingError
from xpool.inspection.preview.series import POINTS


@pytest.mark.parametrize("format", ["zarr", "netcdf", "geotiff"])
def test_each_format_shows_the_chosen_variable_and_slice(run, format):
    sea = ocean().assign(deep=xr.concat([ocean(seed=n).sst for n in (1, 2)], "depth"))
    sea = sea.transpose("lon", "depth", "lat", "time").assign_coords(depth=[5.0, 7.5])
    preview = run(sea, format=format, window=2, variables=["deep", "sst"])("deep", [1, 2])
    plane = sea.deep.isel(depth=1, time=2).transpose("lat", "lon")
    assert_shows(preview.source, plane[::-1])
    assert_shows(preview.result, plane.coarsen(lat=2, lon=2).mean()[::-1])
    assert [(one.dim, one.label) for one in preview.slice] == [
        ("depth", "7.5"),
        ("time", "2020-01-03"),
    ]
    assert preview.shared_scale
    assert preview.source.bar == preview.result.bar


@pytest.mark.parametrize("format", ["zarr", "netcdf", "geotiff"])
def test_packed_values_are_unpacked(run, format):
    sea = ocean(times=1)
    sea.sst.encoding = {"dtype": "int16", "scale_factor": 0.01, "add_offset": 9, "_FillValue": -1e4}
    preview = run(sea, format=format, window=2, reduction="max")()
    assert_shows(preview.result, sea.sst[0].coarsen(lat=2, lon=2).max()[::-1])
    assert preview.result.bar.high == pytest.approx(sea.sst.max().item(), abs=0.01)
    assert preview.result.units == "degC"


def test_the_job_s_nodata_is_missing_and_a_sum_has_its_own_scale(run):
    preview = run(on_map().astype("int16"), window=2, reduction="sum", nodata=23)()
    values = np.where(MAP == 23, np.nan, MAP)
    assert_shows(preview.source, values)
    assert_shows(preview.result, np.nansum(values.reshape(2, 2, 3, 2), (1, 3)))
    assert (preview.shared_scale, preview.source.bar.high) == (False, 22)


def test_a_gradient_s_scale_is_even_about_zero(run, tmp_path):
    grad = np.array([[-4.0, 0, 8], [4, 4, 4]])
    xr.Dataset({"v": (("y", "x"), grad)}).to_netcdf(tmp_path / "grad.nc")
    preview = run(on_map(), "backward", window=2, grad=str(tmp_path / "grad.nc"))()
    assert (preview.result.bar.low, preview.result.bar.high) == (-2, 2)
    assert_shows(preview.result, np.kron(grad, np.ones((2, 2))) / 4)


@pytest.mark.parametrize("format", ["zarr", "ome-zarr", "geotiff"])
def test_each_level_of_a_pyramid(run, format):
    sea = ocean(rows=16, columns=32)
    preview = run(sea, "pyramid", format, levels=3)
    assert (preview().level, preview().levels) == (2, 3)
    for level in range(3):
        expected = sea.sst[1].coarsen(lat=2**level, lon=2**level).mean()[::-1]
        shown = preview(indexes=[1], level=level)
        assert_shows(shown.source, sea.sst[1, ::-1])
        assert_shows(shown.result, expected)
    with pytest.raises(PoolingError, match="has 3 levels"):
        preview(level=3)


@pytest.mark.parametrize("format", ["zarr", "ome-zarr"])
def test_a_level_of_a_volume_is_shown_beside_a_slice_of_its_window(run, format):
    volume = xr.DataArray(np.random.default_rng(0).random((9, 8, 8)), dims=["z", "y", "x"])
    factor = {"z": 2, "y": 2, "x": 2}
    preview = run(volume.to_dataset(name="cells"), "pyramid", format, levels=3, factor=factor)
    shown = preview(indexes=[2], level=2)
    assert (shown.notes, shown.slice[0].size, shown.source_slice[0].index) == ([], 3, 8)
    assert_shows(shown.source, volume[8])
    assert_shows(shown.result, volume[8].coarsen(y=4, x=4).mean())
    assert preview(level=0).slice[0].size == 9


def test_bad_choices_are_refused(run):
    preview = run(ocean(), window=2)
    for choice, message in [
        ({"variable": "lat"}, "Set variable to one of 'sst'"),
        ({"indexes": [3]}, "'time' has size 3"),
        ({"indexes": [0, 0]}, "at most one index"),
        ({"level": 0}, "Only a pyramid"),
    ]:
        with pytest.raises(PoolingError, match=message):
            preview(**choice)


def test_a_result_outlasts_its_source(run, tmp_path):
    preview = run(regular().isel(lat=BACK), window=2)
    ocean().to_netcdf(tmp_path / "source.nc")
    assert preview().notes == ["The source cannot be shown. It has changed since the job ran."]
    (tmp_path / "source.nc").unlink()
    assert preview().source is None
    assert_shows(preview().result, POOLED)


@pytest.mark.parametrize("format", ["zarr", "netcdf", "geotiff"])
def test_the_slice_is_the_result_s_and_the_source_is_from_inside_its_window(run, format):
    sea = ocean(times=12)
    subset = {"select": {"time": "2020-01-04.."}, "bbox": [0, 0, 180, 90]}
    preview = run(sea, format=format, window="3D", then={"window": 2}, **subset)(indexes=[1])
    part = sea.sst.sel(lat=slice(0, 90), lon=slice(0, 180))
    assert [(one.size, one.label) for one in preview.slice] == [(3, "2020-01-07")]
    assert [one.label for one in preview.source_slice] == ["2020-01-08"]
    assert_shows(preview.source, part[7, ::-1])
    assert_shows(preview.result, part[6:9].mean("time").coarsen(lat=2, lon=2).mean()[::-1])
    assert (preview.notes, preview.shared_scale) == ([], True)


@pytest.mark.parametrize(
    ("inputs", "index", "day"),
    [
        ({"window": {"time": "all"}}, 0, 6),
        ({"window": {"time": 7}, "stride": 1, "padding": {"time": [6, 0]}}, 0, 0),
        ({"window": {"time": 2}, "dilation": 3, "padding": {"time": 2}}, 0, 1),
        ({"window": [2, 2, 2], "then": {"window": {"time": 3}}}, 1, 9),
    ],
)
def test_the_source_s_step_for_each_kind_of_window(run, inputs, index, day):
    preview = run(ocean(times=12), **inputs)(indexes=[index])
    assert_shows(preview.source, ocean(times=12).sst[day, ::-1])


def test_an_empty_period_has_no_source(run):
    preview = run(ocean().isel(time=[0, 2]), window="1D")(indexes=[1])
    assert (preview.source, preview.result.bar) == (None, None)
    assert preview.notes == ["The source has no cell in this window."]


def assert_plots(plot, values):
    np.testing.assert_allclose(np.array(plot.values, float), values, rtol=1e-5)


@pytest.mark.parametrize("format", ["zarr", "npy"])
def test_means_of_whole_maps_are_a_line_through_time(run, format):
    preview = run(ocean(), format=format, window="all")(indexes=[1])
    assert_shows(preview.source, ocean().sst[1, ::-1])
    assert_plots(preview.result, ocean().sst.mean(["lat", "lon"]))
    assert (preview.result.axis, preview.result.mark) == ("time", preview.result.positions[1])
    assert (preview.notes, preview.shared_scale) == ([], False)


def test_a_zonal_mean_is_a_line_along_latitude(run):
    plot = run(ocean(), window=(1, 36))(indexes=[2]).result
    assert_plots(plot, ocean().sst[2].mean("lon"))
    assert (plot.axis, plot.ticks, plot.units, plot.mark) == ("lat", [], "degC", None)
    np.testing.assert_allclose(plot.positions, ocean().lat)


def test_a_series_and_its_source_are_lines_with_gaps(run, tmp_path):
    rain = xr.Dataset({"rain": ("time", [1, 3, np.nan, np.nan, np.inf, 2])}, ocean(6).time.coords)
    preview = run(rain, window="2D", reduction="min")
    assert preview().source.values == [1, 3, None, None, None, 2]
    assert preview().shared_scale
    (tmp_path / "source.nc").unlink()
    assert preview().result.values == [1, None, 2]
    assert [date for _, date in preview().result.ticks] == [f"2020-01-0{n}" for n in (1, 3, 5)]


def test_a_line_never_doubles_back(run):
    across = regular().assign_coords(lon=(LON + 180) % 360 - 180)
    plot = run(across, window=(4, 1))().result
    assert_plots(plot, MAP.mean(0))
    assert plot.positions == sorted(plot.positions)


def test_a_long_series_is_thinned_or_cut(run):
    long = xr.Dataset({"v": ("step", np.arange(3.0 * POINTS))})
    long.v.encoding = {"chunksizes": (POINTS,)}
    preview = run(long, window={"step": 8})
    plot = preview().source
    assert (plot.values[:2], plot.positions[:2], plot.thinned) == ([1, 4], [1, 4], True)
    long.v.encoding = {"chunksizes": (POINTS // 2,)}
    plot = run(long, window={"step": 8}, overwrite=True)(memory=MIB // 8).source
    assert (plot.cells, plot.size) == ((POINTS // 2, 5 * POINTS // 2), 3 * POINTS)


def test_one_cell_has_a_note(run):
    preview = run(regular(), window="all")()
    assert (preview.result.shape, preview.source.shape) == ((1, 1), (4, 6))
    assert "is one cell" in preview.notes[0]


def test_a_gradient_through_steps_has_the_subset_s_slices(run, tmp_path):
    inputs = {"select": {"time": "2020-01-02.."}, "window": "MS", "then": {"window": 2}}
    run(ocean(), **inputs)
    grad = (tmp_path / "result.zarr").rename(tmp_path / "grad.zarr")
    preview = run(ocean(), "backward", grad=str(grad), **inputs)(indexes=[1])
    assert_shows(preview.source, ocean().sst[2, ::-1])
    assert (preview.result.shape, preview.source_slice) == ((20, 36), [])


def test_a_box_may_hold_cells_of_a_grid_and_none_of_the_source(run):
    preview = run(regular(), resolution=(2, 0.5), bbox=(177, 12, 178, 18))()
    assert (preview.source.shape, preview.result.shape, preview.notes) == ((4, 6), (3, 2), [])


def test_a_size_along_time_shows_the_middle_of_its_window(run):
    days = xr.concat([regular() + day for day in range(5)], "time")
    assert_shows(run(days, size={"time": 2})(indexes=[1]).source, MAP + 3)
