"""Long series: holes in time, errors that name their file, and thousands of files."""

import json
import resource
import subprocess
import sys
import warnings

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_array_equal

import xpool
from tests.formats.helpers import load, pooled, write_netcdf
from xpool import PoolingError
from xpool.sources import opening, parallel

DAYS = {"units": "days since 2000-01-01"}


def days(path, *numbers, attrs=DAYS, format="NETCDF4"):
    values = np.float32(numbers)[:, None, None] + np.zeros((2, 2), "f4")
    time = ("time", np.array(numbers), attrs)
    return write_netcdf(path, format, v=(("time", "y", "x"), values), time=time)


def series(folder, *numbers, **options):
    for day in numbers:
        days(folder / f"in_{day}.nc", float(day), **options)
    return folder / "in_*.nc"


def test_a_hole_is_named_and_its_period_is_empty(tmp_path, capsys):
    result = pooled(series(tmp_path, 0, 1, 3, 4), window="1D")
    assert_array_equal(result.v[:, 0, 0], [0, 1, np.nan, 3, 4])
    said = capsys.readouterr().err
    assert "no steps between 2000-01-02 in 'in_1.nc' and 2000-01-04 in 'in_3.nc'" in said
    assert "reach across" not in said


@pytest.mark.parametrize(
    ("options", "reaches"),
    [
        ({"window": 2}, False),
        ({"window": {"time": 2}}, False),
        ({"window": {"time": "all"}}, False),
        ({"window": {"time": 3}, "ceil_mode": True}, True),
        ({"window": {"time": 2}, "stride": 1}, True),
        ({"window": "1D", "then": {"window": {"time": 2}, "stride": 1}}, False),
    ],
)
def test_windows_that_reach_across_a_hole_say_so(tmp_path, capsys, options, reaches):
    pooled(series(tmp_path, 0, 1, 3, 4), **options)
    assert ("reach across" in capsys.readouterr().err) == reaches


@pytest.mark.parametrize("numbers", [(0, 31, 60, 91, 121), (0, 1, 3, 10, 30, 90), (0, 5)])
def test_months_and_irregular_scenes_have_no_holes(tmp_path, numbers):
    with warnings.catch_warnings(action="error", category=UserWarning):
        assert xpool.open(series(tmp_path, *numbers)).sizes["time"] == len(numbers)


def test_a_time_that_one_file_repeats_names_that_file(tmp_path):
    days(tmp_path / "in_2.nc", 2, 3, 3)
    with pytest.raises(PoolingError, match=r"repeats 2000-01-04.*'in_2\.nc'"):
        pooled(series(tmp_path, 0, 1), window="1D")


def test_a_time_that_two_files_repeat_names_both(tmp_path):
    days(tmp_path / "in_again.nc", 1.0)
    with pytest.raises(PoolingError, match=r"'in_1\.nc' and 'in_again\.nc'.*overlap along 'time'"):
        pooled(series(tmp_path, 0, 1, 2))


def test_times_that_cannot_be_converted_name_both_files(tmp_path):
    days(tmp_path / "in_1.nc", 1, attrs={"units": "level"})
    with pytest.raises(PoolingError, match=r"'in_0\.nc' and 'in_1\.nc'.*cannot be converted"):
        pooled(series(tmp_path, 0))


def test_a_damaged_chunk_names_its_file(tmp_path):
    for day in range(3):
        values = np.random.default_rng(day).random((1, 64, 64))
        dataset = xr.Dataset({"v": (("time", "y", "x"), values)}, {"time": [day]})
        dataset.to_netcdf(tmp_path / f"in_{day}.nc", encoding={"v": {"zlib": True}})
    with (tmp_path / "in_1.nc").open("r+b") as file:
        file.seek(-9000, 2)
        file.write(bytes(100))
    with pytest.raises(PoolingError, match=r"In 'in_1\.nc': Variable 'v' cannot be read"):
        pooled(tmp_path / "in_*.nc")


def test_files_that_differ_along_two_dimensions_and_have_one_as_a_scalar(tmp_path):
    values = np.arange(24.0).reshape(3, 2, 2, 2)
    coords = {"time": [0, 1, 2], "level": [500, 850]}
    whole = xr.Dataset({"v": (("time", "level", "y", "x"), values)}, coords)
    whole.coords["valid"] = whole.time + whole.level
    for level in (1, 0):
        for name, time in (("a", 2), ("b", [0, 1])):
            whole.isel(time=time, level=level).to_netcdf(tmp_path / f"{name}{level}.nc")
    joined = xpool.open(tmp_path / "*.nc").transpose("time", "level", ...)
    xr.testing.assert_equal(joined, whole)


@pytest.mark.slow
def test_files_opened_by_other_processes(tmp_path, monkeypatch):
    expected = xpool.open(source := series(tmp_path, *range(6)))
    monkeypatch.setattr(opening, "_MANY_FILES", 0)
    monkeypatch.setattr(opening, "_BATCH", 2)
    monkeypatch.setattr(parallel, "_BATCHES_PER_PROCESS", 1)
    xr.testing.assert_identical(xpool.open(source), expected)
    (tmp_path / "in_4.nc").write_bytes(b"")
    with pytest.raises(PoolingError, match=r"'in_4\.nc': it is empty"):
        xpool.open(source)


@pytest.mark.slow
@pytest.mark.parametrize("format", ["NETCDF4", "NETCDF3_CLASSIC"])
def test_a_job_shows_its_progress_and_holds_few_files_open(tmp_path, format):
    source = series(tmp_path, *range(2000), format=format)
    line = [sys.executable, "-m", "xpool", "pool", source, "out.nc", "--window=time=all", "--json"]
    ended = subprocess.run(
        line,
        cwd=tmp_path,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64)),
        capture_output=True,
        text=True,
    )
    assert json.loads(ended.stdout)["warnings"] == []
    assert "2000 of 2000 files opened" in ended.stderr
    assert "Warning" not in ended.stderr
    assert load(tmp_path / "out.nc").v[0, 0, 0] == 999.5
