"""The pairs of commands in docs/climate.md give the same results in CDO and in xpool."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from typer.testing import CliRunner

from tests.labels.maps import globe, pool
from tests.samples import ocean
from xpool.cli import make_app

PAGE = (Path(__file__).parents[1] / "docs/climate.md").read_text()
ROWS = re.findall(r"^\| `(cdo (\w+).*?)` \| `xpool (.*?)` \|$", PAGE, re.MULTILINE)
RECIPES = {name: (theirs, ours) for theirs, name, ours in ROWS}
PERIODS = ("daymean", "monmean", "yearmean")
OTHERS = ("timmean", "runmean", "fldmean", "zonmean", "sellonlatbox", "remapcon")

pytestmark = pytest.mark.skipif(
    not shutil.which("cdo") and not os.environ.get("XPOOL_TEST_CDO"),
    reason="no CDO: run `apt-get install cdo`",
)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    globe(np.arange(90.0, -91, -7.5), np.arange(-180.0, 180, 12)).to_netcdf("grid.nc")


def write_source(calendar="standard", hours=7):
    """Over a new year, with land, and with cells that are missing only at times."""
    source = ocean(times=150, rows=45, columns=72)
    source.sst.values[np.random.default_rng(1).random(source.sst.shape) < 0.2] = np.nan
    units = {"units": "hours since 2019-12-20", "calendar": calendar}
    source["time"] = ("time", float(hours) * np.arange(150), units)
    source.lat.attrs["units"], source.lon.attrs["units"] = "degrees_north", "degrees_east"
    source.to_netcdf("in.nc", encoding={"sst": {"_FillValue": -999.0}})


def both(theirs, ours):
    subprocess.run(theirs.replace("out.nc", "cdo.nc").split(), check=True, capture_output=True)
    ended = CliRunner().invoke(
        make_app("pool"), [*ours.split(), "--engine", "numpy"], catch_exceptions=False
    )
    assert ended.exit_code == 0, ended.output
    dates = xr.coders.CFDatetimeCoder(use_cftime=True)
    return [xr.load_dataset(name, decode_times=dates) for name in ("cdo.nc", "out.nc")]


def assert_agree(recipe, name):
    theirs, ours = both(*RECIPES[recipe])
    # CDO's cells have great circles for sides, so their areas differ a little.
    tolerance = 2e-3 if recipe == "fldmean" else 1e-4
    assert ours[name].shape == theirs[name].shape
    np.testing.assert_allclose(ours[name], theirs[name], rtol=0, atol=tolerance)
    for dim in {"lat", "lon"} & {dim for dim, size in ours.sizes.items() if size > 1}:
        np.testing.assert_allclose(ours[dim], theirs[dim])
    if recipe in PERIODS:
        start, end = ours[ours.time.bounds].values.T
        assert (ours.time == start).all()
        assert ((start <= theirs.time) & (theirs.time < end)).all()
    else:
        assert (ours.time.values == theirs.time.values).all()


def test_the_page_has_every_recipe():
    assert (*RECIPES,) == PERIODS + OTHERS


@pytest.mark.parametrize("recipe", RECIPES)
@pytest.mark.slow
def test_generated_file(recipe):
    write_source()
    assert_agree(recipe, "sst")


@pytest.mark.slow
@pytest.mark.parametrize("recipe", PERIODS)
def test_another_calendar(recipe):
    write_source("360_day")
    assert_agree(recipe, "sst")


@pytest.mark.slow
@pytest.mark.parametrize("recipe", PERIODS[1:] + OTHERS)
def test_real_file(recipe, test_data):
    Path("in.nc").symlink_to(test_data / "data/tos_O1_2001-2002.nc")
    assert_agree(recipe, "tos")


@pytest.mark.slow
@pytest.mark.parametrize("grid", ["t21grid", "r72x37", "global_4"])
def test_remapcon_to_a_resolution(grid):
    for command in (f"-f nc -b F64 topo,{grid} in.nc", "remapcon,global_7.5 in.nc cdo.nc"):
        subprocess.run(["cdo", *command.split()], check=True, capture_output=True)
    theirs = xr.load_dataset("cdo.nc")
    ours = pool(xr.load_dataset("in.nc"), resolution=7.5, weights="area")
    ours = ours.assign_coords(lon=(ours.lon + 180) % 360 - 180).reindex_like(theirs)
    np.testing.assert_allclose(ours.topo, theirs.topo, atol=1e-6)


@pytest.mark.slow
def test_box_on_a_curvilinear_grid(test_data):
    Path("in.nc").symlink_to(test_data / "data/test_stageiv_xyt.nc")
    theirs, ours = both(
        "cdo sellonlatbox,-79,-78,34,35 in.nc out.nc",
        "pool in.nc out.nc --window 1 --bbox=-79,34,-78,35",
    )
    for name in ("lat", "lon", "Total_precipitation_surface_1_Hour_Accumulation"):
        np.testing.assert_array_equal(ours[name], theirs[name])


@pytest.mark.slow
def test_only_xpool_keeps_an_empty_period():
    write_source(hours=48)
    theirs, ours = both(*RECIPES["daymean"])
    np.testing.assert_allclose(ours.sst[::2], theirs.sst)
    assert ours.sst[1::2].isnull().all()


@pytest.mark.slow
def test_avg_passes_missing_cells_on():
    write_source()
    theirs, ours = both("cdo dayavg in.nc out.nc", RECIPES["daymean"][1] + " --no-skipna")
    np.testing.assert_allclose(ours.sst, theirs.sst, atol=1e-4)
