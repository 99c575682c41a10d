"""Globs and lists of files that follow one another."""

import pickle

import numpy as np
import pytest
import rasterio
import xarray as xr
import zarr
from affine import Affine
from numpy.testing import assert_array_equal

from tests.formats.helpers import UTM, pooled, write_netcdf, write_tiff
from tests.labelled.helpers import by_two, ramp
from tests.samples import ocean
from xpool import PoolingError
from xpool.errors import TooLargeError
from xpool.sources import comparing
from xpool.sources.lazy import open as open_source
from xpool.sources.opening import Sources, UnconfinedResolver
from xpool.sources.series import join_files

FIELD = ramp("int16", time=4, lat=2, lon=4)
MEANS = by_two(FIELD.values)


def month(path, field, days, since="2000-01-01", calendar="360_day", **others):
    attrs = {"units": f"days since {since}", "calendar": calendar, "bounds": "time_bnds"}
    edges = np.array(days)[:, None] + [0, 1]
    return write_netcdf(
        path, v=field, time=("time", days, attrs), time_bnds=(("time", "nv"), edges), **others
    )


@pytest.mark.parametrize("as_list", [False, True])
def test_files_are_put_in_order_whatever_their_time_units_and_packing(tmp_path, as_list):
    packed = (FIELD[2:] * 2).assign_attrs(scale_factor=0.5)
    paths = [
        month(tmp_path / "in_feb.nc", packed, [0, 1], "2000-02-01"),
        month(tmp_path / "in_jan.nc", FIELD[:2], [28, 29]),
    ]
    result = pooled(paths if as_list else tmp_path / "in_*.nc", chunks={"time": 3})
    assert_array_equal(result.v, MEANS)
    days = ["01-29", "01-30", "02-01", "02-02"]
    assert list(result.time.dt.strftime("%m-%d")) == days
    assert list(result.time_bnds[:, 0].dt.strftime("%m-%d")) == days


def test_two_names_of_one_calendar(tmp_path):
    month(tmp_path / "in_1.nc", FIELD[:2], [0, 1], calendar="gregorian")
    month(tmp_path / "in_2.nc", FIELD[2:], [2, 3], calendar="standard")
    assert_array_equal(pooled(tmp_path / "in_*.nc").v, MEANS)


@pytest.mark.parametrize("scalar", [False, True])
def test_daily_files_whose_fields_have_no_time_dimension(tmp_path, scalar):
    for day in range(4):
        time = ((), day) if scalar else ("time", [day])
        field = FIELD[day].assign_attrs(coordinates="time")
        write_netcdf(tmp_path / f"in_{3 - day}.nc", v=field, time=time)
    result = pooled(tmp_path / "in_*.nc")
    assert list(result.time) == [0, 1, 2, 3]
    assert_array_equal(result.v, MEANS)


def test_what_differs_between_files_is_kept_for_each(tmp_path):
    for part in (0, 1):
        field = FIELD[2 * part : 2 * part + 2].assign_attrs(coordinates="issued")
        others = {"issued": ((), part), "land": FIELD[0], "ice": FIELD[part]}
        month(tmp_path / f"in_{part}.nc", field, [2 * part, 2 * part + 1], **others)
    result = pooled(tmp_path / "in_*.nc")
    assert list(result.issued) == [0, 0, 1, 1]
    assert_array_equal(result.ice, MEANS[[0, 0, 1, 1]])
    assert_array_equal(result.land, MEANS[0])
    assert result.land.ndim == 2


def test_swaths_keep_their_own_positions(tmp_path):
    for part in (0, 1):
        field = FIELD[part].rename(lat="y", lon="x")
        write_netcdf(tmp_path / f"in_{part}.nc", v=field.assign_attrs(coordinates="lat"), lat=field)
    result = pooled(tmp_path / "in_*.nc")
    assert list(result.file) == ["in_0.nc", "in_1.nc"]
    assert_array_equal(result.lat, MEANS[:2])


def test_numbered_frames_are_in_counting_order(tmp_path):
    for number, frame in zip((1, 2, 10, 11), FIELD.values, strict=True):
        write_tiff(tmp_path / f"t{number}.tif", frame[None])
    assert_array_equal(pooled(tmp_path / "t*.tif")["data"][:, 0], MEANS)


def test_batches(tmp_path):
    np.save(tmp_path / "a.npy", FIELD.values[:3, None])
    np.save(tmp_path / "b.npy", FIELD.values[3:, None])
    assert_array_equal(pooled(tmp_path / "*.npy")["data"][:, 0], MEANS)


