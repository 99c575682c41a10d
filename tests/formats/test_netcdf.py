"""Reading NetCDF, in the shapes that models and satellites give it."""

import netCDF4
import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

from tests.formats.helpers import add_variables, load, opened, pooled, run, write_netcdf
from tests.labelled.helpers import by_two, curvilinear, ramp
from xpool import PoolingError

FIELD = ramp("float32", time=2, lat=4, lon=6)
MEANS = by_two(FIELD.values)
SUFFIXES = pytest.mark.parametrize("suffix", [".nc", ".zarr"])


@pytest.mark.parametrize(
    "format", ["NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET", "NETCDF3_64BIT_DATA", "NETCDF4"]
)
def test_each_version_is_read_whole_and_refused_when_cut_short(tmp_path, format):
    path = tmp_path / "in.nc"
    with netCDF4.Dataset(path, "w", format=format) as root:
        root.createDimension("time", None)
        add_variables(root, flag=ramp("int8", time=2), v=FIELD)
    assert_array_equal(pooled(path).v, MEANS)
    whole = path.read_bytes()
    for size in (20, len(whole) // 2, len(whole) - 1):
        path.write_bytes(whole[:size])
        with pytest.raises(PoolingError, match="truncated"):
            run(path, tmp_path / "out.nc", plan_only=True)


@SUFFIXES
@pytest.mark.parametrize(
    "attrs",
    [
        {"units": "months since 1960-01-01"},
        {"units": "days since 0001-01-01", "calendar": "noleap"},
        {"units": "day as %Y%m%d.%f"},
    ],
)
def test_times_and_text_pass_through(tmp_path, attrs, suffix):
    path = write_netcdf(
        tmp_path / "in.nc",
        v=FIELD.assign_attrs(coordinates="expver height"),
        time=("time", [0.5, 1.5], attrs | {"bounds": "time_bnds"}),
        time_bnds=(("time", "nv"), [[0.0, 1], [1, 2]]),
        expver=("time", np.array(["0001", "é"], object)),
        Times=(("time", "letters"), np.array([list("ab"), list("cd")], "S1")),
        station=(("time", "n"), np.array([list("ab"), ["c", ""]], "S1"), {"_FillValue": b"\0"}),
        grade=("time", np.array(list("ab"), "S1")),
        title=((), np.array("run", object)),
        height=((), 2.0),
        rotated_pole=((), np.array(b"", "S1"), {"grid_mapping_name": "rotated_latitude_longitude"}),
        packed=("time", np.int16([3, -9]), {"scale_factor": 0.5, "_FillValue": np.int16(-9)}),
    )
    result = load(run(path, tmp_path / f"out{suffix}"), decode_times=False)
    source = load(path, decode_times=False)
    xr.testing.assert_equal(result.drop_vars("v"), source.drop_vars("v"))
    assert result.time.attrs == source.time.attrs


def test_cells_never_written_are_missing(tmp_path):
    with netCDF4.Dataset(tmp_path / "in.nc", "w") as root:
        add_variables(root, x=("x", range(4)), y=("y", range(2)))
        root.createVariable("v", "f4", ("y", "x"))[0, :2] = [1, 3]
    assert_array_equal(pooled(tmp_path / "in.nc").v, [[2, np.nan]])


def test_a_float_variable_can_be_rounded_to_integers(tmp_path):
    result = pooled(write_netcdf(tmp_path / "in.nc", v=FIELD), dtype="int16")
    assert_array_equal(result.v.values, MEANS.round().astype("int16"), strict=True)


@SUFFIXES
@pytest.mark.parametrize("fill", [{}, {"_FillValue": np.int16(0)}])
def test_a_maximum_keeps_its_packing(tmp_path, suffix, fill):
    packing = {"scale_factor": -0.25, "add_offset": 9.0} | fill
    path = write_netcdf(tmp_path / "in.nc", v=FIELD.astype("int16").assign_attrs(packing))
    result = pooled(path, suffix, reduction="max").v
    assert_array_equal(result, by_two(load(path).v.values, np.nanmax))
    assert result.encoding["dtype"] == "int16"
    assert {key: result.encoding[key] for key in packing} == packing


def test_a_group_takes_labels_from_above(tmp_path):
    path = tmp_path / "in.nc"
    with netCDF4.Dataset(path, "w") as root:
        add_variables(
            root,
            lon=("lon", np.arange(6) + 0.5, {"bounds": "edges"}),
            edges=(("lon", "nv"), np.arange(6.0)[:, None] + [0, 1]),
            crs=((), 0, {"grid_mapping_name": "latitude_longitude"}),
        )
        for name, factor in (("day", 1), ("night", 2)):
            group = root.createGroup(f"science/{name}")
            field = (FIELD * factor).assign_attrs(grid_mapping="crs")
            group.createDimension("time", 2), group.createDimension("lat", 4)
            group.createVariable("v", "f4", field.dims)[...] = field.values
            group["v"].setncatts(field.attrs)
        root.createGroup("METADATA/history")
    result = pooled(path, group="/science/night")
    assert_array_equal(result.v, 2 * MEANS)
    assert_array_equal(result.edges, [[0, 2], [2, 4], [4, 6]])
    assert "crs" in result.variables
    with pytest.raises(PoolingError, match="one of 'science/day', 'science/night'"):
        pooled(path)
    with pytest.raises(PoolingError, match=r"no group 'dusk'.*'day'"):
        pooled(path, group="science/dusk")


@SUFFIXES
def test_an_ocean_grid_in_small_blocks(tmp_path, suffix):
    j, i = np.mgrid[:5, :7].astype(float)
    source = curvilinear(10 + j + 0.1 * i, 177 + i)
    source.to_netcdf(tmp_path / "in.nc")
    result = pooled(tmp_path / "in.nc", suffix, chunks={"j": 2, "i": 2})
    assert set(result.coords) == {"lat", "lon"}
    assert_array_equal(result.tos, by_two(source.tos.values))
    assert_allclose(result.lon[0] % 360, [178, 180, 182], atol=1e-3)
    assert_allclose(result.lat_vertices[0, 0], [10, 10.2, 12.2, 12])


@pytest.mark.filterwarnings("ignore:Duplicate dimension names")
@SUFFIXES
@pytest.mark.parametrize("levels", [3, 400])
def test_a_square_matrix_is_copied(tmp_path, suffix, levels):
    kernel = np.eye(levels, dtype="int8")
    path = write_netcdf(tmp_path / "in.nc", v=FIELD, kernel=(("level", "level"), kernel))
    assert_array_equal(pooled(path, suffix).kernel, kernel)


@SUFFIXES
def test_a_large_variable_off_the_grid_is_copied(tmp_path, suffix):
    track = ramp("int32", point=200_000).assign_attrs(_FillValue=np.int32(5), scale_factor=2.0)
    path = write_netcdf(tmp_path / "in.nc", v=FIELD, track=track)
    xr.testing.assert_identical(pooled(path, suffix).track, load(path).track)


@SUFFIXES
def test_a_file_with_no_records_yet(tmp_path, suffix):
    path = write_netcdf(tmp_path / "in.nc", v=FIELD[:0], time=("time", np.zeros(0)))
    assert pooled(path, suffix).v.shape == (0, 2, 3)


def test_compound_types_are_named_in_a_warning(tmp_path, capsys):
    with netCDF4.Dataset(tmp_path / "in.nc", "w") as root:
        add_variables(root, v=FIELD)
        root.createVariable("pair", root.createCompoundType(np.dtype("f4,i4"), "t"), ("time",))
    assert list(pooled(tmp_path / "in.nc")) == ["v"]
    assert "'pair'" in capsys.readouterr().err


def test_dimensions_of_one_length_are_told_apart(tmp_path):
    square = np.zeros((3, 3))
    path = write_netcdf(tmp_path / "in.nc", a=(("y", "x"), square), b=(("x", "y"), square))
    assert [one.dims for one in opened(path).values()] == [("y", "x"), ("x", "y")]
