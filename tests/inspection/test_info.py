"""xpool info, and the description behind it."""

import json
import re

import numpy as np
import pytest
import typer
import xarray as xr
from typer.testing import CliRunner

from tests.harness import refusal
from tests.samples import ocean
from xpool import PoolingError
from xpool.cli.info import info


def run(*arguments):
    app = typer.Typer()
    app.command()(info)
    return CliRunner().invoke(app, [str(one) for one in arguments], catch_exceptions=False)


def roles(*arguments):
    found = json.loads(run(*arguments, "--json").stdout)
    return found["dims"], {one["name"]: one["role"] for one in found["variables"]}


@pytest.fixture
def mixed(tmp_path):
    sea = ocean().assign(zonal=lambda one: one.sst.mean("lon"), flag=("time", [1, 2, 3]))
    sea.to_netcdf(tmp_path / "sea.nc", encoding={"sst": {"chunksizes": (1, 10, 12)}})
    return tmp_path / "sea.nc"


def test_the_table(mixed):
    shown = run(mixed)
    assert shown.stdout.splitlines()[:6] == [
        "Pools along lat (20) and lon (36).",
        "",
        "Variable  Role      Reduction  Dimensions              Type     Chunks   Size",
        "sst       pooled    mean       time=3, lat=20, lon=36  float32  1x10x12  8.44 kiB",
        "zonal     left out  -          time=3, lat=20          float32  -        240 B",
        "flag      copied    -          time=3                  int64    -        24 B",
    ]
    assert shown.stderr == "Warning: Left out 'zonal' (not along both 'lat' and 'lon').\n"


def test_other_dims_give_other_roles(mixed):
    dims, found = roles(mixed, "--dims", " time, lat")
    assert dims == ["time", "lat"]
    assert [found[name] for name in ("sst", "zonal", "flag", "lon")] == [
        "pooled",
        "pooled",
        "pooled",
        "label",
    ]
    assert roles(mixed, "--dims", "time")[0] == ["time"]
    with pytest.raises(PoolingError, match="no dimension 'y'"):
        run(mixed, "--dims", "y,x")


def test_a_channels_last_array_asks_for_its_dimensions(tmp_path):
    np.save(path := tmp_path / "photo.npy", np.ones((20, 30, 3)))
    assert "--dims ROWS,COLUMNS" in run(path).stdout
    for numbers in ("0,1", "-3,-2"):
        assert re.match(
            r"Pools along \w+ \(20\) and \w+ \(30\)", run(path, f"--dims={numbers}").stdout
        )


def test_a_group_and_a_series(tmp_path):
    for day in range(2):
        tree = xr.DataTree.from_dict({"a": ocean(), "b": ocean(rows=8).isel(time=[day])})
        tree.to_netcdf(tmp_path / f"{day}.nc")
    assert "time=2, lat=8, lon=36" in run(tmp_path / "*.nc", "--group", "b").stdout


def test_a_file_with_nothing_to_pool_is_still_shown(tmp_path):
    xr.Dataset({"line": ("x", [1, 2])}).to_netcdf(tmp_path / "line.nc")
    assert roles(tmp_path / "line.nc") == (None, {"line": "left_out"})
    assert "nothing to pool" in run(tmp_path / "line.nc").stderr


def test_odd_names_and_attributes_are_text(tmp_path):
    name = "[red]\x1b[2Jé"
    attrs = {"long": "x" * 5000, "range": np.array([1, 2]), "broken": "\udc80"}
    ocean().rename(sst=name).assign_attrs(attrs).to_zarr(tmp_path / "odd.zarr")
    assert "[red]\\x1b[2Jé" in run(tmp_path / "odd.zarr").stdout
    found = json.loads(run(tmp_path / "odd.zarr", "--json").stdout)["attributes"]
    assert found == {"long": "x" * 1000 + "…", "range": "[1, 2]", "broken": "\\udc80"}


def test_a_staggered_grid(test_data):
    dims, found = roles(test_data / "data" / "wrf_ci_test_file.nc")
    assert dims == ["south_north", "west_east"]
    expected = {"T2": "pooled", "U": "left_out", "Times": "copied", "XLAT": "label"}
    assert {name: found[name] for name in expected} == expected


@pytest.mark.slow
def test_the_service_describes_alike_but_only_inside_its_roots(service, mixed):
    answer = service.http.get("/datasets", params={"source": "sst.zarr"})
    assert answer.json() == json.loads(run(service.data / "sst.zarr", "--json").stdout)
    outside = service.http.get("/datasets", params={"source": str(mixed)})
    assert "outside the data roots" in refusal(outside, 403)