def test_a_block_rebuilds_only_its_own_files(tmp_path, monkeypatch):
    days = [FIELD[:2] + n for n in range(50)]
    for n, day in enumerate(days):
        month(tmp_path / f"{n}.nc", day, [2 * n, 2 * n + 1])
    joined = Sources(UnconfinedResolver()).open(str(tmp_path / "*.nc"))
    rebuilt, loads = [], pickle.loads
    monkeypatch.setattr(pickle, "loads", lambda data: rebuilt.append(data) or loads(data))
    assert_array_equal(joined.v[61:64], [days[30][1], *days[31]])
    assert len(rebuilt) == 2


def test_coordinates_count_against_the_limit_once_if_files_share_them(monkeypatch):
    def days(shift):
        for day in range(9):
            coords = {"time": [day], "x": np.arange(1000) + shift * day}
            yield str(day), xr.Dataset({"v": (("time", "x"), np.ones((1, 1000), "u1"))}, coords)

    monkeypatch.setattr("xpool.formats.variables._MOST_LOADED", 20_000)
    assert join_files(days(0)).sizes == {"time": 9, "x": 1000}
    with pytest.raises(TooLargeError, match="series of '2'"):
        join_files(days(1))


def test_windows_reach_across_strips_of_one_raster(tmp_path):
    for name, top, bottom in (("b", 0, 1), ("a", 1, 4)):
        grid = UTM | {"transform": Affine(30, 0, 5000, 0, -30, 9000 - 30 * top)}
        write_tiff(tmp_path / f"{name}.tif", FIELD.values.reshape(2, 4, 4)[:, top:bottom], **grid)
    result = pooled(tmp_path / "*.tif")
    assert_array_equal(result["data"], MEANS.reshape(2, 2, 2))
    assert result.spatial_ref.GeoTransform.split()[3] == "9000.0"


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ({"days": [1, 2]}, "overlap along 'time'"),
        ({"days": [0, 1]}, "overlap along 'time'"),
        ({"field": FIELD[2:, :1]}, "'v' is"),
        ({"field": FIELD[2:].assign_attrs(units="K")}, "another units"),
        ({"calendar": "noleap"}, "another calendar"),
        ({"extra": FIELD[2:]}, "only one has 'extra'"),
    ],
)
def test_files_of_no_one_series_are_refused(tmp_path, second, message):
    month(tmp_path / "a.nc", FIELD[:2], [0, 1])
    month(tmp_path / "b.nc", **{"field": FIELD[2:], "days": [2, 3]} | second)
    with pytest.raises(PoolingError, match=rf"'a\.nc' and 'b\.nc'.*{message}"):
        pooled(tmp_path / "*.nc")


def two_months(tmp_path, first, second):
    """Each gets its own other variables."""
    for part, others in enumerate((first, second)):
        field = others.pop("v", FIELD[2 * part : 2 * part + 2])
        month(tmp_path / f"in_{part}.nc", field, [2 * part, 2 * part + 1], **others)
    return Sources(UnconfinedResolver()).open(str(tmp_path / "in_*.nc"))


@pytest.mark.parametrize("corner", [0, -1])
def test_a_difference_in_any_cell_is_kept(tmp_path, monkeypatch, corner):
    monkeypatch.setattr(comparing, "_SLAB_CELLS", 1000)
    land = xr.Variable(("row", "column"), np.full((300, 400), np.nan))
    ice = land.copy()
    ice[corner, corner] = 1
    joined = two_months(tmp_path, {"land": land, "ice": land}, {"land": land, "ice": ice})
    assert_array_equal(joined.ice[:, corner, corner], [np.nan, np.nan, 1, 1])
    assert joined.land.ndim == 2


@pytest.mark.parametrize(
    ("factor", "attrs", "expected"),
    [
        (1, {"scale_factor": 2.0}, [MEANS[0]] * 2 + [2 * MEANS[0]] * 2),
        (1, {"valid_max": -1}, [MEANS[0]] * 2 + [np.nan * MEANS[0]] * 2),
        (2, {"scale_factor": 0.5}, MEANS[0]),
        (1, {"_FillValue": -99}, MEANS[0]),
    ],
)
def test_fields_are_compared_by_what_they_mean(tmp_path, factor, attrs, expected):
    two_months(tmp_path, {"ice": FIELD[0]}, {"ice": (factor * FIELD[0]).assign_attrs(attrs)})
    assert_array_equal(pooled(tmp_path / "in_*.nc").ice, expected)


def test_a_huge_declared_field_is_kept_for_each_file_unread(tmp_path):
    for day in (0, 1):
        store = tmp_path / f"{day}.zarr"
        FIELD[:1].assign_coords(time=[day]).to_dataset(name="v").to_zarr(store, consolidated=False)
        zarr.create_array(store / "ice", shape=(10**7,) * 2, dtype="f4", dimension_names=["a", "b"])
    assert Sources(UnconfinedResolver()).open(str(tmp_path / "*.zarr")).ice.ndim == 3


