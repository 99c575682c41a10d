"""Subsets, masks and steps, from the command line to the result's bits."""

import json
import shlex

import numpy as np
import pytest
import xarray as xr

import xpool
from tests.docs.pages import blocks
from tests.samples import assert_same_bits, ocean
from xpool import PoolingError
from xpool.cli import make_app

pytestmark = pytest.mark.filterwarnings("ignore:.*covers only part")

SEA = ocean(times=10)
LAND = xr.DataArray(np.random.default_rng(1).random((20, 36)), SEA.sst[0].drop_vars("time").coords)
DAILY, COARSE = "--window time=3D --reduction max", "--window 3 --stride 2 --weights area"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    SEA.assign(lsm=LAND).to_netcdf("sea.nc")
    LAND.to_dataset(name="lsm").to_netcdf("land.nc")


def run(line):
    command, *words = shlex.split(line)
    make_app(command)([command, "--engine", "numpy", *words], standalone_mode=False)


def sst(name):
    return xr.load_dataset(name).sst


def test_steps_give_the_bits_of_jobs_in_a_row_forward_and_backward():
    run(f"pool sea.nc first.nc --variables sst {DAILY}")
    run(f"pool first.nc second.nc {COARSE}")
    run(f"pool sea.nc both.nc --variables sst {DAILY} --then {COARSE}")
    assert_same_bits(sst("both.nc"), sst("second.nc"))

    run(f"backward first.nc second.nc of-first.nc {COARSE}")
    run(f"backward sea.nc of-first.nc of-sea.nc --variables sst {DAILY}")
    run(f"backward sea.nc both.nc through.nc --variables sst {DAILY} --then {COARSE}")
    assert_same_bits(sst("through.nc"), sst("of-sea.nc"))


def test_paths_and_the_job_s_flags_may_come_last(capsys):
    steps = f"{DAILY} --then --window=2 --no-skipna --then --window all"
    run(f"pool {steps} sea.nc --codec zstd out.nc --workers 1")
    capsys.readouterr()
    run(f"pool sea.nc out.nc {steps} --overwrite --plan")
    plan = json.loads(capsys.readouterr().out)
    assert (plan["replaces"], plan["dims"]) == (True, ["lat", "lon"])
    result = xr.load_dataset("out.nc")
    assert (result.sst.shape, result.sst.encoding["zstd"]) == ((4, 1, 1), True)
    assert [result.history.count(one) for one in ("skipna=False", "engine='numpy'")] == [1, 3]


@pytest.mark.parametrize(
    "flags",
    [
        "--mask 'lsm<0.5'",
        "--mask 'lsm < 0.5' --mask-source land.nc",
        "--mask '<0.5' --mask-source land.nc",
    ],
)
def test_a_mask_is_where_and_a_subset_is_sel(flags):
    subset = "--select time=2020-01-03.. --select lat=-40..60 --bbox 20,-90,200,90"
    run(f"pool sea.nc out.nc --window 2x2x2 --variables sst {subset} {flags}")
    labels = {"time": slice("2020-01-03", None), "lat": slice(-40, 60), "lon": slice(20, 200)}
    part = SEA.sst.where(LAND < 0.5).sel(labels)
    assert_same_bits(sst("out.nc"), xpool.pool(part, window=(2, 2, 2), engine="numpy"))


def test_the_example_in_the_docs():
    SEA.to_netcdf("sst.nc")
    (line,) = (code for _, code in blocks("docs/windows.md") if "--then" in code)
    run(line.removeprefix("xpool "))
    assert sst("peaks.nc").shape == (1, 1, 1)


def test_a_pyramid_of_a_masked_subset():
    run("pyramid sea.nc out.zarr --levels 2 --bbox 0,0,180,90 --mask 'lsm<0.5'")
    part = SEA.sst.where(LAND < 0.5).sel(lat=slice(0, 90), lon=slice(0, 180))
    level = xr.load_dataset("out.zarr", group="1").sst
    assert_same_bits(level, xpool.pool(part, window=2, engine="numpy"))


def test_weights_from_a_file_follow_the_subset_into_a_later_step():
    later = "--window all --weights-source land.nc"
    run(f"pool sea.nc out.nc --variables sst --bbox 0,0,180,90 {DAILY} --then {later}")
    part = {"lat": slice(0, 90), "lon": slice(0, 180)}
    first = xpool.pool(SEA.sst.sel(part), window="3D", reduction="max", engine="numpy")
    expected = xpool.pool(first, window="all", weights=LAND.sel(part), engine="numpy")
    assert_same_bits(sst("out.nc"), expected)


def test_a_series_keeps_the_variables_that_mask_and_weigh():
    for name, days in (("a.nc", slice(5)), ("b.nc", slice(5, None))):
        SEA.assign(lsm=LAND, w=LAND).isel(time=days).to_netcdf(name)
    run("pool a.nc b.nc out.nc --window 2 --variables sst --mask 'lsm<0.5' --weights w,area")
    whole = SEA.where(LAND < 0.5).assign(w=LAND)
    expected = xpool.pool(whole, window=2, weights=["w", "area"], engine="numpy")
    assert_same_bits(sst("out.nc"), expected.sst)


@pytest.mark.parametrize(
    ("rest", "message"),
    [
        ("out.nc --then", "In step 2: window is required"),
        ("out.nc --then --window 2 --then --window 0", "In step 3: window cannot be 0"),
        ("out.nc --then --window 2 --bbox 0,0,9,9", "--bbox acts on the source. Put it before"),
        ("out.nc --then --window 2 --mask-source land.nc", "--mask-source acts on the source"),
        ("out.nc" + " --then --window 1" * 8, "at most 8 steps"),
        ("out.nc --select lat=1..9 --select lat=20..40", "names 'lat' more than once"),
        ("out.nc --mask-source sea.nc", "Name one of 'sst', 'lsm' in mask"),
        ("land.nc --mask-source land.nc --overwrite", "input"),
        ("land.nc --then --window 1 --weights-source land.nc --overwrite", "input"),
    ],
)
def test_refusals(rest, message):
    with pytest.raises(PoolingError, match=message):
        run(f"pool sea.nc --window 1 {rest}")