def test_files_are_compared_once_until_one_changes(tmp_path, monkeypatch):
    assert two_months(tmp_path, {"ice": FIELD[0]}, {"ice": FIELD[0]}).ice.ndim == 2
    with monkeypatch.context() as patch:
        patch.delattr(comparing, "_differ")
        Sources(UnconfinedResolver()).open(str(tmp_path / "in_*.nc"))
    assert two_months(tmp_path, {"ice": FIELD[0]}, {"ice": FIELD[1]}).ice.ndim == 3


def test_a_variable_that_the_job_leaves_out_is_not_compared(tmp_path, monkeypatch):
    two_months(tmp_path, {"ice": FIELD[0]}, {"ice": FIELD[1]})
    comparing._compared.cache_clear()
    monkeypatch.delattr(comparing, "_differ")
    assert_array_equal(pooled(tmp_path / "in_*.nc", variables="v").v, MEANS)


def test_coordinates_that_each_file_packs_in_its_own_way(tmp_path):
    for name, half, offset in (("a", FIELD[..., 2:], 20.0), ("b", FIELD[..., :2], 0.0)):
        lon = ("lon", np.int16([0, 1]), {"scale_factor": 10.0, "add_offset": offset})
        write_netcdf(tmp_path / f"in_{name}.nc", v=half, lon=lon)
    result = pooled(tmp_path / "in_*.nc")
    assert_array_equal(result.v, MEANS)
    assert list(result.lon) == [5, 25]


def test_a_missing_time_stays_missing_in_other_units(tmp_path):
    seen = [
        {"seen": ("time", [1, -9], {"units": f"days since 2000-01-0{day}", "_FillValue": -9})}
        for day in (1, 3)
    ]
    assert_array_equal(two_months(tmp_path, *seen).seen, [1, np.nan, 3, np.nan])


@pytest.mark.parametrize(
    ("name", "key", "ours", "theirs"),
    [
        ("v", "flag_values", [1, 2], [2, 1]),
        ("v", "flag_meanings", "sea land", "land sea"),
        ("v", "palette", np.arange(2000), np.arange(2000) * (np.arange(2000) != 999)),
        ("v", "cell_methods", "time: mean", "time: maximum"),
        ("crs", "standard_parallel", [30.0, 60.0], [30.0, 61.0]),
        ("crs", "gcps", "here", "there"),
    ],
)
def test_labels_that_give_other_meanings_are_refused(tmp_path, name, key, ours, theirs):
    def labelled(value):
        crs = xr.DataArray(0, attrs={"grid_mapping_name": "lambert_conformal_conic"})
        variables = {"v": FIELD[:2].assign_attrs(grid_mapping="crs"), "crs": crs}
        return variables | {name: variables[name].assign_attrs({key: value})}

    two_months(tmp_path, labelled(ours), labelled(ours))
    with pytest.raises(PoolingError, match=rf"'in_0\.nc' and 'in_1\.nc'.*another {key}"):
        two_months(tmp_path, labelled(ours), labelled(theirs))


def test_what_only_one_file_says_is_not_said_of_the_series(tmp_path):
    shared = {"source": "buoys", "height": np.float32(0.1)}
    first = {"v": FIELD[:2].assign_attrs(shared, made="Monday")}
    second = {"v": FIELD[2:].assign_attrs(shared, made="Friday", height=0.1, standard_name="t")}
    assert two_months(tmp_path, first, second).v.attrs == shared | {"standard_name": "t"}


@pytest.mark.parametrize("suffix", [".nc", ".zarr"])
def test_each_tiff_keeps_the_names_of_its_bands(tmp_path, suffix):
    for number, name in enumerate(("blue", "green")):
        path = write_tiff(tmp_path / f"{number}.tif", FIELD.values[:1], **UTM)
        with rasterio.open(path, "r+") as raster:
            raster.descriptions = [name]
    result = pooled(tmp_path / "*.tif", suffix)
    assert result.band_name.values.tolist() == [["blue"], ["green"]]
    assert "band_names" not in result["data"].attrs


def test_strips_need_cells_of_one_size(tmp_path):
    for name, top, height in (("a", 9000, 30), ("b", 8940, 60)):
        grid = UTM | {"transform": Affine(30, 0, 5000, 0, -height, top)}
        write_tiff(tmp_path / f"{name}.tif", FIELD.values[:1], **grid)
    with pytest.raises(PoolingError, match="not on one grid"):
        pooled(tmp_path / "*.tif")


def test_a_time_that_names_its_axis_is_no_side_of_a_mosaic(tmp_path):
    days = ocean(times=5)
    days.time.attrs["axis"] = "T"
    for day in (0, 1, 2, 4):
        days.isel(time=[day]).to_netcdf(tmp_path / f"day{day}.nc")
    with pytest.warns(UserWarning, match="A file may be missing"):
        assert open_source(tmp_path / "*.nc").sizes["time"] == 4
